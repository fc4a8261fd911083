package prepare

import (
	"context"
	"errors"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/source"
	"github.com/waybill-dev/waybill/internal/source/store"
)

// Prepare renders what bd's spec asks for, checks it against the cluster, and stores it. b is what Load returned.
func (p *Preparer) Prepare(ctx context.Context, bd *v1alpha1.BundleDeployment, b *source.Bundle) (*rollout.Manifest, error) {
	done, err := b.Reserve(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	m, err := p.Render(ctx, bd, b)
	if err != nil {
		return nil, err
	}
	if err := p.Engine.CheckRelease(ctx, m, rollout.InventoryForRollout(bd), &bd.Spec); err != nil {
		return nil, err
	}
	if err := p.Store.Put(ctx, m.Owner, b.Digest, b.Archive); err != nil {
		return nil, fault.API(err, "storing the bundle")
	}
	return m, p.save(ctx, m)
}

// Amend checks and stores a manifest that is m but for the optional kinds that have come or gone.
func (p *Preparer) Amend(ctx context.Context, bd *v1alpha1.BundleDeployment, m *rollout.Manifest) (*rollout.Manifest, error) {
	amended, err := p.renderAmended(ctx, bd, m)
	if err != nil {
		return nil, err
	}
	if err := p.Engine.CheckRelease(ctx, amended, bd.Status.Inventory, &bd.Spec); err != nil {
		return nil, err
	}
	return amended, p.save(ctx, amended)
}

// Reinstate returns what a rollback to m, which is the installed release's, applies. If that is another manifest, it is stored.
func (p *Preparer) Reinstate(ctx context.Context, bd *v1alpha1.BundleDeployment, m *rollout.Manifest) (*rollout.Manifest, error) {
	reinstated, err := p.Engine.Reinstated(ctx, m, release.Target(bd))
	if err != nil || reinstated == m {
		return reinstated, err
	}
	return reinstated, p.save(ctx, reinstated)
}

// save stores m, and notes its digest in its Release.
func (p *Preparer) save(ctx context.Context, m *rollout.Manifest) error {
	data, err := m.Encode()
	if err != nil {
		return err
	}
	m.Release.Manifest, err = p.Store.PutManifest(ctx, m.Owner, data)
	return fault.API(err, "storing the manifest")
}

// Restore stores again the bundle and the manifest of one of bd's releases, where
// they are missing, and returns the manifest's digest. A manifest is stored only
// if it comes out the same. A release from before manifests were stored gets its own in this way.
func (p *Preparer) Restore(ctx context.Context, bd *v1alpha1.BundleDeployment, of *v1alpha1.Release) (string, error) {
	owner := release.Installation(bd)
	_, err := p.Store.Get(ctx, owner, of.Digest)
	if errors.Is(err, store.ErrNotFound) {
		var b *source.Bundle
		if b, err = p.bundleOf(ctx, bd, of); err == nil {
			err = p.Store.Put(ctx, owner, b.Digest, b.Archive)
		}
	}
	if err != nil {
		return "", fault.API(err, "storing the bundle")
	}
	m, err := p.stored(ctx, owner, of)
	if m != nil || err != nil {
		return of.Manifest, err
	}
	if m, err = p.renderAgain(ctx, bd, of); err != nil {
		return "", err
	}
	if err := CheckSame(bd, m); err != nil {
		return "", err
	}
	if err := p.save(ctx, m); err != nil {
		return "", err
	}
	return m.Release.Manifest, nil
}
