package publish_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/operator-framework/operator-registry/alpha/declcfg"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/cli/publish"
	"github.com/waybill-dev/waybill/internal/source/fetch"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
)

func startRegistry(t *testing.T, wrap func(http.Handler) http.Handler) (prefix string) {
	registry, err := controlplane.StartRegistry(wrap)
	require.NoError(t, err)
	t.Cleanup(registry.Stop)
	useDockerConfig(t, "{}")
	return registry.Host + "/team"
}

func useDockerConfig(t *testing.T, text string) {
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(text), 0o600))
}

// write returns a folder with the bundles at bundles/0, bundles/1 and so on.
func write(t *testing.T, bundles ...fixture.Bundle) string {
	dir := t.TempDir()
	for i, b := range bundles {
		require.NoError(t, b.Write(filepath.Join(dir, "bundles", fmt.Sprint(i))))
	}
	return dir
}

func mustPublish(t *testing.T, prefix string, dirs ...string) *publish.Result {
	t.Helper()
	result, err := publish.Add(t.Context(), publish.Options{Dirs: dirs, Registry: prefix})
	require.NoError(t, err)
	return result
}

func pull(t *testing.T, ref string, isCatalog bool) fs.FS {
	t.Helper()
	fetcher, err := fetch.New(fetch.Options{})
	require.NoError(t, err)
	get := fetcher.Bundle
	if isCatalog {
		get = fetcher.Catalog
	}
	content, err := get(t.Context(), v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: ref}}, "")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, content.Close()) })
	return content.FS
}

func loadCatalog(t *testing.T, ref string) *declcfg.DeclarativeConfig {
	t.Helper()
	config, err := declcfg.LoadFS(t.Context(), pull(t, ref, true))
	require.NoError(t, err)
	return config
}

func TestCatalogHasEdgesChannelsAndProperties(t *testing.T) {
	prefix := startRegistry(t, nil)
	result := mustPublish(t, prefix+"/", write(t,
		fixture.Bundle{Package: "app", Version: "1.0.0+10"},
		fixture.Bundle{Package: "app", Version: "1.0.0+2", Channels: []string{"stable", "fast"}},
		fixture.Bundle{Package: "app", Version: "1.1.0", Channels: []string{"fast"}},
		fixture.Bundle{Package: "app", Version: "1.10.0", Channels: []string{"fast"}, SkipRange: "<1.10.0", Replaces: "1.1.0", Requires: map[string]string{"catalog": ">=1.0.0"}},
		fixture.Bundle{Package: "app", Version: "1.2.0", Replaces: "1.0.0+10", Skips: []string{"0.9.0"}},
		fixture.Bundle{Package: "catalog", Version: "1.0.0"},
	))
	assert.Equal(t, prefix+"/catalog:latest", result.Catalog)
	assert.Empty(t, result.Warnings)
	require.NoError(t, fstest.TestFS(pull(t, result.Catalog, true), "app/catalog.json", "catalog/catalog.json"))

	config := loadCatalog(t, prefix+"/catalog@"+result.Digest)
	model, err := declcfg.ConvertToModel(*config)
	require.NoError(t, err, "operator-registry finds the catalog valid")
	assert.Equal(t, "fast", model["app"].DefaultChannel.Name)
	channels := map[string][]declcfg.ChannelEntry{}
	for _, channel := range config.Channels {
		channels[channel.Package+"/"+channel.Name] = channel.Entries
	}
	assert.Equal(t, map[string][]declcfg.ChannelEntry{
		"app/stable": {
			{Name: "app.v1.0.0+2"},
			{Name: "app.v1.0.0+10", Replaces: "app.v1.0.0+2"},
			{Name: "app.v1.2.0", Replaces: "app.v1.0.0+10", Skips: []string{"app.v0.9.0"}},
		},
		"app/fast": {
			{Name: "app.v1.0.0+2"},
			{Name: "app.v1.1.0", Replaces: "app.v1.0.0+2"},
			{Name: "app.v1.10.0", SkipRange: "<1.10.0", Replaces: "app.v1.1.0"},
		},
		"catalog/stable": {{Name: "catalog.v1.0.0"}},
	}, channels)

	newest := model["app"].DefaultChannel.Bundles["app.v1.10.0"]
	assert.Equal(t, publish.Bundle{Package: "app", Name: newest.Name, Version: "1.10.0", Image: newest.Image}, result.Bundles[4])
	assert.Equal(t, "catalog", newest.PropertiesP.PackagesRequired[0].PackageName)
	assert.Equal(t, "Widget", newest.PropertiesP.GVKs[0].Kind)
	assert.Len(t, newest.PropertiesP.CSVMetadatas, 1)
}

func TestDeclaredEdgesAreNeverAddedTo(t *testing.T) {
	result := mustPublish(t, startRegistry(t, nil), write(t,
		fixture.Bundle{Package: "app", Version: "1.0.0"},
		fixture.Bundle{Package: "app", Version: "2.0.0", SkipRange: ">=1.5.0 <2.0.0"},
		fixture.Bundle{Package: "app", Version: "3.0.0", Skips: []string{"2.5.0"}},
	))
	assert.Equal(t, []declcfg.ChannelEntry{
		{Name: "app.v1.0.0"}, {Name: "app.v2.0.0", SkipRange: ">=1.5.0 <2.0.0"}, {Name: "app.v3.0.0", Skips: []string{"app.v2.5.0"}},
	}, loadCatalog(t, result.Catalog).Channels[0].Entries)
}

func TestBundleImage(t *testing.T) {
	prefix := startRegistry(t, nil)
	source := fixture.Bundle{Package: "app", Version: "1.0.0+x1", Extra: map[string]string{"notes.txt": "private"}}
	result := mustPublish(t, prefix, write(t, source))

	ref, err := name.ParseReference(prefix + "/app-bundle:v1.0.0_x1")
	require.NoError(t, err)
	image, err := remote.Image(ref)
	require.NoError(t, err)
	config, err := image.ConfigFile()
	require.NoError(t, err)
	assert.Equal(t, "app", config.Config.Labels["operators.operatorframework.io.bundle.package.v1"])
	layers, err := image.Layers()
	require.NoError(t, err)
	plain, err := layers[0].Uncompressed()
	require.NoError(t, err)
	diffID, _, err := v1.SHA256(plain)
	require.NoError(t, err)
	assert.Equal(t, []v1.Hash{diffID}, config.RootFS.DiffIDs, "container tools check this")

	csv, err := fs.ReadFile(pull(t, result.Bundles[0].Image, false), fixture.CSVPath)
	require.NoError(t, err)
	assert.Equal(t, source.Files()[fixture.CSVPath].Data, csv)

	source.Extra = nil
	bare := mustPublish(t, prefix, write(t, source))
	assert.Equal(t, result.Bundles[0].Image, bare.Bundles[0].Image, "files outside manifests and metadata are left out")
}

func TestSameFilesGiveSameDigests(t *testing.T) {
	prefix := startRegistry(t, nil)
	a, b := fixture.Bundle{Package: "a", Version: "1.0.0"}, fixture.Bundle{Package: "b", Version: "1.0.0"}
	first, second := write(t, a, b), write(t, b, a)
	touched := filepath.Join(second, "bundles", "0", fixture.CSVPath)
	require.NoError(t, os.Chtimes(touched, time.Time{}, time.Unix(1, 0)))
	require.NoError(t, os.Chmod(touched, 0o400))

	want := mustPublish(t, prefix, first)
	assert.Equal(t, want, mustPublish(t, prefix, second))
	assert.Equal(t, want, mustPublish(t, prefix, filepath.Join(first, "bundles", "1"), second))
}

func TestWarnings(t *testing.T) {
	const key = "operators.operatorframework.io.bundle."
	result := mustPublish(t, startRegistry(t, nil), write(t, fixture.Bundle{Package: "app", Version: "1.0.0", Extra: map[string]string{
		fixture.AnnotationsPath: "annotations:\n  " + key + "package.v1: app\n  " + key + "channel.default.v1: gone\n",
	}}))
	require.Len(t, result.Warnings, 2)
	assert.Contains(t, result.Warnings[0], "names no channel")
	assert.Contains(t, result.Warnings[1], `the default is "stable" instead`)
	assert.Equal(t, "stable", loadCatalog(t, result.Catalog).Packages[0].DefaultChannel)
}

func TestBadInputPushesNothing(t *testing.T) {
	var requests atomic.Int32
	prefix := startRegistry(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			requests.Add(1)
			next.ServeHTTP(w, req)
		})
	})
	good := fixture.Bundle{Package: "app", Version: "1.0.0"}
	broken := write(t, good, fixture.Bundle{Package: "bad", Version: "1.0.0", Extra: map[string]string{fixture.CSVPath: "{"}})
	linked := write(t, good, good)
	require.NoError(t, os.Symlink(filepath.Join(linked, "bundles", "1", fixture.CRDPath), filepath.Join(linked, "bundles", "0", "manifests", "x.yaml")))

	for words, dir := range map[string]string{
		"is not a folder":                        filepath.Join(t.TempDir(), "missing"),
		"holds no bundle":                        t.TempDir(),
		"bundles/1: " + fixture.CSVPath:          broken,
		"manifests/x.yaml":                       linked,
		"are both version 1.0.0 of package app;": write(t, good, fixture.Bundle{Package: "app", Version: "1.0.0", NoCRD: true}),
	} {
		_, err := publish.Add(t.Context(), publish.Options{Dirs: []string{dir}, Registry: prefix})
		assert.ErrorContains(t, err, words)
	}
	// With no folders to read, a registry that passed by mistake would still not be contacted.
	for _, registry := range []string{"", "team", "http://" + prefix, prefix + "/UPPER", prefix + ":tag"} {
		_, err := publish.Add(t.Context(), publish.Options{Registry: registry})
		assert.ErrorContains(t, err, "must be HOST/PREFIX", registry)
	}
	assert.Zero(t, requests.Load())

	result, err := publish.Add(t.Context(), publish.Options{Dirs: []string{broken}, Registry: prefix, SkipInvalid: true})
	require.NoError(t, err)
	assert.Len(t, result.Bundles, 1)
	assert.Contains(t, strings.Join(result.Warnings, "\n"), "left out "+broken)
}

func TestPrivateRegistry(t *testing.T) {
	prefix := startRegistry(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if _, password, _ := req.BasicAuth(); password != "hunter2" {
				w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, req)
		})
	})
	host, _, _ := strings.Cut(prefix, "/")
	dir := write(t, fixture.Bundle{Package: "app", Version: "1.0.0"})
	_, err := publish.Add(t.Context(), publish.Options{Dirs: []string{dir}, Registry: prefix})
	require.ErrorContains(t, err, "run docker login "+host)

	useDockerConfig(t, `{"auths": {"`+host+`": {"username": "me", "password": "hunter2"}}}`)
	assert.Len(t, mustPublish(t, prefix, dir).Bundles, 1)
}

func TestCorpus(t *testing.T) {
	corpus := os.Getenv("WAYBILL_CORPUS")
	if corpus == "" {
		t.Skip("set WAYBILL_CORPUS to the folder of real bundles")
	}
	folders, err := filepath.Glob(filepath.Join(corpus, "bundles", "*", "*", "manifests"))
	require.NoError(t, err)
	result, err := publish.Add(t.Context(), publish.Options{Dirs: []string{filepath.Join(corpus, "bundles")}, Registry: startRegistry(t, nil), SkipInvalid: true})
	require.NoError(t, err)
	leftOut := slices.DeleteFunc(slices.Clone(result.Warnings), func(warning string) bool { return !strings.HasPrefix(warning, "left out") })
	for _, warning := range leftOut {
		assert.Contains(t, warning, "metadata/dependencies.yaml: not valid YAML")
	}
	assert.Len(t, result.Bundles, len(folders)-len(leftOut))

	index, err := catalog.Load(t.Context(), pull(t, result.Catalog, true), nil)
	require.NoError(t, err)
	assert.Equal(t, len(result.Bundles), index.Bundles())
	t.Logf("published %d bundles\n%s", len(result.Bundles), strings.Join(append(result.Warnings, index.Problems()...), "\n"))
}
