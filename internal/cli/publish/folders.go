package publish

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/operator-framework/operator-registry/alpha/property"

	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/catalog"
)

const (
	manifestsFolder = "manifests"
	metadataFolder  = "metadata"
)

// packageName is what can be part of both a repository's name and a file's path.
var packageName = regexp.MustCompile(`^[A-Za-z0-9]+(([._]|-+)[A-Za-z0-9]+)*$`)

// entry is a bundle folder that has been read.
type entry struct {
	Bundle
	*bundle.Metadata
	dir     string
	version semver.Version // with the release as build metadata
	image   v1.Image
	// listed is the bundle as a Catalog reads it. checkEntry sets it.
	listed   *catalog.Bundle
	warnings []string
}

func (e *entry) repository() string { return strings.ToLower(e.Package) + "-bundle" }

// tagged returns the bundle's repository and tag below the prefix. A tag cannot
// hold a plus sign, and a version cannot hold the underscore that stands for it.
func (e *entry) tagged() string {
	const maxTag = 128
	tag := "v" + strings.ReplaceAll(e.version.String(), "+", "_")
	return e.repository() + ":" + tag[:min(len(tag), maxTag)]
}

// findBundles returns the bundle folders at or below roots, each once.
func findBundles(roots []string) ([]string, error) {
	if len(roots) == 0 {
		return nil, errors.New("no folder was given; name a bundle folder, or one that holds some")
	}
	s := &search{visited: map[string]bool{}}
	for _, root := range roots {
		resolved, err := realPath(root)
		if err != nil || !isFolder(resolved) {
			return nil, fmt.Errorf("%s is not a folder; name a bundle folder, or one that holds some", root)
		}
		s.roots = append(s.roots, resolved)
	}
	var all []string
	for _, root := range roots {
		clear(s.visited)
		found, err := s.below(filepath.Clean(root))
		switch {
		case err != nil:
			return nil, err
		case len(found) == 0:
			return nil, fmt.Errorf("%s holds no bundle; a bundle is a folder with manifests/ and metadata/annotations.yaml", root)
		}
		all = append(all, found...)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

// search looks for bundles, and follows the links that stay within the folders that were given.
type search struct {
	// Both hold real paths.
	roots   []string
	visited map[string]bool
}

func (s *search) below(dir string) ([]string, error) {
	resolved, err := realPath(dir)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%q is a link that cannot be followed; mend it, or remove it", dir)
	case !isFolder(resolved) || s.visited[resolved]:
		return nil, nil
	case !slices.ContainsFunc(s.roots, func(root string) bool { return isWithin(root, resolved) }):
		return nil, fmt.Errorf("%q is a link that leads out of the folders given; to publish what is there, name it too", dir)
	}
	s.visited[resolved] = true
	if isBundle(dir) {
		return []string{dir}, nil
	}
	children, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var found []string
	for _, child := range children {
		if strings.HasPrefix(child.Name(), ".") || child.Type().IsRegular() {
			continue
		}
		more, err := s.below(filepath.Join(dir, child.Name()))
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

func realPath(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

func isWithin(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

func isBundle(dir string) bool {
	return isFolder(filepath.Join(dir, manifestsFolder)) && isFolder(filepath.Join(dir, metadataFolder))
}

func isFolder(path string) bool {
	stat, err := os.Stat(path)
	return err == nil && stat.IsDir()
}

// readEntry reads a bundle that will be pushed below prefix.
func readEntry(dir, prefix string) (*entry, error) {
	// Through a Root, a link in someone else's bundle cannot publish the user's own files.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	loaded, err := bundle.Load(root.FS())
	if err != nil {
		return nil, err
	}
	metadata, err := loaded.Metadata()
	if err != nil {
		return nil, err
	}
	if len(metadata.Warnings) > 0 {
		return nil, fmt.Errorf("%s; without it, the bundle might install with a dependency missing", strings.Join(metadata.Warnings, "; "))
	}
	if !packageName.MatchString(loaded.Package) {
		return nil, fmt.Errorf("metadata/annotations.yaml: the package name %q cannot name an image; use letters, digits and hyphens", loaded.Package)
	}
	version, err := semver.ParseTolerant(loaded.Version)
	if err != nil {
		return nil, fmt.Errorf("the ClusterServiceVersion has the version %q; give it one such as 1.2.3", loaded.Version)
	}
	version.Build = append(version.Build, release(metadata)...)
	image, err := bundleImage(root.FS(), manifestsFolder, metadataFolder)
	if err != nil {
		return nil, err
	}
	e := &entry{
		Bundle:   Bundle{Package: loaded.Package, Name: loaded.Name, Version: loaded.Version},
		Metadata: metadata, dir: dir, version: version, image: image,
	}
	if len(e.Channels) == 0 {
		e.Channels = []string{fallbackChannel}
		e.warnings = append(e.warnings, "it names no channel, and was put in "+fallbackChannel)
	}
	e.Image, err = pinned(prefix+"/"+e.repository(), image)
	return e, err
}

// release returns what tells packagings of one version apart, where the bundle has that.
func release(metadata *bundle.Metadata) []string {
	for _, p := range metadata.Properties {
		var value struct{ Release string }
		if p.Type == property.TypePackage && json.Unmarshal(p.Value, &value) == nil && value.Release != "" {
			return strings.Split(value.Release, ".")
		}
	}
	return nil
}

// inOrder sorts entries by package, and then oldest first. Of identical copies it keeps
// one, and it refuses different bundles that a catalog could not tell apart.
func inOrder(entries []*entry) ([]*entry, error) {
	slices.SortStableFunc(entries, func(a, b *entry) int {
		return cmp.Or(strings.Compare(a.Package, b.Package), catalog.Compare(a.version, b.version))
	})
	entries = slices.CompactFunc(entries, func(a, b *entry) bool { return sameImage(a.image, b.image) })

	var clashes []error
	seen := map[string]*entry{}
	for _, entry := range entries {
		for _, claim := range []string{"version " + entry.version.String(), "bundle " + entry.Name} {
			claim += " of package " + entry.Package
			if other := seen[claim]; other != nil {
				clashes = append(clashes, fmt.Errorf("%s and %s are both %s; change one, or leave it out", other.dir, entry.dir, claim))
				break
			}
			seen[claim] = entry
		}
	}
	if len(clashes) > 0 {
		return nil, errors.Join(clashes...)
	}
	orders := map[string]catalog.Order{}
	for name, ofPackage := range byPackage(entries) {
		orders[name] = catalog.NewOrder(declaredEdges(ofPackage))
	}
	slices.SortFunc(entries, func(a, b *entry) int {
		if a.Package != b.Package {
			return strings.Compare(a.Package, b.Package)
		}
		return orders[a.Package].Compare(a.listed, b.listed)
	})
	return entries, nil
}

func sameImage(a, b v1.Image) bool {
	first, errFirst := a.Digest()
	second, errSecond := b.Digest()
	return errFirst == nil && errSecond == nil && first == second
}
