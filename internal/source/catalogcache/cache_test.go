package catalogcache

import (
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/source/fetch"
)

const manifest = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kiln"}}`

var inlineCatalog = fmt.Sprintf(`{"schema": "olm.package", "name": "kiln", "defaultChannel": "stable"}
{"schema": "olm.channel", "package": "kiln", "name": "stable", "entries": [{"name": "kiln.v1"}]}
{"schema": "olm.bundle", "package": "kiln", "name": "kiln.v1", "properties": [
  {"type": "olm.package", "value": {"packageName": "kiln", "version": "1.0.0"}},
  {"type": "olm.bundle.object", "value": {"data": %q}}]}
`, base64.StdEncoding.EncodeToString([]byte(manifest)))

func TestCorruptCatalogIsFetchedAgain(t *testing.T) {
	for name, corrupt := range map[string]func([]byte) []byte{
		"a changed byte": func(data []byte) []byte { data[len(inlineCatalog)-20] ^= 1; return data },
		"cut short":      func(data []byte) []byte { return data[:10] },
	} {
		t.Run(name, func(t *testing.T) {
			var down atomic.Bool
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				switch {
				case down.Load():
					w.WriteHeader(http.StatusBadGateway)
				case req.Header.Get("If-None-Match") == `"1"`:
					w.WriteHeader(http.StatusNotModified)
				default:
					w.Header().Set("ETag", `"1"`)
					_, _ = io.WriteString(w, inlineCatalog)
				}
			}))
			t.Cleanup(server.Close)
			dir := t.TempDir()
			fetcher, err := fetch.New(fetch.Options{CacheDir: dir})
			require.NoError(t, err)
			catalogs := New(t.Context(), fetcher, func(string, State, State) {})
			c := &v1alpha1.Catalog{ObjectMeta: metav1.ObjectMeta{Name: "team"}}
			c.Spec.Source.HTTP = &v1alpha1.HTTPSource{URL: server.URL}
			catalogs.Track(c)
			await := func(holds func(State) bool) {
				require.Eventually(t, func() bool { return holds(catalogs.State(c)) }, time.Minute, 5*time.Millisecond)
			}
			await(func(s State) bool { return s.Index != nil })

			entries, err := filepath.Glob(filepath.Join(dir, "catalog-*"))
			require.NoError(t, err)
			data, err := os.ReadFile(entries[0])
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(entries[0], corrupt(data), 0o600))
			down.Store(true)

			source := &v1alpha1.CatalogSource{Name: "team", Package: "kiln", Bundle: "kiln.v1"}
			_, err = catalogs.InlineBundle(t.Context(), source)
			require.Error(t, err)
			assert.Equal(t, v1alpha1.ReasonCatalogUnavailable, fault.As(err).Reason)
			await(func(s State) bool { return s.Err != nil })
			assert.NotNil(t, catalogs.State(c).Index, "the index is in memory, and still serves")

			down.Store(false)
			await(func(s State) bool { return s.Err == nil })
			files, err := catalogs.InlineBundle(t.Context(), source)
			require.NoError(t, err)
			got, err := fs.ReadFile(files, "manifests/0000.json")
			require.NoError(t, err)
			assert.Equal(t, manifest, string(got))
		})
	}
}
