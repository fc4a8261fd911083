package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing/fstest"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli/publish"
)

const catalogName = "community-v4.20"

// load is one sample of a catalog's first load.
type load struct {
	catalog     *v1alpha1.Catalog
	took, floor span
	peak        size
}

// catalogLoads needs only one cluster, as a catalog leaves nothing there but its Catalog.
func (b *bench) catalogLoads(ctx context.Context) error {
	files, err := readCatalog(filepath.Join(b.corpus, "catalogs", catalogName))
	if err != nil {
		return err
	}
	changed, err := changeOnePackage(files)
	if err != nil {
		return err
	}
	return b.onCluster(ctx, func(c *cluster) error {
		var first load
		var floors, loads, reloads []span
		for i := range b.slowSamples {
			if first, err = b.firstLoad(ctx, c, fmt.Sprintf("sample-%d", i), files); err != nil {
				return err
			}
			reload, err := b.reload(ctx, c, first.catalog, changed)
			if err != nil {
				return err
			}
			if err := c.admin.Delete(ctx, first.catalog); err != nil {
				return err
			}
			floors = append(floors, first.floor)
			loads = append(loads, first.took)
			reloads = append(reloads, reload)
		}
		note("loads %v, floors %v, reloads %v, peak memory %s", loads, floors, reloads, first.peak)
		compare(&b.table, "Catalog "+catalogName, median(loads), median(floors), "floor", 1.1)
		compare(&b.table, "  with one package changed", median(reloads), median(loads), "first load", 0.2)

		large, err := b.firstLoad(ctx, c, "multiplied", multiply(files, b.copies))
		if err != nil {
			return err
		}
		if got, want := int(large.catalog.Status.Bundles), b.copies*int(first.catalog.Status.Bundles); got != want {
			return fmt.Errorf("the multiplied catalog has %d bundles, not %d: %v", got, want, large.catalog.Status.Problems)
		}
		compare(&b.table, fmt.Sprintf("%d times that catalog", b.copies), large.took, median(loads), "first load", float64(b.copies))
		b.table.add(beside("  beside its own floor", large.took, large.floor, "floor"))
		bound(&b.table, "  peak memory", large.peak, 150*mib)
		return nil
	})
}

// firstLoad starts a new controller, which has neither the files nor an index of them.
func (b *bench) firstLoad(ctx context.Context, c *cluster, name string, files fs.FS) (l load, err error) {
	ref := b.registry.Host + "/" + name + ":latest"
	if _, err := publish.PushCatalog(ctx, files, ref); err != nil {
		return l, err
	}
	if _, err := c.restart(ctx, 0, 0); err != nil {
		return l, err
	}
	if l.floor, err = b.catalogFloor(ctx, ref); err != nil {
		return l, err
	}
	if err := awaitIdle(ctx); err != nil {
		return l, err
	}
	if l.catalog, l.took, err = c.follow(ctx, name, ref); err != nil {
		return l, err
	}
	used, err := c.controller.usage()
	if err != nil {
		return l, err
	}
	l.peak = used.peak
	return l, c.admin.Get(ctx, client.ObjectKeyFromObject(l.catalog), l.catalog)
}

func (b *bench) reload(ctx context.Context, c *cluster, catalog *v1alpha1.Catalog, files fs.FS) (span, error) {
	ref := catalog.Spec.Source.Image.Ref
	pushed, err := publish.PushCatalog(ctx, files, ref)
	if err != nil {
		return 0, err
	}
	_, digest, _ := strings.Cut(pushed, "@")
	_, took, err := b.registry.sinceNoticed(ctx, ref, c.seen, serving(catalog.Name, digest))
	return took, err
}

func readCatalog(dir string) (fstest.MapFS, error) {
	files, folder := fstest.MapFS{}, os.DirFS(dir)
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(folder, name)
		files[name] = &fstest.MapFile{Data: data}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", dir, err)
	}
	return files, nil
}

var bundleImage = regexp.MustCompile(`(?m)^image: .*$`)

// changeOnePackage gives other images to the bundles in the file that is nearest to the mean size.
func changeOnePackage(files fstest.MapFS) (fstest.MapFS, error) {
	var total int
	var names []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if data := files[name].Data; bundleImage.Match(data) {
			names, total = append(names, name), total+len(data)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("the catalog has no bundle in YAML to change")
	}
	distance := func(name string) int {
		d := len(files[name].Data) - total/len(names)
		return max(d, -d)
	}
	name := slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) })
	note("the changed file is %s, %s of %s", name, size(len(files[name].Data)), size(total))
	changed := maps.Clone(files)
	changed[name] = &fstest.MapFile{Data: bundleImage.ReplaceAll(files[name].Data, []byte("image: registry.example/changed:v2"))}
	return changed, nil
}

// multiply copies a catalog whose folders are named after its packages. Each copy
// renames them, so that no file is the same as another.
func multiply(files fstest.MapFS, copies int) fstest.MapFS {
	multiplied := fstest.MapFS{}
	for i := range copies {
		for name, file := range files {
			pkg, rest, _ := strings.Cut(name, "/")
			renamed := fmt.Sprintf("c%d%s", i, pkg)
			multiplied[path.Join(renamed, rest)] = &fstest.MapFile{Data: bytes.ReplaceAll(file.Data, []byte(pkg), []byte(renamed))}
		}
	}
	return multiplied
}
