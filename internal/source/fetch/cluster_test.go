package fetch

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
)

// cluster is a namespace of one test's own.
type cluster struct {
	t         *testing.T
	client    client.Client
	namespace string
}

func TestWithCluster(t *testing.T) {
	plane, err := controlplane.Start(t.Context(), controlplane.Options{NoCRDs: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	c := must(client.New(plane.Config, client.Options{}))

	for namespace, test := range map[string]func(*testing.T, cluster){
		"pull-secret":   testPullSecret,
		"global-secret": testGlobalPullSecret,
		"token-service": testTokenService,
		"next-login":    testOtherLoginsAfterNotFound,
		"hidden":        testHiddenRepository,
		"redirects":     testCredentialsStayWithTheirHost,
		"auth-secret":   testAuthSecret,
		"configmaps":    testConfigMaps,
	} {
		t.Run(namespace, func(t *testing.T) {
			require.NoError(t, c.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
			test(t, cluster{t, c, namespace})
		})
	}
}

func (c cluster) fetcher(globalPullSecret string) *Fetcher {
	return newFetcher(c.t, Options{Reader: c.client, Namespace: c.namespace, GlobalPullSecret: globalPullSecret})
}

func (c cluster) put(name string, object client.Object) {
	object.SetNamespace(c.namespace)
	object.SetName(name)
	require.NoError(c.t, client.IgnoreNotFound(c.client.Delete(c.t.Context(), object)))
	require.NoError(c.t, c.client.Create(c.t.Context(), object))
}

func (c cluster) login(name, host, password string) {
	c.put(name, &corev1.Secret{StringData: files{corev1.DockerConfigJsonKey: dockerJSON(host, password)}})
}

func dockerJSON(host, password string) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, strings.TrimPrefix(basic("me", password), "Basic "))
}

// private lets in me with the password hunter2, and echoes what anyone else sent.
func private(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if _, password, _ := req.BasicAuth(); password != "hunter2" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "wrong password "+password, http.StatusUnauthorized)
			return
		}
		next(w, req)
	}
}

func testPullSecret(t *testing.T, c cluster) {
	r, f := newRegistry(t), c.fetcher("")
	source := r.bundle("v1")
	r.answer("/", private(r.inner.ServeHTTP))
	bundleFails(t, f, source, denied, "set pullSecret")

	source.Image.PullSecret = "login"
	bundleFails(t, f, source, denied, "Secret pull-secret/login does not exist")
	c.put("login", &corev1.Secret{StringData: files{"password": "hunter2"}})
	bundleFails(t, f, source, denied, "has no valid .dockerconfigjson")
	c.login("login", "other.example", "hunter2")
	bundleFails(t, f, source, denied, "has no entry for "+r.host)
	c.login("login", r.host, "swordfish")
	assert.NotContains(t, bundleFails(t, f, source, denied, "refused the credentials in Secret pull-secret/login").Message, "swordfish")

	c.login("login", r.host, "hunter2")
	content := must(f.Bundle(t.Context(), source, ""))
	assert.Len(t, read(t, content), 1, "a corrected secret works at once")

	c.login("login", r.host, "swordfish")
	bundleFails(t, f, source, denied, "refused")
	bundleFails(t, f, r.source("v1"), denied, "set pullSecret")
	bundleFails(t, f, imageSource(r.host+"/team/app@"+content.Digest), denied, "set pullSecret")
}

func testGlobalPullSecret(t *testing.T, c cluster) {
	r, f := newRegistry(t), c.fetcher("global")
	source := r.bundle("v1")
	assert.Len(t, bundleFiles(t, f, source), 1, "a public image needs no secret to exist")

	r.answer("/", private(r.inner.ServeHTTP))
	c.login("global", r.host, "hunter2")
	assert.Len(t, bundleFiles(t, f, source), 1)
	c.login("own", r.host, "stale")
	source.Image.PullSecret = "own"
	assert.Len(t, bundleFiles(t, f, source), 1)

	source.Image.Ref += "-missing"
	bundleFails(t, f, source, notFound, "not found")
}

func testTokenService(t *testing.T, c cluster) {
	tokens := serve(t, func(w http.ResponseWriter, req *http.Request) {
		assert.Equal(t, "repository:team/app:pull", req.FormValue("scope"))
		assert.Equal(t, "a, b", req.FormValue("service"))
		switch _, password, named := req.BasicAuth(); {
		case password == "hunter2" || req.PostFormValue("refresh_token") == "identity":
			_, _ = io.WriteString(w, `{"access_token": "member"}`)
		case named:
			w.WriteHeader(http.StatusUnauthorized)
		default:
			_, _ = io.WriteString(w, `{"token": "stranger"}`)
		}
	})
	r, f := newRegistry(t), c.fetcher("login")
	public, secret := r.bundle("public"), r.bundle("secret")
	r.answer("/", func(w http.ResponseWriter, req *http.Request) {
		token := req.Header.Get("Authorization")
		if token == "Bearer member" || token == "Bearer stranger" && !strings.HasSuffix(req.URL.Path, "secret") {
			r.inner.ServeHTTP(w, req)
			return
		}
		w.Header().Add("WWW-Authenticate", `Basic realm="test"`)
		w.Header().Add("WWW-Authenticate", `Bearer realm="`+byName(tokens.URL)+`",service="a, b"`)
		w.WriteHeader(http.StatusUnauthorized)
	})

	c.login("login", r.host, "stale")
	assert.Len(t, bundleFiles(t, f, public), 1, "a stale password does not block a public image")
	bundleFails(t, f, secret, denied, "refused the credentials")
	c.login("login", r.host, "hunter2")
	assert.Len(t, bundleFiles(t, f, secret), 1)
	c.put("login", &corev1.Secret{StringData: files{corev1.DockerConfigKey: `{"` + r.host + `": {"identitytoken": "identity"}}`}})
	assert.Len(t, bundleFiles(t, f, secret), 1)
}

func testHiddenRepository(t *testing.T, c cluster) {
	r := newRegistry(t)
	source := r.bundle("v1")
	r.answer("/", func(w http.ResponseWriter, req *http.Request) {
		if _, _, named := req.BasicAuth(); named || req.URL.Path == "/v2/" {
			private(r.inner.ServeHTTP)(w, req)
		} else {
			http.NotFound(w, req)
		}
	})
	c.login("login", r.host, "hunter2")
	assert.Len(t, bundleFiles(t, c.fetcher("login"), source), 1)
}

func testCredentialsStayWithTheirHost(t *testing.T, c cluster) {
	r, f := newRegistry(t), c.fetcher("login")
	source := r.bundle("v1")
	// The same address with another port is another server.
	storage := serve(t, func(w http.ResponseWriter, req *http.Request) {
		assert.Empty(t, req.Header.Get("Authorization"))
		assert.Empty(t, req.Header.Get("Referer"))
		if req.FormValue("signature") == "expired" {
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+req.Host+`/v2/"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.inner.ServeHTTP(w, req)
	})
	redirectBlobs := func(signature string) {
		r.answer("/", private(func(w http.ResponseWriter, req *http.Request) {
			if strings.Contains(req.URL.Path, "/blobs/") {
				http.Redirect(w, req, storage.URL+req.URL.Path+"?signature="+signature, http.StatusTemporaryRedirect)
				return
			}
			r.inner.ServeHTTP(w, req)
		}))
	}
	c.login("login", r.host, "hunter2")
	redirectBlobs("expired")
	assert.NotContains(t, bundleFails(t, f, source, denied, "credentials never follow a redirect").Message, "signature")
	redirectBlobs("valid")
	assert.Len(t, bundleFiles(t, f, source), 1)

	c.put("basic", &corev1.Secret{StringData: files{"username": "me", "password": "hunter2"}})
	download := urlSource("http://" + r.host + "/v2/team/app/blobs/" + digestOf(tgz(file("manifests/a.yaml", "v1"))))
	download.HTTP.AuthSecret = "basic"
	assert.Len(t, bundleFiles(t, f, download), 1)
	redirectBlobs("expired")
	bundleFails(t, f, download, denied, "use the final URL")
}

func testAuthSecret(t *testing.T, c cluster) {
	server := serve(t, func(w http.ResponseWriter, req *http.Request) {
		switch {
		case req.URL.Path == "/old":
			http.Redirect(w, req, "/new", http.StatusMovedPermanently)
		case req.Header.Get("Authorization") == "Bearer hunter2":
			_, _ = io.WriteString(w, "kind: A")
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	})
	f, source := c.fetcher(""), urlSource(server.URL+"/old")
	bundleFails(t, f, source, denied, "set authSecret")
	source.HTTP.AuthSecret = "web"
	bundleFails(t, f, source, denied, "Secret auth-secret/web does not exist")
	c.put("web", &corev1.Secret{StringData: files{"key": "hunter2"}})
	bundleFails(t, f, source, denied, "needs the keys username and password, or a token")
	c.put("web", &corev1.Secret{StringData: files{"token": "hunter2\n"}})
	assert.Len(t, bundleFiles(t, f, source), 1)
	c.put("web", &corev1.Secret{StringData: files{"token": "swordfish"}})
	bundleFails(t, f, source, denied, "refused the credentials in Secret auth-secret/web")

	assert.NotContains(t, bundleFails(t, f, urlSource("https://me:hunter2@localhost"), badSource, "authSecret").Message, "hunter2")
}

func testConfigMaps(t *testing.T, c cluster) {
	f := c.fetcher("")
	source := v1alpha1.Source{ConfigMaps: []v1alpha1.ConfigMapSource{{Name: "a", Path: "/manifests/"}, {Name: "b"}}}
	c.put("a", &corev1.ConfigMap{Data: files{"a.yaml": "a"}, BinaryData: map[string][]byte{"b.yaml": {0xff}}})
	bundleFails(t, f, source, notFound, "ConfigMap configmaps/b does not exist")

	c.put("b", &corev1.ConfigMap{Data: files{"top": "1"}})
	content := must(f.Catalog(t.Context(), source, ""))
	assert.Equal(t, files{"manifests/a.yaml": "a", "manifests/b.yaml": "\xff", "top": "1"}, read(t, content))
	source.ConfigMaps[0], source.ConfigMaps[1] = source.ConfigMaps[1], source.ConfigMaps[0]
	assert.Nil(t, must(f.Catalog(t.Context(), source, content.Digest)), "the order does not matter")

	c.put("b", &corev1.ConfigMap{Data: files{"top": "2"}})
	assert.Equal(t, "2", read(t, must(f.Catalog(t.Context(), source, content.Digest)))["top"])
	_, err := f.Bundle(t.Context(), source, content.Digest)
	requireFault(t, err, notFound, "no longer holds")

	c.put("b", &corev1.ConfigMap{Data: files{"manifests": ""}})
	bundleFails(t, f, source, badSource, "collides")
	source.ConfigMaps[0].Path = "../up"
	bundleFails(t, f, source, badSource, "leads out of its folder")
	bundleFails(t, newFetcher(t, Options{}), v1alpha1.Source{ConfigMaps: source.ConfigMaps[1:]}, badSource, "without a cluster")
}

func TestUserKeychain(t *testing.T) {
	r, dir := newRegistry(t), t.TempDir()
	source := r.bundle("v1")
	r.answer("/", private(r.inner.ServeHTTP))
	t.Setenv("DOCKER_CONFIG", dir)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(dockerJSON(r.host, "hunter2")), 0o600))

	bundleFails(t, newFetcher(t, Options{}), source, denied, "set pullSecret")
	assert.Len(t, bundleFiles(t, newFetcher(t, Options{UserKeychain: true}), source), 1)
}

func TestWhichEntryCoversARepository(t *testing.T) {
	for _, c := range []struct {
		key, repository string
		want            bool
	}{
		{"a.example", "a.example/team/app", true},
		{"https://A.example/v2/", "a.example/app", true},
		{"https://index.docker.io/v1/", "team/app", true},
		{"a.example/team", "a.example/team/app", true},
		{"*.a.example", "eu.a.example/app", true},
		{"[::1]:5000", "[::1]:5000/app", true},
		{"a.example/team", "a.example/teamwork/app", false},
		{"a.example", "a.example:5000/app", false},
		{"a.example", "eu.a.example/app", false},
		{"*.example", "eu.a.example/app", false},
		{"a.*", "a.example:5000/app", false},
	} {
		assert.Equal(t, c.want, covers(c.key, must(name.NewRepository(c.repository))), "%s for %s", c.key, c.repository)
	}
}
