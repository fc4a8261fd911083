package release

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// State is where a BundleDeployment stands. Request and Rollout are "" where there is none.
type State struct {
	Mode    Mode
	Request v1alpha1.RequestState
	Rollout v1alpha1.RolloutState
	// Step is that of the rollout or its rollback, as the objects show it now.
	Step v1alpha1.Step
}

// StateOf names the state of bd, once Accept has taken in its spec.
func StateOf(bd *v1alpha1.BundleDeployment, f *Facts) State {
	state := State{Mode: f.Mode}
	if request := bd.Status.Request; request != nil {
		state.Request = request.State
	}
	if rollout := bd.Status.Rollout; rollout != nil {
		state.Rollout = rollout.State
	}
	switch {
	case Target(bd) == nil:
	case f.Objects == nil || f.Objects.Unapplied > 0 || f.Recorded():
		state.Step = v1alpha1.StepApply
	case !f.Objects.settled():
		state.Step = v1alpha1.StepBecomeHealthy
	default:
		state.Step = v1alpha1.StepPrune
	}
	return state
}

// Target is the release that bd's objects are being brought to, or nil. In a rollback it is the installed one.
func Target(bd *v1alpha1.BundleDeployment) *v1alpha1.Release {
	if bd.Status.Inventory == nil {
		return nil
	}
	return bd.Status.Inventory.Target
}

// Current is the release that bd's objects should have: the target, or else the installed one. It may be nil.
func Current(bd *v1alpha1.BundleDeployment) *v1alpha1.Release {
	return cmp.Or(Target(bd), bd.Status.Installed)
}

// SettledOn reports whether the release with that hash is installed, and no other is asked for or being tried.
func SettledOn(status *v1alpha1.BundleDeploymentStatus, hash string) bool {
	return status.Installed != nil && status.Installed.Hash == hash && status.Attempted == nil &&
		status.Inventory != nil && status.Inventory.Target == nil
}

// GivenUp reports whether the release that bd's spec asks for has been rolled
// back, or is being, and no retry has been asked for since.
func GivenUp(bd *v1alpha1.BundleDeployment) bool {
	_, rollout := requestAndRollout(&bd.Status)
	return rollout != nil && isRollback(rollout.State) && rollout.Hash == SpecHash(&bd.Spec) && !retried(bd, rollout)
}

// Failed reports whether the release that bd's spec asks for was refused, has failed, or was rolled back.
func Failed(bd *v1alpha1.BundleDeployment) bool {
	hash := SpecHash(&bd.Spec)
	request, rollout := requestAndRollout(&bd.Status)
	if request != nil && request.Hash == hash {
		return request.State == v1alpha1.RequestRefused
	}
	return rollout != nil && rollout.Hash == hash && (rollout.State == v1alpha1.RolloutFailed || isRollback(rollout.State))
}

// retried reports whether the retry annotation has got a new value since the rollout began. Taking it off is no retry.
func retried(bd *v1alpha1.BundleDeployment, rollout *v1alpha1.Rollout) bool {
	retry := bd.Annotations[v1alpha1.RetryAnnotation]
	return retry != "" && retry != rollout.Retry
}

func isRollback(state v1alpha1.RolloutState) bool {
	return state == v1alpha1.RolloutRollingBack || state == v1alpha1.RolloutRolledBack || state == v1alpha1.RolloutRollbackFailed
}

// identity tells releases apart. digest is empty where the hash of the spec says it all.
type identity struct{ hash, digest string }

// progress is that of a request or a rollout which begins now.
func (id identity) progress(bd *v1alpha1.BundleDeployment, now time.Time) v1alpha1.Progress {
	return v1alpha1.Progress{Hash: id.hash, Digest: id.digest, Generation: bd.Generation, StartTime: metav1.NewTime(now)}
}

func (id identity) matches(hash, digest string) bool {
	return hash == id.hash && (id.digest == "" || digest == id.digest)
}

func (id identity) is(release *v1alpha1.Release) bool {
	return release != nil && id.matches(release.Hash, release.Digest)
}

// Same reports whether two releases, of which either may be nil, have the same content and settings.
func Same(a, b *v1alpha1.Release) bool {
	return a != nil && b != nil && a.Hash == b.Hash && a.Digest == b.Digest
}
