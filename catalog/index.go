// Package catalog reads a file-based catalog into a small, immutable index:
// packages, channels, upgrade edges and what each bundle provides and requires.
// Icons, long descriptions and manifests stay in the files.
//
// An Index and everything reached from it is safe for concurrent use, and must
// not be changed.
package catalog

import (
	"slices"
	"strings"
)

// Index is a loaded catalog. A nil Index is an empty one.
type Index struct {
	packages  []*Package
	byName    map[string]*Package
	providers map[API][]*Package
	labelled  map[string][]*Package
	bundles   int
	problems  []string
	blobs     map[digest]*blob // by the hash of their document
}

// Package returns the package of that name, or nil.
func (x *Index) Package(name string) *Package {
	if x == nil {
		return nil
	}
	return x.byName[name]
}

// Packages returns all packages, sorted by name.
func (x *Index) Packages() []*Package {
	if x == nil {
		return nil
	}
	return x.packages
}

// Providers returns the packages with a bundle that provides api, sorted by name.
func (x *Index) Providers(api API) []*Package {
	if x == nil {
		return nil
	}
	return x.providers[api]
}

// Labelled returns the packages with a bundle that has the label, sorted by name.
func (x *Index) Labelled(label string) []*Package {
	if x == nil {
		return nil
	}
	return x.labelled[label]
}

// Bundles returns the number of bundles in all packages.
func (x *Index) Bundles() int {
	if x == nil {
		return 0
	}
	return x.bundles
}

// Problems says what could not be read and was left out, a line for each, in a
// stable order.
func (x *Index) Problems() []string {
	if x == nil {
		return nil
	}
	return x.problems
}

// Changed returns the sorted names of the packages that were added, removed or
// changed. Either index may be nil.
func Changed(before, after *Index) []string {
	var names []string
	for _, p := range before.Packages() {
		if q := after.Package(p.Name); q == nil || q.digest != p.digest || !slices.Equal(q.Problems, p.Problems) {
			names = append(names, p.Name)
		}
	}
	for _, p := range after.Packages() {
		if before.Package(p.Name) == nil {
			names = append(names, p.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Package is one operator in all its versions.
type Package struct {
	Name string
	// DefaultChannel is empty where the catalog names none that exists.
	DefaultChannel string
	// Description is the start of the vendor's description, on one line.
	Description string
	// Deprecation is the vendor's message, or empty.
	Deprecation string
	// Channels are sorted by name.
	Channels []*Channel
	// Bundles are sorted by version, oldest first.
	Bundles []*Bundle
	// LeftOut are the bundles that channels list and Bundles lacks, in a stable order.
	LeftOut []*LeftOut
	// Problems are the lines of Index.Problems that concern this package.
	Problems []string
	// Broken is set when part of the package could not be read at all, so that
	// what is here says nothing about what the vendor published.
	Broken bool

	byName map[string]*Bundle
	digest digest
}

// Bundle returns the bundle of that name, or nil.
func (p *Package) Bundle(name string) *Bundle {
	return p.byName[name]
}

// Channel returns the channel of that name, or nil.
func (p *Package) Channel(name string) *Channel {
	i, found := slices.BinarySearchFunc(p.Channels, name, func(c *Channel, name string) int {
		return strings.Compare(c.Name, name)
	})
	if !found {
		return nil
	}
	return p.Channels[i]
}

// NameInEdges returns the name by which an edge knows a version, or "". The package need not list that version any more.
func (p *Package) NameInEdges(version string) string {
	for _, channel := range p.Channels {
		for _, entry := range channel.Entries {
			for _, name := range append([]string{entry.Replaces}, entry.Skips...) {
				rest, found := strings.CutSuffix(name, version)
				rest = strings.TrimSuffix(rest, "v")
				if found && strings.TrimRight(rest, ".-") != rest {
					return name
				}
			}
		}
	}
	return ""
}
