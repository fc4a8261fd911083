// Package search finds packages in catalogs, and lists their channels and versions.
// Every string in a result is printable, whatever the catalog holds.
package search

import (
	"cmp"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/resolver"
)

// Package is a package as one catalog has it.
type Package struct {
	Name           string `json:"name"`
	Catalog        string `json:"catalog"`
	Description    string `json:"description,omitempty"`
	Deprecation    string `json:"deprecation,omitempty"`
	DefaultChannel string `json:"defaultChannel,omitempty"`
	// Latest is the head of the default channel, or with no default the newest version in any.
	Latest   string    `json:"latest"`
	Channels []Channel `json:"channels"`

	match    match
	priority int32
}

// Channel is one channel of a Package.
type Channel struct {
	Name        string `json:"name"`
	Deprecation string `json:"deprecation,omitempty"`
	// Versions has the newest first.
	Versions           []string `json:"versions"`
	DeprecatedVersions []string `json:"deprecatedVersions,omitempty"`
}

// match is how well a package fits a search, the best first.
type match int

const (
	wholeName match = iota
	inName
	inDescription
	noMatch
)

// Find returns the packages that have every word of text in their name or
// description, in any case. Matches by name come first. With no text, all match.
func Find(catalogs []resolver.Catalog, text string) []Package {
	words := strings.Fields(strings.ToLower(text))
	found := []Package{}
	for _, c := range catalogs {
		for _, pkg := range c.Index.Packages() {
			if m := matchOf(pkg, words); m != noMatch {
				p := describe(pkg)
				p.Catalog, p.match, p.priority = printable.Line(c.Name), m, c.Priority
				found = append(found, p)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b Package) int {
		return cmp.Or(cmp.Compare(a.match, b.match), cmp.Compare(a.Name, b.Name), cmp.Compare(b.priority, a.priority))
	})
	return found
}

func matchOf(pkg *catalog.Package, words []string) match {
	hasAll := func(text string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	}
	switch name := strings.ToLower(pkg.Name); {
	case slices.Equal(words, []string{name}):
		return wholeName
	case hasAll(name):
		return inName
	case hasAll(name + " " + strings.ToLower(pkg.Description)):
		return inDescription
	}
	return noMatch
}

func describe(pkg *catalog.Package) Package {
	p := Package{
		Name:           printable.Line(pkg.Name),
		Description:    printable.Line(pkg.Description),
		Deprecation:    printable.Line(pkg.Deprecation),
		DefaultChannel: printable.Line(pkg.DefaultChannel),
		Channels:       []Channel{},
	}
	if channel := pkg.Channel(pkg.DefaultChannel); channel != nil {
		p.Latest = channel.Head().Version.String()
	} else if len(pkg.Bundles) > 0 {
		p.Latest = slices.MaxFunc(pkg.Bundles, catalog.OrderOf(pkg.Channels, pkg.Bundles...).Compare).Version.String()
	}
	for _, channel := range pkg.Channels {
		c := Channel{Name: printable.Line(channel.Name), Deprecation: printable.Line(channel.Deprecation)}
		for _, entry := range slices.Backward(channel.Entries) {
			version := entry.Bundle.Version.String()
			c.Versions = append(c.Versions, version)
			if entry.Bundle.Deprecation != "" {
				c.DeprecatedVersions = append(c.DeprecatedVersions, version)
			}
		}
		p.Channels = append(p.Channels, c)
	}
	return p
}
