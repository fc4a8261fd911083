package release

import (
	"errors"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/printable"
)

// Accept takes in bd's spec: it opens, keeps or ends the request, and pauses or resumes the rollout.
func Accept(bd *v1alpha1.BundleDeployment, f *Facts) {
	migrateStatus(bd, f.Now)
	noteDowntime(bd, f)
	if f.Mode == Paused {
		pause(bd)
	}
	if f.Mode != Running {
		return
	}
	resume(bd, f)
	if EditedByOthers(bd) {
		return // Its Operator will write the spec again.
	}
	status, wanted := &bd.Status, identity{SpecHash(&bd.Spec), f.Source.Digest}
	loading := errors.Is(f.Source.Err, background.ErrRunning)
	rollout := status.Rollout
	switch {
	case f.Source.Err != nil && !loading:
		request(bd, f, wanted)
	case loading && status.Request != nil && status.Request.Hash == wanted.hash:
		// The controller has restarted, or reads the source again. What it found for this generation stands.
		request(bd, f, wanted)
	case GivenUp(bd) && wanted.matches(rollout.Hash, rollout.Digest):
		status.Request, rollout.Generation = nil, bd.Generation
	case Target(bd) == nil && wanted.is(status.Installed):
		status.Request, status.Rollout = nil, nil
	case !wanted.is(Target(bd)):
		request(bd, f, wanted)
	case isRollback(rollout.State) || retried(bd, rollout):
		// The spec has gone back to the release that is being restored, or asks for a new deadline.
		status.Request, status.Rollout = nil, newRollout(bd, f.Now)
		runJobsAgain(status.Inventory)
	default:
		status.Request, rollout.Generation = nil, bd.Generation
	}
}

// request opens one for the wanted release, unless it is open. Any edit of the spec
// starts its deadline afresh: the time that it was refused or paused does not count against the next try.
func request(bd *v1alpha1.BundleDeployment, f *Facts, wanted identity) {
	if r := bd.Status.Request; r != nil && r.Generation == bd.Generation && wanted.matches(r.Hash, r.Digest) {
		return
	}
	bd.Status.Request = &v1alpha1.Request{State: v1alpha1.RequestLoading, Progress: wanted.progress(bd, f.Now)}
}

// assessRequest says why the request has not become a rollout. A failure that
// should pass by itself counts as a refusal once it has outlasted the deadline.
func assessRequest(bd *v1alpha1.BundleDeployment, f *Facts) {
	r, result := bd.Status.Request, f.Results[Prepare]
	if f.Source.Err != nil {
		result = Result{Err: f.Source.Err}
	} else if hopIsOutdated(bd) {
		result = Result{Err: background.ErrRunning} // Its Operator is checking it.
	}
	if r == nil || result.Err == nil {
		return
	}
	set := func(state v1alpha1.RequestState, reason, message string) {
		r.State, r.Reason, r.Message = state, reason, printable.Message(message)
	}
	overdue := !f.Now.Before(Deadline(bd, r.StartTime))
	switch cause := fault.Of(result.Err); {
	case errors.Is(result.Err, fault.ErrConflict), result.Inconclusive() && (r.State == v1alpha1.RequestRefused || !overdue):
		// Nothing new is known, so the last finding stands.
	case result.Inconclusive():
		set(v1alpha1.RequestRefused, v1alpha1.ReasonDeadlineExceeded, missedDeadline(bd, RollingOut(&bd.Spec), "the bundle is still being fetched or checked"))
	case cause.Stalled:
		set(v1alpha1.RequestRefused, cause.Reason, cause.Message)
	case overdue:
		set(v1alpha1.RequestRefused, v1alpha1.ReasonDeadlineExceeded, missedDeadline(bd, RollingOut(&bd.Spec), cause.Message))
	default:
		set(v1alpha1.RequestLoading, cause.Reason, cause.Message)
	}
}
