// Package prepare turns a BundleDeployment's spec into a manifest, and keeps the
// manifests and bundles of its releases in the store. The controller and
// `waybill plan` share it. Only the functions of store.go write.
package prepare

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/source"
	"github.com/waybill-dev/waybill/internal/source/store"
)

// Preparer changes none of the BundleDeployments that it is given.
type Preparer struct {
	Loader *source.Loader
	Store  *store.Store
	Engine *rollout.Engine
}

// Load returns the bundle that bd's spec names. A source that was fetched before
// keeps its digest, so a change of settings needs no registry.
func (p *Preparer) Load(ctx context.Context, bd *v1alpha1.BundleDeployment) (*source.Bundle, error) {
	digest := release.InheritedDigest(bd)
	for _, known := range []*v1alpha1.Release{bd.Status.Installed, release.Target(bd)} {
		if known != nil && len(bd.Spec.Source.ConfigMaps) == 0 && release.SameBundle(&bd.Spec, known) {
			digest = known.Digest
		}
	}
	return p.load(ctx, bd, bd.Spec.Source, digest)
}

// load returns what a source holds now or, given a digest, that very content: from the store, or else from the source.
func (p *Preparer) load(ctx context.Context, bd *v1alpha1.BundleDeployment, from v1alpha1.BundleSource, digest string) (*source.Bundle, error) {
	if digest != "" {
		archive, err := p.Store.Get(ctx, release.Installation(bd), digest)
		if err == nil {
			return p.Loader.Open(ctx, from, digest, archive)
		}
		if !unavailable(err) {
			return nil, fault.API(err, "reading the stored bundle")
		}
	}
	return p.Loader.Bundle(ctx, from, digest)
}

// bundleOf returns the bundle of one of bd's releases.
func (p *Preparer) bundleOf(ctx context.Context, bd *v1alpha1.BundleDeployment, of *v1alpha1.Release) (*source.Bundle, error) {
	from := of.Spec.Source
	if bd.Spec.Source.Location() == of.Source {
		from = bd.Spec.Source // It has the credentials that hold now.
	}
	return p.load(ctx, bd, from, of.Digest)
}

// parse reads that bundle. Other bundles wait until done is called.
func (p *Preparer) parse(ctx context.Context, bd *v1alpha1.BundleDeployment, of *v1alpha1.Release) (_ *bundle.Bundle, done func(), _ error) {
	b, err := p.bundleOf(ctx, bd, of)
	if err != nil {
		return nil, nil, err
	}
	return b.Parse(ctx)
}

// unavailable reports whether the store has nothing to give. A person who runs `waybill plan` may not read Secrets.
func unavailable(err error) bool {
	return errors.Is(err, store.ErrNotFound) || apierrors.IsForbidden(err)
}

// Render returns the manifest that bd's spec asks for. b is what Load returned.
//
// Neither an edit back to the installed release, nor taking up that of a lost
// BundleDeployment, asks for anything new. Those get the manifest that was stored.
func (p *Preparer) Render(ctx context.Context, bd *v1alpha1.BundleDeployment, b *source.Bundle) (*rollout.Manifest, error) {
	owner, installed := release.Installation(bd), bd.Status.Installed
	// Reading a manifest or another bundle may need the same room as this one, so that comes first.
	earlier, err := p.historyOf(ctx, bd)
	if err != nil {
		return nil, err
	}
	parsed, done, err := b.Parse(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	wanted := release.New(bd, parsed, b.Digest, p.occupied(ctx, bd))
	if release.Same(wanted, installed) {
		done()
		wanted.Manifest, wanted.Rendering = installed.Manifest, installed.Rendering
		m, err := p.stored(ctx, owner, wanted)
		if m == nil && err == nil {
			m, err = p.Engine.Render(ctx, owner, wanted, parsed, rollout.RenderOptions{Accepted: true})
		}
		if err != nil {
			return nil, err
		}
		return p.Engine.Reinstated(ctx, m, release.Target(bd))
	}
	if stored := earlier.manifestOf(wanted); stored != nil {
		return stored, nil
	}
	options := earlier.NewOptions
	options.Accepted = bd.Status.Inventory == nil && b.Digest == release.LostDigest(bd)
	options.Installed = installed != nil && installed.Digest == b.Digest
	options.Previous = func() (*bundle.Rendered, error) {
		previous := release.Predecessor(wanted, installed, release.Target(bd))
		if previous == nil {
			return nil, nil
		}
		done() // The previous bundle may have to be pulled and parsed.
		m, err := p.Manifest(ctx, bd, previous)
		if err != nil {
			return nil, err
		}
		return m.Rendered, nil
	}
	return p.Engine.RenderNew(ctx, owner, wanted, parsed, options)
}

// occupied is the namespace that the operator is in already, or "".
func (p *Preparer) occupied(ctx context.Context, bd *v1alpha1.BundleDeployment) string {
	if current := release.Current(bd); current != nil {
		return current.Namespace
	}
	return p.Engine.Occupied(ctx, release.Installation(bd))
}

// renderAmended returns m with the objects whose kinds the cluster has begun to serve, and without those whose kinds have gone.
func (p *Preparer) renderAmended(ctx context.Context, bd *v1alpha1.BundleDeployment, m *rollout.Manifest) (*rollout.Manifest, error) {
	parsed, done, err := p.parse(ctx, bd, m.Release)
	if err != nil {
		return nil, err
	}
	defer done()
	before, err := p.Engine.Render(ctx, m.Owner, m.Release, parsed, rollout.RenderOptions{Accepted: true, KindsOf: m.Inventory()})
	if err != nil {
		return nil, err
	}
	after, err := p.Engine.Render(ctx, m.Owner, m.Release, parsed, rollout.RenderOptions{Accepted: true})
	if err != nil {
		return nil, err
	}
	return p.Engine.Amend(ctx, m, before, after)
}
