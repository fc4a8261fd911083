package controllers

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
)

// deploymentFacts are all that a BundleDeployment's status is made from.
type deploymentFacts struct {
	deployment *v1alpha1.BundleDeployment
	now        time.Time
	// status has the installed release, the attempt and the inventory as the pass left them.
	status *v1alpha1.BundleDeploymentStatus
	// survey is nil if nothing was ever recorded, and while uninstalling.
	survey *rollout.Survey

	wait      rollout.Wait
	contested string
	// failure is why acting stopped short.
	failure      error
	uninstalling bool
}

// Verdicts that an Operator gives too, before its BundleDeployment does.
var (
	nothingApplied = no(v1alpha1.ReasonNotInstalled, "no workload has been applied")
	uninstalling   = no(v1alpha1.ReasonUninstalling, "removing the bundle's objects")
)

func rollingOut(spec *v1alpha1.BundleDeploymentSpec) verdict {
	if b := spec.Bundle; b != nil {
		return no(v1alpha1.ReasonRollingOut, "rolling out "+b.Package+" "+b.Version)
	}
	return no(v1alpha1.ReasonRollingOut, "rolling out "+spec.Source.Location())
}

// nameOf is a release's version or, where it has none, its source and digest.
func nameOf(rel *v1alpha1.Release) string {
	if rel == nil {
		return ""
	}
	return cmp.Or(rel.Version, rel.Source+" ("+rel.Digest+")")
}

// settledOn reports whether the release with that hash is installed, and no other is being tried.
func settledOn(status *v1alpha1.BundleDeploymentStatus, hash string) bool {
	return status.Installed != nil && status.Installed.Hash == hash && status.Attempted == nil &&
		status.Inventory != nil && status.Inventory.Target == nil
}

// deploymentStatus is the one place where a BundleDeployment's status is worked out.
func deploymentStatus(f *deploymentFacts) v1alpha1.BundleDeploymentStatus {
	status := *f.status
	status.ObservedGeneration, status.Unhealthy = f.deployment.Generation, nil
	converged := settledOn(&status, release.SpecHash(&f.deployment.Spec)) && f.survey != nil
	if f.survey != nil {
		for _, finding := range f.survey.Unhealthy[:min(len(f.survey.Unhealthy), maxListed)] {
			status.Unhealthy = append(status.Unhealthy, v1alpha1.UnhealthyObject{
				Kind: finding.Key.Kind, Namespace: finding.Key.Namespace, Name: finding.Key.Name, Message: fit(finding.Health.Message),
			})
		}
	}
	healthy, stalled := f.healthy(), f.stalled()

	conditions := editConditions(status.Conditions, f.deployment.Generation, f.now)
	conditions.setInstalled(nameOf(status.Installed), converged)
	conditions.set(v1alpha1.ConditionHealthy, healthy)
	conditions.set(v1alpha1.ConditionReady, f.ready(converged, healthy, stalled))
	conditions.set(v1alpha1.ConditionStalled, stalled)
	conditions.set(v1alpha1.ConditionUpgradeHeld, f.held())
	conditions.set(v1alpha1.ConditionDrifted, f.drifted())
	status.Conditions = conditions.list
	return status
}

// target is the release that the objects are being brought to, or nil.
func (f *deploymentFacts) target() *v1alpha1.Release {
	if f.status.Inventory == nil {
		return nil
	}
	return f.status.Inventory.Target
}

func (f *deploymentFacts) healthy() verdict {
	switch s := f.survey; {
	case f.uninstalling:
		return unknown(v1alpha1.ReasonUninstalling, "it is being removed")
	case s == nil || !s.Running && f.status.Installed == nil:
		return nothingApplied
	case len(s.Unhealthy) > 0:
		return no(v1alpha1.ReasonUnhealthy, f.unhealthy())
	case s.Err != nil:
		return unknown(v1alpha1.ReasonAPIError, s.Err.Error())
	}
	return yes(v1alpha1.ReasonHealthy, "all workloads are available")
}

func (f *deploymentFacts) unhealthy() string {
	var lines []string
	for _, finding := range f.survey.Unhealthy[:min(len(f.survey.Unhealthy), maxListed)] {
		lines = append(lines, fmt.Sprintf("%s: %s", finding.Key, finding.Health.Message))
	}
	return strings.Join(lines, "\n")
}

func (f *deploymentFacts) stalled() verdict {
	attempt := f.status.Attempted
	if f.uninstalling || attempt == nil || attempt.Hash != release.SpecHash(&f.deployment.Spec) {
		return verdict{}
	}
	switch attempt.Outcome {
	case v1alpha1.OutcomeRefused, v1alpha1.OutcomeFailed, v1alpha1.OutcomeRolledBack:
		return yes(attempt.Reason, attempt.Message)
	case v1alpha1.OutcomeRollingBack:
		return yes(attempt.Reason, "rolling back to "+nameOf(f.status.Installed)+". The cause: "+attempt.Message)
	case v1alpha1.OutcomePreparing, v1alpha1.OutcomeProgressing, v1alpha1.OutcomePaused:
	}
	return verdict{}
}

// ready gives the first thing that stands in the way.
func (f *deploymentFacts) ready(converged bool, healthy, stalled verdict) verdict {
	spec, attempt := &f.deployment.Spec, f.status.Attempted
	switch {
	case stalled.isTrue():
		return stalled.denied()
	case f.uninstalling:
		return no(uninstalling.reason, cmp.Or(f.obstacle(), uninstalling.message))
	case converged && healthy.isTrue():
		return yes(v1alpha1.ReasonReady, nameOf(f.status.Installed)+" is installed and healthy")
	case converged:
		return healthy
	case spec.Paused:
		return no(v1alpha1.ReasonPaused, "the rollout waits for spec.paused to be unset")
	case attempt != nil && attempt.Outcome == v1alpha1.OutcomePreparing:
		return no(cmp.Or(attempt.Reason, v1alpha1.ReasonFetching), cmp.Or(attempt.Message, "fetching "+spec.Source.Location()))
	}
	v := rollingOut(spec)
	if obstacle := f.obstacle(); obstacle != "" {
		v.message += ": " + obstacle
	}
	return v
}

// obstacle says what a rollout or a removal is waiting for, or "".
func (f *deploymentFacts) obstacle() string {
	switch {
	case f.failure != nil:
		return faultOf(f.failure).Message
	case f.survey != nil && len(f.survey.Unhealthy) > 0:
		return f.unhealthy()
	case f.survey != nil && len(f.survey.Drifted) > 0 && f.wait.Message == "":
		return f.survey.Drifted[0].String() + " has been changed since it was applied"
	}
	return f.wait.Message
}

// held passes on the operator's own objection, for an Operator to honour.
func (f *deploymentFacts) held() verdict {
	if f.survey == nil || f.survey.NotUpgradeable == "" {
		return verdict{}
	}
	return yes(v1alpha1.ReasonNotUpgradeable, "the operator's OperatorCondition says Upgradeable=False: "+f.survey.NotUpgradeable+
		". It ends when the operator says otherwise, or with an entry in that object's spec.overrides")
}

// drifted says what is not as the installed release wants it, and is not about to be.
func (f *deploymentFacts) drifted() verdict {
	switch {
	case f.survey == nil:
		return verdict{}
	case f.contested != "":
		return yes(v1alpha1.ReasonContested, f.contested)
	case f.failure != nil && f.target() == nil:
		return yes(faultOf(f.failure).Reason, faultOf(f.failure).Message)
	case f.deployment.Spec.Paused && len(f.survey.Drifted) > 0:
		return yes(v1alpha1.ReasonPaused, fmt.Sprintf("objects that were changed or deleted: %d, among them %s. Unset spec.paused to have them restored",
			len(f.survey.Drifted), f.survey.Drifted[0]))
	}
	return verdict{}
}
