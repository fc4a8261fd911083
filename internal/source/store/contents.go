package store

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// ContentsOf takes the metadata of one owner's Secrets. It returns each digest of which there is
// a chunk, and says whether all are there. What a later release of Waybill stored is left out.
func ContentsOf(chunks []metav1.PartialObjectMetadata) map[string]bool {
	contents, found := map[string]bool{}, map[string]int{}
	for i := range chunks {
		if chunk := &chunks[i]; formatOf(chunk) <= format {
			digest := chunk.Annotations[v1alpha1.StoreDigestKey]
			found[digest]++
			contents[digest] = strconv.Itoa(found[digest]) == chunk.Annotations[v1alpha1.StoreChunksAnnotation]
		}
	}
	return contents
}

func (s *Store) list(ctx context.Context, owner string) ([]metav1.PartialObjectMetadata, error) {
	chunks := &metav1.PartialObjectMetadataList{}
	chunks.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	if err := s.client.List(ctx, chunks, client.InNamespace(s.namespace), client.MatchingLabels{v1alpha1.StoreOwnerKey: shortHash(owner)}); err != nil {
		return nil, fmt.Errorf("listing what is stored for %s: %w", owner, err)
	}
	return chunks.Items, nil
}
