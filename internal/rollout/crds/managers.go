package crds

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	g := &guard{check: func(ctx context.Context) error { return c.checkUnchanged(ctx, ch.live) }}
	err := c.eachMetadata(ctx, ch.live, storage, func(resource *metav1.ObjectMeta) error {
		err := c.relabel(ctx, ch, resource, g)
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

func (c *Client) relabel(ctx context.Context, ch change, resource *metav1.ObjectMeta, g *guard) error {
	stored := ch.live.resource(ch.live.storage())
	client := c.metadata.Resource(stored).Namespace(resource.GetNamespace())
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		entries := slices.Clone(resource.ManagedFields)
		changed := false
		for i, entry := range entries {
			if !ch.wanted.has(strings.TrimPrefix(entry.APIVersion, stored.Group+"/")) {
				entries[i].APIVersion = stored.GroupVersion().String()
				changed = true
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
		err = g.write(ctx, func(ctx context.Context) error {
			_, err := client.Patch(ctx, resource.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
			return err
		})
		if apierrors.IsConflict(err) {
			current, err := c.getMetadata(ctx, stored, resource)
			if err != nil {
				return err
			}
			resource = current
		}
		return err
	})
}
