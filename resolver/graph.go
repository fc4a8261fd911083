package resolver

import (
	"context"
	"slices"

	"github.com/waybill-dev/waybill/catalog"
)

// edgesPerStep is how many edges can be tested in the time of one step.
const edgesPerStep = 32

// graph finds upgrade paths from the installed bundle. Checking a hop is costly,
// so it checks only those on the best path, and routes around any that fail.
type graph struct {
	*resolution
	order catalog.Order
	// nodes are sorted by that order, newest first.
	nodes []node
	index map[*catalog.Bundle]int
	// open holds the best routes if every hop could be had, and routes those that
	// avoid the hops that are known to fail.
	open, routes []route
}

type node struct {
	bundle  *catalog.Bundle
	entries []*catalog.Entry
	// shunned is set for a bundle that is skipped or deprecated.
	shunned bool
	failure *Failure
}

// route is the best way to a node. With no hops, there is none.
type route struct {
	shunned, hops int
	// via is the node before, or -1 for the installed bundle.
	via int
}

// beats prefers fewer shunned hops, then fewer hops, then a newer bundle to come from.
func (a route) beats(b route) bool {
	switch {
	case b.hops == 0:
		return true
	case a.shunned != b.shunned:
		return a.shunned < b.shunned
	case a.hops != b.hops:
		return a.hops < b.hops
	}
	return a.via < b.via
}

func (r *resolution) newGraph(channels []*catalog.Channel, order catalog.Order) *graph {
	var entries []*catalog.Entry
	for _, c := range channels {
		for i := range slices.Backward(c.Entries) {
			entries = append(entries, &c.Entries[i])
		}
	}
	slices.SortStableFunc(entries, func(a, b *catalog.Entry) int { return order.Compare(b.Bundle, a.Bundle) })

	g := &graph{resolution: r, order: order, index: make(map[*catalog.Bundle]int, len(entries))}
	for _, e := range entries {
		if e.Bundle.Name == r.Installed.Bundle.Name {
			continue
		}
		if _, known := g.index[e.Bundle]; !known {
			g.index[e.Bundle] = len(g.nodes)
			g.nodes = append(g.nodes, node{bundle: e.Bundle})
		}
		n := &g.nodes[len(g.nodes)-1]
		n.entries = append(n.entries, e)
		n.shunned = n.shunned || e.Skipped || e.Bundle.Deprecation != ""
	}
	g.open = g.findRoutes()
	g.routes = g.open
	return g
}

// findRoutes is Dijkstra's algorithm in its quadratic form: skipRange edges can
// only be found by trying every pair anyway.
func (g *graph) findRoutes() []route {
	routes := make([]route, len(g.nodes))
	done := make([]bool, len(g.nodes))
	from, onward := g.Installed.Bundle, route{hops: 1, via: -1}
	for g.spend(1 + len(g.nodes)/edgesPerStep) {
		next := -1
		for i := range g.nodes {
			if done[i] || g.nodes[i].failure != nil {
				continue
			}
			if onward.beats(routes[i]) && g.nodes[i].follows(from) {
				routes[i] = onward
			}
			if routes[i].hops > 0 && (next < 0 || routes[i].beats(routes[next])) {
				next = i
			}
		}
		if next < 0 {
			break
		}
		done[next] = true
		from, onward = g.nodes[next].bundle, route{shunned: routes[next].shunned, hops: routes[next].hops + 1, via: next}
		if g.nodes[next].shunned {
			onward.shunned++
		}
	}
	return routes
}

func (n *node) follows(from *catalog.Bundle) bool {
	return slices.ContainsFunc(n.entries, func(e *catalog.Entry) bool { return e.EdgeFrom(from) != "" })
}

// trace lists the nodes on the way to end, first hop first.
func trace(routes []route, end int) []int {
	way := make([]int, routes[end].hops)
	for i := range slices.Backward(way) {
		way[i], end = end, routes[end].via
	}
	return way
}

// pathTo returns the best path on which every hop can be had, or why there is none.
func (g *graph) pathTo(o offer) ([]*catalog.Bundle, *Failure) {
	end := g.index[o.Bundle]
	if g.open[end].hops == 0 {
		return nil, noPath(g.Installed.Bundle, o, g.order)
	}
	if g.fails(end) {
		return nil, g.nodes[end].failure
	}
	for g.routes[end].hops > 0 && g.halted == nil {
		way := trace(g.routes, end)
		if slices.ContainsFunc(way, g.fails) {
			g.routes = g.findRoutes()
			continue
		}
		path := make([]*catalog.Bundle, len(way))
		for i, n := range way {
			path[i] = g.nodes[n].bundle
		}
		return path, nil
	}
	for _, n := range trace(g.open, end) {
		if hop := g.nodes[n]; hop.failure != nil {
			return nil, blockedPath(o.Bundle, hop.bundle, hop.failure)
		}
	}
	return nil, nil // halted
}

func (g *graph) fails(n int) bool {
	g.nodes[n].failure = g.check(g.nodes[n].bundle)
	return g.nodes[n].failure != nil
}

// Leads reports whether upgrade edges lead from req.Installed to a match for
// req.Version, in the named channel or else in any. It does not ask whether the
// hops can be had.
func Leads(ctx context.Context, req Request) bool {
	r := newResolution(ctx, req)
	for _, pkg := range r.packages() {
		channels := pkg.Channels
		if r.Channel != "" {
			channels = channelsNamed(pkg, []string{r.Channel})
		}
		g := r.newGraph(channels, r.orderOf(channels))
		for i, n := range g.nodes {
			if g.open[i].hops > 0 && r.matches(n.bundle) {
				return true
			}
		}
	}
	return false
}
