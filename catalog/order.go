package catalog

import (
	"cmp"
	"slices"
)

// Order says which of two bundles of a package is the newer. A bundle comes after
// those that it replaces or skips, whatever their versions. Versions decide the
// rest, and also among bundles whose edges form a circle.
//
// The zero Order goes by versions alone.
type Order struct {
	// places holds each bundle's position by its name. It is nil where versions give the same order.
	places map[string]int
}

// Compare orders oldest first. It goes by version if either bundle has no place in the order.
func (o Order) Compare(a, b *Bundle) int {
	x, knowsA := o.places[a.Name]
	y, knowsB := o.places[b.Name]
	if knowsA && knowsB {
		return cmp.Compare(x, y)
	}
	return a.Compare(b)
}

// OrderOf orders the bundles of channels by the edges of them all. The others get
// a place too: an edge may name a bundle that is installed, and no longer listed.
func OrderOf(channels []*Channel, others ...*Bundle) Order {
	if len(channels) == 1 && !slices.ContainsFunc(others, channels[0].lacks) {
		return channels[0].Order
	}
	var entries []Entry
	for _, c := range channels {
		entries = append(entries, c.Entries...)
		entries = append(entries, c.leftOut...)
	}
	for _, b := range others {
		entries = append(entries, Entry{Bundle: b})
	}
	return NewOrder(entries)
}

// NewOrder orders the bundles of entries. Of several of one name, the first gives the version.
func NewOrder(entries []Entry) Order {
	var bundles []*Bundle
	places := make(map[string]int, len(entries))
	for _, e := range entries {
		if _, known := places[e.Bundle.Name]; !known {
			places[e.Bundle.Name] = 0
			bundles = append(bundles, e.Bundle)
		}
	}
	slices.SortFunc(bundles, (*Bundle).Compare)
	for i, b := range bundles {
		places[b.Name] = i
	}

	edges := namedEdges(entries, places)
	if !slices.ContainsFunc(edges, func(e link) bool { return e.from > e.to }) {
		return Order{}
	}
	for place, i := range sortByEdges(len(bundles), edges) {
		places[bundles[i].Name] = place
	}
	return Order{places: places}
}

// link is an edge between two bundles, which are numbered by their versions.
type link struct{ from, to int }

// namedEdges leaves skipRange out: it speaks of versions, so it cannot contradict them.
func namedEdges(entries []Entry, numbers map[string]int) []link {
	var edges []link
	for _, e := range entries {
		to := numbers[e.Bundle.Name]
		if from, known := numbers[e.Replaces]; known {
			edges = append(edges, link{from, to})
		}
		for _, name := range e.Skips {
			if from, known := numbers[name]; known {
				edges = append(edges, link{from, to})
			}
		}
	}
	return edges
}

// sortByEdges returns the numbers below count, rising, but with each moved up to
// just after the last that has an edge to it. It is Kosaraju's algorithm, so the
// members of a circle come out together.
func sortByEdges(count int, edges []link) []int {
	slices.SortFunc(edges, func(a, b link) int { return cmp.Compare(b.to, a.to) })
	later, earlier := make([][]int, count), make([][]int, count)
	for _, e := range edges {
		later[e.from] = append(later[e.from], e.to)
		earlier[e.to] = append(earlier[e.to], e.from)
	}

	var newestFirst []int
	seen := make([]bool, count)
	for i := count - 1; i >= 0; i-- {
		newestFirst = appendReachable(newestFirst, i, later, seen)
	}
	var sorted []int
	clear(seen)
	for _, i := range slices.Backward(newestFirst) {
		start := len(sorted)
		sorted = appendReachable(sorted, i, earlier, seen)
		slices.Sort(sorted[start:])
	}
	return sorted
}

// appendReachable appends what next leads to from i, and then i, but for what has been seen.
func appendReachable(list []int, i int, next [][]int, seen []bool) []int {
	if seen[i] {
		return list
	}
	seen[i] = true
	for _, j := range next[i] {
		list = appendReachable(list, j, next, seen)
	}
	return append(list, i)
}
