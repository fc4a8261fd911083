package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/access"
	"github.com/waybill-dev/waybill/internal/rollout/crds"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// Check finds, with no write, what would stop the manifest from being applied
// whole. If nothing would, its objects are reserved for its owner until Unreserve.
func (e *Engine) Check(ctx context.Context, m *Manifest, inventory *v1alpha1.Inventory, spec *v1alpha1.BundleDeploymentSpec) error {
	p := &preflight{Engine: e, Manifest: m, spec: spec, entries: byKey(inventory), existing: map[live.Key]*live.Object{}}
	for _, check := range []func(context.Context) error{
		p.lookUpAll,
		p.marksAreKnown,
		p.namespacesExist,
		p.accountSuffices,
		p.noForeignDeletion,
		p.noCollision,
		p.namesAreFree,
		p.crdsAreSafe,
		p.serverAccepts,
	} {
		if err := check(ctx); err != nil {
			return err
		}
	}
	return e.reserved.take(ctx, m, p.changingCRDs())
}

// preflight is what the checks share.
type preflight struct {
	*Engine
	*Manifest
	spec    *v1alpha1.BundleDeploymentSpec
	entries map[live.Key]*entry

	// changing are the objects that do not have the wanted content yet.
	changing []*object
	existing map[live.Key]*live.Object
	// migrating are the CRDs that the server accepts only after a migration.
	migrating []*object
}

// lookUp returns the object that has o's name, whoever made it, or nil.
func (e *Engine) lookUp(ctx context.Context, o *object) (*live.Object, error) {
	existing, err := e.live.Get(ctx, o.key, o.version)
	if watchedWhole := o.key.GroupKind == live.CRD || o.key.GroupKind == live.APIService; existing != nil || watchedWhole {
		return existing, fault.API(err, "reading %s", o.key)
	}
	resource, err := writer{live: e.live, client: e.metadata}.resource(ctx, live.Versioned{Key: o.key, Version: o.version})
	var found *metav1.PartialObjectMetadata
	if err == nil {
		found, err = resource.Get(ctx, o.key.Name, metav1.GetOptions{})
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fault.API(err, "reading %s", o.key)
	}
	return live.Summarize(o.key.GroupKind, found), nil
}

func (p *preflight) lookUpAll(ctx context.Context) error {
	var mu sync.Mutex
	err := each(p.objects, func(o *object) error {
		existing, err := p.lookUp(ctx, o)
		if err != nil && p.unreadableUntilMended(ctx, o) {
			err = nil
		}
		mu.Lock()
		defer mu.Unlock()
		p.existing[o.key] = existing
		return err
	})
	for _, o := range p.objects {
		frozen := p.entries[o.key] != nil && p.entries[o.key].Frozen
		claim := p.existing[o.key].Claim(p.Owner)
		// The rollout would repair a CRD that has drifted, and that is a change like any other.
		driftedCRD := o.key.GroupKind == live.CRD && p.entries[o.key] != nil && p.entries[o.key].Fields != claim.Fields
		if (claim.Content != o.content || driftedCRD) && !frozen {
			p.changing = append(p.changing, o)
		}
	}
	return err
}

// namespacesExist covers the namespaces that the rollout does not create itself.
func (p *preflight) namespacesExist(ctx context.Context) error {
	foreign := map[string]bool{}
	for _, o := range p.changing {
		_, shipped := p.existing[live.Key{GroupKind: live.Namespace, Name: o.key.Namespace}]
		if o.key.Namespace != "" && o.key.Namespace != p.Release.Namespace && !shipped {
			foreign[o.key.Namespace] = true
		}
	}
	return each(slices.Sorted(maps.Keys(foreign)), func(name string) error {
		_, err := p.core.Namespaces().Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return fault.Blocked(v1alpha1.ReasonNamespaceNotFound,
				"namespace %s does not exist, and objects go there. Create it, or take it out of install.watchNamespaces", name)
		}
		return fault.API(err, "reading namespace %s", name)
	})
}

func (p *preflight) accountSuffices(ctx context.Context) error {
	config := p.accountConfig(p.Release)
	if config == nil {
		return nil
	}
	namespace, name := p.Release.Namespace, p.Release.Spec.Install.ServiceAccountName
	if _, err := p.core.ServiceAccounts(namespace).Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		return fault.Blocked(v1alpha1.ReasonPermissionDenied,
			"ServiceAccount %s/%s does not exist. Create it, and give it the role that `waybill render --rbac` prints", namespace, name)
	} else if err != nil {
		return fault.API(err, "reading ServiceAccount %s/%s", namespace, name)
	}
	required := access.Required(p.Rendered, namespace, func(gvk schema.GroupVersionKind) string {
		if crd := p.definition(gvk.GroupKind()); crd != nil {
			return crd.text("spec", "names", "plural")
		}
		resource, _, _ := p.live.AnyVersion(ctx, gvk)
		return resource.Resource
	})
	missing, err := access.Missing(ctx, kubernetes.NewForConfigOrDie(config), required)
	if len(missing) > 0 {
		return fault.Blocked(v1alpha1.ReasonPermissionDenied,
			"ServiceAccount %s/%s lacks these rights; `waybill render --rbac` prints a role that suffices:\n%s", namespace, name, access.Describe(missing))
	}
	return fault.API(err, "reviewing the rights of ServiceAccount %s/%s", namespace, name)
}

func (p *preflight) noCollision(context.Context) error {
	var owned, unowned []string
	for _, o := range p.changing {
		existing := p.existing[o.key]
		if rival := rivalOf(p.Owner, o, existing); rival != "" {
			owned = append(owned, ownedByRival(o, rival))
		} else if isForeign(existing) && !existing.OwnedBy(p.Owner) && !p.spec.Install.Adopt {
			unowned = append(unowned, o.key.String())
		}
	}
	switch {
	case len(owned) > 0:
		return collision(owned...)
	case len(unowned) > 0:
		return fault.Blocked(v1alpha1.ReasonCollision,
			"these exist, and are not Waybill's: %s. Delete them, or set install.adopt: true to take them over", list(unowned))
	}
	return nil
}

// isForeign reports whether an object exists that Waybill never applied, or that
// another installer has taken over since it was left behind.
func isForeign(existing *live.Object) bool {
	return existing != nil && (!existing.Managed || len(existing.Claims) == 0 && existing.OtherInstaller)
}

// rivalOf returns another owner that wants other content in o's place, or "".
func rivalOf(owner string, o *object, existing *live.Object) string {
	if existing != nil {
		for _, claim := range existing.Claims {
			if claim.Owner != owner && claim.Content != o.content {
				return claim.Owner
			}
		}
	}
	return ""
}

func ownedByRival(o *object, rival string) string {
	return fmt.Sprintf("%s is owned by %s, with other content", o.key, rival)
}

func collision(findings ...string) error {
	return fault.Blocked(v1alpha1.ReasonCollision,
		"%s. Remove that owner, or make the objects identical with install.patches", list(findings))
}

func (p *preflight) crdsAreSafe(ctx context.Context) error {
	var findings []crds.Finding
	for _, o := range p.changing {
		if o.key.GroupKind != live.CRD || p.existing[o.key] == nil {
			continue
		}
		ignore := p.spec.Upgrade.CRDSafety == v1alpha1.Ignore
		if dropsStoredVersion(o, p.existing[o.key]) {
			p.migrating = append(p.migrating, o)
		} else if ignore {
			continue
		}
		body, err := p.withoutIgnored(ctx, o)
		if err != nil {
			return err
		}
		verdict, err := p.CheckCRD(ctx, bundle.Object{Unstructured: body})
		if err != nil {
			return err
		}
		// No setting makes the API server drop a version whose resources cannot be moved.
		findings = append(findings, slices.DeleteFunc(verdict.Findings, func(f crds.Finding) bool { return ignore && f.Harm != crds.Stranded })...)
	}
	return crds.Refusal(findings)
}

// serverAccepts dry-runs the changes whose prerequisites exist. On a first
// install few do, and nothing that runs is at stake.
func (p *preflight) serverAccepts(ctx context.Context) error {
	if len(p.entries) == 0 {
		return nil
	}
	w := p.writerFor(p.Manifest)
	w.dryRun = []string{metav1.DryRunAll}
	return each(p.changing, func(o *object) error {
		// A custom resource may need the new CRD or webhook; a binding, the new role.
		if o.issues != nil || o.Phase == bundle.PhaseResources || slices.Contains(p.migrating, o) {
			return nil
		}
		body, err := p.withoutIgnored(ctx, o)
		if err != nil {
			return err
		}
		_, err = w.apply(ctx, body)
		if apierrors.IsNotFound(err) || curedByRecreating(o.key.GroupKind, err) || apierrors.IsForbidden(err) && p.existing[o.key] == nil {
			return nil
		}
		if p.acceptedAfresh(ctx, o, err) {
			return nil
		}
		return rejection(p.Rendered, o.key, err)
	})
}
