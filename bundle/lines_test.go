package bundle_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/bundle"
)

func TestBundleTextStartsNoLineInAnError(t *testing.T) {
	for _, manifest := range []string{
		`{kind: "A\nFORGED", metadata: {name: a}}`,
		`{kind: "A\nFORGED", apiVersion: example.com/v1, metadata: {name: a}}`,
		`{kind: Role, metadata: {name: "a\e[2J\nFORGED"}}`,
		`{kind: Role, metadata: {name: a}, rules: [{"a\nFORGED": [a]}]}`,
		`{apiVersion: kiln.example.com/v1, kind: Firing, metadata: {name: a}, spec: {"a\nFORGED": 1}}`,
	} {
		crd := edit(sampleCRD, "{type: object}", "{type: object, properties: {spec: {type: object, additionalProperties: {type: string}}}}")
		_, err := tryRender(plain(crd, manifest), bundle.Options{})
		require.ErrorContains(t, err, "FORGED", manifest)
		assert.NotRegexp(t, `[\n\x1b]`, err.Error())
	}
}

func TestInstalledObjectKeepsANameWithALineBreak(t *testing.T) {
	b, err := bundle.LoadLenient(plain(`{kind: Role, metadata: {name: "a\nb"}}`))
	require.NoError(t, err)
	r, err := b.Render(bundle.Options{Namespace: installNamespace, Accepted: true})
	require.NoError(t, err)
	assert.Equal(t, "a\nb", only(t, r, "Role").GetName())
}
