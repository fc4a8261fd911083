package release

import (
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/printable"
)

// attempted sums up the request or, where there is none, the rollout.
func attempted(status *v1alpha1.BundleDeploymentStatus) *v1alpha1.Attempt {
	switch request, rollout := status.Request, status.Rollout; {
	case request != nil && request.State == v1alpha1.RequestRefused:
		return &v1alpha1.Attempt{Outcome: v1alpha1.OutcomeRefused, Progress: request.Progress}
	case request != nil:
		return &v1alpha1.Attempt{Outcome: v1alpha1.OutcomePreparing, Progress: request.Progress}
	case rollout == nil:
		return nil
	case rollout.State == v1alpha1.RolloutRollbackFailed:
		attempt := &v1alpha1.Attempt{Outcome: v1alpha1.OutcomeFailed, Progress: rollout.Progress}
		attempt.Reason, attempt.Message = Setback(status)
		attempt.Message = printable.Message(attempt.Message)
		return attempt
	default:
		return &v1alpha1.Attempt{Outcome: v1alpha1.Outcome(rollout.State), Progress: rollout.Progress}
	}
}

// migrateStatus opens a status that has only status.attempted, in which a request
// hid the rollout under way. That rollout's start time is lost, so its deadline runs from now.
func migrateStatus(bd *v1alpha1.BundleDeployment, now time.Time) {
	status := &bd.Status
	status.Request, status.Rollout = requestAndRollout(status)
	if Target(bd) != nil && status.Rollout == nil {
		status.Rollout = newRollout(bd, now)
	}
}

// requestAndRollout reads them from status.attempted, where status has neither.
func requestAndRollout(status *v1alpha1.BundleDeploymentStatus) (*v1alpha1.Request, *v1alpha1.Rollout) {
	switch attempt := status.Attempted; {
	case attempt == nil || status.Request != nil || status.Rollout != nil:
		return status.Request, status.Rollout
	case attempt.Outcome == v1alpha1.OutcomePreparing:
		return &v1alpha1.Request{State: v1alpha1.RequestLoading, Progress: attempt.Progress}, nil
	case attempt.Outcome == v1alpha1.OutcomeRefused:
		return &v1alpha1.Request{State: v1alpha1.RequestRefused, Progress: attempt.Progress}, nil
	default:
		return nil, &v1alpha1.Rollout{State: v1alpha1.RolloutState(attempt.Outcome), Progress: attempt.Progress}
	}
}
