package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// RenderOptions say how a release is rendered again. The zero value is for a new one.
type RenderOptions struct {
	// Accepted is set for a release that has been rolled out, so that what would refuse only a new one does not count.
	Accepted bool
	// KindsOf, if set, has the kinds that were served and awaited then, in place of those that the cluster serves now.
	KindsOf   *v1alpha1.Inventory
	NoMirrors bool
	// NoTrimming leaves resources the fields that the cluster's CRDs lack.
	NoTrimming bool
}

// Render renders b as rel says, for this cluster.
func (e *Engine) Render(ctx context.Context, owner string, rel *v1alpha1.Release, b *bundle.Bundle, options RenderOptions) (*Manifest, error) {
	m := &Manifest{Owner: owner, Release: rel}
	settings := rel.Spec.Install
	var lookupErr error
	how := bundle.Options{
		Name:            owner,
		Namespace:       rel.Namespace,
		WatchNamespaces: settings.WatchNamespaces,
		TenantRoles:     settings.TenantRoles,
		Rendering:       rel.Rendering,
		Workloads:       settings.Workloads,
		Patches:         settings.Patches,
		Version:         rel.Version,
		Accepted:        options.Accepted,
		Scope: func(gvk schema.GroupVersionKind) (namespaced, served bool) {
			namespaced, served, err := e.scopeOf(ctx, gvk, options.KindsOf)
			lookupErr = cmp.Or(lookupErr, err)
			if !served {
				m.Awaited = append(m.Awaited, formatKind(gvk))
			}
			return namespaced, served
		},
	}
	if entry := rel.Spec.Bundle; entry != nil {
		how.Properties = entry.Properties
	}
	if !options.NoMirrors {
		how.Image = e.image
	}
	if !options.NoTrimming {
		how.Definition = func(kind schema.GroupKind) *unstructured.Unstructured {
			crd, err := e.readDefinition(ctx, kind)
			lookupErr = cmp.Or(lookupErr, err)
			return crd
		}
	}
	rendered, err := b.Render(how)
	if lookupErr != nil {
		return nil, fault.API(lookupErr, "looking up the bundle's kinds")
	}
	if err != nil {
		refusal := invalidBundle(rel, err)
		refusal.Retry = len(m.Awaited) > 0 // A kind that the cluster lacks may be the cause.
		return nil, refusal
	}
	slices.Sort(m.Awaited)
	m.Awaited, m.Rendered = slices.Compact(m.Awaited), rendered
	m.warnOfWithheld()
	if err := e.findProvided(ctx, m); err != nil {
		return nil, err
	}
	if err := e.labelNamespace(ctx, m); err != nil {
		return nil, err
	}
	return m, m.index()
}

// findProvided notes the namespaces, and the optional certificates, that someone else has made.
func (e *Engine) findProvided(ctx context.Context, m *Manifest) error {
	var candidates []*object
	for i := range m.Rendered.Certificates {
		if certificate := &m.Rendered.Certificates[i]; certificate.Optional {
			candidates = append(candidates, certificateSecret(m.Release.Namespace, certificate))
		}
	}
	for _, rendered := range m.Rendered.Objects {
		if o := newObject(rendered); o.key.GroupKind == live.Namespace && !m.Release.Spec.Install.Adopt {
			candidates = append(candidates, o)
		}
	}
	for _, o := range candidates {
		existing, err := e.lookUp(ctx, o)
		if err != nil {
			return err
		}
		if existing != nil && !existing.Managed {
			m.provided = append(m.provided, o.key)
		}
	}
	return nil
}

// NewOptions say what a release follows.
type NewOptions struct {
	// Rendering is what it takes from the releases before it.
	Rendering v1alpha1.Rendering
	// Recovered is set where those are lost. The operator then gains no right that it did not have.
	Recovered bool
	// Accepted is set where it takes the place of a lost release of the same bundle and settings.
	Accepted bool
	// Installed is set where its bundle is the installed one, and only settings change.
	Installed bool
	// Previous returns the rendering of its predecessor, or nil if there is none. It
	// is called only if a patch sets an image.
	Previous func() (*bundle.Rendered, error)
}

// checkNew finds what refuses a release before it is rendered.
func (e *Engine) checkNew(ctx context.Context, rel *v1alpha1.Release, b *bundle.Bundle, options NewOptions) error {
	if err := checkNamespaceLabels(rel.Spec.Install.NamespaceLabels); err != nil {
		return err
	}
	if err := checkEntry(rel.Spec.Bundle, b); err != nil {
		return invalidBundle(rel, err)
	}
	if b.MinKubeVersion != "" {
		cluster, err := e.live.Version(ctx)
		if err != nil {
			return fault.API(err, "checking the bundle's minKubeVersion")
		}
		if err := checkKubeVersion(rel, b.MinKubeVersion, cluster); err != nil {
			return err
		}
	}
	if options.Installed {
		return nil // It runs without them, and to refuse would only keep a proxy or a toleration from it.
	}
	return e.checkNativeAPIs(ctx, rel, b)
}

// settle renders a release for the first time, and fills in its Rendering.
func (e *Engine) settle(ctx context.Context, owner string, rel *v1alpha1.Release, b *bundle.Bundle, options NewOptions) (*Manifest, error) {
	rel.Rendering = options.Rendering
	rel.Rendering.NamespaceLabels = rel.Rendering.NamespaceLabels || len(rel.Spec.Install.NamespaceLabels) > 0
	offered, err := e.Render(ctx, owner, rel, b, RenderOptions{Accepted: options.Accepted})
	if err != nil {
		return nil, err
	}
	if len(rel.Spec.Install.WatchNamespaces) > 0 {
		rel.Rendering.Scope = ""
	} else {
		rel.Rendering.Scope = cmp.Or(rel.Rendering.Scope, b.DefaultScope())
	}
	withheld, err := e.withhold(ctx, offered, options.Recovered)
	if err != nil || !withheld {
		return offered, err
	}
	m, err := e.Render(ctx, owner, rel, b, RenderOptions{Accepted: options.Accepted})
	if err != nil {
		return nil, err
	}
	m.ungrantable = offered.ungrantable
	return m, nil
}

// CheckRelease is Check for all that the bundle is answerable for. The labels of
// the install namespace are the user's, and several installations may each have some there.
func (e *Engine) CheckRelease(ctx context.Context, m *Manifest, inventory *v1alpha1.Inventory, spec *v1alpha1.BundleDeploymentSpec) error {
	checked := *m
	if m.labelsNamespace {
		namespace, _, err := e.readNamespace(ctx, m)
		if err != nil {
			return err
		}
		if err := m.checkRivalLabels(namespace); err != nil {
			return err
		}
		checked.dropNamespace()
	}
	if err := e.Check(ctx, &checked, inventory, spec); err != nil {
		return err
	}
	return e.confirmUngrantable(ctx, m)
}

// RenderNew refuses a release that would not do all that its bundle and its settings ask for.
func (e *Engine) RenderNew(ctx context.Context, owner string, rel *v1alpha1.Release, b *bundle.Bundle, options NewOptions) (*Manifest, error) {
	if options.Accepted {
		return e.settle(ctx, owner, rel, b, options)
	}
	if err := e.checkNew(ctx, rel, b, options); err != nil {
		return nil, err
	}
	m, err := e.settle(ctx, owner, rel, b, options)
	if err != nil || !m.Rendered.HasOverrides() {
		return m, err
	}
	before, err := options.Previous()
	if cause := fault.As(err); cause != nil && !errors.Is(err, fault.ErrConflict) {
		explained := *cause
		explained.Message = "a patch with no versions sets an image, so the bundle before this one must be read to compare: " + cause.Message
		return nil, &explained
	}
	if err != nil {
		return nil, err
	}
	if before == nil {
		return m, nil
	}
	if err := m.Rendered.CheckUpgrade(before); err != nil {
		return nil, invalidBundle(rel, err)
	}
	return m, nil
}

func invalidBundle(rel *v1alpha1.Release, cause error) *fault.Error {
	return fault.Permanent(v1alpha1.ReasonInvalidBundle, "%s cannot be installed: %s", rel.Source, printable.Line(cause.Error()))
}

// checkEntry fails if b is not the bundle that a catalog's entry, which may be
// nil, describes. What the bundle does not say of itself is not held against it.
func checkEntry(entry *v1alpha1.BundleFacts, b *bundle.Bundle) error {
	const remedy = "Correct the catalog's entry, or choose another version"
	switch {
	case entry == nil:
		return nil
	case b.Package != "" && b.Package != entry.Package:
		return fmt.Errorf("it holds the package %s, and the catalog lists it in %s. %s", b.Package, entry.Package, remedy)
	case b.Package == "" && b.Name != "" && b.Name != entry.Name && !strings.HasPrefix(b.Name, entry.Package+"."):
		return fmt.Errorf("it holds %s, and the catalog lists it as %s of the package %s. %s", b.Name, entry.Name, entry.Package, remedy)
	}
	listed, listedErr := semver.ParseTolerant(entry.Version)
	held, heldErr := semver.ParseTolerant(b.Version)
	// Build metadata does not count: a catalog may mark a rebuild that the bundle does not.
	if listedErr == nil && heldErr == nil && !listed.Equals(held) {
		return fmt.Errorf("it holds version %s, and the catalog lists it as %s. %s", b.Version, entry.Version, remedy)
	}
	return nil
}

// checkKubeVersion fails if the cluster is older than a bundle's minKubeVersion.
func checkKubeVersion(rel *v1alpha1.Release, minimum, cluster string) error {
	needed, err := catalog.ParseKubeVersion(minimum)
	if err != nil {
		return invalidBundle(rel, fmt.Errorf("spec.minKubeVersion of its ClusterServiceVersion: %w", err))
	}
	running, err := catalog.ParseKubeVersion(cluster)
	if err != nil {
		return fault.API(err, "reading the cluster's version")
	}
	if running.LT(needed) {
		// No watch sees the cluster being upgraded, so this is tried again.
		return fault.Blocked(v1alpha1.ReasonKubernetesTooOld,
			"%s needs Kubernetes %s or newer, but the cluster runs %s. Upgrade the cluster, or choose another version", rel.Source, needed, running)
	}
	return nil
}
