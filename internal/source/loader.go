// Package source turns a reference into verified content. Its Loader serves the
// controller and the commands alike.
package source

import (
	"context"
	"io/fs"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/source/fetch"
	"github.com/waybill-dev/waybill/internal/source/store"
)

// Loader loads bundles and catalogs. It is safe for concurrent use.
type Loader struct {
	Fetcher *fetch.Fetcher
	// Inline returns the files of a bundle that a Catalog carries.
	Inline func(context.Context, *v1alpha1.CatalogSource) (fs.FS, error)
}

// ForCommand returns a Loader that keeps no cache, and also tries the user's own registry logins.
func ForCommand(options fetch.Options) (*Loader, error) {
	options.UserKeychain = true
	fetcher, err := fetch.New(options)
	if err != nil {
		return nil, err
	}
	return &Loader{Fetcher: fetcher}, nil
}

// Bundle returns what a source holds now or, given a digest, that very content.
func (l *Loader) Bundle(ctx context.Context, source v1alpha1.BundleSource, digest string) (*Bundle, error) {
	content, err := l.content(ctx, source, digest)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	archive, err := pack(source, content.FS)
	if err != nil {
		return nil, err
	}
	found := content.Digest
	if source.Catalog != nil {
		found = archive.Digest()
	}
	if digest != "" && found != digest {
		return nil, fault.Blocked(v1alpha1.ReasonSourceNotFound, "%s no longer has the content that was installed from it", source.Location())
	}
	return l.Open(ctx, source, found, archive)
}

// Digest returns the digest under which a source's bundle would be installed now.
func (l *Loader) Digest(ctx context.Context, source v1alpha1.BundleSource) (string, error) {
	content, err := l.content(ctx, source, "")
	if err != nil {
		return "", err
	}
	defer content.Close()
	if source.Catalog == nil {
		return content.Digest, nil
	}
	archive, err := pack(source, content.FS)
	if err != nil {
		return "", err
	}
	return archive.Digest(), nil
}

// Open returns the bundle of an archive that was stored.
func (l *Loader) Open(_ context.Context, source v1alpha1.BundleSource, digest string, archive store.Archive) (*Bundle, error) {
	b := &Bundle{Digest: digest, Archive: archive, location: source.Location()}
	var err error
	if b.files, err = archive.Files(); err != nil {
		return nil, b.invalid(err)
	}
	if b.size, err = sizeOf(b.files); err != nil {
		return nil, b.invalid(err)
	}
	return b, nil
}

// content returns a source's files. An inline bundle has no digest until it is packed.
func (l *Loader) content(ctx context.Context, source v1alpha1.BundleSource, digest string) (*fetch.Content, error) {
	if source.Catalog == nil {
		return l.Fetcher.Bundle(ctx, source.Source, digest)
	}
	files, err := l.Inline(ctx, source.Catalog)
	return &fetch.Content{FS: files}, err
}

func pack(source v1alpha1.BundleSource, files fs.FS) (store.Archive, error) {
	archive, err := store.Pack(files)
	if err != nil && fault.As(err) == nil {
		return nil, fault.Transient(v1alpha1.ReasonFetchFailed, "packing %s: %v", source.Location(), err)
	}
	return archive, err
}
