package fetch

import (
	"archive/tar"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

func manyFiles(folder string, count int) []member {
	members := make([]member, count)
	for i := range members {
		members[i] = file(fmt.Sprint(folder, "/", i), "x")
	}
	return members
}

func TestBaseLayerCountsOnlyAsBytesRead(t *testing.T) {
	var links []member
	for i := range maxLinks + 1 {
		links = append(links, symlink(fmt.Sprint("bin/", i), "busybox"))
	}
	large := file("usr/bin/tool", strings.Repeat("x", 60<<20))
	for name, base := range map[string][]member{
		"large and many": append(manyFiles("usr/share", 12_000), large),
		"few and small":  {file("usr/bin/tool", strings.Repeat("x", 1<<20))},
		"many links":     links,
		"long names":     {file(strings.Repeat("a/", 600)+"a", ""), file(strings.Repeat("a", 256), "")},
	} {
		t.Run(name, func(t *testing.T) {
			r, f, layer := newRegistry(t), newFetcher(t, Options{}), tgz(base...)
			r.push("bundle", nil, layer, tgz(file("manifests/a.yaml", "a"), file("metadata/b.yaml", "b")))
			want := files{"manifests/a.yaml": "a", "metadata/b.yaml": "b"}
			assert.Equal(t, want, bundleFiles(t, f, r.source("bundle")))
			assert.Equal(t, want, bundleFiles(t, f, r.source("bundle")))
			assert.Equal(t, []string{"GET manifests", "GET blobs", "GET blobs", "GET manifests"}, r.seen(), "it is read once, and then cached")

			r.push("catalog", catalogLabels, layer, tgz(file("configs/a.json", "a")))
			assert.Equal(t, files{"a.json": "a"}, catalogFiles(t, f, r.source("catalog")))
			assert.Less(t, diskUse(f), int64(1000), "the cache holds nothing of the base")
		})
	}
}

func TestDroppedFilesAreReadAgainIfNeeded(t *testing.T) {
	a, b := file("manifests/a.yaml", "a"), file("shared/b.yaml", "b")
	one, both := files{"manifests/a.yaml": "a"}, files{"manifests/a.yaml": "a", "manifests/b.yaml": "b"}
	base, wrapped := manyFiles("usr", bundleKind.files), manyFiles("repo/v1/vendor", bundleKind.files)
	chain := []member{a, symlink("manifests/b.yaml", "/0")}
	for i := range maxScopedReads {
		chain = append(chain, symlink(fmt.Sprint(i), fmt.Sprint(i+1)))
	}
	for name, c := range map[string]struct {
		before, filler, after []member
		reads                 int32
		want                  files
		verdict               verdict
		refusal               string
	}{
		"nothing":              {before: []member{a}, filler: base, reads: 1, want: one},
		"a link within":        {filler: base, after: []member{file("manifests/c", "c"), symlink("metadata", "manifests")}, reads: 1, want: files{"manifests/c": "c", "metadata/c": "c"}},
		"an earlier file":      {before: []member{b}, filler: base, after: []member{a, symlink("manifests/b.yaml", "../shared/b.yaml")}, reads: 2, want: both},
		"a hard link":          {filler: base, after: []member{a, b, special(tar.TypeLink, "manifests/b.yaml", "shared/b.yaml")}, reads: 2, want: both},
		"a folder":             {filler: base, after: []member{b, symlink("manifests", "shared")}, reads: 2, want: files{"manifests/b.yaml": "b"}},
		"through another link": {filler: base, after: []member{a, b, symlink("x", "shared"), symlink("manifests/b.yaml", "/x/b.yaml")}, reads: 3, want: both},
		"a wrapper":            {filler: wrapped, after: []member{file("repo/v1/manifests/a.yaml", "a"), symlink("latest", "repo")}, reads: 2, want: one},
		"all of a folder that was partly kept": {
			filler: base, reads: 3, want: files{"manifests/b.yaml": "b", "manifests/all/b.yaml": "b", "manifests/all/c.yaml": "c"},
			after: []member{b, file("shared/c.yaml", "c"), symlink("x", "shared"), symlink("manifests/all", "/x"), symlink("manifests/b.yaml", "/shared/b.yaml")},
		},

		"a link to nothing":   {filler: base, after: []member{a, symlink("manifests/b.yaml", "/gone")}, reads: 2, verdict: badSource, refusal: "a link to nothing"},
		"a link to the rest":  {filler: base, after: []member{a, symlink("manifests/usr", "/usr")}, reads: 2, verdict: overLimit, refusal: "more than 10000 files"},
		"loose files":         {filler: base, after: []member{file("a.yaml", "a")}, reads: 2, verdict: overLimit, refusal: "more than 10000 files"},
		"too many of its own": {filler: manyFiles("manifests", bundleKind.files), reads: 1, verdict: overLimit, refusal: "more than 10000 files"},
		"a long chain":        {filler: base, after: chain, reads: maxScopedReads + 1, verdict: overLimit, refusal: "more than 10000 files"},
	} {
		t.Run(name, func(t *testing.T) {
			body := tarball(slices.Concat(c.before, c.filler, c.after)...)
			var reads atomic.Int32
			source := urlSource(serve(t, func(w http.ResponseWriter, _ *http.Request) {
				reads.Add(1)
				_, _ = w.Write(body)
			}).URL)
			f := newFetcher(t, Options{})
			if c.refusal == "" {
				assert.Equal(t, c.want, bundleFiles(t, f, source))
			} else {
				_, err := f.Bundle(t.Context(), source, "")
				requireFault(t, err, c.verdict, c.refusal)
			}
			assert.Equal(t, c.reads, reads.Load())
			assert.Less(t, diskUse(f), int64(1000))
		})
	}
}

func TestDiscardedBytesCount(t *testing.T) {
	// Gzip members may follow one another, so only one megabyte need be compressed.
	layer := gzipped(tarball(member{Header: tar.Header{Name: "usr/tool", Size: 300 << 20}}))
	layer = append(layer, slices.Repeat(gzipped(make([]byte, 1<<20)), 301)...)
	r, f := newRegistry(t), newFetcher(t, Options{})
	r.push("latest", nil, layer, tgz(file("manifests/a.yaml", "a")))
	_, err := f.Bundle(t.Context(), r.source("latest"), "")
	requireFault(t, err, overLimit, "the unpacked content is larger than 256 MiB")
}
