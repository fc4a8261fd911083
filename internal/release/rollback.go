package release

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/printable"
)

// mustRollBack does not look at the request: one that is loading or refused changes nothing for the rollout.
func mustRollBack(bd *v1alpha1.BundleDeployment, f *Facts) bool {
	installed := bd.Status.Installed
	if bd.Spec.Upgrade.OnFailure != v1alpha1.FailureRollback || installed == nil || Same(installed, Target(bd)) {
		return false
	}
	_, certain := rolloutFailure(bd, f)
	return certain
}

func beginRollback(bd *v1alpha1.BundleDeployment, f *Facts, to *v1alpha1.Release) {
	rollout := bd.Status.Rollout
	cause, _ := rolloutFailure(bd, f)
	rollout.State, rollout.RollbackTime = v1alpha1.RolloutRollingBack, new(metav1.NewTime(f.Now))
	rollout.Reason, rollout.Message = cause.Reason, printable.Message(cause.Message)
	bd.Status.Inventory.Target = to.DeepCopy()
}

// assessRollback says whether the restored release has failed too. That clears on recovery, like any failure.
func assessRollback(bd *v1alpha1.BundleDeployment, f *Facts) {
	rollout := bd.Status.Rollout
	var why string
	switch failure, failed := f.Failure(), f.Objects.failed(); {
	case failure != nil && failure.Stalled:
		why = failure.Message
	case failed != nil:
		why = failed.String()
	case f.uncertain():
		return
	case !f.Now.Before(Deadline(bd, *cmp.Or(rollout.RollbackTime, &rollout.StartTime))):
		why = fmt.Sprintf("it did not finish within %s: %s", timeout(bd), cmp.Or(f.Obstacle(), "objects are still being applied"))
	}
	rollout.State, rollout.RollbackFailure = v1alpha1.RolloutRollingBack, printable.Message(why)
	if why != "" {
		rollout.State = v1alpha1.RolloutRollbackFailed
	}
}
