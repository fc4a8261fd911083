package bundledeployment

import (
	"cmp"
	"fmt"
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/conditions"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/release"
)

// Status is the one place where a BundleDeployment's conditions are worked out. bd has been through release.Assess.
func Status(bd *v1alpha1.BundleDeployment, f *release.Facts) v1alpha1.BundleDeploymentStatus {
	status := bd.Status
	status.ObservedGeneration, status.Unhealthy = bd.Generation, nil
	if f.Objects != nil {
		for _, object := range f.Objects.Unhealthy[:min(len(f.Objects.Unhealthy), printable.MaxListed)] {
			object.Message = printable.Message(object.Message)
			status.Unhealthy = append(status.Unhealthy, object.UnhealthyObject)
		}
	}
	converged := release.SettledOn(&status, release.SpecHash(&bd.Spec)) && f.Objects != nil
	healthy, stalled := healthy(bd, f), stalled(bd, f)

	editor := conditions.Edit(status.Conditions, bd.Generation, f.Now)
	editor.SetInstalled(release.Name(status.Installed), converged)
	editor.Set(v1alpha1.ConditionHealthy, healthy)
	editor.Set(v1alpha1.ConditionReady, ready(bd, f, converged, healthy, stalled))
	editor.Set(v1alpha1.ConditionStalled, stalled)
	editor.Set(v1alpha1.ConditionUpgradeHeld, held(bd, f))
	editor.Set(v1alpha1.ConditionDrifted, drifted(bd, f))
	status.Conditions = editor.List
	return status
}

// blockedStatus is for one that may only report. It changes three conditions: the
// rest may be a later release's, its holds included.
func blockedStatus(bd *v1alpha1.BundleDeployment, blocker error, now time.Time) v1alpha1.BundleDeploymentStatus {
	status := bd.Status
	status.ObservedGeneration = bd.Generation
	stalled := conditions.StalledBy(blocker)
	editor := conditions.Edit(status.Conditions, bd.Generation, now)
	if conditions.Find(status.Conditions, v1alpha1.ConditionInstalled).Status == "" {
		editor.SetInstalled(release.Name(status.Installed), false)
	}
	editor.Set(v1alpha1.ConditionHealthy, conditions.Unknown(stalled.Reason, stalled.Message))
	editor.Set(v1alpha1.ConditionReady, stalled.AsFalse())
	editor.Set(v1alpha1.ConditionStalled, stalled)
	status.Conditions = editor.List
	return status
}

func healthy(bd *v1alpha1.BundleDeployment, f *release.Facts) conditions.Value {
	switch objects := f.Objects; {
	case f.Mode == release.Uninstalling:
		return conditions.Unknown(v1alpha1.ReasonUninstalling, "it is being removed")
	case objects == nil || !objects.Running && bd.Status.Installed == nil:
		return conditions.NothingApplied
	case len(objects.Unhealthy) > 0:
		return conditions.False(v1alpha1.ReasonUnhealthy, objects.DescribeUnhealthy())
	case objects.Err != nil:
		return conditions.Unknown(v1alpha1.ReasonAPIError, objects.Err.Error())
	}
	return conditions.True(v1alpha1.ReasonHealthy, "all workloads are available")
}

// stalled is about what the spec asks for now. Beside a refusal it also tells what became of the rollout before.
func stalled(bd *v1alpha1.BundleDeployment, f *release.Facts) conditions.Value {
	request, rollout, hash := bd.Status.Request, bd.Status.Rollout, release.SpecHash(&bd.Spec)
	reason, setback := release.Setback(&bd.Status)
	switch {
	case f.Mode == release.Uninstalling:
	case request != nil && request.Hash == hash && request.State == v1alpha1.RequestRefused && reason != "":
		// The refusal may be long, and must leave room.
		return conditions.True(request.Reason, printable.Truncate(request.Message, 2048)+"\nThe rollout before it: "+setback)
	case request != nil && request.Hash == hash && request.State == v1alpha1.RequestRefused:
		return conditions.True(request.Reason, request.Message)
	case request != nil && request.Hash == hash:
	case rollout != nil && rollout.Hash == hash:
		return conditions.TrueOrAbsent(reason, setback)
	}
	return conditions.Value{}
}

// ready gives the first thing that stands in the way.
func ready(bd *v1alpha1.BundleDeployment, f *release.Facts, converged bool, healthy, stalled conditions.Value) conditions.Value {
	request, before := bd.Status.Request, conditions.Find(bd.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case stalled.IsTrue():
		return stalled.AsFalse()
	case f.Mode == release.Uninstalling && f.Results[release.Uninstall].Inconclusive() && before.Reason == v1alpha1.ReasonUninstalling:
		return before
	case f.Mode == release.Uninstalling:
		return conditions.False(v1alpha1.ReasonUninstalling, cmp.Or(f.Obstacle(), conditions.Uninstalling.Message))
	case converged && healthy.IsTrue():
		return conditions.True(v1alpha1.ReasonReady, release.Name(bd.Status.Installed)+" is installed and healthy")
	case converged:
		return healthy
	case bd.Spec.Paused:
		return conditions.False(v1alpha1.ReasonPaused, "the rollout waits for spec.paused to be unset")
	case request != nil:
		return conditions.False(cmp.Or(request.Reason, v1alpha1.ReasonFetching), cmp.Or(request.Message, "fetching "+bd.Spec.Source.Location()))
	}
	message := release.RollingOut(&bd.Spec)
	if obstacle := f.Obstacle(); obstacle != "" {
		message += ": " + obstacle
	}
	return conditions.False(v1alpha1.ReasonRollingOut, message)
}

// held passes on the operator's own objection, for an Operator to honour. It does not lapse while objects cannot be read.
func held(bd *v1alpha1.BundleDeployment, f *release.Facts) conditions.Value {
	switch {
	case f.Objects == nil:
		return conditions.Value{}
	case f.Objects.NotUpgradeable != "":
		return conditions.True(v1alpha1.ReasonNotUpgradeable, "the operator's OperatorCondition says Upgradeable=False: "+f.Objects.NotUpgradeable+
			". It ends when the operator says otherwise, or with an entry in that object's spec.overrides")
	case f.Objects.Err != nil:
		return conditions.Find(bd.Status.Conditions, v1alpha1.ConditionUpgradeHeld)
	}
	return conditions.Value{}
}

// drifted says what is not as the installed release wants it, and is not about to be.
func drifted(bd *v1alpha1.BundleDeployment, f *release.Facts) conditions.Value {
	switch objects, failure := f.Objects, f.Failure(); {
	case objects == nil:
	case objects.Contested != "":
		return conditions.True(v1alpha1.ReasonContested, objects.Contested)
	case failure != nil && release.Target(bd) == nil:
		return conditions.True(failure.Reason, failure.Message)
	case bd.Spec.Paused && len(objects.Drifted) > 0:
		return conditions.True(v1alpha1.ReasonPaused, fmt.Sprintf(
			"objects that were changed or deleted: %d, among them %s. Unset spec.paused to have them restored", len(objects.Drifted), objects.Drifted[0]))
	case objects.Err != nil || f.Results[release.Apply].Inconclusive():
		return conditions.Find(bd.Status.Conditions, v1alpha1.ConditionDrifted)
	}
	return conditions.Value{}
}
