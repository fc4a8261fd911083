package publish

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"testing/fstest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/source/fetch"
)

// A registry cannot be told to move a tag only if nobody else has. So a run looks at
// the tag just before it moves it, and again after settleTime, by when any run that
// looked before the move has made its own. The run that was overwritten starts again.
const (
	settleTime  = time.Second
	maxAttempts = 20
)

// Add adds bundles to the catalog at the tag, and keeps all else that it holds.
// It pushes nothing unless every bundle can be added, and moves the bundles' tags last.
func Add(ctx context.Context, options Options) (*Result, error) {
	p, err := prepare(ctx, options)
	if err != nil {
		return nil, err
	}
	if options.Prune {
		return p.overwrite(ctx)
	}
	for range maxAttempts {
		done, err := p.tryToAdd(ctx)
		if err != nil {
			return nil, err
		}
		if done {
			return p.finish(ctx)
		}
	}
	return nil, fmt.Errorf("%s keeps changing; publish again when the other runs have ended", p.result.Catalog)
}

// tryToAdd reports false if another run moved the catalog's tag meanwhile.
func (p *publication) tryToAdd(ctx context.Context) (done bool, err error) {
	current, err := p.pullCatalog(ctx)
	if err != nil {
		return false, err
	}
	defer current.content.Close()
	next, err := merge(ctx, current.files, p.entries, p.Force)
	if err != nil {
		return false, fmt.Errorf("%w\nnothing was published", err)
	}
	if err := p.checkBundleTags(ctx); err != nil {
		return false, err
	}
	if p.catalogWarnings == nil {
		p.catalogWarnings = next.warnings
	}
	if err := p.pushBundles(ctx, byDigest); err != nil {
		return false, err
	}
	if next.files == nil {
		p.result.Digest = current.digest
		return p.settled(ctx)
	}

	image, err := catalogImage(next.files, current.labels)
	if err != nil {
		return false, err
	}
	ref, err := pinned(p.catalogRepository(), image)
	if err != nil {
		return false, err
	}
	// With the layer uploaded, only one small request lies between the look and the move.
	if _, err := p.registry.push(ctx, image, ref); err != nil {
		return false, err
	}
	looked := time.Now()
	if now, err := p.registry.digest(ctx, p.result.Catalog); err != nil || now != current.digest {
		return false, err
	}
	if _, err := p.registry.push(ctx, image, p.result.Catalog); err != nil {
		return false, err
	}
	if time.Since(looked) > settleTime {
		p.catalogWarnings = append(p.catalogWarnings, "the registry was slow to move the catalog's tag; if another publish ran meanwhile, run that one again")
	}
	p.result.Digest = digestIn(ref)
	return p.settled(ctx)
}

// settled waits, and reports whether the catalog's tag is still at the result's digest.
func (p *publication) settled(ctx context.Context) (bool, error) {
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case <-time.After(settleTime + rand.N(settleTime/4)): // Runs that collided should not stay in step.
	}
	now, err := p.registry.digest(ctx, p.result.Catalog)
	return now == p.result.Digest, err
}

// publishedCatalog is what the catalog's tag holds. With no such tag, it has no files and no digest.
type publishedCatalog struct {
	digest  string
	files   fs.FS
	labels  map[string]string
	content *fetch.Content
}

func (p *publication) pullCatalog(ctx context.Context) (*publishedCatalog, error) {
	digest, err := p.registry.digest(ctx, p.result.Catalog)
	if err != nil || digest == "" {
		return &publishedCatalog{files: fstest.MapFS{}}, err
	}
	ref := p.catalogRepository() + "@" + digest
	config, err := p.registry.config(ctx, ref)
	if err != nil {
		return nil, unreadableCatalog(err)
	}
	if len(config.Entrypoint)+len(config.Cmd) > 0 && !p.Force {
		return nil, fmt.Errorf("%s also holds a program that serves it, and publishing would drop that; choose another --tag, or pass --force", p.result.Catalog)
	}
	fetcher, err := fetch.New(fetch.Options{CAFile: p.CAFile, UserKeychain: true})
	if err != nil {
		return nil, err
	}
	content, err := fetcher.Catalog(ctx, v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: ref, Insecure: p.Insecure}}, "")
	if err != nil {
		return nil, unreadableCatalog(err)
	}
	return &publishedCatalog{digest: digest, files: content.FS, labels: config.Labels, content: content}, nil
}

func unreadableCatalog(err error) error {
	return fmt.Errorf("cannot add to the catalog that is there: %w\nmend it, choose another --tag, or replace all of it with --force --prune", err)
}

// checkBundleTags refuses to move a version's tag. A catalog at another tag may name
// the image that it is on, and a registry may delete an image that has no tag.
func (p *publication) checkBundleTags(ctx context.Context) error {
	if p.Force {
		return nil
	}
	failures := make([]error, len(p.entries))
	var checks errgroup.Group
	checks.SetLimit(parallelism)
	for i, e := range p.entries {
		checks.Go(func() error {
			tag := p.prefix + "/" + e.tagged()
			digest, err := p.registry.digest(ctx, tag)
			if digest != "" && digest != digestIn(e.Image) {
				failures[i] = fmt.Errorf("%s: %s holds other content; give the bundle a new version, or replace that with --force", e.dir, tag)
			}
			return err
		})
	}
	if err := checks.Wait(); err != nil {
		return err
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("%w\nnothing was published", err)
	}
	return nil
}
