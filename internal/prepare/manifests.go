package prepare

import (
	"context"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/source"
	"github.com/waybill-dev/waybill/internal/source/store"
)

// Manifest returns the manifest of one of bd's releases. Where none is stored,
// it renders the release again, and CheckSame says whether that came out the same.
func (p *Preparer) Manifest(ctx context.Context, bd *v1alpha1.BundleDeployment, of *v1alpha1.Release) (*rollout.Manifest, error) {
	m, err := p.stored(ctx, release.Installation(bd), of)
	if m != nil || err != nil {
		return m, err
	}
	return p.renderAgain(ctx, bd, of)
}

// stored returns nil if the release's manifest is not stored.
func (p *Preparer) stored(ctx context.Context, owner string, of *v1alpha1.Release) (*rollout.Manifest, error) {
	if of.Manifest == "" {
		return nil, nil
	}
	m, err := p.read(ctx, owner, of.Manifest)
	if m != nil {
		m.Release = of.DeepCopy()
	}
	return m, err
}

func (p *Preparer) read(ctx context.Context, owner, digest string) (*rollout.Manifest, error) {
	data, err := p.Store.GetManifest(ctx, owner, digest)
	if unavailable(err) {
		return nil, nil
	} else if err != nil {
		return nil, fault.API(err, "reading the stored manifest")
	}
	m, done, err := decode(ctx, owner, data, source.ReserveLarge)
	if err != nil {
		return nil, err
	}
	done()
	m.Release.Manifest = digest
	return m, nil
}

// Inherited returns the manifests that earlier BundleDeployments of an installation have left in the store.
func (p *Preparer) Inherited(ctx context.Context, owner string) (found []*rollout.Manifest, err error) {
	digests, err := p.Store.Manifests(ctx, owner)
	if unavailable(err) {
		return nil, nil
	} else if err != nil {
		return nil, fault.API(err, "looking for stored manifests")
	}
	for _, digest := range digests {
		m, err := p.read(ctx, owner, digest)
		if err != nil {
			return nil, err
		}
		if m != nil {
			found = append(found, m)
		}
	}
	return found, nil
}

// renderAgain takes the kinds as they were, and does without the mirrors or the trimming if that is what makes the release come out the same.
func (p *Preparer) renderAgain(ctx context.Context, bd *v1alpha1.BundleDeployment, of *v1alpha1.Release) (*rollout.Manifest, error) {
	parsed, done, err := p.parse(ctx, bd, of)
	if err != nil {
		return nil, err
	}
	defer done()
	options := rollout.RenderOptions{Accepted: true}
	if release.Same(of, release.Current(bd)) {
		options.KindsOf = bd.Status.Inventory
	}
	m, err := p.Engine.Render(ctx, release.Installation(bd), of.DeepCopy(), parsed, options)
	if err != nil || CheckSame(bd, m) == nil {
		return m, err
	}
	for _, without := range []rollout.RenderOptions{{NoMirrors: true}, {NoTrimming: true}, {NoMirrors: true, NoTrimming: true}} {
		options.NoMirrors, options.NoTrimming = without.NoMirrors, without.NoTrimming
		other, err := p.Engine.Render(ctx, m.Owner, m.Release, parsed, options)
		if err == nil && CheckSame(bd, other) == nil {
			return other, nil
		}
	}
	return m, nil
}

// CheckSame fails if m is not what was applied for its release. The inventory
// says that for the current release, and the manifest's digest for an earlier one.
func CheckSame(bd *v1alpha1.BundleDeployment, m *rollout.Manifest) error {
	const lost = "the stored manifest of %s is lost, and the release now renders otherwise"
	if m.Stored {
		return nil
	}
	if release.Same(m.Release, release.Current(bd)) && bd.Status.Inventory != nil {
		if differing := m.Differences(bd.Status.Inventory); differing != "" {
			return fault.Permanent(v1alpha1.ReasonManifestLost, lost+". Until the next upgrade or change of settings, these cannot be repaired: %s",
				release.Name(m.Release), differing)
		}
		return nil
	}
	data, err := m.Encode()
	if err == nil && m.Release.Manifest != "" && m.Release.Manifest != store.ManifestDigest(data) {
		return fault.Permanent(v1alpha1.ReasonManifestLost, lost, release.Name(m.Release))
	}
	return err
}
