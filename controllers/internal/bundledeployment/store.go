package bundledeployment

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/source/store"
)

// releases are those that must be stored: the installed one and the target.
func (c *reconciliation) releases() []*v1alpha1.Release {
	return slices.DeleteFunc([]*v1alpha1.Release{c.bd.Status.Installed, release.Target(c.bd)}, func(r *v1alpha1.Release) bool { return r == nil })
}

// needed are the digests of their bundles and manifests.
func (c *reconciliation) needed() (digests []string) {
	for _, r := range c.releases() {
		digests = append(digests, r.Digest, r.Manifest)
	}
	return digests
}

// chunks reads from the cache. Restore asks the API server, and what Sweep misses
// brings another reconcile, so a cache that is behind costs only requests.
func (c *reconciliation) chunks(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
	chunks := &metav1.PartialObjectMetadataList{}
	chunks.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	err := c.cache.List(ctx, chunks, client.MatchingFields{byInstallation: release.Installation(c.bd)})
	return chunks.Items, err
}

func (c *reconciliation) observeStore(ctx context.Context) error {
	chunks, err := c.chunks(ctx)
	if err != nil || c.bd.Status.Inventory == nil {
		return err
	}
	contents, needed := store.ContentsOf(chunks), c.needed()
	stored := &c.facts.Stored
	stored.Missing = slices.DeleteFunc(slices.Clone(needed), func(digest string) bool { return contents[digest] })
	stored.Surplus = len(c.bd.Status.Inventory.Stored) > 1
	for digest := range contents {
		stored.Surplus = stored.Surplus || !slices.Contains(needed, digest)
	}
	return nil
}

func (c *reconciliation) restore(ctx context.Context) error {
	var errs []error
	for i, r := range c.releases() {
		bd, of := c.bd.DeepCopy(), r.DeepCopy()
		manifest, err := background.Run(ctx, c.scope, background.Job[string]{
			Pool: background.Pulls, Name: fmt.Sprint("restore ", i), Key: fmt.Sprint(of.Hash, of.Digest, of.Manifest, c.facts.Stored.Missing),
			Work: func(ctx context.Context) (string, error) { return c.Preparer.Restore(ctx, bd, of) },
		})
		if err == nil {
			r.Manifest = manifest
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (c *reconciliation) sweep(ctx context.Context) error {
	chunks, err := c.chunks(ctx)
	if err == nil {
		err = c.Preparer.Store.Prune(ctx, chunks, c.needed()...)
	}
	if err != nil {
		return fault.API(err, "deleting what is stored of earlier releases")
	}
	c.bd.Status.Inventory.Stored = []string{c.bd.Status.Installed.Digest}
	return nil
}
