package catalog

import (
	"slices"

	"github.com/blang/semver/v4"
)

// Channel is a set of bundles and the upgrade edges that lead to them.
type Channel struct {
	Name string
	// Deprecation is the vendor's message, or empty.
	Deprecation string
	// Entries are sorted by Order, oldest first. There is at least one.
	Entries []Entry
	// Order follows the edges of this channel alone.
	Order Order

	// leftOut are the entries whose bundles cannot be used. Their edges still order the rest.
	leftOut []Entry
}

// Entry is a bundle's place in a channel. The bundles that it names need not be
// in the channel, or in the catalog.
type Entry struct {
	Bundle    *Bundle
	Replaces  string
	Skips     []string
	SkipRange string
	// Skipped is set when another entry of the channel lists this one in Skips,
	// which is how a vendor withdraws a release.
	Skipped bool

	inSkipRange semver.Range
	order       Order
}

// EdgeKind is the field of an Entry that allows an upgrade.
type EdgeKind string

// The kinds of edge. Where several apply, the first of them is reported.
const (
	EdgeReplaces  EdgeKind = "replaces"
	EdgeSkips     EdgeKind = "skips"
	EdgeSkipRange EdgeKind = "skipRange"
)

// Edge allows an upgrade in one hop.
type Edge struct {
	From, To *Bundle
	Kind     EdgeKind
}

// EdgeFrom says how the entry's bundle may follow from, or "" if it may not.
// A skipRange never leads to an older bundle, however wide it is.
func (e *Entry) EdgeFrom(from *Bundle) EdgeKind {
	switch {
	case from.Name == e.Bundle.Name:
		return ""
	case from.Name == e.Replaces:
		return EdgeReplaces
	case slices.Contains(e.Skips, from.Name):
		return EdgeSkips
	case e.inSkipRange != nil && e.inSkipRange(from.Version) && e.order.Compare(from, e.Bundle) < 0:
		return EdgeSkipRange
	}
	return ""
}

// Edges lists the edges between the channel's own bundles, ordered by where they
// lead and then by where they start.
func (c *Channel) Edges() []Edge {
	var edges []Edge
	for i := range c.Entries {
		to := &c.Entries[i]
		for _, from := range c.Entries {
			if kind := to.EdgeFrom(from.Bundle); kind != "" {
				edges = append(edges, Edge{From: from.Bundle, To: to.Bundle, Kind: kind})
			}
		}
	}
	return edges
}

func (c *Channel) lacks(b *Bundle) bool {
	return !slices.ContainsFunc(c.Entries, func(e Entry) bool { return e.Bundle.Name == b.Name })
}

// sort puts the entries in order.
func (c *Channel) sort() {
	c.Order = NewOrder(slices.Concat(c.Entries, c.leftOut))
	for i := range c.Entries {
		c.Entries[i].order = c.Order
	}
	slices.SortFunc(c.Entries, func(e, f Entry) int { return c.Order.Compare(e.Bundle, f.Bundle) })
}

// Head returns the channel's newest bundle, where its edges end.
func (c *Channel) Head() *Bundle {
	return c.Entries[len(c.Entries)-1].Bundle
}
