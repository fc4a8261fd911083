package resolver

import (
	"cmp"
	"iter"
	"slices"

	"github.com/waybill-dev/waybill/catalog"
)

// offer is a bundle as a channel of a catalog lists it.
type offer struct {
	Choice
	channel *catalog.Channel
	// skipped is set where another entry of that channel skips the bundle.
	skipped bool
}

func (o offer) deprecated() bool {
	return o.Bundle.Deprecation != "" || (o.channel != nil && o.channel.Deprecation != "")
}

// rank sorts offers of one package and catalog, best first.
func rank(found []offer, order catalog.Order) {
	slices.SortStableFunc(found, func(a, b offer) int {
		switch {
		case a.skipped != b.skipped:
			return falseFirst(a.skipped)
		case a.deprecated() != b.deprecated():
			return falseFirst(a.deprecated())
		}
		return order.Compare(b.Bundle, a.Bundle)
	})
}

// falseFirst orders two values that differ in a flag, given that of the first.
func falseFirst(flag bool) int {
	if flag {
		return 1
	}
	return -1
}

// offers returns the matching bundles of some channels, best first. A bundle that
// several list is offered by the first of those in which it ranks best.
func offers(source string, channels []*catalog.Channel, order catalog.Order, matches func(*catalog.Bundle) bool) []offer {
	var found []offer
	for _, c := range channels {
		found = slices.Grow(found, len(c.Entries))
		for i := len(c.Entries) - 1; i >= 0; i-- {
			if e := &c.Entries[i]; matches(e.Bundle) {
				found = append(found, offer{Choice{Bundle: e.Bundle, Catalog: source, Channel: c.Name}, c, e.Skipped})
			}
		}
	}
	rank(found, order)
	if len(channels) == 1 {
		return found
	}
	seen := map[*catalog.Bundle]bool{}
	return slices.DeleteFunc(found, func(o offer) bool {
		again := seen[o.Bundle]
		seen[o.Bundle] = true
		return again
	})
}

// orderOf orders the bundles of some channels, and the installed one among them.
func (r *resolution) orderOf(channels []*catalog.Channel) catalog.Order {
	if r.Installed == nil {
		return catalog.OrderOf(channels)
	}
	return catalog.OrderOf(channels, r.Installed.Bundle)
}

// defaultFirst splits a package's channels into the default one, if it has one,
// and the rest.
func defaultFirst(pkg *catalog.Package) (first, rest []*catalog.Channel) {
	for _, c := range pkg.Channels {
		if c.Name == pkg.DefaultChannel {
			first = append(first, c)
		} else {
			rest = append(rest, c)
		}
	}
	return first, rest
}

func lists(c *catalog.Channel, b *catalog.Bundle) bool {
	return slices.ContainsFunc(c.Entries, func(e catalog.Entry) bool { return e.Bundle.Name == b.Name })
}

// sameBundle reports whether two catalogs offer one thing.
func sameBundle(a, b *catalog.Bundle) bool {
	return a.Image == b.Image && cmp.Or(catalog.Compare(a.Version, b.Version), cmp.Compare(a.Name, b.Name)) == 0
}

// readable yields the catalogs that have content, a level of priority at a time.
// It halts the search where a catalog without content could change the answer:
// before the level of one that is loading, and after that of one that is down.
func (r *resolution) readable(levels [][]Catalog, wanted func() string) iter.Seq[[]Catalog] {
	return func(yield func([]Catalog) bool) {
		for _, level := range levels {
			if i := slices.IndexFunc(level, func(c Catalog) bool { return c.Loading }); i >= 0 {
				r.halt(catalogLoading(level[i].Name))
			}
			if r.halted != nil || !yield(level) {
				return
			}
			if i := slices.IndexFunc(level, func(c Catalog) bool { return c.Index == nil }); i >= 0 {
				r.halt(catalogDown(level[i].Name, wanted()))
			}
		}
	}
}
