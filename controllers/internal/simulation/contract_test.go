package simulation

import (
	"time"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/resolver"
	"github.com/waybill-dev/waybill/test/harness"
)

// ghost is what really happened, which the controllers are not told.
type ghost struct {
	// wasHealthy has the versions that have run with ready pods, as the installed release.
	wasHealthy map[string]bool
	// passable has the hops during which a person has chosen another version.
	passable map[int]bool
	// rolledBack is the hash of the release that must not be tried again, and retry the annotation's value then.
	rolledBack, retry string
	// editedAt is when the BundleDeployment's spec last changed.
	editedAt time.Time
}

func (w *world) overdue(start time.Time) bool { return w.now.Sub(start) > 10*time.Minute }

func (w *world) check(holds bool, rule string) {
	if !holds {
		w.broken = append(w.broken, rule)
	}
}

// checkSpec is for an Operator's write of its BundleDeployment.
func (w *world) checkSpec(edited *v1alpha1.BundleDeployment) {
	if w.bd == nil || w.bd.Generation != edited.Generation {
		w.ghost.editedAt = w.now
	}
	if w.bd == nil || w.bd.Status.Installed == nil {
		return
	}
	installed, was, next := major(w.bd.Status.Installed.Version), major(w.bd.Spec.Bundle.Version), major(edited.Spec.Bundle.Version)
	if next == installed || next == was {
		return
	}
	reached := map[int]bool{installed: true}
	for from := installed; from < next; from++ {
		for to := from + 1; to <= next; to++ {
			reached[to] = reached[to] || reached[from] && (from == installed || w.ghost.passable[from]) && w.hasEdge(from, to)
		}
	}
	w.check(reached[next], "a hop follows an edge, unless a person has passed over the one before")
	w.check(!w.op.Spec.Paused, "no hop begins while paused")
	w.check(w.op.Spec.Upgrade.Approval != v1alpha1.ApprovalManual || next <= major(w.op.Spec.Upgrade.ApprovedVersion) || w.op.Spec.Version == version(next) ||
		major(w.op.Spec.Version) > next, "no hop begins unapproved")
}

// checkApply is for a write of the Deployment.
func (w *world) checkApply(applied *v1alpha1.Release) {
	w.check(!w.bd.Spec.Paused, "nothing is applied while paused")
	w.check(release.Same(applied, release.Current(w.bd)), "nothing is applied that the stored status does not list")
}

func (w *world) checkBundleDeployment(before *v1alpha1.BundleDeployment, f faults) {
	status := &w.bd.Status
	isTrue := func(conditionType string) bool { return meta.IsStatusConditionTrue(status.Conditions, conditionType) }
	works := w.workload != nil && w.pods == ready
	w.check(!isTrue("Healthy") || works && !f.watchFails, "Healthy is asserted only of ready pods that can be seen")
	w.check(!isTrue("Ready") || works && w.workload.Hash == release.SpecHash(&w.bd.Spec), "Ready means that what the spec asks for runs")
	if status.Installed != nil && !release.Same(status.Installed, before.Status.Installed) {
		w.check(works && release.Same(w.workload, status.Installed), "installed changes only to what runs with ready pods")
		w.ghost.wasHealthy[status.Installed.Version] = true
	}
	w.check(status.Installed != nil || before.Status.Installed == nil, "no error erases installed")
	w.check((status.Attempted == nil) == (status.Request == nil && status.Rollout == nil), "attempted is set while there is a request or a rollout")
	w.check(release.Target(w.bd) == nil || status.Rollout != nil, "a rollout is never hidden")
	if !w.bd.Spec.Paused {
		setback, _ := release.Setback(status)
		refused := status.Request != nil && status.Request.State == v1alpha1.RequestRefused
		w.check(isTrue("Stalled") == (refused || status.Request == nil && setback != ""), "Stalled means that what the spec asks for is refused or has failed")
		w.checkRequest(before.Status.Request, status.Request, f)
		w.checkFailure(before, f)
	}
	if status.Rollout != nil {
		w.checkRollout(before.Status.Rollout, status.Rollout, f)
	} else if status.Request == nil {
		w.ghost.rolledBack = ""
	}
}

func (w *world) checkRequest(was, is *v1alpha1.Request, f faults) {
	if is == nil {
		return
	}
	w.check(is.State == v1alpha1.RequestRefused || !w.overdue(is.StartTime.Time) || f.slowJob && is.Reason != "", "a request that is past its deadline says so")
	w.check(is.Reason != v1alpha1.ReasonDeadlineExceeded || w.overdue(w.ghost.editedAt), "a request has all its time after an edit")
	if was != nil && was.Generation == is.Generation {
		w.check(was.StartTime.Equal(&is.StartTime), "nothing but an edit resets a request's deadline")
		w.check(was.State != v1alpha1.RequestRefused || !f.slowJob || is.Reason == was.Reason, "a refusal stands while it is checked again")
	}
}

// checkFailure is for a rollout that has been on record since before the reconcile.
func (w *world) checkFailure(before *v1alpha1.BundleDeployment, f faults) {
	was, is, target := before.Status.Rollout, w.bd.Status.Rollout, release.Target(before)
	if target == nil || is == nil || was.Hash != is.Hash || was.Retry != is.Retry {
		return
	}
	w.check(was.State != v1alpha1.RolloutPaused || !w.overdue(is.StartTime.Time), "the time of a pause does not count")
	if f.watchFails || f.slowJob {
		return
	}
	failing := w.pods == failed && release.Same(w.workload, target) && before.Status.Inventory.Objects[0].Fields != ""
	if release.Same(target, before.Status.Installed) {
		late := is.RollbackTime != nil && w.overdue(is.RollbackTime.Time)
		w.check(is.State != v1alpha1.RolloutRollingBack || !failing && !late, "a rollback that fails, or is past its deadline, says so")
		return
	}
	w.check(is.State != v1alpha1.RolloutProgressing || !failing, "a rollout whose pods fail says so")
	mayRollBack := w.bd.Spec.Upgrade.OnFailure == v1alpha1.FailureRollback && before.Status.Installed != nil && !f.noWayBack
	lost := failing && !w.failedAt.Before(is.StartTime.Time) || w.overdue(is.StartTime.Time)
	w.check(is.State != v1alpha1.RolloutFailed || !mayRollBack || !lost, "a rollout that has failed is rolled back, whatever is requested")
	w.check(is.State != v1alpha1.RolloutRollingBack || lost || w.pods == failed && !failing, "a failure from before the rollout starts no rollback")
}

func (w *world) checkRollout(was, is *v1alpha1.Rollout, f faults) {
	retry := w.bd.Annotations[v1alpha1.RetryAnnotation]
	if is.Hash != w.ghost.rolledBack {
		w.ghost.rolledBack = "" // Another release has come between, though it may have failed at once.
	}
	switch is.State {
	case v1alpha1.RolloutRollingBack:
		w.check(w.bd.Spec.Upgrade.OnFailure == v1alpha1.FailureRollback || was.State != v1alpha1.RolloutFailed, "only Rollback rolls back")
		w.ghost.rolledBack, w.ghost.retry = is.Hash, is.Retry
	case v1alpha1.RolloutProgressing:
		w.check(is.Hash != w.ghost.rolledBack || retry != w.ghost.retry, "only a retry repeats a release that was rolled back")
		w.ghost.rolledBack = ""
		w.check(!w.overdue(is.StartTime.Time) || w.bd.Spec.Paused, "a rollout that is past its deadline says so")
	}
	if was == nil || was.Hash != is.Hash || was.Retry != is.Retry || is.State != v1alpha1.RolloutProgressing {
		return
	}
	w.check(was.State != v1alpha1.RolloutProgressing || was.StartTime.Equal(&is.StartTime), "nothing but a pause or a retry resets a deadline")
	w.check(was.State != v1alpha1.RolloutFailed || !f.watchFails, "no failure clears while the objects cannot be seen")
}

func (w *world) checkOperator(before *v1alpha1.Operator) {
	w.broken = append(w.broken, harness.BrokenRules(before, w.op)...)
	status := &w.op.Status
	ready := meta.IsStatusConditionTrue(status.Conditions, "Ready")
	w.check(status.InstalledVersion == "" || w.ghost.wasHealthy[status.InstalledVersion], "installedVersion has been healthy")
	if installed := harness.Condition(status.Conditions, "Installed"); status.InstalledVersion != "" && installed.ObservedGeneration == w.op.Generation && w.op.Generation > 1 {
		allowed, _ := resolver.ParseRange(w.op.Spec.Version)
		w.check(allowed.Contains(semver.MustParse(status.InstalledVersion)), "a generation converges only on a version that it allows")
	}
	if ready {
		w.check(equality.Semantic.DeepEqual(w.cached.Status.Installed.Spec.Install.Workloads, w.op.Spec.Install.Workloads), "Ready means that the settings are applied")
	}
	if w.catalog == loaded || before.Status.ObservedGeneration != w.op.Generation {
		return
	}
	w.check(!ready || !meta.IsStatusConditionFalse(before.Status.Conditions, "Resolved"), "losing the catalog turns no failure into Ready")
	held := func(op *v1alpha1.Operator) bool {
		return meta.IsStatusConditionTrue(op.Status.Conditions, "UpgradeHeld")
	}
	w.check(held(w.op) || !held(before) || status.InstalledVersion != before.Status.InstalledVersion, "losing the catalog lifts no hold")
}
