package resolver

import (
	"slices"

	"github.com/waybill-dev/waybill/catalog"
)

// target is a match for the request that can be had, and the way there.
type target struct {
	offer
	path []*catalog.Bundle
	// searched names the channels that it was looked for in, the preferred first.
	searched []string
	// channels are those of them that have a usable bundle.
	channels []*catalog.Channel
	// order is that of those channels.
	order catalog.Order
}

// channelOf names the channel that a hop of the path is taken from.
func (t *target) channelOf(hop *catalog.Bundle) string {
	if hop == t.Bundle {
		return t.Channel
	}
	return t.channels[slices.IndexFunc(t.channels, func(c *catalog.Channel) bool { return lists(c, hop) })].Name
}

// rejection is a match for the request that cannot be had.
type rejection struct {
	bundle *catalog.Bundle
	*Failure
}

// sources returns the catalogs that the requested package may come from. With no
// Origin, an installed bundle keeps to its own catalog while that may have it.
func (r *resolution) sources() [][]Catalog {
	for _, c := range r.Catalogs {
		own := r.Origin == "" && r.Installed != nil && c.Name == r.Installed.Catalog
		if c.Name == r.Origin || own && c.MayHave(r.Package) {
			return [][]Catalog{{c}}
		}
	}
	if r.Origin != "" {
		return nil
	}
	return r.levels
}

// chooseTarget returns nil if no catalog has a target, or if the search is halted.
func (r *resolution) chooseTarget() *target {
	if len(r.Catalogs) == 0 {
		r.halt(noCatalogs())
	}
	t := r.bestTarget()
	if t == nil && r.halted == nil && r.dropUnmet() {
		t = r.bestTarget()
	}
	if r.halted != nil {
		return nil
	}
	return t
}

func (r *resolution) bestTarget() *target {
	for level := range r.readable(r.sources(), func() string { return r.Package }) {
		var best *target
		for _, c := range level {
			switch t := r.targetIn(c); {
			case best == nil:
				best = t
			case t != nil && !sameBundle(best.Bundle, t.Bundle):
				r.halt(ambiguous(best.Choice, t.Choice))
			}
		}
		if best != nil {
			r.checkUnreadable(best.Choice)
			return best
		}
	}
	return nil
}

// targetIn tries the channels that the Operator may use, in ever wider sets. It
// halts the search where only an entry that was left out could have been the
// target: neither another channel nor another catalog stands in for that.
func (r *resolution) targetIn(c Catalog) *target {
	pkg := c.Index.Package(r.Package)
	switch {
	case pkg == nil:
		return nil
	case pkg.Broken:
		r.halt(brokenPackage(c.Name, pkg))
		return nil
	}
	var pruned *target
	for _, names := range r.channelSets(pkg) {
		t := r.targetAmong(c.Name, pkg, names)
		switch {
		case r.halted != nil:
			return nil
		case t != nil && t.channel != nil:
			return t
		case t != nil:
			pruned = t // The channel that it came from may still lead on.
		case pruned == nil:
			if l := r.leftOutMatch(pkg, names); l != nil {
				r.halt(entryLeftOut(c.Name, r.Package, l))
				return nil
			}
		}
	}
	return pruned
}

func (r *resolution) matches(b *catalog.Bundle) bool { return r.Version.Contains(b.Version) }

// targetAmong returns the best match in the channels that can be reached over
// their edges, by hops that can all be had.
func (r *resolution) targetAmong(source string, pkg *catalog.Package, names []string) *target {
	channels := channelsNamed(pkg, names)
	order := r.orderOf(channels)
	var routes *graph
	for _, o := range r.withInstalled(offers(source, channels, order, r.matches), pkg, order) {
		t := &target{offer: o, path: []*catalog.Bundle{o.Bundle}, searched: names, channels: channels, order: order}
		var failure *Failure
		switch {
		case r.Installed != nil && o.Bundle.Name == r.Installed.Bundle.Name:
			// The entry stands for it, since the catalog or the image may be another by now.
			t.path = nil
			if catalog.Compare(o.Bundle.Version, r.Installed.Bundle.Version) != 0 {
				t.Bundle, t.Catalog = r.Installed.Bundle, r.Installed.Catalog
			}
		case r.Installed == nil || r.IgnoreEdges:
			failure = r.check(o.Bundle)
		default:
			if routes == nil {
				routes = r.newGraph(channels, order)
			}
			t.path, failure = routes.pathTo(o)
		}
		if !r.spend(1) {
			return nil
		}
		if failure == nil {
			return t
		}
		r.passedOver = append(r.passedOver, rejection{o.Bundle, failure})
	}
	return nil
}

// withInstalled adds the installed bundle to the candidates if it was pruned. Where
// it is among them, the older ones go: that it is skipped or deprecated is no
// reason to downgrade.
func (r *resolution) withInstalled(candidates []offer, pkg *catalog.Package, order catalog.Order) []offer {
	if len(candidates) == 0 || r.Installed == nil {
		return candidates
	}
	installed := r.Installed.Bundle
	if r.matches(installed) && isPruned(pkg, installed) {
		candidates = append(candidates, r.unlisted())
		rank(candidates, order)
	}
	at := slices.IndexFunc(candidates, func(o offer) bool { return o.Bundle.Name == installed.Name })
	if at < 0 {
		return candidates
	}
	listed := candidates[at].Bundle
	return slices.DeleteFunc(candidates, func(o offer) bool { return order.Compare(o.Bundle, listed) < 0 })
}

func isPruned(pkg *catalog.Package, b *catalog.Bundle) bool {
	return !slices.ContainsFunc(pkg.Channels, func(c *catalog.Channel) bool { return lists(c, b) })
}

// packages returns the requested package from each catalog that it may come from.
func (r *resolution) packages() []*catalog.Package {
	var found []*catalog.Package
	for _, c := range slices.Concat(r.sources()...) {
		if pkg := c.Index.Package(r.Package); pkg != nil {
			found = append(found, pkg)
		}
	}
	return found
}

// installedFits reports whether the installed bundle is what the request asks
// for. Where no catalog can say which channel it was in, the version alone decides.
func (r *resolution) installedFits() bool {
	installed, packages := r.Installed.Bundle, r.packages()
	if r.Channel == "" || len(packages) == 0 {
		return r.matches(installed)
	}
	return r.matches(installed) && slices.ContainsFunc(packages, func(pkg *catalog.Package) bool {
		channel := pkg.Channel(r.Channel)
		return pkg.Broken || slices.Contains(channelsListing(pkg, installed), r.Channel) || channel != nil && isPruned(pkg, installed)
	})
}

// unlisted offers the installed bundle from no channel.
func (r *resolution) unlisted() offer {
	return offer{Choice: Choice{Bundle: r.Installed.Bundle, Catalog: r.Installed.Catalog}}
}

// stay makes the installed bundle the target.
func (r *resolution) stay() *target {
	t := &target{offer: r.unlisted()}
	pkg := r.packageIn(t.Catalog)
	if pkg == nil {
		return t
	}
	t.searched = r.followed(pkg)
	t.channels = channelsNamed(pkg, t.searched)
	t.order = r.orderOf(t.channels)
	for _, c := range t.channels {
		if lists(c, t.Bundle) {
			t.channel, t.Channel = c, c.Name
			break
		}
	}
	return t
}
