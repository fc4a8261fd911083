package fetch

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/internal/fault"
)

func zstandard(data []byte) []byte {
	return must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))).EncodeAll(data, nil)
}

func TestDownloadedBundles(t *testing.T) {
	f := newFetcher(t, Options{})
	a, one := file("manifests/a.yaml", "a"), files{"manifests/a.yaml": "a"}
	commit := member{Header: tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "0123abc"}}}
	for name, c := range map[string]struct {
		body []byte
		want files
	}{
		"tar.gz":         {tgz(a), one},
		"tar":            {tarball(a), one},
		"tar.zst":        {zstandard(tarball(a)), one},
		"git archive":    {tgz(commit, file("app-1.0/README.md", ""), file("app-1.0/manifests/a.yaml", "a")), one},
		"macOS":          {tgz(file("._app", ""), file("app/manifests/._a.yaml", ""), file("app/manifests/a.yaml", "a")), one},
		"Windows":        {tgz(file(`app\manifests\a.yaml`, "a")), one},
		"absolute":       {tgz(file("/manifests/a.yaml", "a")), one},
		"last wins":      {tgz(file("./manifests/a.yaml", "first"), a), one},
		"loose files":    {tgz(file("app/a.yaml", "a")), files{"a.yaml": "a"}},
		"stream":         {[]byte("kind: A\n---\nkind: B\n"), files{"manifests/manifests.yaml": "kind: A\n---\nkind: B\n"}},
		"gzipped stream": {gzipped([]byte("{}")), files{"manifests/manifests.yaml": "{}"}},
		"hard link":      {tgz(a, special(tar.TypeLink, "manifests/b.yaml", "./manifests/a.yaml")), files{"manifests/a.yaml": "a", "manifests/b.yaml": "a"}},
	} {
		content, err := f.Bundle(t.Context(), serveBytes(t, c.body), "")
		require.NoError(t, err, name)
		assert.Equal(t, digestOf(c.body), content.Digest, name)
		assert.Equal(t, c.want, read(t, content), name)
	}
}

func TestDownloadedCatalogs(t *testing.T) {
	f := newFetcher(t, Options{})
	assert.Equal(t, files{"catalog.json": "\ufeff {}"}, catalogFiles(t, f, serveBytes(t, []byte("\ufeff {}"))))
	assert.Equal(t, files{"catalog.yaml": "a: b"}, catalogFiles(t, f, serveBytes(t, []byte("a: b"))))
	assert.Equal(t, files{"a/x": ""}, catalogFiles(t, f, serveBytes(t, tgz(file("repo-0123abc/a/x", "")))))
}

func TestRefusedDownloads(t *testing.T) {
	f := newFetcher(t, Options{})
	whole := tgz(file("manifests/a.yaml", strings.Repeat("a", 2000)))
	many := make([]member, bundleKind.files+1)
	for i := range many {
		many[i] = file(fmt.Sprint(i), "")
	}
	links := []member{file("a", strings.Repeat("a", 1<<20))}
	for i := range 256 {
		links = append(links, special(tar.TypeLink, fmt.Sprint(i), "a"))
	}
	for name, c := range map[string]struct {
		body  []byte
		want  verdict
		words string
	}{
		"empty":       {nil, badSource, "holds no files"},
		"web page":    {[]byte("\n<!DOCTYPE html>"), badSetup, "web page"},
		"zip":         {[]byte("PK\x03\x04"), badSource, "serve a .tar.gz"},
		"cut off":     {whole[:len(whole)-4], badSource, "damaged"},
		"traversal":   {tgz(file("manifests/../../x", "")), badSource, "leads out of its folder"},
		"line break":  {tgz(file("manifests/a\nb.yaml", "")), badSource, `"manifests/a\nb.yaml" holds a line break`},
		"long path":   {tgz(file(strings.Repeat("a/", 600)+"a", "")), overLimit, "longer than 1024 bytes"},
		"long name":   {tgz(file(strings.Repeat("a", 256), "")), overLimit, "longer than 255 bytes"},
		"large file":  {tgz(member{Header: tar.Header{Name: "manifests/a", Size: 1 << 32}}), overLimit, `the file "manifests/a" is larger than 32 MiB`},
		"many files":  {tarball(many...), overLimit, "more than 10000 files"},
		"many links":  {tarball(links...), overLimit, "unpacked content is larger than 256 MiB"},
		"wide window": {[]byte("\x28\xb5\x2f\xfd\x00\x90\x01\x00\x00"), overLimit, "zstd window"},
	} {
		t.Run(name, func(t *testing.T) { bundleFails(t, f, serveBytes(t, c.body), c.want, c.words) })
	}
}

func TestSizeLimitsHoldWhateverIsClaimed(t *testing.T) {
	f := newFetcher(t, Options{})
	small := &kind{name: "catalog", download: 1 << 20, unpacked: 4 << 20, file: 2 << 20, files: 10, timeout: time.Minute}
	for words, body := range map[string][]byte{
		"the download is larger than 1 MiB":            bytes.Repeat([]byte("a"), 1<<20+1),
		`the file "catalog.yaml" is larger than 2 MiB`: gzipped(bytes.Repeat([]byte("a"), 3<<20)),
		"the unpacked content is larger than 4 MiB":    gzipped(append(tarball(file("a", "")), make([]byte, 5<<20)...)),
	} {
		_, err := f.fetch(t.Context(), serveBytes(t, body), request{kind: small})
		requireFault(t, err, overLimit, words)
	}
}

func TestLargeCatalogTakesLittleMemory(t *testing.T) {
	const size = 300 << 20
	// Gzip members may follow one another, so the server need compress only one megabyte.
	body := bytes.Repeat(gzipped(bytes.Repeat([]byte("{}\n\n"), 1<<18)), size>>20)
	f, source := newFetcher(t, Options{}), serveBytes(t, body)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	content, err := f.Catalog(t.Context(), source, "")
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	defer content.Close()
	assert.EqualValues(t, size, must(fs.Stat(content.FS, "catalog.json")).Size())
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(8<<20))
}

func TestURLPollAndPin(t *testing.T) {
	var text atomic.Value
	var downloads atomic.Int32
	source := urlSource(serve(t, func(w http.ResponseWriter, req *http.Request) {
		etag := `"` + text.Load().(string) + `"`
		if req.Header.Get("If-None-Match") == etag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		downloads.Add(1)
		w.Header().Set("ETag", etag)
		_, _ = io.WriteString(w, text.Load().(string))
	}).URL + "/x?signature=hunter2")
	f, have := newFetcher(t, Options{}), digestOf([]byte("one"))

	text.Store("one")
	for range 3 {
		assert.Nil(t, must(f.Catalog(t.Context(), source, have)))
	}
	assert.EqualValues(t, 1, downloads.Load())

	text.Store("two")
	assert.Equal(t, files{"catalog.yaml": "two"}, read(t, must(f.Catalog(t.Context(), source, have))))
	_, err := f.Bundle(t.Context(), source, have)
	assert.NotContains(t, requireFault(t, err, notFound, "no longer holds the content").Message, "hunter2")
}

func FuzzArchive(f *testing.F) {
	plain := tarball(
		special(tar.TypeDir, "top/", ""), file("top/manifests/a.yaml", "a"), special(tar.TypeLink, "top/b", "top/manifests/a.yaml"),
		special(tar.TypeSymlink, "top/c", "/"), file("top/.wh.b", ""), file("top/manifests/.wh..wh..opq", ""))
	for _, seed := range [][]byte{
		plain, gzipped(plain), zstandard(plain), plain[:700], tarball(file("../a", "")), tarball(file(strings.Repeat("é/", 90)+"a", "")), []byte("{}"), nil,
	} {
		f.Add(seed, "")
		f.Add(seed, "top")
	}
	small := &kind{name: "catalog", unpacked: 1 << 20, file: 1 << 18, files: 100}
	cache := must(openCache(f.TempDir(), 1))

	f.Fuzz(func(t *testing.T, data []byte, folder string) {
		draft := must(cache.draft(small))
		defer draft.discard()
		draft.folder = folder
		for _, add := range []func(io.Reader) error{draft.addDownload, draft.addLayer} {
			if err := add(bytes.NewReader(data)); err != nil {
				require.True(t, fault.As(err).Stalled, "bad content is no outage: %v", err)
				return
			}
		}
		if err := draft.keepAll(); err != nil {
			require.True(t, fault.As(err).Stalled, "bad content is no outage: %v", err)
			return
		}
		fresh := must(cache.commit(draft, request{kind: small}, digestOf(data)))
		cached, ok := cache.open(request{kind: small}, fresh.Digest)
		require.True(t, ok)
		all, total := read(t, fresh), 0
		require.Equal(t, all, read(t, cached))
		for name, text := range all {
			require.True(t, fs.ValidPath(name), name)
			if !strings.HasPrefix(text, "it is ") {
				total += len(text)
			}
		}
		require.LessOrEqual(t, len(all), small.files+maxLinks)
		require.LessOrEqual(t, int64(total), small.unpacked)
	})
}
