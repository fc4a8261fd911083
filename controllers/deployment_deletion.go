package controllers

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

// uninstall reports whether the finalizer can go.
func (p *pass) uninstall(ctx context.Context) (done bool) {
	p.uninstalling = true
	p.wanted.Drop(p.name)
	p.engine.Unreserve(p.name)
	inventory, err := p.inventoryToRemove(ctx)
	if err == nil {
		p.wait, err = p.engine.Uninstall(ctx, p.deployment, inventory, p.confirmPurge)
		p.reportKept(ctx, inventory)
	}
	if err == nil && p.wait.Message == "" {
		err = fault.API(p.store.Prune(ctx, p.name), "deleting the stored bundles")
	}
	if p.fail(err); err != nil || p.wait.Message != "" {
		return false
	}
	// If it will outlive our finalizer, status must first say that nothing is installed.
	outlives := len(p.deployment.Finalizers) > 1 && p.status.Inventory != nil
	p.status.Installed, p.status.Attempted, p.status.Inventory = nil, nil, nil
	return !outlives
}

// confirmPurge asks the API server whether Purge is still wanted. An Operator's
// edit counts before it has reached the BundleDeployment, as after a restart.
func (p *pass) confirmPurge(ctx context.Context) error {
	deployment := &v1alpha1.BundleDeployment{}
	if err := p.uncached.Get(ctx, client.ObjectKey{Name: p.name}, deployment); err != nil {
		return fault.API(err, "reading BundleDeployment %s", p.name)
	}
	if deployment.UID != p.deployment.UID || deployment.Spec.Uninstall != v1alpha1.UninstallPurge {
		return fault.ErrConflict
	}
	owner := operatorReference(deployment)
	if owner == nil {
		return nil
	}
	op := &v1alpha1.Operator{}
	if err := p.uncached.Get(ctx, client.ObjectKey{Name: owner.Name}, op); err != nil {
		return fault.API(client.IgnoreNotFound(err), "reading Operator %s", owner.Name)
	}
	if op.UID == owner.UID && op.Spec.Uninstall != v1alpha1.UninstallPurge {
		return fault.ErrConflict
	}
	return nil
}

// inventoryToRemove makes up for an inventory that went with a lost
// BundleDeployment, from the bundle that was stored for that one.
func (p *pass) inventoryToRemove(ctx context.Context) (*v1alpha1.Inventory, error) {
	if p.status.Inventory != nil {
		return p.status.Inventory, nil
	}
	inventory, digest := &v1alpha1.Inventory{Format: rollout.InventoryFormat}, release.InheritedDigest(p.deployment)
	if digest == "" {
		return inventory, nil
	}
	archive, err := p.store.Get(ctx, p.name, digest)
	if errors.Is(err, store.ErrNotFound) {
		return inventory, nil
	} else if err != nil {
		return nil, fault.API(err, "reading the stored bundle")
	}
	c, err := open(p.deployment.Spec.Source, digest, archive)
	if err != nil {
		return nil, err
	}
	m, err := p.engine.Render(ctx, p.name, release.New(p.deployment, c.bundle, digest, p.occupied()), c.bundle)
	if err == nil {
		m.Record(inventory)
	}
	return inventory, err
}
