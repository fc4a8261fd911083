package bundledeployment

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/source/store"
)

func (c *reconciliation) uninstall(ctx context.Context) release.Result {
	owner, bd := release.Installation(c.bd), c.bd.DeepCopy()
	inventory, err := c.inventoryToRemove(ctx)
	if err != nil {
		return release.Result{Err: err}
	}
	wait, err := c.Engine.Uninstall(ctx, c.scope, bd, inventory, func(ctx context.Context) error { return c.confirmPurge(ctx, bd) })
	c.warnOfKept(ctx, inventory)
	if err == nil && wait.Message == "" {
		c.scope.End() // A job of an earlier reconcile may still be storing a release.
		err = fault.API(c.Preparer.Store.Clear(ctx, owner), "deleting the stored releases")
	}
	return c.await(ctx, wait, err)
}

// confirmPurge asks the API server whether Purge is still wanted for bd. An Operator's
// edit counts before it has reached the BundleDeployment, as after a restart.
func (r *Reconciler) confirmPurge(ctx context.Context, bd *v1alpha1.BundleDeployment) error {
	current := &v1alpha1.BundleDeployment{}
	if err := r.APIReader.Get(ctx, client.ObjectKeyFromObject(bd), current); err != nil {
		return fault.API(err, "reading BundleDeployment %s", bd.Name)
	}
	if current.UID != bd.UID || current.Spec.Uninstall != v1alpha1.UninstallPurge {
		return fault.ErrConflict
	}
	owner := release.OperatorReference(current)
	if owner == nil {
		return nil
	}
	op := &v1alpha1.Operator{}
	if err := r.APIReader.Get(ctx, client.ObjectKey{Name: owner.Name}, op); err != nil {
		return fault.API(client.IgnoreNotFound(err), "reading Operator %s", owner.Name)
	}
	if op.UID == owner.UID && op.Spec.Uninstall != v1alpha1.UninstallPurge {
		return fault.ErrConflict
	}
	return nil
}

// inventoryToRemove makes up for an inventory that went with a lost
// BundleDeployment, from the manifests that were stored for that one, or else from its bundle.
func (c *reconciliation) inventoryToRemove(ctx context.Context) (*v1alpha1.Inventory, error) {
	if c.bd.Status.Inventory != nil {
		return c.bd.Status.Inventory, nil
	}
	owner, inventory := release.Installation(c.bd), rollout.InventoryForRollout(c.bd)
	manifests, err := c.Preparer.Inherited(ctx, owner)
	for _, m := range manifests {
		m.Record(inventory)
	}
	digest := release.InheritedDigest(c.bd)
	if err != nil || len(manifests) > 0 || digest == "" {
		return inventory, err
	}
	archive, err := c.Preparer.Store.Get(ctx, owner, digest)
	if errors.Is(err, store.ErrNotFound) {
		return inventory, nil
	} else if err != nil {
		return nil, fault.API(err, "reading the stored bundle")
	}
	b, err := c.Preparer.Loader.Open(ctx, c.bd.Spec.Source, digest, archive)
	if err != nil {
		return nil, err
	}
	parsed, done, err := b.Parse(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	lost := release.New(c.bd, parsed, digest, c.Engine.Occupied(ctx, owner))
	m, err := c.Engine.Render(ctx, owner, lost, parsed, rollout.RenderOptions{Accepted: true})
	if err != nil {
		return nil, err
	}
	return m.Inventory(), nil
}
