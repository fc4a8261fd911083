package fetch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

func diskUse(f *Fetcher) (total int64) {
	for _, file := range must(os.ReadDir(f.cache.dir)) {
		total += must(file.Info()).Size()
	}
	return total
}

func TestCatalogSurvivesARestart(t *testing.T) {
	r, dir := newRegistry(t), t.TempDir()
	digest := r.push("latest", catalogLabels, tgz(file("configs/a/b", "b"), file("configs/empty", "")))["digest"].(string)
	want := catalogFiles(t, newFetcher(t, Options{CacheDir: dir}), r.source("latest"))
	for _, name := range []string{draftPrefix + "123", "not-ours"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}

	f := newFetcher(t, Options{CacheDir: dir, CacheLimit: 1})
	_, ok := f.CachedCatalog("../not-ours")
	assert.False(t, ok)
	content, ok := f.CachedCatalog(digest)
	require.True(t, ok)
	assert.Equal(t, want, read(t, content))
	left := must(os.ReadDir(dir))
	require.Len(t, left, 1)
	assert.Equal(t, "not-ours", left[0].Name())
}

func TestCorruptEntryIsFetchedAgain(t *testing.T) {
	r, f := newRegistry(t), newFetcher(t, Options{})
	source := r.bundle("v1")
	want := bundleFiles(t, f, source)
	path := f.cache.path(must(os.ReadDir(f.cache.dir))[0].Name())
	intact := must(os.ReadFile(path))

	damaged := [][]byte{nil, intact[:len(intact)/2], make([]byte, len(intact))}
	for i := range intact {
		flipped := []byte(string(intact))
		flipped[i] ^= 1
		damaged = append(damaged, flipped)
	}
	for _, data := range damaged {
		require.NoError(t, os.WriteFile(path, data, 0o600))
		r.seen()
		require.Equal(t, want, bundleFiles(t, f, source))
		require.Contains(t, r.seen(), "GET blobs")
	}

	require.NoError(t, os.RemoveAll(f.cache.dir))
	assert.Equal(t, want, bundleFiles(t, f, source))
	assert.Equal(t, diskUse(f), f.cache.size)
}

func TestCacheEvictsOldestClosedEntries(t *testing.T) {
	const limit = 35_000
	f := newFetcher(t, Options{CacheLimit: limit})
	var all []*Content
	for i := range 6 {
		content, err := f.Catalog(t.Context(), serveBytes(t, []byte(strings.Repeat(fmt.Sprint(i), 10_000))), "")
		require.NoError(t, err)
		all = append(all, content)
		if i > 0 {
			require.NoError(t, content.Close())
			require.NoError(t, content.Close())
		}
		assert.LessOrEqual(t, diskUse(f), int64(limit))
	}
	for i, want := range []bool{true, false, false, false, true, true} {
		content, ok := f.CachedCatalog(all[i].Digest)
		assert.Equal(t, want, ok, "entry %d", i)
		require.NoError(t, content.Close())
	}
	assert.Len(t, read(t, all[0]), 1)
}

func TestNoCacheLeavesNothingBehind(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	assert.Len(t, bundleFiles(t, must(New(Options{})), newRegistry(t).bundle("v1")), 1)
	assert.Empty(t, must(os.ReadDir(temporary)))
}

func TestDownloadCannotTakeAnImagesPlace(t *testing.T) {
	r, f := newRegistry(t), newFetcher(t, Options{})
	source := r.bundle("v1")
	manifest := must(f.Bundle(t.Context(), urlSource("http://"+r.host+"/v2/team/app/manifests/v1"), ""))
	defer manifest.Close()

	image := must(f.Bundle(t.Context(), source, manifest.Digest))
	assert.Equal(t, files{"manifests/a.yaml": "v1"}, read(t, image))
}

// shrinkDisk has writes fail, as on a full disk, once the cache's folder holds capacity bytes.
func shrinkDisk(f *Fetcher, capacity int64) {
	f.cache.write = func(file *os.File, p []byte) (int, error) {
		room := max(capacity-diskUse(f), 0)
		if int64(len(p)) <= room {
			return file.Write(p)
		}
		return must(file.Write(p[:room])), &os.PathError{Op: "write", Path: file.Name(), Err: syscall.ENOSPC}
	}
}

func TestFullDiskEvictsUnusedEntries(t *testing.T) {
	text := func(letter string, size int) v1alpha1.Source {
		return serveBytes(t, []byte(strings.Repeat(letter, size)))
	}
	for _, restart := range []bool{false, true} {
		options := Options{CacheDir: t.TempDir()}
		f := newFetcher(t, options)
		var digests []string
		for _, letter := range []string{"a", "b", "c", "d"} {
			content := must(f.Catalog(t.Context(), text(letter, 10_000), ""))
			digests = append(digests, content.Digest)
			require.NoError(t, content.Close())
		}
		if restart {
			f = newFetcher(t, options)
		}
		shrinkDisk(f, diskUse(f)+100)
		inUse, ok := f.CachedCatalog(digests[0])
		require.True(t, ok)

		content, err := f.Catalog(t.Context(), text("e", 15_000), "")
		require.NoError(t, err)
		assert.True(t, content.Intact())
		require.NoError(t, content.Close())
		assert.Len(t, must(os.ReadDir(options.CacheDir)), 3, "no more is evicted than is needed")

		_, err = f.Catalog(t.Context(), text("f", 35_000), "")
		requireFault(t, err, outage, "no space left")
		assert.Len(t, must(os.ReadDir(options.CacheDir)), 1, "what is in use stays")
		assert.Len(t, read(t, inUse), 1)
	}
}
