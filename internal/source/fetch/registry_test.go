package fetch

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// byName returns a test server's URL with a host name in place of its IP address.
func byName(url string) string { return strings.Replace(url, "127.0.0.1", "localhost", 1) }

// requireToken has the registry admit only the token "good", which it says to get as challenge does.
func (r *testRegistry) requireToken(challenge string) {
	r.answer("/team/", func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "Bearer good" {
			w.Header().Set("WWW-Authenticate", challenge)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.inner.ServeHTTP(w, req)
	})
}

func giveToken(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"token": "good"}`) }

// dockerLogin returns options under which config is the user's Docker configuration.
func dockerLogin(t *testing.T, config string) Options {
	dir := t.TempDir()
	t.Setenv("DOCKER_CONFIG", dir)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600))
	return Options{UserKeychain: true}
}

func TestTokenHasTheScopeOfTheChallenge(t *testing.T) {
	const scope = "repository:upstream/team/app:pull"
	tokens := serve(t, func(w http.ResponseWriter, req *http.Request) {
		if !slices.Contains(req.URL.Query()["scope"], scope) {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		giveToken(w, req)
	})
	r := newRegistry(t)
	r.requireToken(fmt.Sprintf("Bearer realm=%q,scope=%q", byName(tokens.URL), scope))
	assert.Len(t, bundleFiles(t, newFetcher(t, Options{}), r.bundle("v1")), 1)
}

func TestTokenServiceWithoutOAuthIsAskedWithGet(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusMethodNotAllowed} {
		tokens := serve(t, func(w http.ResponseWriter, req *http.Request) {
			if req.Method == http.MethodPost {
				w.WriteHeader(status)
				return
			}
			private(giveToken)(w, req)
		})
		r := newRegistry(t)
		r.requireToken(fmt.Sprintf("Bearer realm=%q", byName(tokens.URL)))
		options := dockerLogin(t, fmt.Sprintf(`{"auths": {%q: {"username": "me", "password": "hunter2", "identitytoken": "id"}}}`, r.host))
		assert.Len(t, bundleFiles(t, newFetcher(t, options), r.bundle("v1")), 1, status)
	}
}

func TestIdentityTokenDoesNotFollowARedirect(t *testing.T) {
	other := newRegistry(t)
	tokens := serve(t, http.RedirectHandler(byName("http://"+other.host+"/token"), http.StatusTemporaryRedirect).ServeHTTP)
	r := newRegistry(t)
	r.requireToken(fmt.Sprintf("Bearer realm=%q", byName(tokens.URL)))
	options := dockerLogin(t, fmt.Sprintf(`{"auths": {%q: {"identitytoken": "id"}}}`, r.host))
	bundleFails(t, newFetcher(t, options), r.bundle("v1"), denied, "credentials never follow a redirect")
	assert.Empty(t, other.seen())
}

func TestTokenServiceFaults(t *testing.T) {
	r, f := newRegistry(t), newFetcher(t, Options{})
	source := r.bundle("v1")
	tokens := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"echo": "hunter2"}`) })
	r.requireToken(fmt.Sprintf("Bearer realm=%q", byName(tokens.URL)))
	assert.NotContains(t, bundleFails(t, f, source, outage, "gave no token").Message, "hunter2")

	r.requireToken(fmt.Sprintf("Bearer realm=%q", tokens.URL))
	bundleFails(t, f, imageSource(byName(source.Image.Ref)), badSetup, "private IP address")
}

func TestChallengesThatLeadToAToken(t *testing.T) {
	tokens := serve(t, giveToken)
	for what, challenge := range map[string]string{
		"another port of the registry's IP address": fmt.Sprintf("Bearer realm=%q", tokens.URL),
		"after another in one header":               fmt.Sprintf(`Basic realm="a", Bearer realm=%q`, byName(tokens.URL)),
		"before another in one header":              fmt.Sprintf(`Bearer realm=%q, Basic realm="a"`, byName(tokens.URL)),
	} {
		t.Run(what, func(t *testing.T) {
			r := newRegistry(t)
			r.requireToken(challenge)
			assert.Len(t, bundleFiles(t, newFetcher(t, Options{}), r.bundle("v1")), 1)
		})
	}
}

func TestRedirectToAPrivateAddressIsExplained(t *testing.T) {
	r, storage := newRegistry(t), newRegistry(t)
	source := imageSource(byName(r.bundle("v1").Image.Ref))
	r.answer("/blobs/", http.RedirectHandler("http://"+storage.host+"/blob", http.StatusFound).ServeHTTP)
	bundleFails(t, newFetcher(t, Options{}), source, badSetup, "private IP address")
}

func TestPort443IsTheSameHost(t *testing.T) {
	withoutProxy(t)
	r := newRegistry(t)
	r.bundle("v1")
	r.answer("/", private(func(w http.ResponseWriter, req *http.Request) {
		if req.Host == "example.com" {
			http.Redirect(w, req, "https://example.com:443"+req.URL.Path, http.StatusTemporaryRedirect)
			return
		}
		r.inner.ServeHTTP(w, req)
	}))
	address, caFile := serveTLS(t, r)
	options := dockerLogin(t, dockerJSON("example.com", "hunter2"))
	options.CAFile = caFile
	f := newFetcher(t, options)
	route(f, map[string]string{"example.com:443": address})
	assert.Len(t, bundleFiles(t, f, imageSource("example.com/team/app:v1")), 1)

	assert.True(t, covers("a.example:443", must(name.NewRepository("a.example/app"))))
	assert.True(t, covers("*.example", must(name.NewRepository("a.example:443/app"))))
	assert.Equal(t, "m.example/app:1", Mirrors{"a.example": "m.example"}.Rewrite("a.example:443/app:1"))
}

func testOtherLoginsAfterNotFound(t *testing.T, c cluster) {
	r, f := newRegistry(t), c.fetcher("global")
	source := r.bundle("v1")
	source.Image.PullSecret = "own"
	r.answer("/", func(w http.ResponseWriter, req *http.Request) {
		if _, password, _ := req.BasicAuth(); password == "outsider" {
			http.NotFound(w, req)
			return
		}
		private(r.inner.ServeHTTP)(w, req)
	})
	c.login("own", r.host, "outsider")
	c.login("global", r.host, "stale")
	bundleFails(t, f, source, notFound, "not found")
	c.login("global", r.host, "hunter2")
	assert.Len(t, bundleFiles(t, f, source), 1)
}

func TestPollWithATokenIsTwoHeads(t *testing.T) {
	var issued atomic.Int32
	tokens := serve(t, func(w http.ResponseWriter, req *http.Request) {
		issued.Add(1)
		giveToken(w, req)
	})
	r := newRegistry(t)
	have := r.push("latest", catalogLabels, tgz(file("configs/a.json", "1")))["digest"].(string)
	r.requireToken(fmt.Sprintf("Bearer realm=%q", byName(tokens.URL)))
	assert.Nil(t, must(newFetcher(t, Options{}).Catalog(t.Context(), r.source("latest"), have)))
	assert.Equal(t, []string{"HEAD manifests", "HEAD manifests"}, r.seen())
	assert.EqualValues(t, 1, issued.Load())
}

func TestNothingIsTriedTwice(t *testing.T) {
	tokens := serve(t, giveToken)
	for _, challenge := range []string{"", fmt.Sprintf("Bearer realm=%q", byName(tokens.URL))} {
		r := newRegistry(t)
		var failed atomic.Int32
		r.answer("/", func(w http.ResponseWriter, req *http.Request) {
			if challenge != "" && req.Header.Get("Authorization") == "" {
				w.Header().Set("WWW-Authenticate", challenge)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			failed.Add(1)
			http.Error(w, strings.Repeat("a long page ", 10_000), http.StatusBadGateway)
		})
		_, err := newFetcher(t, Options{}).Bundle(t.Context(), r.bundle("v1"), "")
		requireFault(t, err, outage, "502")
		assert.EqualValues(t, 1, failed.Load())
	}
}
