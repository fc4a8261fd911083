package store_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/source/store"
	"github.com/waybill-dev/waybill/test/controlplane"
)

var (
	cluster  client.Client
	requests atomic.Int32 // for Secrets
)

type counter struct{ http.RoundTripper }

func (c counter) RoundTrip(req *http.Request) (*http.Response, error) {
	if strings.Contains(req.URL.Path, "/secrets") {
		requests.Add(1)
	}
	return c.RoundTripper.RoundTrip(req)
}

func TestMain(m *testing.M) {
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, _ error) {
	plane, err := controlplane.Start(context.Background(), controlplane.Options{NoCRDs: true})
	if err != nil {
		return 0, err
	}
	config := rest.CopyConfig(plane.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counter{next} })
	if cluster, err = client.New(config, client.Options{}); err == nil {
		code = m.Run()
	}
	return code, errors.Join(err, plane.Stop())
}

func newStore(t *testing.T) (_ *store.Store, namespace string) {
	created := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "store-"}}
	require.NoError(t, cluster.Create(t.Context(), created))
	return store.New(cluster, created.Name), created.Name
}

func secrets(t *testing.T, namespace string) []corev1.Secret {
	var list corev1.SecretList
	require.NoError(t, cluster.List(t.Context(), &list, client.InNamespace(namespace)))
	return list.Items
}

// pack returns a bundle that compresses to about size.
func pack(t *testing.T, size int) store.Archive {
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	archive, err := store.Pack(fstest.MapFS{"manifests/noise": {Data: noise}})
	require.NoError(t, err)
	return archive
}

func requireStored(t *testing.T, s *store.Store, owner, digest string, want store.Archive) {
	t.Helper()
	got, err := s.Get(t.Context(), owner, digest)
	require.NoError(t, err)
	require.True(t, string(want) == string(got), "the archive differs")
}

func TestPack(t *testing.T) {
	text := strings.Repeat("description: the same again\n", 10_000)
	source := fstest.MapFS{"manifests/a.yaml": {Data: []byte(text)}, "metadata/é": {}, "link": {Mode: fs.ModeSymlink}}
	archive, err := store.Pack(source)
	require.NoError(t, err)
	assert.Less(t, len(archive), len(text)/20)

	files, err := archive.Files()
	require.NoError(t, err)
	require.NoError(t, fstest.TestFS(files, "manifests/a.yaml", "metadata/é"))
	data, err := fs.ReadFile(files, "manifests/a.yaml")
	require.NoError(t, err)
	assert.Equal(t, text, string(data))
	_, err = fs.Stat(files, "link")
	require.ErrorIs(t, err, fs.ErrNotExist)

	for range 3 {
		again, err := store.Pack(files)
		require.NoError(t, err)
		assert.Equal(t, archive, again)
	}
}

func TestPackRefusesTooMuch(t *testing.T) {
	mebibyte, files := &fstest.MapFile{Data: make([]byte, 1<<20)}, fstest.MapFS{}
	for i := range 64 {
		files[fmt.Sprint("manifests/", i)] = mebibyte
	}
	_, err := store.Pack(files)
	require.NoError(t, err)

	files["tests/more"] = &fstest.MapFile{Data: []byte("x")}
	_, err = store.Pack(files)
	assert.Equal(t, fault.Permanent(v1alpha1.ReasonLimitExceeded, "the bundle's files exceed the limit of 64 MiB in all"), fault.As(err))
}

func TestSmallBundleTakesOneRequest(t *testing.T) {
	s, namespace := newStore(t)
	owner, archive := strings.Repeat("long.", 50)+"end", pack(t, 100)
	_, err := s.Get(t.Context(), owner, "sha256:a")
	require.ErrorIs(t, err, store.ErrNotFound)

	requests.Store(0)
	require.NoError(t, s.Put(t.Context(), owner, "sha256:a", archive))
	assert.EqualValues(t, 1, requests.Swap(0))
	requireStored(t, s, owner, "sha256:a", archive)
	assert.EqualValues(t, 1, requests.Load())

	before := secrets(t, namespace)
	require.NoError(t, s.Put(t.Context(), owner, "sha256:a", archive))
	assert.Equal(t, before, secrets(t, namespace))
}

func TestDamageIsNoticedAndMended(t *testing.T) {
	archive := pack(t, 1600<<10)
	edit := func(change func(*corev1.Secret)) func(*corev1.Secret) error {
		return func(chunk *corev1.Secret) error {
			change(chunk)
			return cluster.Update(t.Context(), chunk)
		}
	}
	remove := func(chunk *corev1.Secret) error { return cluster.Delete(t.Context(), chunk) }
	for name, c := range map[string]struct {
		chunk  int
		damage func(*corev1.Secret) error
	}{
		"first chunk gone": {0, remove},
		"last chunk gone":  {2, remove},
		"one bit":          {1, edit(func(s *corev1.Secret) { s.Data["chunk"][7] ^= 1 })},
		"no data":          {0, edit(func(s *corev1.Secret) { s.Data = nil })},
		"no annotations":   {0, edit(func(s *corev1.Secret) { s.Annotations = nil })},
		"wild count":       {0, edit(func(s *corev1.Secret) { s.Annotations["store.waybill.dev/chunks"] = "999999999" })},
	} {
		t.Run(name, func(t *testing.T) {
			s, namespace := newStore(t)
			require.NoError(t, s.Put(t.Context(), "a", "sha256:a", archive))
			chunks := secrets(t, namespace)
			require.Len(t, chunks, 3)

			require.NoError(t, c.damage(&chunks[c.chunk]))
			_, err := s.Get(t.Context(), "a", "sha256:a")
			require.ErrorIs(t, err, store.ErrNotFound)

			require.NoError(t, s.Put(t.Context(), "a", "sha256:a", archive))
			requireStored(t, s, "a", "sha256:a", archive)
		})
	}
}

func TestLaterFormatIsLeftAlone(t *testing.T) {
	s, namespace := newStore(t)
	require.NoError(t, s.Put(t.Context(), "a", "sha256:a", pack(t, 10)))
	later := secrets(t, namespace)
	later[0].Annotations["store.waybill.dev/format"] = "2"
	require.NoError(t, cluster.Update(t.Context(), &later[0]))

	_, err := s.Get(t.Context(), "a", "sha256:a")
	for _, err := range []error{err, s.Put(t.Context(), "a", "sha256:a", pack(t, 10))} {
		require.NotNil(t, fault.As(err))
		assert.Equal(t, v1alpha1.ReasonUnknownFormat, fault.As(err).Reason)
	}
	require.NoError(t, s.Put(t.Context(), "a", "sha256:b", pack(t, 10)))
	require.NoError(t, s.Clear(t.Context(), "a"))
	assert.Equal(t, later, secrets(t, namespace))
}

func TestPrune(t *testing.T) {
	s, namespace := newStore(t)
	archive := pack(t, 10)
	require.NoError(t, cluster.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "unrelated"}}))
	for _, owner := range []string{"a", "b"} {
		for _, digest := range []string{"1", "2", "3"} {
			require.NoError(t, s.Put(t.Context(), owner, digest, archive))
		}
	}

	chunks := chunksOf(t, namespace, "a")
	requests.Store(0)
	require.NoError(t, s.Prune(t.Context(), chunks, "1", "3", ""))
	assert.EqualValues(t, 1, requests.Load())
	assert.Len(t, secrets(t, namespace), 6)
	requireStored(t, s, "a", "1", archive)
	requireStored(t, s, "a", "3", archive)
	requireStored(t, s, "b", "2", archive)

	require.NoError(t, s.Clear(t.Context(), "b"))
	assert.Len(t, secrets(t, namespace), 3)
}

func chunksOf(t *testing.T, namespace, owner string) (chunks []metav1.PartialObjectMetadata) {
	t.Helper()
	for _, secret := range secrets(t, namespace) {
		if secret.Annotations[v1alpha1.StoreOwnerKey] == owner {
			chunks = append(chunks, metav1.PartialObjectMetadata{ObjectMeta: secret.ObjectMeta})
		}
	}
	return chunks
}

func TestLatePruneSparesWhatWasStoredSince(t *testing.T) {
	s, namespace := newStore(t)
	archive := pack(t, 10)
	require.NoError(t, s.Put(t.Context(), "a", "1", archive))
	require.NoError(t, s.Put(t.Context(), "a", "2", archive))
	seen := chunksOf(t, namespace, "a")
	require.NoError(t, s.Clear(t.Context(), "a"))
	require.NoError(t, s.Put(t.Context(), "a", "1", archive))
	require.NoError(t, s.Put(t.Context(), "a", "3", archive))

	require.NoError(t, s.Prune(t.Context(), seen))
	requireStored(t, s, "a", "1", archive)
	requireStored(t, s, "a", "3", archive)
}

// slowCreates lets something happen while a create is on its way.
type slowCreates struct {
	client.Client
	meanwhile func()
}

func (c slowCreates) Create(ctx context.Context, obj client.Object, options ...client.CreateOption) error {
	c.meanwhile()
	return c.Client.Create(context.WithoutCancel(ctx), obj, options...)
}

func TestClearWaitsForAChunkThatIsOnItsWay(t *testing.T) {
	_, namespace := newStore(t)
	ctx, cancel := context.WithCancel(t.Context())
	cleared := make(chan error, 1)
	var s *store.Store
	s = store.New(slowCreates{cluster, func() {
		cancel()
		go func() { cleared <- s.Clear(t.Context(), "a") }()
		for range 10 { // Clear would need no more round trips.
			assert.Empty(t, secrets(t, namespace))
		}
	}}, namespace)

	require.ErrorIs(t, s.Put(ctx, "a", "1", pack(t, 1<<20)), context.Canceled)
	require.NoError(t, <-cleared)
	assert.Empty(t, secrets(t, namespace))
}

// Clusters hold Secrets like these for years. The file must never be made anew.
func TestFormat1KeepsOpening(t *testing.T) {
	s, namespace := newStore(t)
	text, err := os.ReadFile("testdata/format1.yaml")
	require.NoError(t, err)
	var list corev1.SecretList
	require.NoError(t, yaml.UnmarshalStrict(text, &list))
	for _, secret := range list.Items {
		secret.Namespace = namespace
		require.NoError(t, cluster.Create(t.Context(), &secret))
	}

	require.NoError(t, s.Prune(t.Context(), chunksOf(t, namespace, "widgets"), "sha256:0123"))
	archive, err := s.Get(t.Context(), "widgets", "sha256:0123")
	require.NoError(t, err)
	files, err := archive.Files()
	require.NoError(t, err)
	data, err := fs.ReadFile(files, "manifests/account.yaml")
	require.NoError(t, err)
	assert.Equal(t, "kind: ServiceAccount\n", string(data))

	require.NoError(t, s.Clear(t.Context(), "widgets"))
	assert.Empty(t, secrets(t, namespace))
}
