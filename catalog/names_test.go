package catalog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/internal/printable"
)

// unprintable are YAML escapes: a line break, a terminal's escapes, and what reorders or breaks text.
var unprintable = []string{`\n`, `\r`, `\e[2J`, `\u009b`, `\u0085`, `\u2028`, `\u202e`, `\t`}

func TestEntriesWithUnprintableNamesAreBad(t *testing.T) {
	const provided = "{type: olm.gvk, value: {group: example.com, version: v1, kind: Pot}}"
	for name, c := range map[string]struct {
		old, replacement string
		bundles          int
	}{
		"bundle":           {"name: kiln.v1.1.0\nimage", "name: \"a%b\"\nimage", 1},
		"image":            {"example.com/kiln:1.1.0", `"a%b"`, 1},
		"group":            {"group: example.com", `group: "a%b"`, 1},
		"API version":      {"version: v1,", `version: "a%b",`, 1},
		"kind":             {"kind: Pot", `kind: "a%b"`, 1},
		"version":          {"version: 1.1.0", `version: "1.1.0-a%b"`, 1},
		"required package": {"packageName: clay", `packageName: "a%b"`, 1},
		"required API":     {provided, `{type: olm.gvk.required, value: {version: v1, kind: "a%b"}}`, 1},
		"constraint":       {provided, `{type: olm.constraint, value: {any: {constraints: [{package: {name: a}}, {package: {name: "a%b"}}]}}}`, 1},
		"channel":          {`name: "4.10"`, `name: "a%b"`, 2},
		"package":          {"package: kiln\nname: kiln.v1.1.0", "package: \"a%b\"\nname: kiln.v1.1.0", 1},
	} {
		t.Run(name, func(t *testing.T) {
			for _, character := range append(unprintable, strings.Repeat("x", 1100)) {
				x := load(t, "kiln.yaml", strings.Replace(kiln, c.old, strings.Replace(c.replacement, "%", character, 1), 1))
				require.Len(t, x.Packages(), 1)
				assert.Equal(t, c.bundles, x.Bundles())
				assert.Contains(t, strings.Join(x.Problems(), "\n"), "is left out")
				for _, problem := range x.Problems() {
					assert.Equal(t, printable.Line(problem), problem)
				}
			}
		})
	}
}

func TestProseIsMadePrintable(t *testing.T) {
	const forged = `"one\ntwo\e[2J"`
	text := strings.NewReplacer(
		"description: |\n  Fires pots.\n  ---\n  Hot & *fast*.", "description: "+forged,
		"It cracks.", forged,
		"- {type: olm.package.required, value: {packageName: clay, versionRange: \"1.20\"}}",
		`- {type: olm.constraint, value: {failureMessage: `+forged+`, package: {name: clay, versionRange: ">1\r\n<3"}}}`,
	).Replace(kiln)
	pkg := load(t, "kiln.yaml", text).Package("kiln")
	requirement := pkg.Bundles[1].Requires[0]
	for _, got := range []string{pkg.Description, pkg.Bundles[0].Deprecation, requirement.Message} {
		assert.Equal(t, "one two\uFFFD[2J", got)
	}
	assert.Equal(t, ">1 <3", requirement.Range)
}

func TestPackageThatNoOperatorCanName(t *testing.T) {
	dependent := strings.Replace(kiln, "packageName: clay", "packageName: my helper", 1)
	x := load(t, "kiln.yaml", dependent, "helper.yaml", strings.NewReplacer("kiln", "my helper", "Pot", "Glaze").Replace(kiln))
	assert.Len(t, x.Package("kiln").Bundles, 2)
	assert.Empty(t, x.Package("my helper").Bundles)
	assert.Empty(t, x.Providers(API{"example.com", "v1", "Glaze"}))
	assert.Contains(t, x.Package("my helper").Problems[0], "no Operator can name its package")
}

func TestStoredNamesStillOpenAndPrintSafely(t *testing.T) {
	b, err := NewBundle("a\nb", "a.v1", "1.0.0", "", []Property{
		{"olm.gvk.required", `{"group":"g","version":"v1","kind":"A\nB"}`},
		{"olm.package.required", `{"packageName":"c\nd"}`},
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"a b 1.0.0", "c d", "the API A B.g/v1"}, []string{b.String(), b.Requires[0].String(), b.Requires[1].String()})
}
