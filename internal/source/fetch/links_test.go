package fetch

import (
	"archive/tar"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
)

func symlink(name, target string) member { return special(tar.TypeSymlink, name, target) }

func TestLinksInABundle(t *testing.T) {
	r, f := newRegistry(t), newFetcher(t, Options{})
	a, b := file("manifests/a.yaml", "a"), file("shared/b.yaml", "b")
	both := files{"manifests/a.yaml": "a", "manifests/b.yaml": "b"}
	for name, c := range map[string]struct {
		members []member
		want    files
		refusal string
	}{
		"to a later file":   {members: []member{a, symlink("manifests/b.yaml", "../shared/b.yaml"), b}, want: both},
		"absolute":          {members: []member{a, b, symlink("manifests/b.yaml", "/shared/b.yaml")}, want: both},
		"through a link":    {members: []member{a, b, symlink("x/y", "../shared"), symlink("manifests/b.yaml", "../x/y/../shared/b.yaml")}, want: both},
		"hard":              {members: []member{a, b, special(tar.TypeLink, "manifests/b.yaml", "shared/b.yaml")}, want: both},
		"manifests itself":  {members: []member{b, symlink("manifests", "shared")}, want: files{"manifests/b.yaml": "b"}},
		"metadata itself":   {members: []member{a, b, symlink("metadata", "shared/")}, want: files{"manifests/a.yaml": "a", "metadata/b.yaml": "b"}},
		"beside a wrapper":  {members: []member{file("v1/manifests/a.yaml", "a"), symlink("latest", "v1")}, want: files{"manifests/a.yaml": "a"}},
		"among loose files": {members: []member{file("a.yaml", "a"), symlink("b.yaml", "a.yaml")}, want: files{"a.yaml": "a", "b.yaml": "a"}},
		"not in use": {want: files{"manifests/a.yaml": "a"}, members: []member{
			a, symlink("etc/mtab", "/proc/mounts"), symlink("bin", "bin"), special(tar.TypeChar, "dev/null", ""), special(tar.TypeLink, "sh", "gone"),
		}},

		"outside":          {members: []member{a, symlink("manifests/b.yaml", "../../b.yaml")}, refusal: `"manifests/b.yaml" cannot be read: it is a link that leads out`},
		"dangling":         {members: []member{a, symlink("manifests/b.yaml", "/shared/b.yaml")}, refusal: "a link to nothing in the content"},
		"to itself":        {members: []member{a, symlink("manifests/b.yaml", "b.yaml")}, refusal: "in a circle"},
		"to its folder":    {members: []member{a, symlink("manifests/again", ".")}, refusal: "in a circle"},
		"hard, to nothing": {members: []member{a, special(tar.TypeLink, "manifests/b.yaml", "../manifests/a.yaml")}, refusal: "a hard link to no earlier file"},
		"a pipe":           {members: []member{a, special(tar.TypeFifo, "manifests/b.yaml", "")}, refusal: "a device or a pipe"},
		"written through":  {members: []member{b, symlink("manifests", "shared"), a}, refusal: "both a link and a folder"},
		"beside a folder":  {members: []member{b, symlink("a.yaml", "gone")}, refusal: `"a.yaml" cannot be read`},
	} {
		t.Run(name, func(t *testing.T) {
			r.push("latest", nil, tgz(c.members...))
			for _, source := range []v1alpha1.Source{r.source("latest"), serveBytes(t, tgz(c.members...))} {
				if c.refusal != "" {
					bundleFails(t, f, source, badSource, c.refusal)
				} else {
					assert.Equal(t, c.want, bundleFiles(t, f, source))
				}
			}
		})
	}
}

func TestLinksOfABaseLayerTakeNoRoom(t *testing.T) {
	r, f := newRegistry(t), newFetcher(t, Options{})
	var base []member
	for i := range bundleKind.files + 1 {
		base = append(base, symlink(fmt.Sprintf("usr/%d/tool", i), "/bin/busybox"))
	}
	r.push("latest", nil, tgz(base...), tgz(file("manifests/a.yaml", "a")))
	assert.Equal(t, files{"manifests/a.yaml": "a"}, bundleFiles(t, f, r.source("latest")))
}

func TestLinksCannotMultiplyContent(t *testing.T) {
	members := []member{symlink("manifests", "0"), file("40/a.yaml", "a")}
	for i := range 40 {
		members = append(members, symlink(fmt.Sprint(i, "/a"), fmt.Sprint("../", i+1)), symlink(fmt.Sprint(i, "/b"), fmt.Sprint("../", i+1)))
	}
	bundleFails(t, newFetcher(t, Options{}), serveBytes(t, tgz(members...)), overLimit, "more than 10000 files")
}

func TestLinksCannotLengthenAPath(t *testing.T) {
	members := []member{symlink("manifests", "0"), file("5/a.yaml", "a")}
	for i := range 5 {
		members = append(members, symlink(fmt.Sprint(i, "/", strings.Repeat("a", maxNameLength)), fmt.Sprint("../", i+1)))
	}
	bundleFails(t, newFetcher(t, Options{}), serveBytes(t, tgz(members...)), overLimit, "a path longer than 1024 bytes")
}

func TestLinksInACatalog(t *testing.T) {
	r, f := newRegistry(t), newFetcher(t, Options{})
	r.push("latest", catalogLabels, tgz(
		file("configs/store/x", "x"), file("configsx/x", "outside"),
		symlink("configs/relative", "store"), symlink("configs/absolute", "/configs/store/x"),
		symlink("configs/above", "../configsx"), symlink("configs/beside", "/configsx/x"), special(tar.TypeLink, "configs/hard", "configsx/x")))
	for range 2 { // The second comes from the cache.
		assert.Equal(t, files{
			"store/x": "x", "relative/x": "x", "absolute": "x",
			"above": errLinkOutside.Error(), "beside": errLinkOutside.Error(), "hard": errHardLink.Error(),
		}, catalogFiles(t, f, r.source("latest")))
	}

	r.push("moved", catalogLabels, tgz(file("configs/old", "")), tgz(file("data/new", ""), symlink("configs", "data")))
	_, err := f.Catalog(t.Context(), r.source("moved"), "")
	requireFault(t, err, badCatalog, "cannot name a link")
}

func TestBrokenLinkRefusesACatalogUnlessIgnored(t *testing.T) {
	f := newFetcher(t, Options{})
	load := func(ignored string) error {
		content := must(f.Catalog(t.Context(), serveBytes(t, tgz(file("repo/.indexignore", ignored), symlink("repo/kiln", "gone"))), ""))
		defer content.Close()
		_, err := catalog.Load(t.Context(), content.FS, nil)
		return err
	}
	require.ErrorContains(t, load(""), `"kiln" cannot be read (it is a link to nothing in the content)`)
	require.NoError(t, load("kiln/"))
}

func TestCacheEntryThatSkippedLinksServesOnlyWhatIsInstalled(t *testing.T) {
	r, dir := newRegistry(t), t.TempDir()
	digest := r.push("latest", nil, tgz(file("manifests/a", "a"), symlink("manifests/b", "a")))["digest"].(string)
	key := cacheKey(request{kind: bundleKind, origin: fromImage}, digest)
	entry := []byte(`a{"key":"` + key + `","root":{"c":{"manifests":{"c":{"a":{"l":1}}}}}}`)
	entry = binary.BigEndian.AppendUint64(entry, 1)
	entry = binary.BigEndian.AppendUint32(entry, crc32.ChecksumIEEE(entry))
	require.NoError(t, os.WriteFile(filepath.Join(dir, key), entry, 0o600))

	f := newFetcher(t, Options{CacheDir: dir})
	assert.Equal(t, files{"manifests/a": "a"}, read(t, must(f.Bundle(t.Context(), r.source("latest"), digest))))
	assert.Equal(t, files{"manifests/a": "a", "manifests/b": "a"}, bundleFiles(t, f, r.source("latest")))
}
