package bundle_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/bundle"
)

func TestLinkIsFollowedWithinTheBundleOrRefused(t *testing.T) {
	for _, c := range []struct{ link, target, want string }{
		{"manifests/config.yaml", "../shared/config.yaml", ""},
		{"manifests/config.yaml", "../alias/config.yaml", ""},
		{"manifests", "shared", ""},
		{"manifests/config.yaml", "../../outside/config.yaml", "leads out of the bundle"},
		{"manifests/config.yaml", "../alias/../../outside/config.yaml", "leads out of the bundle"},
		{"manifests/config.yaml", "/outside/config.yaml", "is absolute"},
		{"manifests", "../outside", "leads out of the bundle"},
		{"manifests/config.yaml", "gone.yaml", "manifests/gone.yaml, which the bundle does not have"},
		{"manifests/config.yaml", "config.yaml", "form a loop"},
		{"manifests/more", "../shared", "is a symbolic link to a folder"},
	} {
		top := t.TempDir()
		config := &fstest.MapFile{Data: []byte(sampleConfig)}
		require.NoError(t, os.CopyFS(top, fstest.MapFS{"bundle/shared/config.yaml": config, "outside/config.yaml": config}))
		dir := filepath.Join(top, "bundle")
		require.NoError(t, os.Symlink("shared", filepath.Join(dir, "alias")))
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, c.link)), 0o755))
		require.NoError(t, os.Symlink(c.target, filepath.Join(dir, c.link)))

		b, err := bundle.Load(os.DirFS(dir))
		if c.want != "" {
			require.ErrorContains(t, err, c.want, c)
			assert.ErrorContains(t, err, c.link+": ")
			continue
		}
		require.NoError(t, err, c)
		r, err := b.Render(bundle.Options{})
		require.NoError(t, err)
		assert.Equal(t, "settings", only(t, r, "ConfigMap").GetName())
	}
}

func TestSpecialFileIsRefused(t *testing.T) {
	files := plain(sampleConfig)
	files["manifests/role.yaml"] = &fstest.MapFile{Mode: fs.ModeNamedPipe}
	_, err := bundle.Load(files)
	assert.ErrorContains(t, err, "manifests/role.yaml: is a pipe")
}

func TestStrayFilesAreNamed(t *testing.T) {
	files := plain(sampleConfig)
	with(files, "manifests/a.yaml.bak", sampleConfig)
	with(files, "manifests/.lint.yaml", "strict: true")
	assert.Equal(t, []string{
		"skipped manifests/.lint.yaml: it is hidden, a backup or a document",
		"skipped manifests/a.yaml.bak: it is hidden, a backup or a document",
	}, render(t, files, bundle.Options{}).Warnings)
}
