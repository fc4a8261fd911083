package source

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/source/fetch"
)

func configMap(size int) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {text: %s}}", strings.Repeat("a", size))
}

var sizes = map[string]int{"small": 10, "medium": smallBytes * 2 / 3, "large": smallBytes, "huge": hugeBytes}

// newLoader returns a Loader whose catalog carries a bundle for each of sizes.
func newLoader(t *testing.T) *Loader {
	l, err := ForCommand(fetch.Options{})
	require.NoError(t, err)
	l.Inline = func(_ context.Context, source *v1alpha1.CatalogSource) (fs.FS, error) {
		return fstest.MapFS{"manifests/a.yaml": {Data: []byte(configMap(sizes[source.Bundle]))}}, nil
	}
	return l
}

func inline(name string) v1alpha1.BundleSource {
	return v1alpha1.BundleSource{Catalog: &v1alpha1.CatalogSource{Name: "team", Package: "kiln", Bundle: name}}
}

func served(t *testing.T, handler http.HandlerFunc) v1alpha1.BundleSource {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return v1alpha1.BundleSource{Source: v1alpha1.Source{HTTP: &v1alpha1.HTTPSource{URL: server.URL}}}
}

func TestDigestIsThatOfTheBundle(t *testing.T) {
	l := newLoader(t)
	url := served(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, configMap(1)) })
	for _, source := range []v1alpha1.BundleSource{inline("small"), url} {
		digest, err := l.Digest(t.Context(), source)
		require.NoError(t, err)
		b, err := l.Bundle(t.Context(), source, digest)
		require.NoError(t, err)
		assert.Equal(t, digest, b.Digest)

		_, err = l.Bundle(t.Context(), source, "sha256:"+strings.Repeat("0", 64))
		require.Error(t, err)
		assert.Equal(t, v1alpha1.ReasonSourceNotFound, fault.As(err).Reason)
	}
}

func load(t *testing.T, name string) *Bundle {
	b, err := newLoader(t).Bundle(t.Context(), inline(name), "")
	require.NoError(t, err)
	return b
}

func TestWhoWaitsForWhom(t *testing.T) {
	for _, c := range []struct {
		held, next string
		waits      bool
	}{
		{"large", "large", true},
		{"large", "small", false},
		{"medium", "large", false},
		{"medium", "medium", true},
		{"medium", "small", false},
	} {
		held, next := load(t, c.held), load(t, c.next)
		synctest.Test(t, func(t *testing.T) {
			_, done, err := held.Parse(t.Context())
			require.NoError(t, err)

			parsed := make(chan error, 1)
			go func() {
				_, done, err := next.Parse(t.Context())
				done()
				parsed <- err
			}()
			synctest.Wait()
			assert.Equal(t, c.waits, len(parsed) == 0, "%s after %s", c.next, c.held)
			done()
			assert.NoError(t, <-parsed)
		})
	}
}

func TestOnlyHugeBundlesWaitForEachOthersChecks(t *testing.T) {
	large, huge := load(t, "large"), load(t, "huge")
	synctest.Test(t, func(t *testing.T) {
		done, err := huge.Reserve(t.Context())
		require.NoError(t, err)
		defer done()

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		_, err = large.Reserve(ctx)
		assert.NoError(t, err)
		_, err = huge.Reserve(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestWaitingEndsWithItsContext(t *testing.T) {
	large := load(t, "large")
	synctest.Test(t, func(t *testing.T) {
		_, done, err := large.Parse(t.Context())
		require.NoError(t, err)
		defer done()

		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			synctest.Wait()
			cancel()
		}()
		_, _, err = large.Parse(ctx)
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestInvalidBundleHoldsUpNoOther(t *testing.T) {
	source := served(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, configMap(smallBytes)+"]") })
	b, err := newLoader(t).Bundle(t.Context(), source, "")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		for range 2 {
			_, _, err := b.Parse(t.Context())
			require.ErrorContains(t, err, source.Location()+" cannot be installed")
		}
	})
}
