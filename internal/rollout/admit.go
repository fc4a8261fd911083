package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/release"
)

// Admit is Render for a new release. It refuses one that would not do all that
// its bundle and its settings ask for.
//
// previous renders the release's Predecessor, or returns nil if there is none.
// It is called only if a patch sets an image.
func (e *Engine) Admit(ctx context.Context, owner string, rel *v1alpha1.Release, b *bundle.Bundle,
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
	m, err := e.render(ctx, owner, rel, b, false)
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

// Predecessor returns the release that next is an upgrade from. It is nil for a
// first install, and where next only changes the settings of installed or target.
func Predecessor(next, installed, target *v1alpha1.Release) *v1alpha1.Release {
	spec := &v1alpha1.BundleDeploymentSpec{Source: next.Spec.Source, Bundle: next.Spec.Bundle}
	for _, rel := range []*v1alpha1.Release{installed, target} {
		// A preview knows no digest.
		if rel != nil && (next.Digest == rel.Digest || next.Digest == "" && release.SameBundle(spec, rel)) {
			return nil
		}
	}
	return cmp.Or(installed, target)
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
