package fetch

import (
	"context"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// serveTLS returns the address of a server whose certificate is for example.com, and its CA file.
func serveTLS(t *testing.T, handler http.Handler) (address, caFile string) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog, server.EnableHTTP2 = quiet, true
	server.StartTLS()
	t.Cleanup(server.Close)
	caFile = filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return server.Listener.Addr().String(), caFile
}

func withoutProxy(t *testing.T) {
	for _, variable := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"} {
		t.Setenv(variable, "")
	}
}

func TestIsLoopback(t *testing.T) {
	for host, want := range map[string]bool{
		"localhost": true, "LOCALHOST:80": true, "127.0.0.1:5000": true, "127.8.9.1": true, "[::1]:5000": true,
		"10.0.0.1:5000": false, "192.168.1.1": false, "0.0.0.0": false, "localhost.example": false, "127.0.0.1.example": false, "": false,
	} {
		assert.Equal(t, want, IsLoopback(host), host)
	}
}

func TestPlainHTTPNeedsLoopbackOrInsecure(t *testing.T) {
	withoutProxy(t)
	r, f := newRegistry(t), newFetcher(t, Options{})
	r.bundle("v1")
	route(f, map[string]string{"10.1.2.3:5000": r.host, "registry.example:80": r.host})

	for host, refusal := range map[string]verdict{"10.1.2.3:5000": badSetup, "registry.example": outage} {
		source := imageSource(host + "/team/app:v1")
		source.Image.Insecure = true
		assert.Len(t, bundleFiles(t, f, source), 1)
		r.seen()

		source.Image.Insecure = false
		bundleFails(t, f, source, refusal, host)
		assert.Empty(t, r.seen(), "what one source allows does not carry over to another")
	}

	source := urlSource("http://registry.example/v2/team/app/tags/list")
	bundleFails(t, f, source, badSetup, "plain HTTP to registry.example is not allowed; use HTTPS, or set insecure")
	assert.Empty(t, r.seen())
	source.HTTP.Insecure = true
	assert.Len(t, bundleFiles(t, f, source), 1)
}

func TestRemoteServerCannotRedirectToPlainHTTP(t *testing.T) {
	withoutProxy(t)
	local := newRegistry(t)
	address, caFile := serveTLS(t, http.RedirectHandler("http://"+local.host+"/v2/", http.StatusFound))
	f := newFetcher(t, Options{CAFile: caFile})
	route(f, map[string]string{"example.com:443": address})

	bundleFails(t, f, urlSource("https://example.com/bundle.tgz"), badSetup, "plain HTTP")
	bundleFails(t, f, imageSource("example.com/team/app:v1"), badSetup, "plain HTTP")
	assert.Empty(t, local.seen())
}

func TestCustomCA(t *testing.T) {
	withoutProxy(t)
	r := newRegistry(t)
	r.bundle("v1")
	address, caFile := serveTLS(t, r)
	source := imageSource(address + "/team/app:v1")
	source.Image.Insecure = true
	bundleFails(t, newFetcher(t, Options{}), source, badSetup, "--ca-file")

	f := newFetcher(t, Options{CAFile: caFile})
	assert.Len(t, bundleFiles(t, f, source), 1)
	route(f, map[string]string{"other.example:443": address})
	bundleFails(t, f, imageSource("other.example/team/app:v1"), badSetup, "is for another name")

	require.NoError(t, os.WriteFile(caFile, []byte("no certificate"), 0o600))
	_, err := New(Options{CAFile: caFile})
	assert.ErrorContains(t, err, "holds no PEM certificate")
}

func TestProxyVariables(t *testing.T) {
	withoutProxy(t)
	proxy := newRegistry(t)
	proxy.bundle("v1")
	t.Setenv("HTTP_PROXY", "http://me:hunter2@"+proxy.host)
	t.Setenv("HTTPS_PROXY", serve(t, http.NotFound).URL)
	t.Setenv("NO_PROXY", "direct.example")
	f := newFetcher(t, Options{})

	source := imageSource("registry.example/team/app:v1")
	bundleFails(t, f, source, outage, "the proxy answered 404 when asked for registry.example")
	source.Image.Insecure = true
	assert.Len(t, bundleFiles(t, f, source), 1)
	assert.Len(t, proxy.seen(), 2)

	source.Image.Ref = "direct.example/team/app:v1"
	bundleFails(t, f, source, outage, "the connection to direct.example failed")
	assert.Empty(t, proxy.seen())
}

func TestServerDown(t *testing.T) {
	server := serve(t, http.NotFound)
	server.Close()
	bundleFails(t, newFetcher(t, Options{}), imageSource(server.Listener.Addr().String()+"/app:v1"), outage, "connection refused")
}

func TestSilenceEndsAFetch(t *testing.T) {
	for name, sendsHeaders := range map[string]bool{"no answer": false, "stalled body": true} {
		t.Run(name, func(t *testing.T) {
			source := urlSource(serve(t, func(w http.ResponseWriter, req *http.Request) {
				if sendsHeaders {
					_, _ = w.Write([]byte("kind: "))
					w.(http.Flusher).Flush()
				}
				<-req.Context().Done()
			}).URL)
			f := newFetcher(t, Options{})
			f.network.silence, f.network.transport.ResponseHeaderTimeout = 20*time.Millisecond, 20*time.Millisecond
			bundleFails(t, f, source, outage, "did not answer in time")
		})
	}
}

func TestWholeFetchHasATimeLimit(t *testing.T) {
	source := urlSource(serve(t, func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() }).URL)
	impatient := *bundleKind
	impatient.timeout = 20 * time.Millisecond
	_, err := newFetcher(t, Options{}).fetch(t.Context(), source, request{kind: &impatient})
	requireFault(t, err, outage, "took longer than 20ms")
}

func TestHungRegistryDelaysNoOtherFetch(t *testing.T) {
	const hanging = 50
	hung, healthy, f := newRegistry(t), newRegistry(t), newFetcher(t, Options{})
	source := hung.bundle("v1")
	arrived, failed := make(chan struct{}), make(chan error)
	hung.answer("/blobs/", func(_ http.ResponseWriter, req *http.Request) {
		arrived <- struct{}{}
		<-req.Context().Done()
	})
	ctx, cancel := context.WithCancel(t.Context())
	for range hanging {
		go func() {
			_, err := f.Bundle(ctx, source, "")
			failed <- err
		}()
		<-arrived
	}

	assert.Len(t, bundleFiles(t, f, healthy.bundle("v1")), 1, "not even a fetch of the same digest waits")
	cancel()
	for range hanging {
		requireFault(t, <-failed, outage, "interrupted")
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for header, wait := range map[string]time.Duration{
		"120":                           2 * time.Minute,
		"Tue, 01 Jan 2030 00:05:00 GMT": 5 * time.Minute,
		"99999999999999999999":          maxRetryAfter,
	} {
		t.Run(header, func(t *testing.T) {
			r, other, f := newRegistry(t), newRegistry(t), newFetcher(t, Options{})
			source, clock := r.bundle("v1"), now
			f.network.now = func() time.Time { return clock }
			r.answer("/", func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", header)
				w.WriteHeader(http.StatusTooManyRequests)
			})
			assert.Equal(t, wait, bundleFails(t, f, source, outage, "429").RetryAfter)
			assert.Len(t, r.seen(), 1)
			assert.Len(t, bundleFiles(t, f, other.bundle("v2")), 1)

			r.recover()
			clock = clock.Add(wait - time.Second)
			assert.Equal(t, time.Second, bundleFails(t, f, source, outage, "429").RetryAfter)
			assert.Empty(t, r.seen())
			clock = clock.Add(time.Second)
			assert.Len(t, bundleFiles(t, f, source), 1)
		})
	}
}

func TestMirrors(t *testing.T) {
	var mirrors Mirrors
	for _, pair := range []string{
		"a.example=m.example/a", "a.example/team/=m.example/team", "a.example/team/app=m.example/app", "index.docker.io=m.example/hub",
	} {
		require.NoError(t, mirrors.Set(pair))
	}
	for ref, want := range map[string]string{
		"a.example/x:1":                  "m.example/a/x:1",
		"a.example/team/x@sha256:00":     "m.example/team/x@sha256:00",
		"a.example/teamwork/x":           "m.example/a/teamwork/x",
		"a.example/team/app:1@sha256:00": "m.example/app:1@sha256:00",
		"a.example:5000/x":               "a.example:5000/x",
		"a.example.org/x":                "a.example.org/x",
		"nginx:1":                        "m.example/hub/library/nginx:1",
		"team/x":                         "m.example/hub/team/x",
		"":                               "",
	} {
		assert.Equal(t, want, mirrors.Rewrite(ref))
	}
	for _, pair := range []string{"", "a.example", "=m.example", "b.example=https://m.example", "b.example/x:1=m.example", "team=m.example", "a.example=n.example"} {
		assert.Error(t, mirrors.Set(pair), pair)
	}

	r := newRegistry(t)
	r.bundle("v1")
	f := newFetcher(t, Options{Mirrors: Mirrors{"vendor.example/operators": r.host + "/team"}})
	assert.Len(t, bundleFiles(t, f, imageSource("vendor.example/operators/app:v1")), 1)
	bundleFails(t, f, imageSource("vendor.example/operators/app:v2"), notFound,
		"vendor.example/operators/app:v2 from its mirror "+r.host+"/team/app:v2")
	bundleFails(t, f, v1alpha1.Source{}, badSource, "the source is empty")
}

func TestInsecureIsForTheSourcesOwnHost(t *testing.T) {
	var reached atomic.Bool
	other := serve(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
	r, f := newRegistry(t), newFetcher(t, Options{})
	route(f, map[string]string{"registry.example:5000": r.host, "other.example:80": other.Listener.Addr().String()})
	source := imageSource("registry.example:5000/team/app:1")
	source.Image.Insecure = true
	for name, answer := range map[string]http.HandlerFunc{
		"a redirect": func(w http.ResponseWriter, req *http.Request) {
			http.Redirect(w, req, "http://other.example/manifest", http.StatusFound)
		},
		"a token service": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://other.example/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		},
	} {
		r.answer("manifests", answer)
		bundleFails(t, f, source, badSetup, "plain HTTP to other.example is not allowed")
		assert.False(t, reached.Load(), name)
	}
}
