package dashboard

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/cli/report"
)

func nodesOf(g graph) string {
	var words []string
	for _, n := range g.Nodes {
		word := strings.TrimSuffix(n.Version+":"+strings.ReplaceAll(n.Role(), " ", "-"), ":")
		if n.LeftOut > 0 {
			word = fmt.Sprintf("(%d)", n.LeftOut)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func pathOf(g graph) string {
	var words []string
	for _, e := range g.Edges {
		if e.OnPath {
			words = append(words, fmt.Sprintf("%s-%s>%s", e.From, e.Kind, e.To))
		}
	}
	return strings.Join(words, " ")
}

func TestGraph(t *testing.T) {
	index, err := catalog.Load(t.Context(), fstest.MapFS{"catalog.yaml": {Data: []byte(testdata(t, "catalog.yaml"))}}, nil)
	require.NoError(t, err)
	for _, c := range []struct{ name, installed, path, nodes, hops string }{
		{
			"an upgrade", "2.4.0", "2.5.0 2.7.0 2.7.1",
			"(5) 2.3.0 2.4.0:installed 2.4.1 2.5.0:on-the-way 2.6.0:deprecated 2.6.1 2.7.0:on-the-way 2.7.1:target 2.8.0",
			"2.4.0-skipRange>2.5.0 2.5.0-skipRange>2.7.0 2.7.0-replaces>2.7.1",
		},
		{
			"a first install", "", "1.0.0",
			"1.0.0:target 1.1.0 2.0.0 2.1.0 (5) 2.6.0:deprecated 2.6.1 2.7.0 2.7.1 2.8.0", "",
		},
		{
			"a downgrade from a version that the catalog lacks", "3.0.0", "2.8.0",
			"(6) 2.4.0 2.4.1 2.5.0 2.6.0:deprecated 2.6.1 2.7.0 2.7.1 2.8.0:target 3.0.0:installed", "3.0.0->2.8.0",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := strings.Fields(c.path)
			g := newGraph(report.Operator{InstalledVersion: c.installed, UpgradePath: path, ResolvedVersion: path[len(path)-1]},
				index.Package("autoscaler"))
			assert.Equal(t, c.nodes, nodesOf(g))
			assert.Equal(t, c.hops, pathOf(g))
			assert.Len(t, g.Draw().Lines, len(g.Edges))
		})
	}
	assert.Empty(t, newGraph(report.Operator{}, nil).Nodes)
}

func TestGraphFollowsEdges(t *testing.T) {
	text := `{"schema": "olm.package", "name": "a", "defaultChannel": "stable"}
		{"schema": "olm.channel", "package": "a", "name": "stable", "entries": [
			{"name": "a.v1.0.1-1", "replaces": "a.v1.0.1"}, {"name": "a.v1.0.0", "replaces": "a.v1.0.1-1"}]}`
	for _, version := range []string{"1.0.0", "1.0.1-1"} {
		text += fmt.Sprintf(`
			{"schema": "olm.bundle", "package": "a", "name": "a.v%s", "image": "example.com/a", "properties": [{"type": "olm.package", "value": {"version": %[1]q}}]}`, version)
	}
	index, err := catalog.Load(t.Context(), fstest.MapFS{"catalog.json": {Data: []byte(text)}}, nil)
	require.NoError(t, err)
	o := report.Operator{InstalledVersion: "1.0.1", UpgradePath: []string{"1.0.1-1", "1.0.0"}, ResolvedVersion: "1.0.0"}
	for _, pkg := range []*catalog.Package{index.Package("a"), nil} {
		assert.Equal(t, "1.0.1:installed 1.0.1-1:on-the-way 1.0.0:target", nodesOf(newGraph(o, pkg)))
	}
}
