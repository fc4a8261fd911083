package resolver

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/catalog"
)

func TestEntriesThatWereLeftOut(t *testing.T) {
	type more = map[string]string
	const why = " is left out: it has neither an image nor olm.bundle.object properties"
	const top = "a 1.0.0 \n a 2.0.0; replaces 1.0.0; bad \n"
	const named = "Catalog main lists a 2.0.0, but its entry cannot be read: catalog.json:4: package a: bundle a.v2.0.0" + why
	const stalled = "InvalidCatalog: " + named + "\nCorrect the catalog, or choose another version."
	lower, provider := more{"low -1": "a 2.0.0"}, more{"low -1": "b 2.0.0; provides Pot"}
	const needs = "b 1.0.0 \n b 2.0.0; bad \n"
	const needed = "catalog.json:4: package b: bundle b.v2.0.0" + why
	run(t, []scenario{
		{name: "a pin", catalog: top, more: lower, version: "2.0.0", want: stalled},
		{name: "a range", catalog: top, more: lower, version: ">=2", want: stalled},
		{name: "an equal catalog", catalog: top, more: more{"aaa 0": "a 2.0.0"}, version: "2.0.0", want: stalled},
		{name: "another channel", catalog: top + "a 2.5.0; in alpha", version: "2.x", want: stalled},
		{name: "an upgrade", catalog: top, installed: "1.0.0", version: "2.0.0", want: stalled},
		{name: "the only one of a channel", catalog: "a 1.0.0 \n a 2.0.0; in fast; bad", more: more{"low -1": "a 2.0.0; in fast"}, channel: "fast", want: `
			InvalidCatalog: Catalog main lists a 2.0.0, but its entry cannot be read: catalog.json:5: package a: bundle a.v2.0.0` + why + `
			Correct the catalog, or choose another version.`},
		{name: "one of no known version", catalog: "a 1.0.0 \n a two", more: lower, version: "2.0.0", want: `
			InvalidCatalog: Catalog main lists a version of a, but its entry cannot be read: catalog.json:4: package a: bundle a.vtwo is left out: property olm.package: "two" is not a version such as 1.2.3
			Correct the catalog, or choose another version.`},
		{name: "another version may come from below", catalog: top, more: more{"low -1": "a 3.0.0"}, version: "3.0.0", want: "3.0.0 from low"},
		{name: "the newest", catalog: top, more: lower, want: "1.0.0\n" + named},
		{name: "the newest, when installed", catalog: top, installed: "1.0.0", want: "stay at 1.0.0\n" + named},
		{name: "the newest, outside the range", catalog: top, version: "1.x", want: "1.0.0"},
		{name: "an old one", catalog: top + "a 3.0.0", want: "3.0.0"},
		{name: "the installed one", catalog: top, installed: "2.0.0", version: "2.0.0", want: "stay at 2.0.0\nCatalog main no longer offers a 2.0.0.\n" + named},
		{name: "one on the way", catalog: top + "a 3.0.0; replaces 2.0.0", installed: "1.0.0", version: "3.0.0", want: `
			NoUpgradePath: No upgrade edges lead from a 1.0.0 to 3.0.0 in channel stable.
			` + named + "\nCorrect the catalog, or choose another version."},
		{name: "a needed package", catalog: needs + "a 1.0.0; needs b 2.0.0", more: provider, want: `
			DependencyUnsatisfiable: a 1.0.0 needs b 2.0.0, but what catalog main has for it cannot be read: ` + needed + `.
			Correct the catalog, or choose another version of a.`},
		{name: "a needed package that no other has", catalog: needs + "a 1.0.0; needs b 2.0.0", want: `
			DependencyUnsatisfiable: a 1.0.0 needs b 2.0.0, but what catalog main has for it cannot be read: ` + needed + `.
			Correct the catalog, or choose another version of a.`},
		{name: "a needed API", catalog: needs + "a 1.0.0; uses Pot", more: provider, want: `
			DependencyUnsatisfiable: a 1.0.0 needs the API Pot.example.com/v1, but what catalog main has for it cannot be read: ` + needed + `.
			Correct the catalog, or choose another version of a.`},
		{name: "a dependency's newest", catalog: needs + "a 1.0.0; needs b", more: provider, want: `
			1.0.0
			need b 1.0.0
			Catalog main lists b 2.0.0, but its entry cannot be read: ` + needed},
	})
}

func TestPackageWhoseFileCannotBeRead(t *testing.T) {
	files := fstest.MapFS{"a/catalog.json": {Data: []byte("{")}}
	for i, blob := range blobs("z 1.0.0") {
		files["z/"+string(rune('a'+i))+".json"] = &fstest.MapFile{Data: []byte(blob)}
	}
	top, err := catalog.Load(t.Context(), files, nil)
	require.NoError(t, err)
	req := (&scenario{catalog: "a 1.0.0"}).request(t)
	req.Catalogs = append(req.Catalogs, Catalog{Name: "top", Priority: 1, Index: top})
	assert.Contains(t, answer(Resolve(t.Context(), req)), "InvalidCatalog: Catalog top may have the package a in a file that cannot be read: a/catalog.json")
}
