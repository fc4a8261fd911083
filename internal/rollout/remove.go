package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// held is an object of an inventory that exists.
type held struct {
	*live.Object
	version string
}

func (o held) at() live.Versioned { return live.Versioned{Key: o.Key, Version: o.version} }

// removal takes objects away from one owner. It writes as the controller, since
// the account that applied them may be gone.
type removal struct {
	*Engine
	retention
	writer writer
	// record is what objects that are kept get under recordKey. It may be nil.
	record *release.Record
	// These are set only under Purge.
	jobs         *background.Scope
	confirmPurge func(context.Context) error
}

// removalFor returns a removal that takes the package's record off what it keeps. of may be nil.
func (e *Engine) removalFor(ctx context.Context, owner string, why cause, of *v1alpha1.BundleFacts) removal {
	r := removal{Engine: e, writer: writer{live: e.live, client: e.metadata, owner: owner}}
	r.retention = retention{owner: owner, cause: why, definition: func(kind schema.GroupKind) *live.Object {
		crd, _ := e.live.Definition(context.WithoutCancel(ctx), kind) // CRDs were listed before any object was found, and stay known.
		return crd
	}}
	if of != nil {
		r.recordKey = release.RecordAnnotation(of.Package)
	}
	return r
}

func leftover(en *entry) bool { return en.Content == "" }
func every(*entry) bool       { return true }

// find returns what exists of the selected entries, as far as it can be read.
func (e *Engine) find(ctx context.Context, inventory *v1alpha1.Inventory, selected func(*entry) bool) (found []held, err error) {
	for i := range inventory.Objects {
		if en := &inventory.Objects[i]; selected(en) {
			at := locate(en)
			o, readErr := e.live.Get(ctx, at.Key, at.Version)
			err = cmp.Or(err, fault.API(readErr, "reading %s", at.Key))
			if o != nil {
				found = append(found, held{o, at.Version})
			}
		}
	}
	return found, err
}

// Prune removes the objects that only releases before this one had, and takes
// them off the inventory. It is done when it waits for nothing.
func (e *Engine) Prune(ctx context.Context, bd *v1alpha1.BundleDeployment) (Wait, error) {
	owner, inventory := release.Installation(bd), bd.Status.Inventory
	r := e.removalFor(ctx, owner, pruning, release.Current(bd).Spec.Bundle)
	r.adopted = bd.Spec.Install.Adopt
	if err := r.reclaim(ctx, inventory, leftover); err != nil {
		return Wait{}, err
	}
	e.listStrays(ctx, owner, inventory)
	leftovers, err := e.find(ctx, inventory, leftover)
	if err != nil {
		return Wait{}, err
	}
	staged := stages(leftovers)
	if wait, err := r.remove(ctx, deletion{objects: staged.traffic}); err != nil || wait.Message != "" {
		return wait, err
	}
	if err := r.detachConverters(ctx, inventory, leftover); err != nil {
		return Wait{}, err
	}
	for _, d := range []deletion{{objects: staged.workloads, later: staged.rest}, {objects: staged.rest}} {
		if wait, err := r.remove(ctx, d); err != nil || wait.Message != "" {
			return wait, err
		}
	}
	inventory.Objects = slices.DeleteFunc(inventory.Objects, func(en entry) bool {
		if !leftover(&en) {
			return false
		}
		o, _ := e.live.Get(ctx, locate(&en).Key, locate(&en).Version)
		return !remembered(owner, o)
	})
	return Wait{}, nil
}

// pruneTraffic removes the leftover webhooks and APIServices, which the new workloads no longer answer for.
func (r removal) pruneTraffic(ctx context.Context, inventory *v1alpha1.Inventory) error {
	leftovers, readErr := r.find(ctx, inventory, leftover)
	_, err := r.remove(ctx, deletion{objects: stages(leftovers).traffic})
	return cmp.Or(err, readErr)
}

// Uninstall removes all that the inventory lists, but for the data that the
// bd's policy keeps. It is done when it waits for nothing.
//
// Under Purge, confirmPurge is called before each step that cannot be undone. It
// must fail if the policy has been changed since bd was read.
func (e *Engine) Uninstall(
	ctx context.Context, jobs *background.Scope, bd *v1alpha1.BundleDeployment, inventory *v1alpha1.Inventory, confirmPurge func(context.Context) error,
) (Wait, error) {
	r := e.removalFor(ctx, release.Installation(bd), keepingData, bd.Spec.Bundle)
	r.adopted = bd.Spec.Install.Adopt
	if bd.Spec.Uninstall == v1alpha1.UninstallPurge {
		r.cause, r.jobs, r.confirmPurge = purging, jobs, confirmPurge
		if err := confirmPurge(ctx); err != nil {
			return Wait{}, err
		}
	} else {
		r.record = lastInstalled(bd)
	}
	// Once is enough. Later calls would ask for every object that the first has deleted.
	if err := r.reclaim(ctx, inventory, func(en *entry) bool { return en.Fields != "" }); err != nil {
		return Wait{}, err
	}
	for i := range inventory.Objects {
		inventory.Objects[i].Fields = ""
	}
	e.listStrays(ctx, r.owner, inventory)
	all, readErr := e.find(ctx, inventory, every)
	// While the operator runs, it can finalize its resources and convert them.
	// Once it is gone, its webhooks would only stand in the way of a purge.
	if slices.ContainsFunc(all, func(o held) bool { return live.IsWorkload(o.Key.GroupKind) && !o.Deleting }) {
		if wait, err := r.purgeResources(ctx, "purge", all); err != nil || wait.Message != "" {
			return wait, err
		}
	}
	// These come first, so that status names them for as long as there is a status.
	written := slices.DeleteFunc(slices.Clone(all), func(o held) bool { return !live.HasKeys(o.Key.GroupKind) || r.dispose(o.Object) != kept })
	if _, err := r.remove(ctx, deletion{objects: written}); err != nil {
		return Wait{}, err
	}
	staged := stages(slices.DeleteFunc(slices.Clone(all), func(o held) bool { return r.purgeable(o) || slices.Contains(written, o) }))
	if wait, err := r.removeAndWait(ctx, deletion{objects: staged.traffic}); err != nil || wait.Message != "" {
		return wait, err
	}
	if err := r.detachConverters(ctx, inventory, every); err != nil {
		return Wait{}, err
	}
	if readErr != nil {
		return Wait{}, readErr
	}
	for _, d := range []deletion{{objects: staged.workloads, later: staged.rest}, {objects: staged.rest}} {
		if wait, err := r.removeAndWait(ctx, d); err != nil || wait.Message != "" {
			return wait, err
		}
	}
	return r.purgeDefinitions(ctx, all)
}

// staged are objects in the order of their removal.
type staged struct{ traffic, workloads, rest []held }

func stages(objects []held) staged {
	var s staged
	for _, o := range objects {
		switch {
		case o.Key.Group == "admissionregistration.k8s.io" || o.Key.GroupKind == live.APIService:
			s.traffic = append(s.traffic, o)
		case live.IsWorkload(o.Key.GroupKind):
			s.workloads = append(s.workloads, o)
		default:
			s.rest = append(s.rest, o)
		}
	}
	return s
}

// remove ends the owner's claim on each object, in the way that retention decides.
// It waits only for the workloads that our own finalizer holds.
func (r removal) remove(ctx context.Context, d deletion) (Wait, error) {
	err := each(d.objects, func(o held) error {
		var err error
		switch r.dispose(o.Object) {
		case kept:
			err = r.leaveBehind(ctx, o)
		case withdrawn:
			err = r.withdraw(ctx, o)
		case untouched, deleted:
		}
		return fault.API(client.IgnoreNotFound(err), "removing %s", o.Key)
	})
	if err != nil {
		return Wait{}, err
	}
	if wait, err := r.delete(ctx, d); err != nil || wait.Message != "" {
		return wait, err
	}
	for _, was := range d.objects {
		if o, _ := r.live.Get(ctx, was.Key, was.version); o != nil && slices.Contains(o.Finalizers, v1alpha1.ReleaseDataFinalizer) && r.dispose(o) == deleted {
			return Wait{Message: "releasing the data that " + o.Key.String() + " owns"}, nil
		}
	}
	return Wait{}, nil
}

// removeAndWait also waits until the deleted objects have gone.
func (r removal) removeAndWait(ctx context.Context, d deletion) (Wait, error) {
	if wait, err := r.remove(ctx, d); err != nil || wait.Message != "" {
		return wait, err
	}
	return r.lingering(ctx, d.objects), nil
}

// leaveBehind takes the claim off, and changes nothing but Waybill's own marks.
func (r removal) leaveBehind(ctx context.Context, o held) error {
	marks := map[string]string{live.OwnerAnnotation(r.owner): "", v1alpha1.KeptByAnnotation: r.owner}
	if r.recordKey != "" {
		marks[r.recordKey] = r.record.String()
	}
	_, err := r.writer.annotate(ctx, o, marks)
	return err
}

// withdraw applies nothing, which gives up every field. It is locked on the
// version that was seen, or two owners that go at once would both leave the object.
func (r removal) withdraw(ctx context.Context, o held) error {
	if o.Records[r.recordKey] != "" {
		// A patch may have written it, and an apply would then leave it there.
		unrecorded, err := r.writer.annotate(ctx, o, map[string]string{r.recordKey: ""})
		if err != nil {
			return err
		}
		if r.dispose(unrecorded) != withdrawn {
			return fault.ErrConflict
		}
		o.Object = unrecorded
	}
	nothing := blank(o.at())
	nothing.SetUID(o.UID)
	nothing.SetResourceVersion(o.ResourceVersion)
	_, err := r.writer.apply(ctx, nothing)
	return err
}

// lingering names the objects that were deleted and are not gone yet.
func (r removal) lingering(ctx context.Context, deleted []held) Wait {
	var present bool
	var blocked []string
	for _, was := range deleted {
		if o, _ := r.live.Get(ctx, was.Key, was.version); o.OwnedBy(r.owner) || remembered(r.owner, o) && r.purgeable(held{o, was.version}) {
			present = true
			if o.Deleting && len(o.Finalizers) > 0 {
				blocked = append(blocked, fmt.Sprintf("%s (finalizer %s)", o.Key, strings.Join(o.Finalizers, ", ")))
			}
		}
	}
	switch {
	case len(blocked) > 0:
		return Wait{Message: "waiting for these to go: " + list(blocked)}
	case present:
		return Wait{Message: "removing the bundle's objects"}
	}
	return Wait{}
}

// detachConverters turns conversion off in the CRDs whose webhook's Service is
// going, while it still answers.
func (r removal) detachConverters(ctx context.Context, inventory *v1alpha1.Inventory, going func(*entry) bool) error {
	entries := byKey(inventory)
	definitions, err := r.find(ctx, inventory, func(en *entry) bool { return locate(en).GroupKind == live.CRD })
	if err != nil {
		return err
	}
	return each(definitions, func(crd held) error {
		if crd.Definition == nil {
			return fault.ErrConflict // The watch has not caught up with our write.
		}
		service := entries[crd.Definition.Converter]
		shared := slices.ContainsFunc(crd.Claims, func(c live.Claim) bool { return c.Owner != r.owner })
		if service == nil || !going(service) || shared || crd.Deleting {
			return nil
		}
		return fault.API(r.crds.Detach(ctx, crd.Key.Name, r.purgeable(crd)), "turning off the conversion webhook of %s", crd.Key.Name)
	})
}
