package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/internal/cli"
	"github.com/waybill-dev/waybill/internal/cli/publish"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
)

func TestPublishPrintsTheCatalogAlone(t *testing.T) {
	registry, err := controlplane.StartRegistry(nil)
	require.NoError(t, err)
	defer registry.Stop()
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte("{}"), 0o600))
	app := fixture.Bundle{Package: "app", Version: "1.0.0"}
	require.NoError(t, app.Write(filepath.Join(dir, "app")))
	run := func(args ...string) (code int, stdout, stderr string) {
		var out, messages strings.Builder
		code = cli.Main(append([]string{"publish", dir}, args...), nil, &out, &messages)
		return code, out.String(), messages.String()
	}

	code, stdout, stderr := run("--registry", registry.Host+"/team")
	require.Zero(t, code, stderr)
	assert.Equal(t, registry.Host+"/team/catalog:latest\n", stdout)
	assert.Equal(t, "published app 1.0.0\n", stderr)

	_, stdout, _ = run("--registry", registry.Host, "-o", "json")
	var result publish.Result
	require.NoError(t, json.Unmarshal([]byte(stdout), &result))
	assert.Contains(t, result.Bundles[0].Image, registry.Host+"/app-bundle@sha256:")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "app", fixture.DependenciesPath), []byte("{"), 0o600))
	code, _, stderr = run("--registry", registry.Host, "--force")
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, "metadata/dependencies.yaml: not valid YAML")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "app", fixture.DependenciesPath), []byte("dependencies: []"), 0o600))
	code, _, stderr = run("--registry", registry.Host)
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, "the catalog has other content as app 1.0.0")
	code, stdout, _ = run("--registry", registry.Host, "--force", "--tag", "next")
	assert.Zero(t, code)
	assert.Equal(t, registry.Host+"/catalog:next\n", stdout)
	code, _, stderr = run("--registry", registry.Host, "--prune")
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr, "needs --force too")

	code, _, stderr = run()
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr, `"registry" not set`)
}
