package resolver

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/catalog"
)

func TestDependencies(t *testing.T) {
	const simple = "a 1.0.0; needs b >=2.0.0 \n b 1.0.0 \n b 2.0.0 \n b 3.0.0"
	const cycle = "a 1.0.0; needs b \n b 1.0.0; needs a"
	run(t, []scenario{
		{name: "the newest", catalog: simple, want: "1.0.0\nneed b 3.0.0"},
		{name: "what is installed", catalog: simple, others: []string{"b 2.0.0 wants=3.0.0"}, want: "1.0.0\nneed b 2.0.0 my-b"},
		{name: "what is on its way", catalog: simple, others: []string{"b 1.0.0 wants=2.0.0"}, want: "1.0.0\nneed b 2.0.0 my-b pending"},
		{name: "not what is on its way out", catalog: simple, others: []string{"b 2.0.0 rolling=1.0.0"}, want: `
			DependencyUnsatisfiable: a 1.0.0 needs b >=2.0.0, but Operator my-b is on its way to b 1.0.0.
			Change the version of Operator my-b, or choose another version of a.`},
		{name: "another's version is not ours to choose", catalog: simple, others: []string{"b 1.0.0"}, want: `
			DependencyUnsatisfiable: a 1.0.0 needs b >=2.0.0, but Operator my-b has b 1.0.0.
			Change the version of Operator my-b, or choose another version of a.`},
		{name: "an Operator that failed", catalog: simple, others: []string{"b"}, want: `
			DependencyUnsatisfiable: a 1.0.0 needs b >=2.0.0, but Operator my-b, which has the package b, resolves to no version.
			See the status of Operator my-b.`},
		{
			name: "an unsettled Operator", catalog: simple, others: []string{"b unsettled"},
			want: "waiting WaitingForDependencies: Waiting for Operator my-b to resolve a version of b.",
		},
		{name: "an unsettled Operator that has it", catalog: simple, others: []string{"b 2.0.0 unsettled"}, want: "1.0.0\nneed b 2.0.0 my-b"},
		{name: "from another channel", catalog: "a 1.0.0; needs b 2.0.0 \n b 1.0.0 \n b 2.0.0; in beta", want: "1.0.0\nneed b 2.0.0 beta"},
		{name: "a diamond forces an older version", want: "1.0.0\nneed d 1.0.0\nneed b 1.0.0\nneed c 1.0.0", catalog: `
			a 1.0.0; needs b; needs c
			b 1.0.0; needs d
			c 1.0.0; needs d <2.0.0
			d 1.0.0
			d 2.0.0`},
		{name: "back to an older version of the package itself", catalog: "a 1.0.0 \n a 2.0.0; needs b", want: `
			1.0.0
			a 2.0.0 needs b, but no selected catalog has the package b.`},
		{name: "a chain of causes", catalog: "a 1.0.0; needs b \n b 1.0.0; needs c >=3.0.0 \n c 1.0.0 \n c 2.0.0", want: `
			DependencyUnsatisfiable: a 1.0.0 needs b.
			b 1.0.0 needs c >=3.0.0, but the selected catalogs have only c 2.0.0 and 1.0.0.
			Add a catalog that has it, or choose another version of a.`},
		{name: "needs that clash", catalog: "a 1.0.0; needs b 2.0.0; needs c \n c 1.0.0; needs b 1.0.0 \n b 1.0.0 \n b 2.0.0", want: `
			DependencyUnsatisfiable: a 1.0.0 needs c.
			c 1.0.0 needs b 1.0.0, but a 1.0.0 needs b 2.0.0, which leads to b 2.0.0.
			Choose another version of a.`},
		{name: "a dependency needs a newer Kubernetes", catalog: "a 1.0.0; needs b \n b 1.0.0; kube 1.40.0", kube: "1.34.0", want: `
			DependencyUnsatisfiable: a 1.0.0 needs b, but b 1.0.0 needs Kubernetes 1.40.0 or newer, and the cluster runs 1.34.0.
			Upgrade the cluster, or choose another version of a.`},
		{name: "a cycle", catalog: cycle, want: "1.0.0\nneed b 1.0.0 cycle"},
		{name: "a cycle created all at once", catalog: cycle, others: []string{"b unsettled"}, require: true, want: "1.0.0\nneed b 1.0.0 my-b pending cycle"},
		{name: "a cycle that is installed", catalog: cycle, installed: "1.0.0", others: []string{"b 1.0.0"}, want: "stay at 1.0.0\nneed b 1.0.0 my-b cycle"},
		{name: "required, and missing", catalog: "a 0.1.0 \n a 1.0.0; needs b \n b 1.0.0; needs c \n c 1.0.0", require: true, want: `
			DependencyMissing: a 1.0.0 needs what is not installed: c 1.0.0 and b 1.0.0.
			Create an Operator for each, or set spec.install.dependencies to Install.`},
		{name: "required for an upgrade", catalog: "a 0.1.0 \n a 1.0.0; replaces 0.1.0; needs b \n b 1.0.0", installed: "0.1.0", require: true, want: `
			stay at 0.1.0
			a 1.0.0 needs what is not installed: b 1.0.0. Create an Operator for each, or set spec.install.dependencies to Install.`},
		{name: "staying keeps the needs that are met", catalog: "a 1.0.0; needs b; needs c \n c 1.0.0", installed: "1.0.0", others: []string{"c 1.0.0"}, want: `
			stay at 1.0.0
			need c 1.0.0 my-c
			a 1.0.0 needs b, but no selected catalog has the package b. Add a catalog that has it, or choose another version of a.`},
		{
			name: "those of the first hop", installed: "1.0.0", want: "2.0.0 > 3.0.0\nneed b 1.0.0",
			catalog: "a 1.0.0 \n a 2.0.0; replaces 1.0.0; needs b \n a 3.0.0; replaces 2.0.0; needs c \n b 1.0.0 \n c 1.0.0",
		},
		{name: "from the catalog of highest priority", catalog: simple, more: map[string]string{"other 1": "b 2.5.0"}, want: "1.0.0\nneed b 2.5.0 other"},
		{name: "in catalogs that disagree", catalog: "a 1.0.0; needs b", more: map[string]string{"one 0": "b 3.0.0", "other 0": "b 2.5.0"}, want: `
			AmbiguousCatalogs: Catalogs one and other have the same priority, but one offers b 3.0.0 and other offers b 2.5.0.
			Give one of them a higher spec.priority, or choose one with spec.catalogSelector.`},
		{name: "perhaps in a catalog that is down", catalog: "a 0.1.0 \n a 1.0.0; needs b", more: map[string]string{"other -1": "down"}, want: `
			waiting CatalogUnavailable: Catalog other cannot be loaded, and may have the best match for b.
			See the status of Catalog other, or leave it out with spec.catalogSelector.`},
	})
}

func TestAPIs(t *testing.T) {
	const text = "a 1.0.0; uses Pot \n b 1.0.0; provides Pot \n c 1.0.0; provides Pot \n d 1.0.0; provides Pot/v2"
	run(t, []scenario{
		{name: "from a catalog", catalog: text, want: "1.0.0\nneed b 1.0.0"},
		{name: "from an Operator", catalog: text, others: []string{"c 1.0.0"}, want: "1.0.0\nneed c 1.0.0 my-c"},
		{name: "from the cluster", catalog: text, serves: "Pot", want: "1.0.0"},
		{name: "from the bundle itself", catalog: "a 1.0.0; uses Pot; provides Pot", want: "1.0.0"},
		{name: "from the package that is named", catalog: text + "\n a 2.0.0; uses Pot; needs c", want: "2.0.0\nneed c 1.0.0"},
		{name: "not from a deprecated package", catalog: text + "\n b 2.0.0; deprecated package", want: "1.0.0\nneed c 1.0.0"},
		{name: "from nowhere", catalog: "a 1.0.0; uses Pot", want: `
			DependencyUnsatisfiable: a 1.0.0 needs the API Pot.example.com/v1, but nothing in the cluster or the selected catalogs provides it.
			Add a catalog that has it, or choose another version of a.`},
		{name: "owned in another version", catalog: text, others: []string{"d 1.0.0"}, want: `
			DependencyUnsatisfiable: a 1.0.0 needs the API Pot.example.com/v1, but b 1.0.0 provides the API Pot.example.com, which belongs to Operator my-d.
			Change or delete Operator my-d, or choose another version of a.`},
		{name: "provided by two dependencies", catalog: text + "\n a 2.0.0; needs b; needs d", version: "2", want: `
			DependencyUnsatisfiable: a 2.0.0 needs d, but d 1.0.0 and b 1.0.0 both provide the API Pot.example.com.
			Choose another version of a.`},
		{name: "taken", catalog: text, pkg: "b", others: []string{"c 1.0.0"}, want: `
			APITaken: b 1.0.0 provides the API Pot.example.com, which belongs to Operator my-c (package c).
			An API has one provider: delete Operator my-c, or do without b 1.0.0.`},
		{name: "shared already", catalog: text + "\n b 2.0.0; replaces 1.0.0; provides Pot", pkg: "b", installed: "1.0.0", others: []string{"c 1.0.0"}, want: "2.0.0"},
	})
}

func TestConstraints(t *testing.T) {
	const offered = "\n b 1.0.0 \n b 2.0.0; provides Pot \n c 1.0.0; property certified true \n c 2.0.0"
	a := func(constraint string) string { return "a 1.0.0; constraint " + constraint + offered }
	b, c, x := onPackage("b", ""), onPackage("c", ""), onPackage("x", "")
	certified := onRule(`properties.exists(p, p.type == "certified" && p.value == true)`)
	run(t, []scenario{
		{name: "all", catalog: a(compound("all", onAPI("Pot"), c)), want: "1.0.0\nneed b 2.0.0\nneed c 2.0.0"},
		{name: "any takes the first that can be had", catalog: a(compound("any", x, c, b)), want: "1.0.0\nneed c 2.0.0"},
		{name: "any prefers what is installed", catalog: a(compound("any", b, c)), others: []string{"c 1.0.0"}, want: "1.0.0\nneed c 1.0.0 my-c"},
		{name: "any fails", catalog: a(`{"failureMessage":"Glaze is needed.",` + compound("any", x, onAPI("Glaze"))[1:]), want: `
			DependencyUnsatisfiable: a 1.0.0 needs x or the API Glaze.example.com/v1, and none of these can be had. For one, no selected catalog has the package x.
			Its vendor says: Glaze is needed.
			Add a catalog that has it, or choose another version of a.`},
		{name: "not narrows a choice", catalog: a(compound("all", b, compound("not", onAPI("Pot")))), want: "1.0.0\nneed b 1.0.0"},
		{name: "not before the choice", catalog: a(compound("all", compound("not", onAPI("Pot")), b)), want: "1.0.0\nneed b 1.0.0"},
		{name: "not is none of them", catalog: a(compound("not", x, c)), others: []string{"c 1.0.0"}, want: `
			DependencyUnsatisfiable: a 1.0.0 needs a cluster without c, but Operator my-c has c 1.0.0.
			Change or delete Operator my-c, or choose another version of a.`},
		{name: "not what the cluster serves", catalog: a(compound("not", onAPI("Pot"))), serves: "Pot", want: `
			DependencyUnsatisfiable: a 1.0.0 needs a cluster without the API Pot.example.com/v1, but the cluster serves Pot.example.com/v1.
			Remove that API, or choose another version of a.`},
		{name: "not rules out a need", catalog: a(compound("all", compound("not", b), onAPI("Pot"))), want: `
			DependencyUnsatisfiable: a 1.0.0 needs the API Pot.example.com/v1, but b 2.0.0 is ruled out, since a 1.0.0 needs a cluster without b.
			Choose another version of a.`},
		{name: "a rule", catalog: a(certified), want: "1.0.0\nneed c 1.0.0"},
		{name: "a rule on what is installed", catalog: a(certified), others: []string{"c 1.0.0"}, want: "1.0.0\nneed c 1.0.0 my-c"},
		{name: "a rule on versions", want: "1.0.0\nneed b 1.0.0", catalog: a(onRule(
			`properties.exists(p, p.type == "olm.package" && p.value.packageName == "b" && semver_compare(p.value.version, "1.5") < 0)`))},
		{name: "a rule that nothing meets", catalog: a(onRule("size(properties) > 9")), want: "" +
			"DependencyUnsatisfiable: a 1.0.0 needs a bundle for which `size(properties) > 9` holds, but nothing in the cluster or the selected catalogs provides it.\n" +
			"Add a catalog that has it, or choose another version of a."},
	})
}

func TestDependents(t *testing.T) {
	const text = `
		a 1.0.0; provides Pot
		a 2.0.0; replaces 1.0.0; provides Pot
		a 3.0.0; replaces 2.0.0
		b 1.0.0; needs a <3.0.0
		c 1.0.0; uses Pot
		d 1.0.0; needs a !=2.0.0
		e 1.0.0; needs a >=9.0.0
		x 1.0.0
		`
	either := text + "f 1.0.0; constraint " + compound("any", onPackage("a", "1.0.0"), onPackage("x", ""))
	run(t, []scenario{
		{name: "held back", catalog: text, installed: "1.0.0", others: []string{"b 1.0.0"}, want: `
			2.0.0
			held: a 3.0.0 would break Operator my-b: b 1.0.0 needs a <3.0.0.`},
		{name: "a pin that would break two", catalog: text, installed: "1.0.0", version: "3", others: []string{"c 1.0.0", "b wants=1.0.0"}, want: `
			RequiredByDependents: a 3.0.0 would break Operator my-b: b 1.0.0 needs a <3.0.0.
			a 3.0.0 would break Operator my-c: c 1.0.0 needs the API Pot.example.com/v1.
			Upgrade or delete Operators my-b and my-c first, or choose another version of a.`},
		{name: "a hop on the way would", catalog: text, installed: "1.0.0", others: []string{"d 1.0.0"}, want: `
			stay at 1.0.0
			held: The way to a 3.0.0 leads through 2.0.0. a 2.0.0 would break Operator my-d: d 1.0.0 needs a !=2.0.0.`},
		{name: "broken already", catalog: text, installed: "1.0.0", others: []string{"e 1.0.0"}, want: "2.0.0 > 3.0.0"},
		{name: "it has an alternative", catalog: either, installed: "1.0.0", others: []string{"f 1.0.0", "x 1.0.0"}, want: "2.0.0 > 3.0.0"},
		{name: "its alternative is not there yet", catalog: either, installed: "1.0.0", others: []string{"f 1.0.0", "x wants=1.0.0"}, want: `
			stay at 1.0.0
			held: a 3.0.0 would break Operator my-f: f 1.0.0 needs a 1.0.0 or x.`},
		{name: "a first install suits who waits for it", catalog: text, others: []string{"b wants=1.0.0"}, want: `
			2.0.0
			held: a 3.0.0 would break Operator my-b: b 1.0.0 needs a <3.0.0.`},
		{name: "unless it cannot", catalog: text, version: "3", others: []string{"b wants=1.0.0"}, want: "3.0.0"},
	})
}

// versions writes n versions of a package, each with the same clauses.
func versions(pkg string, n int, clauses string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "%s 1.%d.0%s\n", pkg, i, clauses)
	}
	return text.String()
}

func TestUnrelatedChoicesAreNotRetried(t *testing.T) {
	wide := "a 1.0.0; needs b; needs c; needs d; needs e; needs f; needs z\n"
	deep := "a 1.0.0; needs b\n"
	for _, pkg := range "bcdef" {
		wide += versions(string(pkg), 30, "")
		deep += versions(string(pkg), 30, "; needs "+string(pkg+1))
	}
	for _, text := range []string{wide, deep} {
		got := answer(Resolve(t.Context(), (&scenario{catalog: text}).request(t)))
		assert.Regexp(t, `(?s)^DependencyUnsatisfiable: .*no selected catalog has the package [zg]`, got)
	}
}

// pigeonholes needs twelve packages that compete for eleven APIs, which takes any
// such search factorial time to rule out.
func pigeonholes() string {
	a, rest := "a 2.0.0; replaces 1.0.0", ""
	for pigeon := range 12 {
		a += fmt.Sprintf("; needs p%d", pigeon)
		for hole := range 11 {
			rest += fmt.Sprintf("p%d 1.%d.0; provides Hole%d\n", pigeon, hole, hole)
		}
	}
	return a + "\n" + rest
}

func TestLimits(t *testing.T) {
	const limit = "The search for a way to install a reached its limit of 1000000 steps. There may still be one."
	const remedy = "Narrow spec.version, or install some of its dependencies first."
	costly := "true"
	for range 6 {
		costly = "[0,1,2,3,4,5,6,7,8,9].all(i, " + costly + ")"
	}
	run(t, []scenario{
		{name: "steps", catalog: pigeonholes(), want: "SearchLimit: " + limit + "\n" + remedy},
		{name: "steps, with a bundle that fits", catalog: pigeonholes(), installed: "1.0.0", want: "stay at 1.0.0\n" + limit + " " + remedy},
		{name: "the cost of a rule", catalog: "a 1.0.0; constraint " + onRule(costly), want: "" +
			"SearchLimit: The search stopped, because the rule `" + costly + "` is too costly to evaluate on a 1.0.0.\n" +
			"Choose a version without that constraint, or ask its vendor for a simpler one."},
	})
}

// watched reports each question about another Operator.
type watched struct {
	Cluster
	asked func(string)
}

func (w watched) Operator(pkg string) *Operator {
	w.asked(pkg)
	return w.Cluster.Operator(pkg)
}

func (w watched) Providers(group, kind string) []*Operator {
	w.asked(kind)
	return w.Cluster.Providers(group, kind)
}

func (w watched) Serves(api catalog.API) bool {
	w.asked(api.String())
	return w.Cluster.Serves(api)
}

func TestCancellationEndsTheSearch(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	req := (&scenario{catalog: pigeonholes()}).request(t)
	questions := 0
	req.Cluster = watched{req.Cluster, func(string) { questions++; cancel() }}
	_, err := Resolve(ctx, req)
	require.ErrorIs(t, err, context.Canceled)
	assert.Less(t, questions, 10_000)
}

func TestAsksOnlyWhatMatters(t *testing.T) {
	req := (&scenario{catalog: `
		a 1.0.0; needs old
		a 2.0.0; needs b; provides Pot
		b 1.0.0; provides Lid
		c 1.0.0; provides Kiln`}).request(t)
	asked := map[string]bool{}
	req.Cluster = watched{req.Cluster, func(what string) { asked[what] = true }}
	_, err := Resolve(t.Context(), req)
	require.NoError(t, err)
	assert.Equal(t, map[string]bool{"Pot": true, "b": true, "Lid": true}, asked)
}

// unindexed is a cluster that knows its Operators by package only.
type unindexed struct{ Cluster }

func (unindexed) Providers(string, string) []*Operator { return nil }

// A dependent is resolved again as soon as the Operator that it asked for exists.
func TestAPIIsMetByAnOperatorThatWasJustCreated(t *testing.T) {
	s := scenario{catalog: "a 1.0.0; uses Pot \n b 1.0.0; provides Pot \n c 1.0.0; provides Pot"}
	req := s.request(t)
	req.Cluster = unindexed{Fixed(&Operator{Name: "my-b", Package: "b", Wanted: req.Catalogs[0].Index.Package("b").Bundles})}
	assert.Equal(t, "1.0.0\nneed b 1.0.0 my-b pending", answer(Resolve(t.Context(), req)))
}

func TestStoredRulePastALimitStopsNoOtherOperator(t *testing.T) {
	rule := strings.Repeat("true && ", 5000) + "true"
	dependent, err := catalog.NewBundle("b", "b.v1.0.0", "1.0.0", "example.com/b:1.0.0", []catalog.Property{
		{Type: "olm.constraint", Value: onRule(rule)},
		{Type: "olm.constraint", Value: onPackage("a", "<3.0.0")},
	})
	require.NoError(t, err)
	req := (&scenario{catalog: "a 1.0.0 \n a 2.0.0; replaces 1.0.0 \n a 3.0.0; replaces 2.0.0", installed: "1.0.0"}).request(t)
	req.Cluster = Fixed(&Operator{Name: "my-b", Package: "b", Installed: dependent})
	assert.Equal(t, "2.0.0\nheld: a 3.0.0 would break Operator my-b: b 1.0.0 needs a <3.0.0.", answer(Resolve(t.Context(), req)))
}
