// Package source turns a reference into verified content. Its Loader serves the
// controller and the commands alike.
package source

import (
	"context"
	"io/fs"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/source/fetch"
	"github.com/waybill-dev/waybill/internal/source/store"
)

// Loader loads bundles.
type Loader struct {
	Fetcher *fetch.Fetcher
	// Inline returns the files of a bundle that a Catalog carries.
	Inline func(context.Context, *v1alpha1.CatalogSource) (fs.FS, error)
}

// Bundle is a bundle that has been read, with the archive that it is stored as.
type Bundle struct {
	*bundle.Bundle
	Digest  string
	Archive store.Archive
}

// Bundle returns what a source holds now or, given a digest, that very content.
func (l *Loader) Bundle(ctx context.Context, source v1alpha1.BundleSource, digest string) (*Bundle, error) {
	archive, found, err := l.archive(ctx, source, digest)
	if err != nil {
		return nil, err
	}
	return l.Open(ctx, source, found, archive)
}

// Digest returns the digest under which a source's bundle would be installed now.
func (l *Loader) Digest(ctx context.Context, source v1alpha1.BundleSource) (string, error) {
	_, digest, err := l.archive(ctx, source, "")
	return digest, err
}

// Open reads a bundle from its archive, so that what is installed is what is
// stored. What would refuse only a new release is left for its rendering.
func (l *Loader) Open(_ context.Context, source v1alpha1.BundleSource, digest string, archive store.Archive) (*Bundle, error) {
	b := &Bundle{Digest: digest, Archive: archive}
	files, err := archive.Files()
	if err == nil {
		b.Bundle, err = bundle.LoadLenient(files)
	}
	if err != nil {
		return nil, fault.Permanent(v1alpha1.ReasonInvalidBundle, "%s cannot be installed: %v", source.Location(), err)
	}
	return b, nil
}

func (l *Loader) archive(ctx context.Context, source v1alpha1.BundleSource, digest string) (_ store.Archive, found string, _ error) {
	if source.Catalog == nil {
		fetched, err := l.Fetcher.Bundle(ctx, source.Source, digest)
		if err != nil {
			return nil, "", err
		}
		defer fetched.Close()
		archive, err := pack(source, fetched.FS)
		return archive, fetched.Digest, err
	}
	files, err := l.Inline(ctx, source.Catalog)
	if err != nil {
		return nil, "", err
	}
	archive, err := pack(source, files)
	if err != nil {
		return nil, "", err
	}
	found = archive.Digest()
	if digest != "" && found != digest {
		return nil, "", fault.Blocked(v1alpha1.ReasonSourceNotFound, "%s no longer has the content that was installed from it", source.Location())
	}
	return archive, found, nil
}

func pack(source v1alpha1.BundleSource, files fs.FS) (store.Archive, error) {
	archive, err := store.Pack(files)
	if err != nil && fault.As(err) == nil {
		return nil, fault.Transient(v1alpha1.ReasonFetchFailed, "packing %s: %v", source.Location(), err)
	}
	return archive, err
}
