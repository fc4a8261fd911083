package bundledeployment

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/metrics"
)

// countOutcome logs a change of state between two stored statuses, and counts the requests and rollouts that have ended.
func (c *reconciliation) countOutcome(ctx context.Context, before, after *v1alpha1.BundleDeploymentStatus) {
	count := func(outcome string, of v1alpha1.Progress) {
		c.Metrics.Rollout(outcome, c.facts.Now.Sub(of.StartTime.Time))
	}
	if was, is := before.Request, after.Request; is != nil && (was == nil || was.State != is.State || was.Hash != is.Hash) {
		log.FromContext(ctx).Info("The request has a new state", "state", is.State, "reason", is.Reason)
		if is.State == v1alpha1.RequestRefused {
			count(metrics.Refused, is.Progress)
		}
	}
	switch was, is := before.Rollout, after.Rollout; {
	case was != nil && is == nil && was.State != v1alpha1.RolloutRolledBack && after.Installed != nil:
		log.FromContext(ctx).Info("The rollout has succeeded")
		count(metrics.Succeeded, was.Progress)
	case is != nil && (was == nil || was.State != is.State || was.Hash != is.Hash):
		log.FromContext(ctx).Info("The rollout has a new state", "state", is.State, "reason", is.Reason)
		switch is.State {
		case v1alpha1.RolloutFailed, v1alpha1.RolloutRollbackFailed:
			count(metrics.Failed, is.Progress)
		case v1alpha1.RolloutRolledBack:
			count(metrics.RolledBack, is.Progress)
		}
	}
}
