package release

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/printable"
)

// Assess ends a reconcile: it says how the request and the rollout stand, and sums them up in status.attempted.
func Assess(bd *v1alpha1.BundleDeployment, f *Facts) {
	state := StateOf(bd, f)
	if state.Mode == Running {
		assessRequest(bd, f)
	}
	if rollout := bd.Status.Rollout; rollout != nil && state.Mode == Running {
		rollout.Step = state.Step
		switch {
		case state.Step == "" || f.Recorded():
		case isRollback(state.Rollout):
			assessRollback(bd, f)
		default:
			assessRollout(bd, f)
		}
	}
	bd.Status.Attempted = attempted(&bd.Status)
}

// newRollout starts the clock on the rollout of the target.
func newRollout(bd *v1alpha1.BundleDeployment, now time.Time) *v1alpha1.Rollout {
	target := identity{Target(bd).Hash, Target(bd).Digest}
	return &v1alpha1.Rollout{State: v1alpha1.RolloutProgressing, Retry: bd.Annotations[v1alpha1.RetryAnnotation], Progress: target.progress(bd, now)}
}

// pause stops the deadline, which resume starts afresh.
func pause(bd *v1alpha1.BundleDeployment) {
	switch rollout := bd.Status.Rollout; {
	case rollout == nil:
	case rollout.State == v1alpha1.RolloutProgressing:
		rollout.State = v1alpha1.RolloutPaused
	case rollout.State == v1alpha1.RolloutRollingBack:
		rollout.RollbackTime = nil
	}
}

func resume(bd *v1alpha1.BundleDeployment, f *Facts) {
	switch rollout := bd.Status.Rollout; {
	case rollout == nil:
	case rollout.State == v1alpha1.RolloutPaused:
		rollout.State, rollout.StartTime = v1alpha1.RolloutProgressing, metav1.NewTime(f.Now)
	case rollout.State == v1alpha1.RolloutRollingBack && rollout.RollbackTime == nil:
		rollout.RollbackTime = new(metav1.NewTime(f.Now))
	}
}

func complete(bd *v1alpha1.BundleDeployment) {
	status := &bd.Status
	// After a rollback, the two can differ only in the manifest, which has gained an optional kind.
	status.Installed, status.Inventory.Target = status.Inventory.Target, nil
	rollout := status.Rollout
	if !isRollback(rollout.State) {
		status.Rollout = nil
		return
	}
	rollout.State, rollout.RollbackFailure, rollout.Reason = v1alpha1.RolloutRolledBack, "", v1alpha1.ReasonRolledBack
	rollout.Message = printable.Message(fmt.Sprintf(
		"rolled back to %s, and not tried again until the bundle or its settings change, or the annotation %s does. The cause: %s",
		Name(status.Installed), v1alpha1.RetryAnnotation, rollout.Message))
}

// assessRollout decides anew on each reconcile, so a failure clears on recovery.
// It does not clear only because less is known.
func assessRollout(bd *v1alpha1.BundleDeployment, f *Facts) {
	rollout := bd.Status.Rollout
	failure, _ := rolloutFailure(bd, f)
	switch rollback := f.Results[RollBack]; {
	case rollback.Inconclusive() && rollout.State == v1alpha1.RolloutFailed:
		return
	case rollback.Err != nil && !rollback.Inconclusive() && failure != nil:
		failure = fault.Permanent(v1alpha1.ReasonRollbackRefused, "cannot roll back to %s: %v. Go forward to a version that works. The cause: %s",
			Name(bd.Status.Installed), rollback.Err, failure.Message)
	}
	switch {
	case failure != nil && (!f.uncertain() || rollout.State != v1alpha1.RolloutFailed):
		rollout.State, rollout.Reason, rollout.Message = v1alpha1.RolloutFailed, failure.Reason, printable.Message(failure.Message)
	case !f.uncertain():
		rollout.State, rollout.Reason, rollout.Message = v1alpha1.RolloutProgressing, "", ""
	}
}

// uncertain reports whether a failure might be there and not have been seen.
func (f *Facts) uncertain() bool {
	return f.Objects.Err != nil || f.Results[Apply].Inconclusive()
}

// rolloutFailure is nil while all is well. It is not certain where a Deployment's
// failure dates from before the rollout, and so may be about to clear.
func rolloutFailure(bd *v1alpha1.BundleDeployment, f *Facts) (failure *fault.Error, certain bool) {
	start := bd.Status.Rollout.StartTime
	overdue := !f.Now.Before(Deadline(bd, start))
	if failure := f.Failure(); failure != nil && failure.Stalled {
		return failure, true
	}
	target := Target(bd).Spec
	doing := RollingOut(&v1alpha1.BundleDeploymentSpec{Source: target.Source, Bundle: target.Bundle})
	if failed := f.Objects.failed(); failed != nil {
		lingering := !failed.FailedAt.IsZero() && failed.FailedAt.Before(start.Truncate(time.Second))
		return fault.Permanent(v1alpha1.ReasonWorkloadFailed, "%s failed: %s\nMend the cause, or choose another version", doing, failed), overdue || !lingering
	}
	if overdue {
		message := missedDeadline(bd, doing, cmp.Or(f.Obstacle(), "objects are still being applied"))
		return fault.Permanent(v1alpha1.ReasonDeadlineExceeded, "%s", message), !f.uncertain()
	}
	return nil, false
}

// failed returns the first object that has failed, or nil.
func (o *Objects) failed() *Unhealthy {
	for i := range o.Unhealthy {
		if o.Unhealthy[i].Failed {
			return &o.Unhealthy[i]
		}
	}
	return nil
}
