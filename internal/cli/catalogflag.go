package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/spf13/pflag"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/source/fetch"
	"github.com/waybill-dev/waybill/resolver"
)

// maxCatalogFileBytes bounds a catalog that is one file. It is read into memory,
// so that it may be a pipe.
const maxCatalogFileBytes = 1 << 30

// catalogFlag is the repeatable --catalog, with the flags that go with it.
type catalogFlag struct {
	sources  []string
	ranked   bool
	insecure bool
}

func addCatalogFlag(flags *pflag.FlagSet) *catalogFlag {
	f := &catalogFlag{}
	flags.StringArrayVar(&f.sources, "catalog", nil, "a catalog's folder, file or image; repeatable")
	flags.BoolVar(&f.ranked, "ranked", false, "give each --catalog a higher priority than those after it")
	flags.BoolVar(&f.insecure, "insecure", false, "allow plain HTTP to a registry that is not on loopback")
	return f
}

func (f *catalogFlag) given() bool { return len(f.sources) > 0 }

// givenCatalogs are those of --catalog, each named as it was typed.
type givenCatalogs struct {
	catalogs []resolver.Catalog
	// files are by name, for bundles whose manifests are inline.
	files  map[string]fs.FS
	opened []io.Closer
}

func (g *givenCatalogs) close() {
	for _, source := range g.opened {
		_ = source.Close() // nothing was written
	}
}

// load reads the catalogs in the order given, and warns of their problems on
// stderr. The caller closes the result.
func (f *catalogFlag) load(ctx context.Context, options fetch.Options, stderr io.Writer) (*givenCatalogs, error) {
	given := &givenCatalogs{files: map[string]fs.FS{}}
	for i, source := range f.sources {
		if slices.Contains(f.sources[:i], source) {
			continue
		}
		c := resolver.Catalog{Name: source}
		if f.ranked {
			c.Priority = -int32(i)
		}
		fsys, err := f.open(ctx, source, options, given)
		if err == nil {
			c.Index, err = catalog.Load(ctx, fsys, nil)
		}
		if err == nil && len(c.Index.Packages()) == 0 {
			err = errors.New("it has no packages; a catalog is JSON or YAML with olm.package, olm.channel and olm.bundle blobs")
		}
		if err != nil {
			given.close()
			return nil, fmt.Errorf("catalog %s: %w", source, err)
		}
		warnOfProblems(stderr, c)
		given.catalogs, given.files[source] = append(given.catalogs, c), fsys
	}
	return given, nil
}

func (f *catalogFlag) open(ctx context.Context, source string, options fetch.Options, given *givenCatalogs) (fs.FS, error) {
	info, err := os.Stat(source)
	switch {
	case err == nil && info.IsDir():
		root, err := os.OpenRoot(source) // No link leads out of a Root.
		if err != nil {
			return nil, err
		}
		given.opened = append(given.opened, root)
		return root.FS(), nil
	case err == nil:
		return readCatalogFile(source)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case !namesRegistry(source):
		return nil, errors.New("there is no such folder or file; for an image, begin with its registry, as in registry.example/catalog:latest")
	}
	options.UserKeychain = true
	fetcher, err := fetch.New(options)
	if err != nil {
		return nil, err
	}
	content, err := fetcher.Catalog(ctx, v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: source, Insecure: f.insecure}}, "")
	if err != nil {
		return nil, err
	}
	given.opened = append(given.opened, content)
	return content.FS, nil
}

// namesRegistry reports whether what is no file starts with a host. A mistyped
// path must not turn into a request to a default registry.
func namesRegistry(source string) bool {
	host, _, hasPath := strings.Cut(source, "/")
	if _, err := os.Stat(host); err == nil || !hasPath || strings.HasPrefix(host, ".") {
		return false
	}
	return strings.ContainsAny(host, ".:") || host == "localhost"
}

func readCatalogFile(path string) (fs.FS, error) {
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
	return fstest.MapFS{filepath.Base(path): {Data: data}}, nil
}

func warnOfProblems(stderr io.Writer, c resolver.Catalog) {
	const maxShown = 10
	problems := c.Index.Problems()
	for i, problem := range problems {
		if i == maxShown {
			problem = fmt.Sprintf("and %d more problems", len(problems)-maxShown)
		}
		if i <= maxShown {
			fmt.Fprintln(stderr, "warning:", printable.Line("catalog "+c.Name+": "+problem))
		}
	}
}
