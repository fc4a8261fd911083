package release

import (
	"cmp"
	"fmt"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// Name is a release's version or, where it has none, its source and digest. It is "" for nil.
func Name(release *v1alpha1.Release) string {
	if release == nil {
		return ""
	}
	return cmp.Or(release.Version, release.Source+" ("+release.Digest+")")
}

// RollingOut says that what a spec asks for is on its way.
func RollingOut(spec *v1alpha1.BundleDeploymentSpec) string {
	if b := spec.Bundle; b != nil {
		return "rolling out " + b.Package + " " + b.Version
	}
	return "rolling out " + spec.Source.Location()
}

func missedDeadline(bd *v1alpha1.BundleDeployment, doing, cause string) string {
	return fmt.Sprintf("%s did not finish within %s: %s\nMend the cause, raise install.timeout, or choose another version", doing, timeout(bd), cause)
}

// Setback says how a rollout has gone wrong. The reason is "" if it has not, or if there is none.
func Setback(status *v1alpha1.BundleDeploymentStatus) (reason, message string) {
	rollout := status.Rollout
	switch {
	case rollout == nil:
		return "", ""
	case rollout.State == v1alpha1.RolloutRollingBack:
		return rollout.Reason, fmt.Sprintf("rolling back to %s. The cause: %s", Name(status.Installed), rollout.Message)
	case rollout.State == v1alpha1.RolloutRollbackFailed:
		return v1alpha1.ReasonRollbackFailed, fmt.Sprintf("the rollback to %s failed: %s\nMend that, or go forward to a version that works. The cause of the rollback: %s",
			Name(status.Installed), rollout.RollbackFailure, rollout.Message)
	}
	return rollout.Reason, rollout.Message
}
