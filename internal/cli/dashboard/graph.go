package dashboard

import (
	"cmp"
	"maps"
	"slices"

	"github.com/blang/semver/v4"

	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/cli/report"
	"github.com/waybill-dev/waybill/internal/printable"
)

// maxNodes is how many versions are drawn, unless the path alone has more.
const maxNodes = 9

// graph is the part of a channel that matters to one Operator.
type graph struct {
	Channel string `json:"channel,omitempty"`
	// Nodes has the oldest first. With no channel, they are in the order of the path.
	Nodes []node `json:"nodes"`
	Edges []edge `json:"edges"`
	// Note says why the graph may be incomplete.
	Note string `json:"note,omitempty"`
}

// node is one version, or stands for a run of versions that are left out.
type node struct {
	Version     string `json:"version,omitempty"`
	Installed   bool   `json:"installed,omitempty"`
	OnPath      bool   `json:"onPath,omitempty"`
	Target      bool   `json:"target,omitempty"`
	Deprecation string `json:"deprecation,omitempty"`
	LeftOut     int    `json:"leftOut,omitempty"`

	entry *catalog.Entry // nil for a version that only the status names
}

func (n node) marked() bool { return n.Installed || n.OnPath || n.Target }

// edge is an upgrade that the catalog allows, or that the path takes.
type edge struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Kind is empty for a hop of the path that the channel does not have.
	Kind   catalog.EdgeKind `json:"kind,omitempty"`
	OnPath bool             `json:"onPath,omitempty"`
}

// newGraph draws on pkg where there is one, and on the Operator's status alone where it is nil.
func newGraph(o report.Operator, pkg *catalog.Package) graph {
	g := graph{Nodes: []node{}, Edges: []edge{}}
	channel := followedChannel(o, pkg)
	if channel != nil {
		g.Channel = printable.Line(channel.Name)
		for i := range channel.Entries {
			entry := &channel.Entries[i]
			n := g.node(entry.Bundle.Version.String())
			n.entry, n.Deprecation = entry, printable.Line(entry.Bundle.Deprecation)
		}
	}
	route := o.UpgradePath
	if o.InstalledVersion != "" {
		g.node(o.InstalledVersion).Installed = true
		route = slices.Concat([]string{o.InstalledVersion}, route)
	}
	for _, version := range o.UpgradePath {
		g.node(version).OnPath = true
	}
	if o.ResolvedVersion != "" {
		g.node(o.ResolvedVersion).Target = true
	}
	if channel != nil {
		g.sort(pkg, channel)
	}
	g.fold()
	g.connect(route)
	return g
}

// followedChannel is the one that the spec names, or else one that has the target, the default by preference.
func followedChannel(o report.Operator, pkg *catalog.Package) *catalog.Channel {
	if pkg == nil {
		return nil
	}
	if named := pkg.Channel(o.Channel); named != nil {
		return named
	}
	byDefault := pkg.Channel(pkg.DefaultChannel)
	for _, version := range []string{o.ResolvedVersion, o.InstalledVersion} {
		has := func(e catalog.Entry) bool { return e.Bundle.Version.String() == version }
		for _, channel := range slices.Concat([]*catalog.Channel{byDefault}, pkg.Channels) {
			if channel != nil && slices.ContainsFunc(channel.Entries, has) {
				return channel
			}
		}
	}
	return byDefault
}

// node returns the node of a version, which it adds if need be.
func (g *graph) node(version string) *node {
	i := slices.IndexFunc(g.Nodes, func(n node) bool { return n.Version == version })
	if i < 0 {
		i, g.Nodes = len(g.Nodes), append(g.Nodes, node{Version: version})
	}
	return &g.Nodes[i]
}

// sort puts the nodes in the channel's order, also those that only the status names.
func (g *graph) sort(pkg *catalog.Package, channel *catalog.Channel) {
	bundles := map[string]*catalog.Bundle{}
	for _, n := range g.Nodes {
		if n.entry != nil {
			bundles[n.Version] = n.entry.Bundle
			continue
		}
		version, _ := semver.Parse(n.Version) // one that is no version sorts first
		bundles[n.Version] = &catalog.Bundle{Name: cmp.Or(pkg.NameInEdges(n.Version), n.Version), Version: version}
	}
	order := catalog.OrderOf([]*catalog.Channel{channel}, slices.Collect(maps.Values(bundles))...)
	slices.SortFunc(g.Nodes, func(a, b node) int { return order.Compare(bundles[a.Version], bundles[b.Version]) })
}

// fold keeps the marked nodes, the newest one and as many neighbours as fit, and
// puts one node in the place of each run of others.
func (g *graph) fold() {
	keep := make([]bool, len(g.Nodes))
	room := maxNodes
	for i, n := range g.Nodes {
		keep[i] = n.marked() || i == len(g.Nodes)-1
		if keep[i] {
			room--
		}
	}
	for room > 0 && slices.Contains(keep, false) {
		kept := slices.Clone(keep)
		for i := len(keep) - 1; i >= 0 && room > 0; i-- {
			if !kept[i] && (kept[i+1] || i > 0 && kept[i-1]) {
				keep[i], room = true, room-1
			}
		}
	}

	folded := []node{}
	for i, n := range g.Nodes {
		switch {
		case keep[i], keep[i+1] && (i == 0 || keep[i-1]): // a run of one takes as much room as the version
			folded = append(folded, n)
		case i > 0 && !keep[i-1]:
			folded[len(folded)-1].LeftOut++
		default:
			folded = append(folded, node{LeftOut: 1})
		}
	}
	g.Nodes = folded
}

// connect adds the edges between the nodes. A skipRange commonly joins every
// pair, so it is drawn only between neighbours and from the installed version.
func (g *graph) connect(route []string) {
	for i, from := range g.Nodes {
		for j, to := range g.Nodes {
			e := edge{From: from.Version, To: to.Version}
			if from.entry != nil && to.entry != nil {
				e.Kind = to.entry.EdgeFrom(from.entry.Bundle)
			}
			hop := slices.Index(route, from.Version)
			e.OnPath = i != j && hop >= 0 && hop+1 < len(route) && route[hop+1] == to.Version
			clutter := e.Kind == catalog.EdgeSkipRange && !from.Installed && j != i+1
			if e.OnPath || e.Kind != "" && !clutter {
				g.Edges = append(g.Edges, e)
			}
		}
	}
}
