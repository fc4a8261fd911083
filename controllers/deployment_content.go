package controllers

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/source/store"
)

// content is a bundle, read and ready to be stored.
type content struct {
	digest  string
	archive store.Archive
	bundle  *bundle.Bundle
}

// wantedContent returns the spec's bundle, or background.ErrRunning. A source
// that was fetched before keeps its digest, so a change of settings needs no registry.
func (p *pass) wantedContent() (*content, error) {
	spec, digest := p.deployment.Spec.DeepCopy(), release.InheritedDigest(p.deployment)
	for _, rel := range []*v1alpha1.Release{p.status.Installed, p.target()} {
		if rel != nil && len(spec.Source.ConfigMaps) == 0 && release.SameBundle(spec, rel) {
			digest = rel.Digest
		}
	}
	key, err := json.Marshal(v1alpha1.ReleaseSpec{Source: spec.Source, Bundle: spec.Bundle})
	if err != nil {
		return nil, err
	}
	r, name := p.deploymentReconciler, p.name
	return p.wanted.Result(name, string(key), func(ctx context.Context) (*content, error) {
		return r.obtain(ctx, name, spec.Source, digest)
	})
}

// manifestOf renders the release that is being kept up. It may return background.ErrRunning.
func (p *pass) manifestOf(ctx context.Context, rel *v1alpha1.Release) (*rollout.Manifest, error) {
	if cached, ok := p.manifests.Load(p.name); ok {
		if m, ok := cached.(*rollout.Manifest); ok && sameRelease(m.Release, rel) && !p.engine.Outdated(ctx, m) {
			return m, nil
		}
	}
	m, err := p.render(ctx, p.stored, rel)
	if err == nil {
		p.stored.Drop(p.name)
		p.manifests.Store(p.name, m)
	}
	return m, err
}

// render reads a release back, as one of jobs, and renders it. It may return background.ErrRunning.
func (p *pass) render(ctx context.Context, jobs *background.Jobs[*content], rel *v1alpha1.Release) (*rollout.Manifest, error) {
	r, name, source := p.deploymentReconciler, p.name, rel.Spec.Source.DeepCopy()
	if now := &p.deployment.Spec.Source; now.Location() == rel.Source {
		source = now.DeepCopy() // It has the credentials that hold now.
	}
	digest := rel.Digest
	c, err := jobs.Result(name, digest, func(ctx context.Context) (*content, error) { return r.obtain(ctx, name, *source, digest) })
	if err != nil {
		return nil, err
	}
	return p.engine.Render(ctx, name, rel.DeepCopy(), c.bundle)
}

// obtain returns what a source holds now or, given a digest, that very content:
// from the store, or else fetched and stored again.
func (r *deploymentReconciler) obtain(ctx context.Context, owner string, source v1alpha1.BundleSource, digest string) (*content, error) {
	if digest == "" {
		return r.fetch(ctx, source, "")
	}
	archive, err := r.store.Get(ctx, owner, digest)
	if err == nil {
		return open(source, digest, archive)
	}
	if !errors.Is(err, store.ErrNotFound) {
		return nil, fault.API(err, "reading the stored bundle")
	}
	c, err := r.fetch(ctx, source, digest)
	if err != nil {
		return nil, err
	}
	return c, fault.API(r.store.Put(ctx, owner, digest, c.archive), "storing the bundle")
}

func (r *deploymentReconciler) fetch(ctx context.Context, source v1alpha1.BundleSource, digest string) (*content, error) {
	if source.Catalog != nil {
		return r.fetchInline(ctx, source, digest)
	}
	fetched, err := r.fetcher.Bundle(ctx, source.Source, digest)
	if err != nil {
		return nil, err
	}
	defer fetched.Close()
	archive, err := pack(source, fetched.FS)
	if err != nil {
		return nil, err
	}
	return open(source, fetched.Digest, archive)
}

func (r *deploymentReconciler) fetchInline(ctx context.Context, source v1alpha1.BundleSource, digest string) (*content, error) {
	files, err := r.shelf.Manifests(ctx, source.Catalog)
	if err != nil {
		return nil, err
	}
	archive, err := pack(source, files)
	if err != nil {
		return nil, err
	}
	found := archive.Digest()
	if digest != "" && found != digest {
		return nil, fault.Blocked(v1alpha1.ReasonSourceNotFound, "%s no longer has the content that was installed from it", source.Location())
	}
	return open(source, found, archive)
}

func pack(source v1alpha1.BundleSource, files fs.FS) (store.Archive, error) {
	archive, err := store.Pack(files)
	if err != nil && fault.As(err) == nil {
		return nil, fault.Transient(v1alpha1.ReasonFetchFailed, "packing %s: %v", source.Location(), err)
	}
	return archive, err
}

// open reads the bundle from its archive, so that what is installed is what is
// stored. What would refuse only a new release is left for its admission.
func open(source v1alpha1.BundleSource, digest string, archive store.Archive) (*content, error) {
	c := &content{digest: digest, archive: archive}
	files, err := archive.Files()
	if err == nil {
		c.bundle, err = bundle.LoadLenient(files)
	}
	if err != nil {
		return nil, fault.Permanent(v1alpha1.ReasonInvalidBundle, "%s cannot be installed: %v", source.Location(), err)
	}
	return c, nil
}
