package cli_test

import (
	"encoding/json"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/internal/cli"
	"github.com/waybill-dev/waybill/internal/cli/publish"
)

const resolveCatalog = "testdata/resolve"

func resolve(args ...string) (stdout, stderr string, code int) {
	var out, errOut strings.Builder
	code = cli.Main(append([]string{"resolve"}, args...), strings.NewReader(""), &out, &errOut)
	return out.String(), errOut.String(), code
}

func startResolveRegistry(t *testing.T) (host string) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	return server.Listener.Addr().String()
}

func TestResolvePrintsThePlan(t *testing.T) {
	stdout, stderr, code := resolve("kiln", "--catalog", resolveCatalog, "--installed", "kiln=1.0.0", "--installed", "glaze=1.0.0")
	require.Zero(t, code, stderr)
	assert.Equal(t, `Package:      kiln
Version:      1.2.0
Source:       registry.example/kiln-bundle:1.2.0
Catalog:      testdata/resolve
Channel:      stable
Path:         1.0.0 (installed) -> 1.1.0 -> 1.2.0
Dependencies: clay 2.1.0
Held back:    kiln 2.0.0 would break Operator glaze: glaze 1.0.0 needs kiln <2.0.0.
`, stdout)
}

func TestResolveReadsFoldersFilesAndImages(t *testing.T) {
	image, err := publish.PushCatalog(t.Context(), os.DirFS(resolveCatalog), startResolveRegistry(t)+"/catalog:latest")
	require.NoError(t, err)
	for _, source := range []string{resolveCatalog, resolveCatalog + "/catalog.yaml", image} {
		// 0.9.0 is pruned, and its bundle was not named after the package.
		stdout, stderr, code := resolve("kiln", "--catalog", source, "--installed", "kiln=v0.9.0", "--version", "1.x", "-o", "json")
		require.Zero(t, code, stderr)
		assert.JSONEq(t, `{
			"package": "kiln", "version": "1.2.0", "bundleSource": "registry.example/kiln-bundle:1.2.0",
			"path": ["1.0.0", "1.1.0", "1.2.0"], "dependencies": [{"package": "clay", "version": "2.1.0"}],
			"catalog": "`+source+`", "channel": "stable"}`, stdout)
	}
}

func TestResolveExplains(t *testing.T) {
	original, err := os.ReadFile(resolveCatalog + "/catalog.yaml")
	require.NoError(t, err)
	fork := filepath.Join(t.TempDir(), "fork.yaml")
	forked := strings.ReplaceAll(string(original), "kiln-bundle", "fork") + "---\n" + `{"schema": "olm.bundle", "name": "\u001b[2J"}`
	require.NoError(t, os.WriteFile(fork, []byte(forked), 0o600))

	for _, c := range []struct {
		args   string
		code   int
		stderr string
	}{
		{"klin", 1, "Did you mean kiln?"},
		{"kiln --installed kiln=2.0.0 --version 1.0.0", 1, "set spec.upgrade.edges to Ignore to go there anyway.\nWith this command, that is --ignore-edges."},
		{"kiln --installed kiln=2.0.0 --version 1.0.0 --ignore-edges", 0, ""},
		{"kiln --catalog FORK", 1, "--ranked prefers the catalog that is given first"},
		{"kiln --catalog FORK --ranked", 0, "bundle \ufffd[2J is left out: it names no package"},
		{"kiln --catalog testdata/misspelt", 1, "catalog testdata/misspelt: there is no such folder or file"},
		{"kiln --version 1..2", 2, `--version: "1..2" is neither a version`},
		{"kiln --kube-version new", 2, `--kube-version: "new" is not a Kubernetes version`},
		{"kiln --installed kiln=1.x", 2, "is not PACKAGE=VERSION with an exact version"},
		{"kiln --installed clay=1.0.0 --installed clay=2.1.0", 2, "clay is given twice"},
	} {
		args := append([]string{"--catalog", resolveCatalog}, strings.Fields(c.args)...)
		for i := range args {
			args[i] = strings.Replace(args[i], "FORK", fork, 1)
		}
		stdout, stderr, code := resolve(args...)
		assert.Equal(t, c.code, code, c.args)
		assert.Equal(t, c.code == 0, stdout != "", c.args)
		assert.Contains(t, stderr, c.stderr, c.args)
	}
}

func TestResolveCorpusDependencies(t *testing.T) {
	corpus := os.Getenv("WAYBILL_CORPUS")
	if corpus == "" {
		t.Skip("WAYBILL_CORPUS does not name a folder of real bundles")
	}
	options := publish.Options{Registry: startResolveRegistry(t) + "/corpus"}
	for dir := range strings.FieldsSeq(`
		rabbitmq-messaging-topology-operator rabbitmq-cluster-operator/2.22.3
		stackable-hdfs-operator stackable-commons-operator stackable-secret-operator stackable-listener-operator stackable-zookeeper-operator
		kuadrant-operator authorino-operator limitador-operator dns-operator
		mercury-operator camel-k strimzi-kafka-operator/0.28.0 strimzi-kafka-operator/1.2.0
		pelorus-operator prometheus/0.47.0 prometheus/0.56.3 grafana-operator/4.8.0 grafana-operator/5.24.0
		dbaas-operator ack-rds-controller service-binding-operator eclipse-che shipwright-operator l5-operator`) {
		options.Dirs = append(options.Dirs, filepath.Join(corpus, "bundles", dir))
	}
	published, err := publish.Add(t.Context(), options)
	require.NoError(t, err)

	for request, want := range map[string]string{
		"rabbitmq-messaging-topology-operator":     "rabbitmq-cluster-operator 2.22.3",
		"stackable-hdfs-operator --version 24.3.0": "stackable-commons-operator 24.3.0, stackable-secret-operator 24.3.0, stackable-listener-operator 24.3.0",
		"kuadrant-operator":                        "authorino-operator 0.13.0, dns-operator 0.6.0, limitador-operator 0.11.0",
		"mercury-operator":                         "camel-k 1.9.0, strimzi-kafka-operator 0.28.0",
		"pelorus-operator":                         "grafana-operator 4.8.0, prometheus 0.47.0",
		"dbaas-operator":                           "ack-rds-controller 0.1.3, service-binding-operator 1.4.0",
	} {
		stdout, stderr, code := resolve(append(strings.Fields(request), "--catalog", published.Catalog, "-o", "json")...)
		require.Zero(t, code, stderr)
		var answer struct {
			Dependencies []struct{ Package, Version string }
		}
		require.NoError(t, json.Unmarshal([]byte(stdout), &answer))
		var got []string
		for _, d := range answer.Dependencies {
			got = append(got, d.Package+" "+d.Version)
		}
		assert.ElementsMatch(t, strings.Split(want, ", "), got, request)
	}
	for pkg, want := range map[string]string{
		"eclipse-che":         "needs devworkspace-operator >=0.11.0, but no selected catalog has the package devworkspace-operator.",
		"l5-operator":         "needs crunchy-postgres-operator >=5.1.0, but no selected catalog has the package crunchy-postgres-operator.",
		"shipwright-operator": "but nothing in the cluster or the selected catalogs provides it.",
	} {
		_, stderr, code := resolve(pkg, "--catalog", published.Catalog)
		assert.Equal(t, 1, code, pkg)
		assert.Contains(t, stderr, want)
	}
}
