package catalog

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLinksInALocalFolder(t *testing.T) {
	for name, c := range map[string]struct{ link, target, refusal string }{
		"to a file":        {"clay.yaml", "store/clay/catalog.yaml", ""},
		"to a folder":      {"clay", "store/clay", ""},
		"to nothing":       {"clay", "gone", `"clay" cannot be read (no such file or directory)`},
		"to the outside":   {"clay", "../outside", `"clay" cannot be read (path escapes from parent)`},
		"to itself":        {"clay", "clay", `"clay" cannot be read (too many levels of symbolic links)`},
		"to its own above": {"clay", ".", `"clay/clay" is a link to a folder, within a folder that is a link itself`},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, files(
				"outside/clay.yaml", clay, "inside/kiln.yaml", kiln, "inside/.indexignore", "store/\nunused",
				"inside/store/clay/catalog.yaml", clay, "inside/store/clay/.indexignore", "*.md", "inside/store/clay/README.md", "Read me.")))
			require.NoError(t, os.Symlink(c.target, filepath.Join(dir, "inside", c.link)))
			require.NoError(t, os.Symlink("../outside", filepath.Join(dir, "inside", "unused")))
			root, err := os.OpenRoot(filepath.Join(dir, "inside"))
			require.NoError(t, err)
			defer root.Close()

			x, err := Load(t.Context(), root.FS(), nil)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			assert.Empty(t, x.Problems())
			assert.Len(t, x.Package("clay").Bundles, 2)
		})
	}
}
