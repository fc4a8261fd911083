package controllers

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout"
)

// checkFormat fails for a BundleDeployment whose inventory this release cannot read.
func checkFormat(deployment *v1alpha1.BundleDeployment) error {
	inventory := deployment.Status.Inventory
	if inventory == nil || inventory.Format <= rollout.InventoryFormat {
		return nil
	}
	return fault.Permanent(v1alpha1.ReasonUnknownFormat,
		"its inventory has format %d, which a later release of Waybill wrote. Run that release", inventory.Format)
}

// reportUnknownFormat is all that is done for a BundleDeployment that a later release has worked on.
func (r *deploymentReconciler) reportUnknownFormat(ctx context.Context, deployment *v1alpha1.BundleDeployment, cause error) (reconcile.Result, error) {
	before := deployment.Status.Conditions
	err := writeStatus(ctx, r.client, deployment, &deployment.Status, unknownFormatStatus(deployment, cause, r.clock.Now()))
	if err == nil && metav1.GetControllerOf(deployment) == nil {
		r.recordEvents(ctx, deployment, before, deployment.Status.Conditions)
	}
	return r.outcome(ctx, deployment.Name, err, cause)
}

// unknownFormatStatus changes three conditions. The rest is the later release's, its holds included.
func unknownFormatStatus(deployment *v1alpha1.BundleDeployment, cause error, now time.Time) v1alpha1.BundleDeploymentStatus {
	status := deployment.Status
	status.ObservedGeneration = deployment.Generation
	stalled := stalledBy(cause)
	conditions := editConditions(status.Conditions, deployment.Generation, now)
	conditions.set(v1alpha1.ConditionHealthy, unknown(stalled.reason, stalled.message))
	conditions.set(v1alpha1.ConditionReady, stalled.denied())
	conditions.set(v1alpha1.ConditionStalled, stalled)
	status.Conditions = conditions.list
	return status
}
