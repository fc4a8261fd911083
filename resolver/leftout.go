package resolver

import (
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/catalog"
)

// This file keeps what a catalog lists and cannot be read from being passed over
// in silence. An entry whose version is not known may be any version.

// leftOutIn returns the entries of the named channels for which wanted holds,
// the highest version first.
func leftOutIn(pkg *catalog.Package, channels []string, wanted func(*catalog.Bundle) bool) []*catalog.LeftOut {
	var known, unknown []*catalog.LeftOut
	for _, l := range pkg.LeftOut {
		switch {
		case !slices.ContainsFunc(l.Channels, func(name string) bool { return slices.Contains(channels, name) }):
		case l.Version == nil:
			unknown = append(unknown, l)
		case wanted(l.Placeholder(pkg.Name)):
			known = append(known, l)
		}
	}
	slices.SortStableFunc(known, func(a, b *catalog.LeftOut) int { return catalog.Compare(*b.Version, *a.Version) })
	return append(known, unknown...)
}

// newer does not hold between two bundles of one version.
func newer(order catalog.Order, b, than *catalog.Bundle) bool {
	return catalog.Compare(b.Version, than.Version) != 0 && order.Compare(b, than) > 0
}

func describeLeftOut(source, pkg string, l *catalog.LeftOut) string {
	what := "a version of " + pkg
	if l.Version != nil {
		what = pkg + " " + l.Version.String()
	}
	return fmt.Sprintf("Catalog %s lists %s, but its entry cannot be read: %s", source, what, l.Problem)
}

// leftOutMatch returns an entry that could have been the target, or nil.
func (r *resolution) leftOutMatch(pkg *catalog.Package, channels []string) *catalog.LeftOut {
	// Where the installed bundle is its own answer, leftOutNotes tells of the rest.
	if r.Installed != nil && r.installedFits() && len(slices.Concat(r.sources()...)) == 1 {
		return nil
	}
	if found := leftOutIn(pkg, channels, r.matches); len(found) > 0 {
		return found[0]
	}
	return nil
}

// unreadable returns the problem with a file that may hold a package which the
// catalog otherwise lacks, or "". Such a file is known only by its path.
func unreadable(c Catalog, pkg string) string {
	if c.Index.Package(pkg) != nil {
		return ""
	}
	problems := c.Index.Problems()
	if i := slices.IndexFunc(problems, func(p string) bool { return strings.HasPrefix(p, pkg+"/") }); i >= 0 {
		return problems[i]
	}
	return ""
}

// checkUnreadable halts the search where a catalog that outranks the chosen one
// has the requested package in a file that cannot be read.
func (r *resolution) checkUnreadable(chosen Choice) {
	for _, c := range outranking(r.sources(), chosen.Catalog) {
		if problem := unreadable(c, r.Package); problem != "" {
			r.halt(unreadableFile(c.Name, r.Package, problem))
		}
	}
}

// outranking returns the other catalogs of the levels down to that of the named one.
func outranking(levels [][]Catalog, name string) []Catalog {
	named := func(c Catalog) bool { return c.Name == name }
	at := slices.IndexFunc(levels, func(level []Catalog) bool { return slices.ContainsFunc(level, named) })
	return slices.DeleteFunc(slices.Concat(levels[:at+1]...), named)
}

// mayMeet returns the problem with a part of a package that cannot be read and
// might have met g, or "". What a bad entry provides is not known.
func mayMeet(c Catalog, name string, g *goal) string {
	pkg := c.Index.Package(name)
	if pkg == nil {
		return unreadable(c, name)
	}
	if len(pkg.LeftOut) > 0 {
		found := leftOutIn(pkg, allChannels(pkg), func(b *catalog.Bundle) bool { return g.Package == "" || g.Matches(b) })
		if len(found) > 0 {
			return found[0].Problem
		}
	}
	if pkg.Broken && len(pkg.Problems) > 0 {
		return pkg.Problems[0]
	}
	return ""
}

// standsIn returns a dead end if a candidate would take the place of an entry
// that was left out of a catalog which comes before its own.
func (s *search) standsIn(g *goal, candidate Choice) *deadEnd {
	name := candidate.Bundle.Package
	for _, c := range outranking(s.levelsFor(g.of), candidate.Catalog) {
		s.spend(len(c.Index.Problems()) / edgesPerStep)
		if problem := mayMeet(c, name, g); problem != "" {
			return needLeftOut(g, c.Name, problem)
		}
	}
	return nil
}

// leftOutNotes names the entries that might have been a better target than t, or
// might have led to one.
func (r *resolution) leftOutNotes(t *target) []string {
	const maxShown = 3
	source := t.Catalog
	if r.Origin != "" {
		source = r.Origin
	}
	pkg := r.packageIn(source)
	if pkg == nil || pkg.Broken {
		return nil
	}
	cutOff := slices.ContainsFunc(r.passedOver, func(p rejection) bool {
		return p.Reason == ReasonNoUpgradePath && newer(t.order, p.bundle, t.Bundle)
	})
	found := leftOutIn(pkg, t.searched, func(b *catalog.Bundle) bool {
		return b.Name == t.Bundle.Name || newer(t.order, b, t.Bundle) && (cutOff || r.matches(b))
	})
	var notes []string
	for _, l := range found[:min(len(found), maxShown)] {
		notes = append(notes, describeLeftOut(source, pkg.Name, l))
	}
	return notes
}

// leftOutOfNeeds names the newest entry that was left out above each new dependency.
func (r *resolution) leftOutOfNeeds(needs []Need) []string {
	var notes []string
	for _, c := range r.Catalogs {
		for _, need := range needs {
			if need.Catalog != c.Name {
				continue
			}
			pkg := c.Index.Package(need.Bundle.Package)
			if len(pkg.LeftOut) == 0 {
				continue
			}
			channels := []string{pkg.DefaultChannel, need.Channel}
			order := catalog.OrderOf(channelsNamed(pkg, channels))
			found := leftOutIn(pkg, channels, func(b *catalog.Bundle) bool { return newer(order, b, need.Bundle) })
			if len(found) > 0 {
				notes = append(notes, describeLeftOut(c.Name, pkg.Name, found[0]))
			}
		}
	}
	return notes
}

// leftOutOnTheWay describes an entry between the installed bundle and end, whose
// edges are lost with it. It is "" if there is none.
func (r *resolution) leftOutOnTheWay(end *catalog.Bundle) string {
	if r.Installed == nil {
		return ""
	}
	for _, c := range slices.Concat(r.sources()...) {
		pkg := c.Index.Package(r.Package)
		if pkg == nil {
			continue
		}
		sets := r.channelSets(pkg)
		widest := sets[len(sets)-1]
		order := r.orderOf(channelsNamed(pkg, widest))
		between := func(b *catalog.Bundle) bool { return newer(order, b, r.Installed.Bundle) && newer(order, end, b) }
		if found := leftOutIn(pkg, widest, between); len(found) > 0 {
			return describeLeftOut(c.Name, pkg.Name, found[0])
		}
	}
	return ""
}
