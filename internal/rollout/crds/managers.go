package crds

import (
	"context"
	"encoding/json"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
)

// relabelManagers moves the managedFields entries of the versions that a change
// drops to the storage version. An API server that meets an unknown version
// there can refuse every later server-side apply to the resource.
//
// No data depends on it, so a webhook that fails or refuses holds nothing up.
func (c *Client) relabelManagers(ctx context.Context, ch change) error {
	storage := ch.live.storage()
	if !ch.dropsVersion() || !ch.live.serves(storage) || !ch.wanted.has(storage) {
		return nil
	}
	if len(ch.live.outdated()) > 0 && !ch.live.converts() {
		// A write is also a migration.
		if findings, err := c.compare(ctx, ch.live, migrationComparisons(ch.live, ch.live)); err != nil || len(findings) > 0 {
			return err
		}
	}
	err := c.each(ctx, ch.live, storage, func(resource *unstructured.Unstructured) error {
		err := c.relabel(ctx, ch, resource)
		if refused(err) {
			return nil
		}
		return writeError(ch.live, resource, err)
	})
	if webhookFailed(err) {
		return nil
	}
	return err
}

func (c *Client) relabel(ctx context.Context, ch change, resource *unstructured.Unstructured) error {
	stored := ch.live.resource(ch.live.storage())
	client := c.resources.Resource(stored).Namespace(resource.GetNamespace())
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		entries, changed := resource.GetManagedFields(), false
		for i, entry := range entries {
			if !ch.wanted.has(strings.TrimPrefix(entry.APIVersion, stored.Group+"/")) {
				entries[i].APIVersion, changed = stored.GroupVersion().String(), true
			}
		}
		if !changed {
			return nil
		}
		patch, err := json.Marshal(metav1.PartialObjectMetadata{
			ObjectMeta: metav1.ObjectMeta{ResourceVersion: resource.GetResourceVersion(), ManagedFields: entries},
		})
		if err != nil {
			return err
		}
		_, err = client.Patch(ctx, resource.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		if apierrors.IsConflict(err) {
			current, err := client.Get(ctx, resource.GetName(), metav1.GetOptions{})
			if err != nil {
				return err
			}
			resource = current
		}
		return err
	})
}
