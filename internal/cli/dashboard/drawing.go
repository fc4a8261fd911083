package dashboard

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Measures of the drawing, in pixels. Versions stand on one line, like the stops
// of a route, and an edge that passes some of them by arches over it.
const (
	fullWidth   = 1040 // what the page has room for
	narrowest   = 92   // column
	widest      = 190
	glyphWidth  = 8  // of the monospace labels
	clearance   = 15 // between a node's centre and the end of an edge
	labelHeight = 64
)

// drawing is a graph laid out for SVG. The line of nodes is at y = 0.
type drawing struct {
	Width, Height, Top int
	Stops              []stop
	Lines              []line
	// Summary says the same to a screen reader.
	Summary string
}

type stop struct {
	node
	X int
}

type line struct {
	edge
	Path string
}

// Draw lays the graph out.
func (g graph) Draw() drawing {
	d := drawing{Top: -24, Summary: g.summary()}
	share := min(max(fullWidth/max(len(g.Nodes), 1), narrowest), widest)
	for _, n := range g.Nodes {
		width := max(share, (len(n.Version)+2)*glyphWidth)
		d.Stops = append(d.Stops, stop{node: n, X: d.Width + width/2})
		d.Width += width
	}
	position := func(version string) int {
		return slices.IndexFunc(g.Nodes, func(n node) bool { return n.Version == version })
	}
	for _, e := range g.Edges {
		from, to := position(e.From), position(e.To)
		x1, x2 := d.Stops[from].X, d.Stops[to].X
		path := fmt.Sprintf("M%d 0H%d", x1+clearance, x2-clearance)
		if to != from+1 {
			direction, rise := cmp.Compare(x2, x1), int(4*math.Sqrt(math.Abs(float64(x2-x1))))
			path = fmt.Sprintf("M%d -12C%d %d %d %d %d -12", x1+9*direction,
				x1+(x2-x1)/4, -rise, x2-(x2-x1)/4, -rise, x2-9*direction)
			d.Top = min(d.Top, -rise*3/4-16)
		}
		d.Lines = append(d.Lines, line{edge: e, Path: path})
	}
	d.Height = labelHeight - d.Top
	return d
}

func (g graph) summary() string {
	var parts []string
	for _, n := range g.Nodes {
		if role := n.Role(); role != "" {
			parts = append(parts, n.Version+": "+role)
		}
	}
	return "Upgrade graph. " + strings.Join(parts, "; ")
}

// Role is the word under a node.
func (n node) Role() string {
	switch {
	case n.Installed:
		return "installed"
	case n.Target:
		return "target"
	case n.OnPath:
		return "on the way"
	case n.Deprecation != "":
		return "deprecated"
	}
	return ""
}
