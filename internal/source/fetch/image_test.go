package fetch

import (
	"archive/tar"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBundleCostsTwoRequestsAndThenOne(t *testing.T) {
	r, f := newRegistry(t), newFetcher(t, Options{})
	pushed := r.push("v1", nil, tgz(file("manifests/a.yaml", "a"), file("metadata/b.yaml", "b"), file("etc/hosts", "base image")))

	content, err := f.Bundle(t.Context(), r.source("v1"), "")
	require.NoError(t, err)
	assert.Equal(t, pushed["digest"], content.Digest)
	require.NoError(t, fstest.TestFS(content.FS, "manifests/a.yaml", "metadata/b.yaml"))
	want := files{"manifests/a.yaml": "a", "metadata/b.yaml": "b"}
	assert.Equal(t, want, read(t, content))
	assert.Equal(t, []string{"GET manifests", "GET blobs"}, r.seen())

	assert.Equal(t, want, bundleFiles(t, f, r.source("v1")))
	assert.Equal(t, []string{"GET manifests"}, r.seen())

	content, err = f.Bundle(t.Context(), r.source("v1"), content.Digest)
	require.NoError(t, err)
	assert.Equal(t, want, read(t, content))
	assert.Empty(t, r.seen())
}

func TestPinnedDigestOutlastsItsTag(t *testing.T) {
	r, f := newRegistry(t), newFetcher(t, Options{})
	old := r.push("v1", nil, tgz(file("manifests/a.yaml", "old")))["digest"].(string)
	source := r.bundle("v1")

	content, err := f.Bundle(t.Context(), source, old)
	require.NoError(t, err)
	assert.Equal(t, files{"manifests/a.yaml": "old"}, read(t, content))
	assert.Equal(t, files{"manifests/a.yaml": "old"}, bundleFiles(t, f, imageSource(source.Image.Ref+"@"+old)))

	_, err = f.Bundle(t.Context(), source, digestOf(nil))
	requireFault(t, err, notFound, "not found")
}

func TestCatalogPollIsOneHead(t *testing.T) {
	r, f := newRegistry(t), newFetcher(t, Options{})
	have := r.push("latest", catalogLabels, tgz(file("configs/a/catalog.json", "1"), file("configs2/x", ""), file("bin/opm", "")))["digest"].(string)
	assert.Equal(t, files{"a/catalog.json": "1"}, catalogFiles(t, f, r.source("latest")))
	r.seen()

	content, err := f.Catalog(t.Context(), r.source("latest"), have)
	require.NoError(t, err)
	assert.Nil(t, content)
	assert.Equal(t, []string{"HEAD manifests"}, r.seen())

	r.answer("/manifests/", func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodHead {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		r.inner.ServeHTTP(w, req)
	})
	content, err = f.Catalog(t.Context(), r.source("latest"), have)
	require.NoError(t, err, "a registry need not know HEAD")
	assert.Nil(t, content)

	r.recover()
	r.push("latest", catalogLabels, tgz(file("configs/a/catalog.json", "2")))
	content, err = f.Catalog(t.Context(), r.source("latest"), have)
	require.NoError(t, err)
	assert.Equal(t, files{"a/catalog.json": "2"}, read(t, content))
}

func TestCatalogLabel(t *testing.T) {
	r, f := newRegistry(t), newFetcher(t, Options{})
	layer := tgz(file("./srv/fbc/a.json", "a"))
	for _, folder := range []string{"/srv/fbc", "srv/fbc/", "./srv//fbc"} {
		r.push("good", map[string]string{ConfigsLabel: folder}, layer)
		assert.Equal(t, files{"a.json": "a"}, catalogFiles(t, f, r.source("good")), folder)
	}
	for words, labels := range map[string]map[string]string{
		"lacks the label " + ConfigsLabel: nil,
		"opm migrate":                     {databaseLabel: "/database/index.db"},
		`no files in "/configs"`:          catalogLabels,
	} {
		r.push("bad", labels, layer)
		_, err := f.Catalog(t.Context(), r.source("bad"), "")
		requireFault(t, err, badCatalog, words)
	}
}

func TestLayersAndWhiteouts(t *testing.T) {
	r, f := newRegistry(t), newFetcher(t, Options{})
	base := tgz(file("configs/a/1", "old"), file("configs/a/2", "old"), file("configs/b", "old"))
	for name, c := range map[string]struct {
		upper []member
		want  files
	}{
		"replace":          {[]member{special(tar.TypeDir, "configs/a/", ""), file("configs/a/1", "new")}, files{"a/1": "new", "a/2": "old", "b": "old"}},
		"file":             {[]member{file("configs/a/.wh.1", "")}, files{"a/2": "old", "b": "old"}},
		"folder":           {[]member{file("configs/.wh.a", "")}, files{"b": "old"}},
		"opaque, last":     {[]member{file("configs/a/3", "new"), file("configs/a/.wh..wh..opq", "")}, files{"a/3": "new", "b": "old"}},
		"opaque top":       {[]member{file(".wh..wh..opq", ""), file("configs/c", "new")}, files{"c": "new"}},
		"configs itself":   {[]member{file(".wh.configs", ""), file("configs/c", "new")}, files{"c": "new"}},
		"own layer spared": {[]member{file("configs/b", "new"), file("configs/.wh.b", ""), file(".wh.conf", "")}, files{"a/1": "old", "a/2": "old", "b": "new"}},
		"kinds swap":       {[]member{file("configs/a", "new"), file("configs/b/1", "new")}, files{"a": "new", "b/1": "new"}},
		"link over folder": {[]member{special(tar.TypeSymlink, "configs/a", "b")}, files{"a": "old", "b": "old"}},
	} {
		r.push("latest", catalogLabels, base, tarball(c.upper...))
		assert.Equal(t, c.want, catalogFiles(t, f, r.source("latest")), name)
	}
}

func TestMultiArchIndex(t *testing.T) {
	r, f := newRegistry(t), newFetcher(t, Options{})
	child := func(os, arch string) map[string]any {
		pushed := r.push(os+arch, catalogLabels, tgz(file("configs/for", arch)))
		pushed["platform"] = map[string]string{"os": os, "architecture": arch}
		return pushed
	}
	attestation, foreign := child("unknown", "unknown"), child("linux", "m68k")

	index := r.manifest("all", "index", map[string]any{"manifests": []any{attestation, foreign, child("linux", runtime.GOARCH)}})
	content, err := f.Catalog(t.Context(), r.source("all"), "")
	require.NoError(t, err)
	assert.Equal(t, index["digest"], content.Digest, "the digest is the one that a poll sees")
	assert.Equal(t, files{"for": runtime.GOARCH}, read(t, content))

	index = r.manifest("foreign", "index", map[string]any{"manifests": []any{attestation, foreign}})
	assert.Equal(t, files{"for": "m68k"}, catalogFiles(t, f, r.source("foreign")))

	for range maxIndexDepth {
		index = r.manifest("deep", "index", map[string]any{"manifests": []any{index}})
	}
	bundleFails(t, f, r.source("deep"), overLimit, "nested")
}

func TestRegistryFaults(t *testing.T) {
	layer := tgz(file("manifests/a.yaml", "v1"))
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, req *http.Request) { http.Error(w, "request from "+req.RemoteAddr, code) }
	}
	body := func(data []byte, header ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if len(header) > 0 {
				w.Header().Set(header[0], header[1])
			}
			_, _ = w.Write(data)
		}
	}
	flipped := []byte(string(layer))
	flipped[len(flipped)/2] ^= 0xff
	for name, c := range map[string]struct {
		part    string
		handler http.HandlerFunc
		want    verdict
		words   string
	}{
		"no tag":             {"/manifests/", status(404), notFound, "not found (404)"},
		"no blob":            {"/blobs/", status(404), notFound, "not found (404)"},
		"500":                {"/manifests/", status(500), outage, "500 Internal Server Error"},
		"429":                {"/blobs/", status(429), outage, "429"},
		"403":                {"/manifests/", status(403), denied, "pullSecret"},
		"hang up":            {"/manifests/", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, outage, "broke off"},
		"truncated manifest": {"/manifests/", body([]byte("{"), "Content-Length", "100"), outage, "broke off"},
		"truncated layer":    {"/blobs/", body(layer[:40], "Content-Length", fmt.Sprint(len(layer))), outage, "broke off"},
		"short layer":        {"/blobs/", body(layer[:40]), outage, "does not match its digest"},
		"damaged layer":      {"/blobs/", body(flipped), outage, "does not match its digest"},
		"another layer":      {"/blobs/", body(tgz(file("manifests/a.yaml", "v2"))), outage, "does not match its digest"},
		"long layer":         {"/blobs/", body([]byte(string(layer) + "more")), outage, "does not match its digest"},
		"another manifest":   {"/manifests/", body([]byte(`{"schemaVersion":2}`), "Docker-Content-Digest", digestOf(nil)), outage, "does not match its digest"},
		"web page":           {"/manifests/", body([]byte("<html>")), badSetup, "not an image manifest"},
		"schema 1":           {"/manifests/", body([]byte(`{"schemaVersion":1}`)), badSource, "schema 1"},
		"path for a digest":  {"/manifests/", body([]byte(`{"schemaVersion":2,"layers":[{"digest":"../x"}]}`)), badSource, "no sha256 digest"},
		"huge manifest":      {"/manifests/", body(make([]byte, maxDocument+1)), overLimit, "4 MiB"},
		"redirect loop": {"/blobs/", func(w http.ResponseWriter, req *http.Request) {
			http.Redirect(w, req, req.URL.Path, http.StatusFound)
		}, badSetup, "redirected more than"},
	} {
		t.Run(name, func(t *testing.T) {
			r, f := newRegistry(t), newFetcher(t, Options{})
			source := r.bundle("v1")
			r.answer(c.part, c.handler)
			failure := bundleFails(t, f, source, c.want, c.words)
			assert.True(t, strings.HasPrefix(failure.Message, "cannot fetch "+source.Image.Ref+": "), failure.Message)
			assert.Empty(t, must(os.ReadDir(f.cache.dir)), "a failed fetch leaves nothing behind")

			r.recover()
			assert.Equal(t, files{"manifests/a.yaml": "v1"}, bundleFiles(t, f, source))
		})
	}
}

func TestBadImages(t *testing.T) {
	r, f := newRegistry(t), newFetcher(t, Options{})
	r.push("junk", nil, gzipped([]byte(strings.Repeat("junk", 200))))
	bundleFails(t, f, r.source("junk"), badSource, "not a tar archive")

	r.push("empty", nil, tgz())
	bundleFails(t, f, r.source("empty"), badSource, "holds no files")

	r.manifest("huge", "manifest", map[string]any{"layers": []any{map[string]any{"digest": digestOf(nil), "size": 1 << 40}}})
	r.seen()
	bundleFails(t, f, r.source("huge"), overLimit, "a layer is larger than 128 MiB")
	assert.NotContains(t, r.seen(), "GET blobs")

	for _, ref := range []string{"https://" + r.host + "/app", r.host + "/UPPER", r.host + "/app@sha256:12", r.host + "/app@sha512:" + strings.Repeat("0", 128),
		"me:hunter2@" + r.host + "/app", " "} {
		assert.NotContains(t, bundleFails(t, f, imageSource(ref), badSource, "not an image reference").Message, "hunter2")
	}
}

func TestManyAtOnce(t *testing.T) {
	r, f := newRegistry(t), newFetcher(t, Options{CacheLimit: 1000})
	var fetches sync.WaitGroup
	for i := range 100 {
		tag := fmt.Sprint(i % 25)
		source := r.bundle(tag)
		fetches.Go(func() { assert.Equal(t, files{"manifests/a.yaml": tag}, bundleFiles(t, f, source)) })
	}
	fetches.Wait()
	assert.Equal(t, diskUse(f), f.cache.size)
	assert.LessOrEqual(t, f.cache.size, int64(1000))
}

func BenchmarkSmallBundle(b *testing.B) {
	r, f := newRegistry(b), newFetcher(b, Options{CacheLimit: 1})
	text := strings.Repeat("key: value\n", 200)
	r.push("v1", nil, tgz(file("manifests/csv.yaml", text), file("manifests/crd.yaml", text), file("metadata/annotations.yaml", text)))
	b.ReportAllocs()
	for b.Loop() {
		require.NoError(b, must(f.Bundle(b.Context(), r.source("v1"), "")).Close())
	}
}

func BenchmarkCorpusCatalog(b *testing.B) {
	corpus := os.Getenv("WAYBILL_CORPUS")
	if corpus == "" {
		b.Skip("set WAYBILL_CORPUS to the folder of real catalogs")
	}
	var members []member
	for name, text := range read(b, newContent("", os.DirFS(corpus+"/catalogs/community-v4.20"), func() error { return nil })) {
		members = append(members, file("configs/"+name, text))
	}
	r, f := newRegistry(b), newFetcher(b, Options{CacheLimit: 1})
	r.push("latest", catalogLabels, tgz(members...))
	b.ReportAllocs()
	for b.Loop() {
		require.NoError(b, must(f.Catalog(b.Context(), r.source("latest"), "")).Close())
	}
}
