package prepare

import (
	"cmp"
	"context"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
)

// history is what the next release of an installation takes from those before it.
type history struct {
	rollout.NewOptions
	// inherited are the manifests that a lost BundleDeployment has left in the store.
	inherited []*rollout.Manifest
}

// historyOf looks at bd's releases or, where bd takes the place of a lost one, at what that one has left.
func (p *Preparer) historyOf(ctx context.Context, bd *v1alpha1.BundleDeployment) (h history, err error) {
	owner := release.Installation(bd)
	switch current := release.Current(bd); {
	case current != nil:
		h.Rendering = current.Rendering
		h.Rendering.Scope, err = p.scopeOf(ctx, bd)
	case release.LostDigest(bd) != "" || p.Engine.Occupied(ctx, owner) != "":
		h, err = p.recoverHistory(ctx, owner)
	default:
		h.Rendering.TenantRoles = true
	}
	h.Rendering.Revision, h.Rendering.Withheld = bundle.Revision, nil
	return h, err
}

// recoverHistory goes by the stored manifests or, where none of them says, by the objects.
func (p *Preparer) recoverHistory(ctx context.Context, owner string) (h history, err error) {
	if h.inherited, err = p.Inherited(ctx, owner); err != nil {
		return h, err
	}
	for _, m := range h.inherited {
		if stored := m.Release.Rendering; stored.Revision > 0 {
			stored.Scope = cmp.Or(h.Rendering.Scope, stored.Scope)
			h.Rendering = stored
		}
	}
	if h.Rendering.Revision > 0 {
		return h, nil
	}
	h.Recovered = true
	if h.Rendering.TenantRoles, err = p.Engine.HasTenantRoles(ctx, owner); err != nil {
		return h, err
	}
	h.Rendering.Scope, err = p.Engine.RunningScope(ctx, owner)
	return h, err
}

// manifestOf returns the manifest that the lost BundleDeployment stored for the wanted release, or nil.
func (h history) manifestOf(wanted *v1alpha1.Release) *rollout.Manifest {
	for _, m := range h.inherited {
		if release.Same(m.Release, wanted) {
			wanted.Manifest, wanted.Namespace, wanted.Rendering = m.Release.Manifest, m.Release.Namespace, m.Release.Rendering
			m.Release = wanted
			return m
		}
	}
	return nil
}

// scopeOf is that of bd's releases which name no watchNamespaces. It is "" if all do:
// to take that field out is to ask for the bundle's default.
func (p *Preparer) scopeOf(ctx context.Context, bd *v1alpha1.BundleDeployment) (v1alpha1.WatchScope, error) {
	if len(bd.Spec.Install.WatchNamespaces) > 0 {
		return "", nil
	}
	for _, earlier := range []*v1alpha1.Release{bd.Status.Installed, release.Target(bd)} {
		if earlier == nil || len(earlier.Spec.Install.WatchNamespaces) > 0 {
			continue
		}
		if earlier.Rendering.Revision > 0 {
			return earlier.Rendering.Scope, nil
		}
		// It dates from when every release took its own bundle's default.
		parsed, done, err := p.parse(ctx, bd, earlier)
		if err != nil {
			return p.Engine.RunningScope(ctx, release.Installation(bd)) // A bundle that has gone must not stop the upgrade from it.
		}
		done()
		return parsed.DefaultScope(), nil
	}
	return "", nil
}
