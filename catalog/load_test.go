package catalog

import (
	"context"
	"encoding/base64"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

const kiln = `schema: olm.package
name: kiln
defaultChannel: "4.10"
description: |
  Fires pots.
  ---
  Hot & *fast*.
---
schema: olm.channel
package: kiln
name: "4.10"
entries:
- name: kiln.v1.1.0
  replaces: kiln.v1.0.0
  skipRange: '>=0.9.0 <1.1.0'
- name: kiln.v1.0.0
---
schema: olm.bundle
package: kiln
name: kiln.v1.0.0
image: example.com/kiln:1.0.0
properties:
- {type: olm.package, value: {packageName: kiln, version: 1.0.0}}
---
schema: olm.bundle
package: kiln
name: kiln.v1.1.0
image: example.com/kiln:1.1.0
properties:
- {type: olm.package, value: {packageName: kiln, version: 1.1.0}}
- {type: olm.gvk, value: {group: example.com, version: v1, kind: Pot}}
- {type: olm.package.required, value: {packageName: clay, versionRange: "1.20"}}
- {type: olm.csv.metadata, value: {minKubeVersion: "1.30"}}
---
schema: olm.deprecations
package: kiln
entries:
- reference: {schema: olm.bundle, name: kiln.v1.0.0}
  message: It cracks.
`

const kilnSummary = `kiln, default 4.10: Fires pots. --- Hot & *fast*.
4.10: kiln 1.0.0 replaces kiln 1.1.0
kiln 1.0.0 example.com/kiln:1.0.0 kube 0.0.0 [] It cracks.
kiln 1.1.0 example.com/kiln:1.1.0 kube 1.30.0 [Pot.example.com/v1] needs clay 1.20
`

var clay = strings.ReplaceAll(kiln, "kiln", "clay")

func summary(p *Package) string {
	text := fmt.Sprintf("%s, default %s: %s\n", p.Name, p.DefaultChannel, p.Description)
	for _, c := range p.Channels {
		for _, e := range c.Edges() {
			text += fmt.Sprintf("%s: %s %s %s\n", c.Name, e.From, e.Kind, e.To)
		}
	}
	for _, b := range p.Bundles {
		text += strings.TrimSpace(fmt.Sprint(b, " ", b.Image, " kube ", b.MinKubeVersion, " ", b.Provides, " ", b.Deprecation))
		for _, r := range b.Requires {
			text += " needs " + r.String()
		}
		text += "\n"
	}
	return text
}

// files takes pairs of a path and its content.
func files(pairs ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		fsys[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return fsys
}

func load(t testing.TB, pairs ...string) *Index {
	t.Helper()
	x, err := Load(t.Context(), files(pairs...), nil)
	require.NoError(t, err)
	return x
}

func asJSON(t testing.TB, text, separator string) string {
	var objects []string
	for document := range strings.SplitSeq(text, "\n---\n") {
		data, err := yaml.YAMLToJSON([]byte(document))
		require.NoError(t, err)
		objects = append(objects, string(data))
	}
	return strings.Join(objects, separator)
}

func spellings(t testing.TB) map[string]string {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(kiln)
	require.NoError(t, err)
	return map[string]string{
		"clean":            kiln,
		"byte-order mark":  "\ufeff" + kiln,
		"UTF-16":           utf16,
		"CRLF":             strings.ReplaceAll(kiln, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(kiln, "\n", "\r"),
		"unquoted numbers": strings.ReplaceAll(kiln, `"`, ""),
		"empty documents":  "%YAML 1.1\n---\n# nothing\n---\n" + strings.ReplaceAll(kiln, "\n---\n", "\n...\n--- # next\n\n---\nnull\n---\n") + "---",
		"aliases":          strings.NewReplacer("package: kiln", "package: &p kiln", "packageName: kiln", "packageName: *p").Replace(kiln),
		"twice":            kiln + "---\n" + kiln,
		"other schemas":    kiln + "---\nschema: example.com/notes\npackage: other\nname: 5\n",
		"JSON lines":       asJSON(t, kiln, "\n"),
		"JSON run on":      "\ufeff" + asJSON(t, kiln, ""),
		"JSON in YAML":     asJSON(t, kiln, "\n---\n"),
		"JSON numbers":     strings.ReplaceAll(asJSON(t, kiln, "\r\n"), `"4.10"`, "4.10"),
	}
}

func TestSpellings(t *testing.T) {
	for name, text := range spellings(t) {
		t.Run(name, func(t *testing.T) {
			x := load(t, "catalog.yaml", text)
			assert.Empty(t, x.Problems())
			require.Len(t, x.Packages(), 1)
			assert.Equal(t, kilnSummary, summary(x.Package("kiln")))
		})
	}
}

func TestDocumentsAcrossBufferEnds(t *testing.T) {
	for _, text := range []string{kiln, asJSON(t, kiln, "\n")} {
		for padding := 16<<10 - 400; padding < 16<<10+2; padding++ {
			x := load(t, "catalog.yaml", "#"+strings.Repeat("x", padding)+"\n"+text)
			require.Empty(t, x.Problems())
			require.Equal(t, kilnSummary, summary(x.Package("kiln")))
		}
	}
}

func aliasBomb() string {
	text := "schema: olm.bundle\npackage: kiln\nname: bomb\nl0: &l0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		text += fmt.Sprintf("l%d: &l%d [%s]\n", i+1, i+1, strings.Repeat(fmt.Sprintf("*l%d, ", i), 9))
	}
	return text
}

func TestDamageStaysInItsPackage(t *testing.T) {
	edit := func(old, replacement string) string { return strings.Replace(kiln, old, replacement, 1) }
	constraint := func(value string) string {
		return edit("{type: olm.gvk,", "{type: olm.constraint, value: "+value+"}\n- {type: olm.gvk,")
	}
	const bomb = "---\nschema: olm.bundle\npackage: kiln\nname: bomb\n"
	const newest = "all.yaml:25: package kiln: bundle kiln.v1.1.0 is left out: "
	for _, c := range []struct {
		name, text, problem string
		bundles             int
		broken              bool
	}{
		{"a skipRange", edit(">=0.9.0 <1.1.0", "recent"), `all.yaml:9: package kiln: channel 4.10: the skipRange of kiln.v1.1.0 is ignored: "recent" is not a range`, 2, false},
		{"a minKubeVersion", edit(`"1.30"`, "new"), `bundle kiln.v1.1.0: its minKubeVersion is ignored: "new" is not a Kubernetes version`, 2, false},
		{"a version", edit("version: 1.1.0", "version: one"), newest + `property olm.package: "one" is not a version`, 1, false},
		{"no version", edit("olm.package, value: {packageName: kiln, version: 1.1.0}", "x"), newest + "it needs exactly one olm.package property", 1, false},
		{"no image", edit("image: example.com/kiln:1.1.0", ""), newest + "it has neither an image nor", 1, false},
		{"a versionRange", edit(`"1.20"`, "1.0.0 - 2.0.0"), newest + `property olm.package.required: "1.0.0 - 2.0.0" is not a range`, 1, false},
		{"a misspelt key", edit("versionRange", "versions"), newest + "property olm.package.required: there is no field versions", 1, false},
		{"a type", edit("kind: Pot", "kind: [Pot]"), newest + "property olm.gvk: kind is of the wrong type or form", 1, false},
		{"an empty constraint", constraint("{}"), newest + "property olm.constraint: a constraint needs exactly one of", 1, false},
		{"an empty list", constraint("{any: {constraints: []}}"), "all, any and not need a list of constraints", 1, false},
		{"a rule", constraint("{cel: {rule: 'nothing > 1'}}"), "its CEL rule does not compile: undeclared reference to 'nothing'", 1, false},
		{"a rule's pattern", constraint(`{cel: {rule: '"a".matches("(")'}}`), "its CEL rule does not compile: error parsing regexp", 1, false},
		{"a rule's type", constraint("{cel: {rule: '1 + 1'}}"), "its CEL rule gives int, not true or false", 1, false},
		{"syntax in a bundle", edit("kind: Pot}}", "kind: Pot}"), newest + "in its line", 1, false},
		{"syntax in a channel", edit("- name: kiln.v1.0.0", "- name: ["), "channel 4.10 is left out: in its line", 2, true},
		{"a missing separator", edit("Hot & *fast*.\n---", "Hot."), "it has two schemas; put a line with --- between blobs", 2, true},
		{"unclosed JSON", strings.Replace(asJSON(t, kiln, "\n"), `"name":"kiln.v1.0.0","package"`, `"name":"kiln.v1.0.0","x":{"package"`, 1) + "\n", "bundle kiln.v1.0.0 is left out", 1, false},
		{"no package blob", kiln[strings.Index(kiln, "\n---"):], "package kiln: it has no olm.package blob", 2, true},
		{"no default channel", edit(`"4.10"`, "gone"), `package kiln has no usable bundle in its default channel "gone"`, 2, true},
		{"an entry with no bundle", edit("- name: kiln.v1.0.0", "- name: kiln.v0"), `channel 4.10 lists "kiln.v0", but there is no such bundle`, 2, false},
		{"two bundles of one name", kiln + "---\n" + edit("kiln:1.1.0", "fork"), "it is defined more than once, in different ways", 1, false},
		{"prose", kiln + "---\nRead me first.\n", "a document is left out: it is not an object with a schema", 2, false},
		{"aliases", kiln + "---\n" + aliasBomb(), "bundle bomb is left out: ", 2, false},
		{"aliases of long text", kiln + bomb + "a: &a " + strings.Repeat("x", 1<<18) + "\nb: [" + strings.Repeat("*a, ", 50_000) + "]\n", "alias", 2, false},
		{"nesting", kiln + bomb + "a: " + strings.Repeat("[", 100_000) + "\n", "nest deeper than the limit", 2, false},
		{"values", kiln + bomb + "a: [" + strings.Repeat("1,", 1_000_000) + "]\n", "it has more than 1000000 values", 2, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			x := load(t, "all.yaml", c.text+"---\n"+clay)
			require.NotEmpty(t, x.Problems())
			assert.Contains(t, x.Problems()[0], c.problem)
			assert.Len(t, x.Package("kiln").Bundles, c.bundles)
			assert.Equal(t, c.broken, x.Package("kiln").Broken)
			assert.Empty(t, x.Package("clay").Problems)
			assert.Equal(t, strings.ReplaceAll(kilnSummary, "kiln", "clay"), summary(x.Package("clay")))
		})
	}
}

func TestOversizedDocument(t *testing.T) {
	big := "---\na: " + strings.Repeat("x", 17<<20) + "\n---\n"
	_, err := Load(t.Context(), files("all.yaml", kiln+big+clay), nil)
	require.EqualError(t, err, "all.yaml:40: a document is larger than 16 MiB; make it smaller, or list its file in .indexignore")
	assert.Equal(t, 2, load(t, ".indexignore", "big.yaml", "big.yaml", big, "kiln.yaml", kiln).Bundles())
}

func TestNothingReadableIsAnError(t *testing.T) {
	_, err := Load(t.Context(), files("pod.yaml", "kind: Pod"), nil)
	require.EqualError(t, err, "no package can be read: pod.yaml:1: a document is left out: it has no schema; list other files in .indexignore")
	assert.Empty(t, load(t, "empty.yaml", "").Packages())
}

func TestIndexIgnore(t *testing.T) {
	x := load(t,
		".indexignore", "*.md\r\n", "README.md", "Read me.", ".git/HEAD", "ref", "kiln/._catalog.yaml", "\x00",
		"kiln/.indexignore", "objects/\n", "kiln/objects/pod.yaml", "kind: Pod", "kiln/catalog.yaml", kiln)
	assert.Empty(t, x.Problems())
	assert.Equal(t, 2, x.Bundles())
}

func TestLoadIsCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Load(ctx, files("kiln.yaml", kiln), nil)
	require.ErrorIs(t, err, context.Canceled)
}

func TestReload(t *testing.T) {
	before := load(t, "all.yaml", kiln+"---\n"+clay)
	edited := strings.Replace(clay, "name: clay.v1.0.0}", "name: clay.v1.1.0}", 1)
	after, err := Load(t.Context(), files("moved.yaml", kiln, "clay.yaml", edited), before)
	require.NoError(t, err)

	parsed := 0
	for document, b := range after.blobs {
		if before.blobs[document] != b {
			parsed++
		}
	}
	assert.Equal(t, 1, parsed, "documents parsed again")
	assert.Equal(t, []string{"clay"}, Changed(before, after))
	assert.Empty(t, before.Package("clay").Bundle("clay.v1.1.0").Deprecation, "the old index changed")
	assert.Empty(t, after.Package("clay").Bundle("clay.v1.0.0").Deprecation)

	assert.Equal(t, []string{"clay"}, Changed(before, load(t, "kiln.json", strings.Replace(asJSON(t, kiln, "\n"), `*fast*."`, `*fast*.\n"`, 1))))
	assert.Equal(t, []string{"clay", "kiln"}, Changed(nil, before))
	assert.Equal(t, []string{"clay", "kiln"}, Changed(before, nil))
}

func TestInlineManifests(t *testing.T) {
	for extension, csv := range map[string]string{
		"json": `{"kind":"ClusterServiceVersion","spec":{"minKubeVersion":"1.20.0"}}`,
		"yaml": "kind: ClusterServiceVersion\nspec:\n  minKubeVersion: 1.20\n",
	} {
		object := "properties:\n- {type: olm.bundle.object, value: {data: " + base64.StdEncoding.EncodeToString([]byte(csv)) + "}}"
		fsys := files("catalog.yaml", strings.Replace(kiln, "image: example.com/kiln:1.0.0\nproperties:", object, 1))
		x, err := Load(t.Context(), fsys, nil)
		require.NoError(t, err)
		b := x.Package("kiln").Bundle("kiln.v1.0.0")
		assert.Equal(t, "1.20.0", b.MinKubeVersion.String())
		assert.Empty(t, b.properties, "the index holds a manifest")

		manifests, err := b.Manifests(t.Context(), fsys)
		require.NoError(t, err)
		data, err := fs.ReadFile(manifests, "manifests/0000."+extension)
		require.NoError(t, err)
		assert.Equal(t, csv, string(data))

		_, err = b.Manifests(t.Context(), files("catalog.yaml", kiln))
		require.ErrorContains(t, err, "has changed since the catalog was loaded")
		_, err = x.Package("kiln").Bundle("kiln.v1.1.0").Manifests(t.Context(), fsys)
		require.ErrorContains(t, err, "holds no manifests of kiln 1.1.0")
	}
}

func TestNewBundleRestoresProperties(t *testing.T) {
	b := load(t, "kiln.yaml", kiln).Package("kiln").Channel("4.10").Head()
	assert.Equal(t, []Property{
		{"olm.gvk", `{"group":"example.com","version":"v1","kind":"Pot"}`},
		{"olm.package.required", `{"packageName":"clay","versionRange":"1.20"}`},
	}, b.Properties())
	again, err := NewBundle(b.Package, b.Name, b.Version.String(), b.Image, b.Properties())
	require.NoError(t, err)
	assert.Equal(t, b.Properties(), again.Properties())
	assert.Equal(t, "clay 1.20", again.Requires[0].String())

	_, err = NewBundle("kiln", "kiln.v1", "1.0.0", "", []Property{{"olm.gvk", "{"}})
	require.ErrorContains(t, err, "bundle kiln.v1: property olm.gvk")
}

func FuzzLoad(f *testing.F) {
	for _, text := range spellings(f) {
		f.Add(text)
	}
	f.Add(aliasBomb())
	f.Add(`{"schema":"olm.package","name":"a\`)
	f.Add("a: &a [*a]\n---\n{{{{\n---\n- 1")
	f.Fuzz(func(t *testing.T, text string) {
		x := load(t, "fuzzed.yaml", text, "other.yaml", clay)
		again, err := Load(t.Context(), files("fuzzed.yaml", text, "other.yaml", clay), x)
		require.NoError(t, err)
		assert.Empty(t, Changed(x, again))
		if !strings.Contains(text, "clay") && !strings.ContainsAny(text, "\\\x00!") {
			assert.Empty(t, x.Package("clay").Problems)
		}
		for _, p := range x.Packages() {
			assert.True(t, p.Broken || len(p.Channels) > 0)
			for _, b := range p.Bundles {
				_, err := NewBundle(p.Name, b.Name, b.Version.String(), b.Image, b.Properties())
				assert.NoError(t, err)
			}
		}
	})
}
