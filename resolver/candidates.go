package resolver

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/catalog"
)

// candidates yields the bundles that would meet g, best first: by the priority
// of their catalog, then the dependent's own catalog before its equals, then by
// package, then as for a request with no channel.
func (s *search) candidates(g *goal) iter.Seq[Need] {
	return func(yield func(Need) bool) {
		for level := range s.readable(s.levelsFor(g.of), g.String) {
			for _, name := range s.rankPackages(g, level) {
				// Every hop, and every retry after a dead end, asks much the same.
				query := candidateQuery{name, g.Range, g.Label, g.API, g.Rule, namesOf(level)}
				if _, known := s.offered[query]; !known {
					s.offered[query] = s.candidatesOf(g, name, level)
				}
				for _, o := range s.offered[query] {
					if !s.spend(1) || !yield(Need{Choice: o.Choice}) {
						return
					}
				}
			}
		}
	}
}

type candidateQuery struct {
	pkg, versions, label string
	api                  catalog.API
	rule                 *catalog.Rule
	catalogs             string
}

func namesOf(catalogs []Catalog) string {
	names := make([]string, len(catalogs))
	for i, c := range catalogs {
		names[i] = c.Name
	}
	return strings.Join(names, "\n")
}

// levelsFor ranks the catalogs for the needs of a dependent: its own makes a
// level of its own, ahead of the others of that priority.
func (r *resolution) levelsFor(dependent *pick) [][]Catalog {
	own := r.catalogOf(dependent)
	for i, level := range r.levels {
		if at := slices.IndexFunc(level, func(c Catalog) bool { return c.Name == own }); at >= 0 && len(level) > 1 {
			split := [][]Catalog{{level[at]}, slices.Concat(level[:at], level[at+1:])}
			return slices.Concat(r.levels[:i], split, r.levels[i+1:])
		}
	}
	return r.levels
}

// catalogOf names the catalog that a pick is from, or is "" where that is not known.
func (r *resolution) catalogOf(p *pick) string {
	if p.Catalog != "" {
		return p.Catalog
	}
	if r.Installed != nil && p.Bundle == r.Installed.Bundle {
		return cmp.Or(r.Origin, r.Installed.Catalog)
	}
	for _, c := range r.Catalogs {
		if pkg := c.Index.Package(p.Bundle.Package); pkg != nil && pkg.Bundle(p.Bundle.Name) == p.Bundle {
			return c.Name
		}
	}
	return ""
}

// rankPackages orders those that may meet g by name, deprecated ones last.
func (s *search) rankPackages(g *goal, level []Catalog) []string {
	deprecated := func(name string) bool {
		return slices.ContainsFunc(level, func(c Catalog) bool {
			pkg := c.Index.Package(name)
			return pkg != nil && pkg.Deprecation != ""
		})
	}
	names := s.packagesFor(g.Requirement, level)
	slices.SortStableFunc(names, func(a, b string) int {
		if deprecated(a) == deprecated(b) {
			return 0
		}
		return falseFirst(deprecated(a))
	})
	return names
}

// candidatesOf returns those of one package, in catalogs of equal priority, with
// no channel for the default one. It halts the search where an Operator for the
// package could not be resolved.
func (s *search) candidatesOf(g *goal, name string, level []Catalog) []offer {
	matches := func(b *catalog.Bundle) bool { return s.matchesBundle(g.Requirement, b) }
	var found []offer
	for _, c := range level {
		pkg := c.Index.Package(name)
		if pkg == nil {
			continue
		}
		s.spend(len(pkg.Bundles) / edgesPerStep)
		start := len(found)
		first, rest := defaultFirst(pkg)
		found = append(found, offers(c.Name, first, catalog.OrderOf(first), matches)...)
		for i := start; i < len(found); i++ {
			found[i].Channel = ""
		}
		for _, o := range offers(c.Name, rest, catalog.OrderOf(rest), matches) {
			if len(first) == 0 || !lists(first[0], o.Bundle) {
				found = append(found, o)
			}
		}
		switch {
		case name == s.Package || s.operator(name) != nil: // nothing will come from these catalogs
		case pkg.Broken:
			s.halt(brokenPackage(c.Name, pkg))
		case start > 0 && len(found) > start && !sameBundle(found[0].Bundle, found[start].Bundle):
			s.halt(ambiguous(found[0].Choice, found[start].Choice))
		}
	}
	return found
}
