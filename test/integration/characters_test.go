package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/internal/cli"
	"github.com/waybill-dev/waybill/test/fixture"
)

func TestControlCharactersAreInstalledAsWritten(t *testing.T) {
	t.Parallel()
	const value, escaped = "a\u0080b \u0085 c\u007f", `"a\u0080b \u0085 c\u007f"`
	bundles := chain("verbatim", "1.0.0")
	crd := string(bundles[0].Files()[fixture.CRDPath].Data)
	bundles[0].Extra[fixture.CRDPath] = strings.Replace(crd, "openAPIV3Schema:", "openAPIV3Schema:\n        description: "+escaped, 1)
	bundles[0].Extra["manifests/config.json"] = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"key": "` + value + `"}}`
	install(t, bundles, withPatches(patchOf("ConfigMap", "c", "data: {patched: "+escaped+"}")))

	config := &corev1.ConfigMap{ObjectMeta: within("verbatim", "c")}
	require.True(t, env.Exists(t, config))
	assert.Equal(t, map[string]string{"key": value, "patched": value}, config.Data)
	definition := widgetCRD("verbatim")
	require.True(t, env.Exists(t, definition))
	assert.Equal(t, value, definition.Spec.Versions[0].Schema.OpenAPIV3Schema.Description)

	dir := t.TempDir()
	require.NoError(t, bundles[0].Write(dir))
	var printed, warnings strings.Builder
	require.Zero(t, cli.Main([]string{"render", dir}, strings.NewReader(""), &printed, &warnings), warnings.String())
	var rendered corev1.ConfigMap
	for document := range strings.SplitSeq(printed.String(), "---\n") {
		if strings.Contains(document, "kind: ConfigMap") {
			require.NoError(t, yaml.Unmarshal([]byte(document), &rendered))
		}
	}
	assert.Equal(t, value, rendered.Data["key"])
}
