package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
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
}

// Render renders b as rel says, for this cluster.
func (e *Engine) Render(ctx context.Context, owner string, rel *v1alpha1.Release, b *bundle.Bundle, options RenderOptions) (*Manifest, error) {
	m := &Manifest{Owner: owner, Release: rel}
	settings, image := rel.Spec.Install, e.image
	if options.NoMirrors {
		image = nil
	}
	var lookupErr error
	rendered, err := b.Render(bundle.Options{
		Name:            owner,
		Namespace:       rel.Namespace,
		WatchNamespaces: settings.WatchNamespaces,
		Workloads:       settings.Workloads,
		Patches:         settings.Patches,
		Version:         rel.Version,
		Accepted:        options.Accepted,
		Image:           image,
		Scope: func(gvk schema.GroupVersionKind) (namespaced, served bool) {
			namespaced, served, err := e.scopeOf(ctx, gvk, options.KindsOf)
			lookupErr = cmp.Or(lookupErr, err)
			if !served {
				m.Awaited = append(m.Awaited, formatKind(gvk))
			}
			return namespaced, served
		},
	})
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
	if err := e.findProvided(ctx, m); err != nil {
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

// RenderNew refuses a release that would not do all that its bundle and its settings ask for.
//
// previous returns the rendering of the release's predecessor, or nil if there is
// none. It is called only if a patch sets an image.
func (e *Engine) RenderNew(ctx context.Context, owner string, rel *v1alpha1.Release, b *bundle.Bundle,
	previous func() (*bundle.Rendered, error),
) (*Manifest, error) {
	if err := checkEntry(rel.Spec.Bundle, b); err != nil {
		return nil, invalidBundle(rel, err)
	}
	if b.MinKubeVersion != "" {
		cluster, err := e.live.Version(ctx)
		if err != nil {
			return nil, fault.API(err, "checking the bundle's minKubeVersion")
		}
		if err := checkKubeVersion(rel, b.MinKubeVersion, cluster); err != nil {
			return nil, err
		}
	}
	m, err := e.Render(ctx, owner, rel, b, RenderOptions{})
	if err != nil || !m.Rendered.HasOverrides() {
		return m, err
	}
	before, err := previous()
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
