package resolver

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/catalog"
)

func TestDeprecatedPropertyForbids(t *testing.T) {
	const withdrawn = "; property olm.deprecated {} \n"
	const text = "a 1.0.0 \n a 2.0.0; replaces 1.0.0" + withdrawn
	const why = "a 2.0.0 is deprecated by its property olm.deprecated, which forbids installing it."
	run(t, []scenario{
		{name: "a first install", catalog: text, want: "1.0.0\na 2.0.0 is newer, but deprecated."},
		{name: "a pin", catalog: text, version: "2.0.0", want: "VersionNotFound: " + why + "\nChoose another version of a."},
		{name: "whatever its value", catalog: "a 2.0.0; property olm.deprecated false", want: "VersionNotFound: " + why + "\nChoose another version of a."},
		{name: "a hop", catalog: text + "a 3.0.0; replaces 2.0.0", installed: "1.0.0", version: "3.0.0",
			want: "NoUpgradePath: The way to a 3.0.0 leads through 2.0.0.\n" + why + "\nChoose another version of a."},
		{name: "what is installed stays", catalog: text, installed: "2.0.0", ignore: true, want: "stay at 2.0.0\na 2.0.0 is deprecated: Its vendor has withdrawn it."},
		{name: "and upgrades", catalog: text + "a 3.0.0; replaces 2.0.0", installed: "2.0.0", want: "3.0.0\na 2.0.0 is deprecated: Its vendor has withdrawn it."},
		{name: "a dependency", pkg: "b", catalog: text + "b 1.0.0; needs a >=2.0.0",
			want: "DependencyUnsatisfiable: b 1.0.0 needs a >=2.0.0, but " + why + "\nChoose another version of b."},
		{name: "an installed dependency", pkg: "b", catalog: text + "b 1.0.0; needs a >=2.0.0", others: []string{"a 2.0.0"}, want: "1.0.0\nneed a 2.0.0 my-a"},
	})
}

const (
	needsLTS = `a 1.0.0; property olm.label.required {"label":"lts"}` + "\n"
	isLTS    = `; property olm.label {"label":"lts"}` + "\n"
)

func TestLabels(t *testing.T) {
	const provider = "b 1.0.0" + isLTS + "b 2.0.0; replaces 1.0.0 \n"
	run(t, []scenario{
		{name: "a bundle that has it", catalog: needsLTS + provider, want: "1.0.0\nneed b 1.0.0"},
		{name: "an installed one first", catalog: needsLTS + provider + "c 1.0.0" + isLTS, others: []string{"c 1.0.0"}, want: "1.0.0\nneed c 1.0.0 my-c"},
		{name: "its own", catalog: `a 1.0.0; property olm.label.required {"label":"lts"}` + isLTS, want: "1.0.0"},
		{name: "two from one package", want: "1.0.0\nneed b 1.0.0\nneed c 1.0.0", catalog: provider + `
			a 1.0.0; property olm.label.required {"label":"lts"}; property olm.label.required {"label":"new"}
			b 3.0.0; property olm.label {"label":"new"}
			c 1.0.0; property olm.label {"label":"new"}`},
		{name: "none has it", catalog: needsLTS + `b 1.0.0; property olm.label {"label":"LTS"}; property olm.label "lts"`, want: `
			DependencyUnsatisfiable: a 1.0.0 needs a bundle with the label "lts", but nothing in the cluster or the selected catalogs provides it.
			Add a catalog that has it, or choose another version of a.`},
		{name: "no hop takes it away", pkg: "b", catalog: needsLTS + provider, installed: "1.0.0", others: []string{"a 1.0.0"}, want: `
			stay at 1.0.0
			held: b 2.0.0 would break Operator my-a: a 1.0.0 needs a bundle with the label "lts".`},
		{name: "a misspelt requirement", catalog: `a 0.1.0` + "\n" + `a 1.0.0; property olm.label.required {"name":"lts"}`, version: "1.0.0", want: `
			InvalidCatalog: Catalog main lists a 1.0.0, but its entry cannot be read: catalog.json:4: package a: bundle a.v1.0.0 is left out: property olm.label.required: it has no label
			Correct the catalog, or choose another version.`},
	})
}

func TestLabelOfAnInstalledBundle(t *testing.T) {
	label := []catalog.Property{{Type: "olm.label", Value: `{"label":"lts"}`}}
	for name, c := range map[string]struct {
		catalog string
		stored  []catalog.Property
		found   bool
	}{
		"only the catalog has it":  {"b 1.0.0" + isLTS, nil, true},
		"the bundle was pruned":    {"b 2.0.0" + isLTS, label, true},
		"no catalog has the label": {"b 2.0.0", label, false},
	} {
		t.Run(name, func(t *testing.T) {
			b, err := catalog.NewBundle("b", "b.v1.0.0", "1.0.0", "example.com/b:1.0.0", c.stored)
			require.NoError(t, err)
			req := (&scenario{catalog: needsLTS + c.catalog, installed: "1.0.0"}).request(t)
			req.Cluster = Fixed(&Operator{Name: "my-b", Package: "b", Installed: b})
			plan, err := Resolve(t.Context(), req)
			require.NoError(t, err)
			assert.Equal(t, !c.found, plan.MayNeedMore)
			if c.found {
				assert.Equal(t, "stay at 1.0.0\nneed b 1.0.0 my-b", answer(plan, nil))
			}
		})
	}
}
