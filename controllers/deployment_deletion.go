package controllers

import (
	"context"
	"errors"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/store"
)

// uninstall reports whether the finalizer can go.
func (p *pass) uninstall(ctx context.Context) (done bool) {
	p.uninstalling = true
	p.wanted.Drop(p.name)
	p.engine.Unreserve(p.name)
	inventory, err := p.inventoryToRemove(ctx)
	if err == nil {
		p.wait, err = p.engine.Uninstall(ctx, p.deployment, inventory)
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

// inventoryToRemove makes up for an inventory that went with a lost
// BundleDeployment, from the bundle that was stored for that one.
func (p *pass) inventoryToRemove(ctx context.Context) (*v1alpha1.Inventory, error) {
	if p.status.Inventory != nil {
		return p.status.Inventory, nil
	}
	inventory, digest := &v1alpha1.Inventory{Format: rollout.InventoryFormat}, rollout.InheritedDigest(p.deployment)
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
	m, err := p.engine.Render(ctx, p.name, rollout.NewRelease(p.deployment, c.bundle, digest, p.occupied()), c.bundle)
	if err == nil {
		m.Record(inventory)
	}
	return inventory, err
}
