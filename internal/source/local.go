package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing/fstest"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/catalog"
)

// maxCatalogFileBytes bounds a catalog that is one file. It is read into memory,
// so that it may be a pipe.
const maxCatalogFileBytes = 1 << 30

// BundleAt reads the bundle that a command's argument names: a folder or an image.
func (l *Loader) BundleAt(ctx context.Context, location string, insecure bool) (*bundle.Bundle, error) {
	info, err := os.Stat(location)
	switch {
	case err == nil && info.IsDir():
		root, err := os.OpenRoot(location) // No link leads out of a Root.
		if err != nil {
			return nil, err
		}
		defer root.Close()
		return bundle.Load(root.FS())
	case err == nil:
		return nil, fmt.Errorf("%s is a file: name the bundle's folder, the one that holds manifests/", location)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case !namesRegistry(location):
		return nil, fmt.Errorf("there is no folder %s; for an image, begin with its registry, as in registry.example/bundle:1.0", location)
	}
	loaded, err := l.Bundle(ctx, v1alpha1.BundleSource{Source: image(location, insecure)}, "")
	if err != nil {
		return nil, err
	}
	parsed, done, err := loaded.Parse(ctx)
	if err != nil {
		return nil, err
	}
	done()
	return parsed, nil
}

// CatalogAt reads the catalog that a command's argument names: a folder, a file or an image.
func (l *Loader) CatalogAt(ctx context.Context, location string, insecure bool) (*catalog.Index, error) {
	info, err := os.Stat(location)
	switch {
	case err == nil && info.IsDir():
		root, err := os.OpenRoot(location)
		if err != nil {
			return nil, err
		}
		defer root.Close()
		return catalog.Load(ctx, root.FS(), nil)
	case err == nil:
		return loadCatalogFile(ctx, location)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case !namesRegistry(location):
		return nil, errors.New("there is no such folder or file; for an image, begin with its registry, as in registry.example/catalog:latest")
	}
	content, err := l.Fetcher.Catalog(ctx, image(location, insecure), "")
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return catalog.Load(ctx, content.FS, nil)
}

func image(ref string, insecure bool) v1alpha1.Source {
	return v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: ref, Insecure: insecure}}
}

// namesRegistry reports whether what is no file starts with a host. A mistyped
// path must not turn into a request to a default registry.
func namesRegistry(location string) bool {
	host, _, hasPath := strings.Cut(location, "/")
	if _, err := os.Stat(host); err == nil || !hasPath || strings.HasPrefix(host, ".") {
		return false
	}
	return strings.ContainsAny(host, ".:") || host == "localhost"
}

func loadCatalogFile(ctx context.Context, path string) (*catalog.Index, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxCatalogFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxCatalogFileBytes {
		return nil, fmt.Errorf("the file is larger than %d GiB; name the folder that holds it", maxCatalogFileBytes>>30)
	}
	return catalog.Load(ctx, fstest.MapFS{filepath.Base(path): {Data: data}}, nil)
}
