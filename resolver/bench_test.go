package resolver

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// chain writes a package of 50 bundles that replace one another.
func chain(text *strings.Builder, pkg, clauses string) {
	for v := range 50 {
		fmt.Fprintf(text, "%s 1.%d.0; replaces 1.%d.0; provides Kind%s%s\n", pkg, v+1, v, pkg, clauses)
	}
}

// BenchmarkOnePackage plans an upgrade of 49 hops, with no dependencies.
func BenchmarkOnePackage(b *testing.B) {
	var text strings.Builder
	chain(&text, "a", "")
	req := (&scenario{catalog: text.String(), installed: "1.1.0", version: "^1"}).request(b)
	for b.Loop() {
		plan, err := Resolve(b.Context(), req)
		require.NoError(b, err)
		require.Len(b, plan.Path, 49)
	}
}

// BenchmarkTwoHundredOperators resolves them all, on 1,000 packages of 50 bundles.
// A package needs one from the layer below by name and another by API, in five layers.
func BenchmarkTwoHundredOperators(b *testing.B) {
	const layer = 200
	rng := rand.New(rand.NewPCG(1, 0))
	var text strings.Builder
	for p := range 5 * layer {
		clauses := ""
		if below := (p/layer + 1) * layer; below < 5*layer {
			clauses = fmt.Sprintf("; needs p%d >=1.10.0 <1.45.0; uses Kindp%d", below+rng.IntN(layer/2), below+layer/2+rng.IntN(layer/2))
		}
		chain(&text, fmt.Sprint("p", p), clauses)
	}
	catalogs := []Catalog{{Name: "main", Index: index(b, text.String())}}
	require.Equal(b, 50_000, catalogs[0].Index.Bundles())

	// Forty from each layer, so that they have from none to thirty dependencies.
	var installs, upgrades []Request
	var operators []*Operator
	for p := 0; p < 5*layer; p += 5 {
		pkg := catalogs[0].Index.Package(fmt.Sprint("p", p))
		operators = append(operators, &Operator{Name: pkg.Name, Package: pkg.Name, Installed: pkg.Bundles[41]})
		installs = append(installs, Request{Package: pkg.Name, Catalogs: catalogs})
	}
	cluster := Fixed(operators...)
	for _, o := range operators {
		upgrades = append(upgrades, Request{Package: o.Package, Catalogs: catalogs, Cluster: cluster, Installed: &Choice{Bundle: o.Installed, Catalog: "main"}})
	}
	resolveAll := func(requests []Request) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				for _, req := range requests {
					plan, err := Resolve(b.Context(), req)
					require.NoError(b, err)
					require.NotEmpty(b, plan.Path)
				}
			}
		}
	}
	b.Run("install", resolveAll(installs))
	b.Run("upgrade", resolveAll(upgrades))
}
