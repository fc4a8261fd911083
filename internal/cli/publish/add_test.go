package publish_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/operator-framework/operator-registry/alpha/declcfg"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/cli/publish"
	"github.com/waybill-dev/waybill/test/fixture"
)

func version(pkg, v string, channels ...string) fixture.Bundle {
	return fixture.Bundle{Package: pkg, Version: v, Channels: channels}
}

func add(t *testing.T, options publish.Options, bundles ...fixture.Bundle) (*publish.Result, error) {
	options.Dirs = []string{write(t, bundles...)}
	return publish.Add(t.Context(), options)
}

// outline gives a line for each channel, with * for the default, and each entry as VERSION<REPLACED.
func outline(t *testing.T, ref string) []string {
	t.Helper()
	index, err := catalog.Load(t.Context(), pull(t, ref, true), nil)
	require.NoError(t, err)
	assert.Empty(t, index.Problems())
	var lines []string
	for _, pkg := range index.Packages() {
		for _, channel := range pkg.Channels {
			line := pkg.Name + "/" + channel.Name
			if channel.Name == pkg.DefaultChannel {
				line += "*"
			}
			for _, e := range channel.Entries {
				line += strings.TrimSuffix(fmt.Sprintf(" %s<%s", e.Bundle.Version, strings.TrimPrefix(e.Replaces, pkg.Name+".v")), "<")
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func digestAt(t *testing.T, ref string) string {
	parsed, err := name.ParseReference(ref)
	require.NoError(t, err)
	found, err := remote.Head(parsed)
	require.NoError(t, err)
	return found.Digest.String()
}

// countWrites counts the requests that could change a registry.
func countWrites(writes *atomic.Int32) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.Method != http.MethodGet && req.Method != http.MethodHead {
				writes.Add(1)
			}
			next.ServeHTTP(w, req)
		})
	}
}

func TestPublishAdds(t *testing.T) {
	prefix := startRegistry(t, nil)
	mustPublish(t, prefix, write(t, version("a", "1.0.0"), version("a", "1.2.0")))
	result := mustPublish(t, prefix, write(t, version("b", "1.0.0"), version("a", "2.0.0", "fast", "stable")))
	assert.Equal(t, []string{"a/fast* 2.0.0", "a/stable 1.0.0 1.2.0<1.0.0 2.0.0<1.2.0", "b/stable* 1.0.0"}, outline(t, result.Catalog))
	assert.Empty(t, result.Warnings)
	assert.Equal(t, result.Digest, mustPublish(t, prefix, write(t, version("a", "1.0.0"))).Digest, "what is there already changes nothing")

	result = mustPublish(t, prefix, write(t, version("a", "1.1.0"), version("a", "1.2.0"), version("a", "1.3.0")))
	assert.Equal(t, []string{
		"a/fast* 2.0.0", "a/stable 1.0.0 1.1.0<1.0.0 1.2.0<1.1.0 1.3.0<1.2.0 2.0.0<1.2.0", "b/stable* 1.0.0",
	}, outline(t, result.Catalog))
	assert.Equal(t, []string{"in the channel stable, no version that was published earlier upgrades from a 1.3.0"}, result.Warnings)
}

func TestDeclaredEdgesOrderTheRest(t *testing.T) {
	rebuild := version("a", "1.0.1-1", "fast", "stable")
	rebuild.Replaces = "1.0.1"
	for name, runs := range map[string][][]fixture.Bundle{
		"at once":        {{version("a", "1.0.0"), version("a", "1.0.1"), rebuild}},
		"rebuild later":  {{version("a", "1.0.0"), version("a", "1.0.1")}, {rebuild}},
		"rebuild before": {{rebuild}, {version("a", "1.0.0"), version("a", "1.0.1")}},
	} {
		t.Run(name, func(t *testing.T) {
			prefix := startRegistry(t, nil)
			var result *publish.Result
			for _, bundles := range runs {
				result = mustPublish(t, prefix, write(t, bundles...))
			}
			assert.Equal(t, []string{"a/fast* 1.0.1-1<1.0.1", "a/stable 1.0.0 1.0.1<1.0.0 1.0.1-1<1.0.1"}, outline(t, result.Catalog))
		})
	}
}

func TestReplacingAndDroppingTakeForce(t *testing.T) {
	var writes atomic.Int32
	options := publish.Options{Registry: startRegistry(t, countWrites(&writes))}
	first, err := add(t, options, version("a", "1.0.0", "stable", "old"), version("a", "1.1.0"), version("b", "1.0.0"))
	require.NoError(t, err)
	writes.Store(0)

	other := version("a", "1.0.0")
	_, err = add(t, options, other, version("c", "1.0.0"))
	require.ErrorContains(t, err, "the catalog has other content as a 1.0.0")
	renamed := version("a", "1.1.0")
	renamed.Extra = map[string]string{fixture.CSVPath: strings.Replace(string(renamed.Files()[fixture.CSVPath].Data), "a.v1.1.0", "renamed", 1)}
	_, err = add(t, options, renamed)
	require.ErrorContains(t, err, "the catalog has other content as a 1.1.0")
	_, err = add(t, publish.Options{Registry: options.Registry, Tag: "next"}, other)
	require.ErrorContains(t, err, "a-bundle:v1.0.0 holds other content")
	assert.Zero(t, writes.Load())

	options.Force = true
	forced, err := add(t, options, other, renamed)
	require.NoError(t, err)
	assert.Equal(t, []string{"a/stable* 1.0.0 1.1.0<1.0.0", "b/stable* 1.0.0"}, outline(t, forced.Catalog))
	assert.NotEqual(t, first.Bundles[0].Image, forced.Bundles[0].Image)
	assert.Contains(t, forced.Bundles[0].Image, digestAt(t, options.Registry+"/a-bundle:v1.0.0"))
	var images []string
	for _, b := range loadCatalog(t, forced.Catalog).Bundles {
		images = append(images, b.Image)
	}
	assert.ElementsMatch(t, []string{forced.Bundles[0].Image, forced.Bundles[1].Image, first.Bundles[2].Image}, images)

	options.Prune = true
	pruned, err := add(t, options, other)
	require.NoError(t, err)
	assert.Equal(t, []string{"a/stable* 1.0.0"}, outline(t, pruned.Catalog))
}

const (
	handwrittenHead = `# Kept by hand.
schema: olm.package
name: a
defaultChannel: "4.10"
icon: {base64data: AAAA, mediatype: image/png}
---
`
	handwrittenChannel = `schema: olm.channel
package: a
name: 4.10
owner: "kilns\x80\N"
entries:
- {name: a.v1.0.0, note: first}
`
	handwrittenTail = `---
schema: olm.bundle # built elsewhere
package: a
name: a.v1.0.0
image: registry.example/a:1.0.0
relatedImages: [{image: registry.example/a}]
properties:
- {type: olm.package, value: {packageName: a, version: 1.0.0}}
---
schema: olm.deprecations
package: a
entries:
- {reference: {schema: olm.bundle, name: a.v1.0.0}, message: Old.}
---
schema: example.com/notes
`
)

func pushFiles(t *testing.T, ref string, texts map[string]string) {
	files := fstest.MapFS{}
	for name, text := range texts {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	_, err := publish.PushCatalog(t.Context(), files, ref)
	require.NoError(t, err)
}

func TestPublishKeepsWhatOthersWrote(t *testing.T) {
	prefix := startRegistry(t, nil)
	pushFiles(t, prefix+"/catalog:latest", map[string]string{
		"all.yaml": "\ufeff" + handwrittenHead + handwrittenChannel + handwrittenTail, ".indexignore": "*.md", "README.md": "Read me.",
	})
	result := mustPublish(t, prefix, write(t, version("a", "1.1.0", "4.10")))
	assert.Equal(t, []string{"a/4.10* 1.0.0 1.1.0<1.0.0"}, outline(t, result.Catalog))

	files := pull(t, result.Catalog, true)
	require.NoError(t, fstest.TestFS(files, ".indexignore", "README.md", "a/catalog.json"))
	text, err := fs.ReadFile(files, "all.yaml")
	require.NoError(t, err)
	assert.Equal(t, handwrittenHead+`entries:
- name: a.v1.0.0
  note: first
- name: a.v1.1.0
  replaces: a.v1.0.0
name: "4.10"
owner: "kilns\x80\N"
package: a
schema: olm.channel
`+handwrittenTail, string(text))
	_, err = declcfg.ConvertToModel(*loadCatalog(t, result.Catalog))
	require.NoError(t, err, "operator-registry finds the catalog valid")
}

func TestCatalogThatCannotBeReadIsNotTakenForAbsent(t *testing.T) {
	var writes atomic.Int32
	var failing atomic.Pointer[string]
	prefix := startRegistry(t, func(next http.Handler) http.Handler {
		return countWrites(&writes)(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			switch part := failing.Load(); {
			case part == nil || !strings.Contains(req.URL.Path, "/catalog/"+*part):
				next.ServeHTTP(w, req)
			case *part == "blobs":
				w.WriteHeader(http.StatusNotFound)
			default:
				w.WriteHeader(http.StatusForbidden)
			}
		}))
	})
	good := handwrittenHead + handwrittenChannel + handwrittenTail
	pushFiles(t, prefix+"/catalog:good", map[string]string{"all.yaml": good})
	pushFiles(t, prefix+"/catalog:garbage", map[string]string{"all.yaml": "kind: Pod"})
	pushFiles(t, prefix+"/catalog:broken", map[string]string{"all.yaml": strings.Replace(good, "first}", "first", 1)})
	pushFiles(t, prefix+"/catalog:ignoring", map[string]string{"all.yaml": good, ".indexignore": "*.json"})
	ref, err := name.NewTag(prefix + "/catalog:good")
	require.NoError(t, err)
	image, err := remote.Image(ref)
	require.NoError(t, err)
	config, err := image.ConfigFile()
	require.NoError(t, err)
	config.Config.Entrypoint = []string{"/bin/opm"}
	image, err = mutate.Config(image, config.Config)
	require.NoError(t, err)
	require.NoError(t, remote.Write(ref.Tag("served"), image))
	writes.Store(0)

	for _, c := range []struct{ tag, failing, refusal string }{
		{"good", "manifests", "unauthorized (403)"},
		{"good", "blobs", "cannot add to the catalog that is there"},
		{"garbage", "nothing", "no package can be read"},
		{"broken", "nothing", "channel 4.10 is left out"},
		{"ignoring", "nothing", "cannot be added to this catalog"},
		{"served", "nothing", "also holds a program that serves it"},
		{"-x", "nothing", "is not a tag"},
	} {
		failing.Store(&c.failing)
		_, err := add(t, publish.Options{Registry: prefix, Tag: c.tag}, version("a", "1.1.0", "4.10"))
		assert.ErrorContains(t, err, c.refusal)
	}
	assert.Zero(t, writes.Load())
}

// Both runs have had their last look at the tag before either moves it.
func TestTwoPublishesAtOnce(t *testing.T) {
	var moves atomic.Int32
	bothMove := make(chan struct{})
	options := publish.Options{Registry: startRegistry(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.Method == http.MethodPut && strings.HasSuffix(req.URL.Path, "/catalog/manifests/latest") {
				if moves.Add(1) == 2 {
					close(bothMove)
				}
				<-bothMove
			}
			next.ServeHTTP(w, req)
		})
	})}
	var runs sync.WaitGroup
	for _, pkg := range []string{"a", "b"} {
		runs.Go(func() {
			_, err := add(t, options, version(pkg, "1.0.0"))
			assert.NoError(t, err)
		})
	}
	runs.Wait()
	assert.Equal(t, []string{"a/stable* 1.0.0", "b/stable* 1.0.0"}, outline(t, options.Registry+"/catalog:latest"))
}

func TestDeclarationsThatWouldBeDroppedFail(t *testing.T) {
	options := publish.Options{Registry: startRegistry(t, nil)}
	for _, c := range []struct{ file, text, refusal string }{
		{fixture.DependenciesPath, "dependencies:\n- type: olm.gvk\n    value: {}\n", "metadata/dependencies.yaml: not valid YAML"},
		{fixture.DependenciesPath, "needs b", "must hold a list under the key dependencies"},
		{fixture.DependenciesPath, "requires: []", "must hold a list under the key dependencies"},
		{fixture.DependenciesPath, "dependencies: {type: olm.package}", "must hold a list under the key dependencies"},
		{fixture.DependenciesPath, "dependencies: [b]", "must hold a list under the key dependencies"},
		{fixture.DependenciesPath, "dependencies: [{value: {packageName: b}}]", "lacks a type or a value"},
		{fixture.DependenciesPath, "dependencies: [{type: olm.package, value: {packageName: b, version: recent}}]", `"recent" is not a range`},
		{fixture.DependenciesPath, `dependencies: [{type: olm.gvk, value: {version: v1, kind: "A\nB"}}]`, "holds a line break"},
		{"metadata/properties.yaml", "properties: [", "metadata/properties.yaml: not valid YAML"},
	} {
		_, err := add(t, options, fixture.Bundle{Package: "a", Version: "1.0.0", Extra: map[string]string{c.file: c.text}})
		assert.ErrorContains(t, err, c.refusal)
	}

	const needs = "dependencies: [{type: olm.package, value: {packageName: %s, version: '>1.0.0'}}]\n"
	result, err := add(t, options, fixture.Bundle{Package: "a", Version: "1.0.0", Extra: map[string]string{
		fixture.DependenciesPath: fmt.Sprintf(needs+"---\n"+needs, "b", "c"),
	}})
	require.NoError(t, err)
	index, err := catalog.Load(t.Context(), pull(t, result.Catalog, true), nil)
	require.NoError(t, err)
	assert.Len(t, index.Package("a").Bundles[0].Requires, 2)
}

func TestLinksAmongBundleFolders(t *testing.T) {
	prefix := startRegistry(t, nil)
	dir, outside := t.TempDir(), write(t, version("b", "1.0.0"))
	require.NoError(t, version("a", "1.0.0").Write(filepath.Join(dir, ".store", "a", "1.0.0")))
	for link, target := range map[string]string{"a": ".store/a", "again": ".", "b": outside} {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, link)))
	}
	_, err := publish.Add(t.Context(), publish.Options{Dirs: []string{dir}, Registry: prefix})
	require.ErrorContains(t, err, "is a link that leads out of the folders given")
	assert.Len(t, mustPublish(t, prefix, dir, outside).Bundles, 2)

	require.NoError(t, os.Symlink("gone", filepath.Join(dir, "c")))
	_, err = publish.Add(t.Context(), publish.Options{Dirs: []string{dir, outside}, Registry: prefix})
	require.ErrorContains(t, err, "is a link that cannot be followed")
}
