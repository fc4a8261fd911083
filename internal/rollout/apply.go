package rollout

import (
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/certs"
	"github.com/waybill-dev/waybill/internal/rollout/fields"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// Wait is what keeps work from going on.
type Wait struct {
	// Message says what is waited for. It is empty if nothing is.
	Message string
	// Watch is set where objects that are not ours are waited for. It returns
	// when one of them changes.
	Watch func(context.Context) error
}

// Apply writes, phase by phase, those of the manifest's objects that the
// inventory lists and that are not in sync. It notes each write in the
// inventory, also when it goes on to fail. The error is background.ErrRunning while a CRD is being checked.
func (e *Engine) Apply(ctx context.Context, jobs *background.Scope, m *Manifest, bd *v1alpha1.BundleDeployment, notify Notify) (Wait, error) {
	inventory := bd.Status.Inventory
	a := &application{
		Engine: e, jobs: jobs, Manifest: m, writer: e.writerFor(m), inventory: inventory,
		crdSafety: bd.Spec.Upgrade.CRDSafety, record: recordOf(bd, m.Release),
		ignoreDrift: bd.Spec.Install.IgnoreDrift, notify: notify, certificates: map[string]certs.State{},
	}
	pending := a.pending(ctx)
	if err := a.awaitNamespace(ctx, pending); err != nil {
		return Wait{}, err
	}
	if err := a.prepare(ctx, pending); err != nil {
		return Wait{}, err
	}
	var failure error
	for phase := bundle.PhaseDefinitions; phase <= bundle.PhaseResources; phase++ {
		var due []*write
		for _, w := range pending {
			if !w.done && w.Phase <= phase && a.open(ctx, w, phase) {
				due = append(due, w)
			}
		}
		if phase == bundle.PhaseResources && len(due) > 0 && inventory.Target != nil {
			failure = e.removalFor(ctx, m.Owner, pruning, m.Release.Spec.Bundle).pruneTraffic(ctx, inventory)
		}
		sendErr := a.sendAll(ctx, due)
		failure = firstFailure(failure, sendErr, a.gateErr)
		// A rollout stops at its first failure. A repair mends whatever it can.
		if failure != nil && inventory.Target != nil {
			break
		}
	}
	for _, w := range pending {
		if w.wait.Watch != nil {
			return w.wait, failure
		}
	}
	return a.wait, failure
}

// application is one call of Apply.
type application struct {
	*Engine
	*Manifest
	jobs         *background.Scope
	writer       writer
	inventory    *v1alpha1.Inventory
	crdSafety    v1alpha1.Enforcement
	record       *release.Record
	ignoreDrift  []v1alpha1.IgnoredFields
	notify       Notify
	certificates map[string]certs.State
	wait         Wait
	gateErr      error
}

// write is an object that needs to be applied.
type write struct {
	*object
	entry    *entry
	existing *live.Object
	repair   bool
	done     bool
	// tries counts the times that the object was compared.
	tries int
	// wait is set where the object is to be created again, and its pods have yet to end.
	wait Wait
	// keepsConverter is set for a CRD that is to go on calling the Service that it calls now.
	keepsConverter bool
	// These are what the write leaves to others: the keys of a Secret or a ConfigMap, and paths of install.ignoreDrift.
	yielded, ignored []string
	// drift is what others had changed of ours, if anything.
	drift *drift
}

func (a *application) pending(ctx context.Context) []*write {
	entries := byKey(a.inventory)
	var writes []*write
	for _, o := range a.objects {
		en := entries[o.key]
		if !covers(en, o) {
			continue
		}
		existing, err := a.live.Get(ctx, o.key, o.version)
		if err != nil {
			continue // Observe reports it. What serves its kind may be among the others.
		}
		state := compare(a.Owner, en, existing)
		if state == unapplied || state == drifted && a.repairs.allowed(a.Owner, o.key, a.clock.Now()) {
			writes = append(writes, &write{object: o, entry: en, existing: existing, repair: state == drifted})
		}
	}
	return writes
}

// prepare provides what the writes rest on: the install namespace, and the
// certificates that they hold, mount or trust.
func (a *application) prepare(ctx context.Context, pending []*write) error {
	if err := a.ensureNamespace(ctx, pending); err != nil {
		return err
	}
	for _, w := range pending {
		if err := a.issue(ctx, w.Certificate); err != nil {
			return err
		}
	}
	for _, w := range pending {
		if w.issues != nil {
			w.drift = driftOf(w.key, w.existing)
			a.sent(w)
		}
	}
	return nil
}

// issue puts the state of an object's certificates, which may be none or several, into a.certificates.
func (a *application) issue(ctx context.Context, certificates string) (err error) {
	if _, known := a.certificates[certificates]; known || certificates == "" {
		return nil
	}
	names := bundle.SplitCertificates(certificates)
	if len(names) == 1 {
		secret := a.certificate(certificates)
		a.certificates[certificates], err = a.renew(ctx, a.writer, byKey(a.inventory)[secret.key], secret.issues.DNSNames, false)
		return err
	}
	for _, name := range names {
		if err := a.issue(ctx, name); err != nil {
			return err
		}
	}
	a.certificates[certificates], err = a.jointTrust(ctx, a.Release.Namespace, certificates)
	return fault.API(err, "reading the certificates %s", certificates)
}

// sendAll sends an account's bindings last: without the bind verb, it may create one only once its role exists.
func (a *application) sendAll(ctx context.Context, due []*write) error {
	var first, bindings []*write
	for _, w := range due {
		if a.Release.Spec.Install.ServiceAccountName != "" && (w.key.Kind == "RoleBinding" || w.key.Kind == "ClusterRoleBinding") {
			bindings = append(bindings, w)
		} else {
			first = append(first, w)
		}
	}
	var mu sync.Mutex
	send := func(w *write) error {
		w.done = true
		if err := a.send(ctx, w); err != nil {
			return rejection(a.Rendered, w.key, err)
		}
		mu.Lock()
		defer mu.Unlock()
		a.sent(w)
		return nil
	}
	firstErr := each(first, send)
	bindingErr := each(bindings, send)
	return firstFailure(firstErr, bindingErr)
}

func (a *application) sent(w *write) {
	w.done = true
	if w.keepsConverter {
		w.entry.Fields = "" // Its second write is still to come.
	} else {
		w.entry.Certificate = w.Certificate
	}
	if w.repair && w.drift != nil {
		a.repairs.note(a.Owner, *w.drift, a.clock.Now())
		a.notify(v1alpha1.ReasonDriftRepaired, w.key, w.drift.String())
	}
}

func (a *application) send(ctx context.Context, w *write) error {
	if err := checkMarks(w.existing); err != nil {
		return err
	}
	if rival := rivalOf(a.Owner, w.object, w.existing); rival != "" {
		return collision(ownedByRival(w.object, rival))
	}
	written, err := a.converge(ctx, w)
	if errors.Is(err, background.ErrRunning) && w.repair && w.drift != nil {
		// The job restores the CRD by itself, and the next reconcile finds nothing to tell.
		a.notify(v1alpha1.ReasonDriftRepaired, w.key, w.drift.begun())
	}
	if err != nil {
		return err
	}
	if slices.Contains(written.Finalizers, v1alpha1.ReleaseDataFinalizer) && !written.Deleting {
		// It was about to be deleted, and is wanted again.
		if err := a.writer.removeReleaseFinalizer(ctx, held{written, w.version}); err != nil {
			return err
		}
	}
	w.entry.Fields, w.entry.Yielded, w.entry.Ignored = written.Claim(a.Owner).Fields, w.yielded, w.ignored
	return nil
}

func (a *application) body(w *write) (*unstructured.Unstructured, error) {
	body := marked(a.Owner, w.object)
	holdJob(body, w)
	fields.ClaimRights(body)
	if a.record != nil {
		annotate(body, release.RecordAnnotation(a.record.Package), a.record.String())
	}
	if w.Certificate == "" {
		return body, nil
	}
	return body, stamp(body, a.certificates[w.Certificate])
}
