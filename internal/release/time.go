package release

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

const defaultTimeout = 10 * time.Minute

func timeout(bd *v1alpha1.BundleDeployment) time.Duration {
	if timeout := bd.Spec.Install.Timeout; timeout != nil {
		return timeout.Duration
	}
	return defaultTimeout
}

// Deadline is install.timeout after start. It allows for the fraction of a second that a stored time has lost.
func Deadline(bd *v1alpha1.BundleDeployment, start metav1.Time) time.Time {
	return start.Truncate(time.Second).Add(timeout(bd) + time.Second)
}

// NextDeadline is the first of bd's deadlines after now, or the zero time.
func NextDeadline(bd *v1alpha1.BundleDeployment, now time.Time) (next time.Time) {
	consider := func(start metav1.Time) {
		if at := Deadline(bd, start); at.After(now) {
			next = Earliest(next, at)
		}
	}
	if request := bd.Status.Request; request != nil {
		consider(request.StartTime)
	}
	if inventory := bd.Status.Inventory; inventory != nil && inventory.DownSince != nil {
		consider(*inventory.DownSince)
	}
	switch rollout := bd.Status.Rollout; {
	case rollout == nil || Target(bd) == nil:
	case rollout.RollbackTime != nil:
		consider(*rollout.RollbackTime)
	default:
		consider(rollout.StartTime)
	}
	return next
}

// Earliest returns the earlier of two times, where the zero time is never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
