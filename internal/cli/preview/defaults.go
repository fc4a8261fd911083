package preview

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/defaults"
	"github.com/waybill-dev/waybill/internal/plan"
)

// readDefaults leaves the world without any where the user may not read them. Each Operator then keeps those that it has.
func (p *Previewer) readDefaults(ctx context.Context, reader client.Reader, namespace string) {
	reading, err := defaults.Read(ctx, reader, namespace)
	if err != nil {
		p.defaultsErr = err
		return
	}
	p.world.Defaults = reading.Defaults(plan.Defaults{}, nil)
	if warning := p.world.Defaults.Warning(); warning != "" {
		p.warn(warning)
	}
}

// passOnDefaults adds the rollout of defaults that op waits for. last is its BundleDeployment after the steps so far, or nil.
func (w *walk) passOnDefaults(ctx context.Context, preview *Preview, op *v1alpha1.Operator, last *v1alpha1.BundleDeployment) error {
	if after := w.world.AfterItsTurn(op, last); after != nil {
		return w.step(ctx, preview, after)
	}
	if w.defaultsErr != nil && last != nil && w.missesDefaults(op) {
		version := last.Spec.Bundle.Version
		preview.Steps = append(preview.Steps, Step{Package: op.Spec.PackageName, From: version, To: version, Unchecked: w.defaultsErr.Error()})
	}
	return nil
}

// missesDefaults reports whether the controller's statuses show that op has yet to get some defaults.
func (w *walk) missesDefaults(op *v1alpha1.Operator) bool {
	if w.bd != nil {
		return plan.LastDecision(op).Defaults.Hold.Reason != ""
	}
	for _, other := range w.operators {
		if plan.LastDecision(other).Defaults.Hash != "" {
			return true
		}
	}
	return false
}
