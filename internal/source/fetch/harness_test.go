package fetch

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

type files = map[string]string

// newFetcher returns a Fetcher that can connect to loopback addresses only.
func newFetcher(t testing.TB, options Options) *Fetcher {
	t.Helper()
	if options.CacheDir == "" {
		options.CacheDir = t.TempDir()
	}
	f, err := New(options)
	require.NoError(t, err)
	route(f, nil)
	t.Cleanup(f.network.transport.CloseIdleConnections)
	return f
}

// route makes addresses stand for loopback ones. No other is ever dialled.
func route(f *Fetcher, addresses map[string]string) {
	f.network.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if local, ok := addresses[address]; ok {
			address = local
		}
		if !IsLoopback(address) {
			return nil, &net.OpError{Op: "dial", Err: errors.New("not on loopback")}
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
}

var quiet = log.New(io.Discard, "", 0)

func serve(t testing.TB, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func serveBytes(t testing.TB, body []byte) v1alpha1.Source {
	return urlSource(serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }).URL)
}

// testRegistry is a real registry that records requests, and lets a test answer in its place.
type testRegistry struct {
	t     testing.TB
	host  string
	inner http.Handler

	mu        sync.Mutex
	requests  []string
	intercept http.HandlerFunc
}

func newRegistry(t testing.TB) *testRegistry {
	r := &testRegistry{t: t, inner: registry.New(registry.Logger(quiet))}
	r.host = serve(t, r.ServeHTTP).Listener.Addr().String()
	return r
}

func (r *testRegistry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	elements := strings.Split(req.URL.Path, "/")
	r.requests = append(r.requests, req.Method+" "+elements[len(elements)-2])
	intercept := r.intercept
	r.mu.Unlock()
	if intercept == nil {
		intercept = r.inner.ServeHTTP
	}
	intercept(w, req)
}

// answer handles the requests whose path contains part, in place of any earlier handler.
func (r *testRegistry) answer(part string, handler http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = func(w http.ResponseWriter, req *http.Request) {
		if handler != nil && strings.Contains(req.URL.Path, part) {
			handler(w, req)
		} else {
			r.inner.ServeHTTP(w, req)
		}
	}
}

func (r *testRegistry) recover() { r.answer("", nil) }

// seen returns the requests since the last call.
func (r *testRegistry) seen() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen := r.requests
	r.requests = nil
	return seen
}

func (r *testRegistry) upload(method, path, mediaType string, data []byte) map[string]any {
	req, answer := httptest.NewRequest(method, "/v2/team/app/"+path, bytes.NewReader(data)), httptest.NewRecorder()
	req.Header.Set("Content-Type", mediaType)
	r.inner.ServeHTTP(answer, req)
	require.Equal(r.t, http.StatusCreated, answer.Code, answer.Body.String())
	return map[string]any{"mediaType": mediaType, "digest": digestOf(data), "size": len(data)}
}

func (r *testRegistry) blob(data []byte) map[string]any {
	return r.upload(http.MethodPost, "blobs/uploads/?digest="+digestOf(data), "application/octet-stream", data)
}

func (r *testRegistry) manifest(tag, kind string, body map[string]any) map[string]any {
	body["schemaVersion"] = 2
	return r.upload(http.MethodPut, "manifests/"+tag, "application/vnd.oci.image."+kind+".v1+json", toJSON(body))
}

// push puts an image in the repository team/app, and returns its descriptor.
func (r *testRegistry) push(tag string, labels map[string]string, layers ...[]byte) map[string]any {
	var descriptors []any
	for _, layer := range layers {
		descriptors = append(descriptors, r.blob(layer))
	}
	config := r.blob(toJSON(map[string]any{"config": map[string]any{"Labels": labels}}))
	return r.manifest(tag, "manifest", map[string]any{"config": config, "layers": descriptors})
}

// bundle pushes a bundle whose one file holds its tag.
func (r *testRegistry) bundle(tag string) v1alpha1.Source {
	r.push(tag, nil, tgz(file("manifests/a.yaml", tag)))
	return r.source(tag)
}

func (r *testRegistry) source(tag string) v1alpha1.Source {
	return imageSource(r.host + "/team/app:" + tag)
}

var catalogLabels = map[string]string{ConfigsLabel: "/configs"}

func imageSource(ref string) v1alpha1.Source {
	return v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: ref}}
}

func urlSource(url string) v1alpha1.Source {
	return v1alpha1.Source{HTTP: &v1alpha1.HTTPSource{URL: url}}
}

func toJSON(value any) []byte { return must(json.Marshal(value)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type member struct {
	tar.Header
	content string
}

func file(name, content string) member {
	return member{tar.Header{Typeflag: tar.TypeReg, Name: name, Size: int64(len(content))}, content}
}

func special(typeflag byte, name, target string) member {
	return member{Header: tar.Header{Typeflag: typeflag, Name: name, Linkname: target}}
}

func tarball(members ...member) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, m := range members {
		must(0, archive.WriteHeader(&m.Header))
		must(io.WriteString(archive, m.content))
	}
	_ = archive.Close() // fails where a test has claimed a size and given no content
	return out.Bytes()
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	zipper := gzip.NewWriter(&out)
	must(zipper.Write(data))
	must(0, zipper.Close())
	return out.Bytes()
}

func tgz(members ...member) []byte { return gzipped(tarball(members...)) }

// read returns all files of content, and closes it.
func read(t testing.TB, content *Content) files {
	t.Helper()
	all := files{}
	require.NoError(t, fs.WalkDir(content.FS, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type() == fs.ModeIrregular {
			_, refusal := content.FS.Open(name)
			all[name] = errors.Unwrap(refusal).Error()
		} else if err == nil && !entry.IsDir() {
			all[name] = string(must(fs.ReadFile(content.FS, name)))
		}
		return err
	}))
	require.NoError(t, content.Close())
	return all
}

func bundleFiles(t testing.TB, f *Fetcher, source v1alpha1.Source) files {
	t.Helper()
	content, err := f.Bundle(t.Context(), source, "")
	require.NoError(t, err)
	return read(t, content)
}

func catalogFiles(t testing.TB, f *Fetcher, source v1alpha1.Source) files {
	t.Helper()
	content, err := f.Catalog(t.Context(), source, "")
	require.NoError(t, err)
	return read(t, content)
}

// verdict is a fault without its message.
type verdict struct {
	reason         string
	stalled, retry bool
}

var (
	outage     = verdict{v1alpha1.ReasonFetchFailed, false, true}
	badSetup   = verdict{v1alpha1.ReasonFetchFailed, true, true}
	notFound   = verdict{v1alpha1.ReasonSourceNotFound, true, true}
	denied     = verdict{v1alpha1.ReasonUnauthorized, true, true}
	badSource  = verdict{v1alpha1.ReasonInvalidSource, true, false}
	badCatalog = verdict{v1alpha1.ReasonInvalidCatalog, true, false}
	overLimit  = verdict{v1alpha1.ReasonLimitExceeded, true, false}
)

func requireFault(t testing.TB, err error, want verdict, words string) fault.Error {
	t.Helper()
	got := fault.As(err)
	require.NotNil(t, got, "error: %v", err)
	assert.Equal(t, want, verdict{got.Reason, got.Stalled, got.Retry}, got.Message)
	assert.Contains(t, got.Message, words)
	return *got
}

// bundleFails also checks that a second try fails in the same words.
func bundleFails(t testing.TB, f *Fetcher, source v1alpha1.Source, want verdict, words string) fault.Error {
	t.Helper()
	_, first := f.Bundle(t.Context(), source, "")
	_, second := f.Bundle(t.Context(), source, "")
	got := requireFault(t, first, want, words)
	assert.EqualError(t, second, got.Message)
	return got
}
