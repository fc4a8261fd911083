// Package store keeps the manifests and bundles of each installation in Secrets, so that
// repair, rollback and uninstall need no registry and no catalog.
//
// Each is an Archive, cut into chunks of one Secret each. The Secrets have
// no ownerReference, since they must outlast a foreground deletion of their owner.
package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// The layout of a Secret. A later format must keep the name of the first chunk,
// the labels and the format annotation, so that this version can tell that it is later.
const (
	format = 1

	typePrefix = "waybill.dev/"
	dataKey    = "chunk"

	chunkSize = 768 << 10 // a Secret holds up to 1 MiB
)

// createTimeout is the API server's own for a request.
const createTimeout = time.Minute

// ErrNotFound says that a bundle is missing, partial or corrupt, and must be fetched again.
var ErrNotFound = errors.New("no intact copy of the bundle is stored")

// Store keeps bundles in one namespace. It needs get, list, create and delete on Secrets there.
type Store struct {
	client    client.Client
	namespace string
	// creating is held, by owner, while a chunk is being created.
	creating keymutex.KeyMutex
}

// New returns a Store. The client should be uncached.
func New(c client.Client, namespace string) *Store {
	return &Store{client: c, namespace: namespace, creating: keymutex.NewHashed(1024)}
}

// Put stores a bundle, in one request a chunk. It leaves an intact copy as it
// is, and replaces any other.
func (s *Store) Put(ctx context.Context, owner, digest string, a Archive) error {
	chunks := s.split(owner, digest, a)
	err := s.create(ctx, owner, chunks)
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	if _, err := s.Get(ctx, owner, digest); !errors.Is(err, ErrNotFound) {
		return err
	}
	for _, chunk := range chunks {
		if err := s.client.Delete(ctx, chunk); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting the damaged Secret %s/%s: %w", s.namespace, chunk.Name, err)
		}
	}
	return s.create(ctx, owner, chunks)
}

// create stops between two chunks when ctx ends. The server may store one whose
// request was cancelled, so a request that has been sent is waited for, also by Clear.
func (s *Store) create(ctx context.Context, owner string, chunks []*corev1.Secret) error {
	defer s.lock(owner)()
	for _, chunk := range chunks {
		if err := ctx.Err(); err != nil {
			return err
		}
		log.FromContext(ctx).Info("Storing a chunk", "secret", chunk.Name)
		request, cancel := context.WithTimeout(context.WithoutCancel(ctx), createTimeout)
		// The client decodes the answer into what it is given, which would write into the archive.
		err := s.client.Create(request, chunk.DeepCopy())
		cancel()
		if err != nil {
			return fmt.Errorf("storing the bundle in Secret %s/%s: %w", s.namespace, chunk.Name, err)
		}
	}
	return nil
}

func (s *Store) lock(owner string) (unlock func()) {
	s.creating.LockKey(owner)
	return func() { _ = s.creating.UnlockKey(owner) } // It never fails.
}

func (s *Store) split(owner, digest string, a Archive) []*corev1.Secret {
	parts, sum := slices.Collect(slices.Chunk(a, chunkSize)), checksum(a)
	chunks := make([]*corev1.Secret, len(parts))
	for i, part := range parts {
		chunks[i] = &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: s.namespace,
				Name:      chunkName(owner, digest, i),
				Labels:    map[string]string{v1alpha1.StoreOwnerKey: shortHash(owner), v1alpha1.StoreDigestKey: shortHash(digest)},
				Annotations: map[string]string{
					v1alpha1.StoreOwnerKey:           owner,
					v1alpha1.StoreDigestKey:          digest,
					v1alpha1.StoreFormatAnnotation:   strconv.Itoa(format),
					v1alpha1.StoreChunksAnnotation:   strconv.Itoa(len(parts)),
					v1alpha1.StoreChecksumAnnotation: sum,
				},
			},
			Type: corev1.SecretType(typePrefix + kindOf(digest)),
			Data: map[string][]byte{dataKey: part},
		}
	}
	return chunks
}

// Get returns a verified bundle. The error is ErrNotFound if there is none, and
// a fault with the reason UnknownFormat if a later version of Waybill stored it.
func (s *Store) Get(ctx context.Context, owner, digest string) (Archive, error) {
	first, err := s.chunk(ctx, owner, digest, 0)
	if err != nil {
		return nil, err
	}
	found := formatOf(first)
	if found > format {
		return nil, fault.Permanent(v1alpha1.ReasonUnknownFormat,
			"Secret %s/%s holds the bundle in format %d, and this version of Waybill reads up to format %d; "+
				"run the newer Waybill that wrote it", s.namespace, first.Name, found, format)
	}
	count, err := strconv.Atoi(first.Annotations[v1alpha1.StoreChunksAnnotation])
	if err != nil || found != format {
		return nil, ErrNotFound
	}
	parts := [][]byte{first.Data[dataKey]}
	for i := 1; i < count; i++ {
		chunk, err := s.chunk(ctx, owner, digest, i)
		if err != nil {
			return nil, err
		}
		parts = append(parts, chunk.Data[dataKey])
	}
	archive := bytes.Join(parts, nil)
	if checksum(archive) != first.Annotations[v1alpha1.StoreChecksumAnnotation] {
		return nil, ErrNotFound
	}
	return archive, nil
}

func (s *Store) chunk(ctx context.Context, owner, digest string, i int) (*corev1.Secret, error) {
	key, secret := client.ObjectKey{Namespace: s.namespace, Name: chunkName(owner, digest, i)}, &corev1.Secret{}
	switch err := s.client.Get(ctx, key, secret); {
	case apierrors.IsNotFound(err):
		return nil, ErrNotFound
	case err != nil:
		return nil, fmt.Errorf("reading the bundle from Secret %s: %w", key, err)
	}
	return secret, nil
}

// Clear deletes all that is stored for an owner, as far as Prune would. Cancel any Put for that owner first.
func (s *Store) Clear(ctx context.Context, owner string) error {
	defer s.lock(owner)()
	chunks, err := s.list(ctx, owner)
	if err != nil {
		return err
	}
	return s.Prune(ctx, chunks)
}

// Prune deletes an owner's chunks, but for those with the digests in keep, and those
// in a later format: only the release that wrote one knows what needs it. The chunks
// may come from a cache, since a list would cost the server a look at every other Secret.
func (s *Store) Prune(ctx context.Context, chunks []metav1.PartialObjectMetadata, keep ...string) error {
	spared := sets.New[string]()
	for _, digest := range keep {
		spared.Insert(shortHash(digest))
	}
	for _, chunk := range chunks {
		if formatOf(&chunk) > format {
			spared.Insert(chunk.Labels[v1alpha1.StoreDigestKey])
		}
	}
	for _, chunk := range chunks {
		if spared.Has(chunk.Labels[v1alpha1.StoreDigestKey]) {
			continue
		}
		log.FromContext(ctx).Info("Deleting a chunk that is not needed", "secret", chunk.Name)
		// If the request arrives late, the UID spares what the next leader has stored.
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: chunk.Name}}
		err := s.client.Delete(ctx, secret, client.Preconditions{UID: &chunk.UID})
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("deleting Secret %s/%s: %w", s.namespace, chunk.Name, err)
		}
	}
	return nil
}

// formatOf is 0 for a chunk whose annotation is missing or mangled.
func formatOf(chunk metav1.Object) int {
	found, _ := strconv.Atoi(chunk.GetAnnotations()[v1alpha1.StoreFormatAnnotation])
	return found
}

func chunkName(owner, digest string, i int) string {
	return fmt.Sprintf("%s-%s-%s-%d", kindOf(digest), shortHash(owner), shortHash(digest), i)
}

func kindOf(digest string) string {
	if strings.HasPrefix(digest, manifestPrefix) {
		return "manifest"
	}
	return "bundle"
}

func shortHash(text string) string { return checksum([]byte(text))[:24] }

func checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
