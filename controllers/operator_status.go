package controllers

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/plan"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/internal/release"
)

// operatorFacts are all that an Operator's status is made from.
type operatorFacts struct {
	op  *v1alpha1.Operator
	now time.Time
	// decision is nil while uninstalling.
	decision *plan.Decision

	// child is op's BundleDeployment as last read or written. It is nil if there
	// is none, if it is unreadable, or if the one of that name is foreign.
	child      *v1alpha1.BundleDeployment
	unreadable error
	foreign    bool
	// failure is why the decision could not be acted on.
	failure error

	// unneeded says why a dependency that nothing needs still runs.
	unneeded string
	// blockers are the Operators that a deletion waits for.
	blockers     []string
	uninstalling bool
}

// operatorStatus is the one place where an Operator's status is worked out.
func operatorStatus(f *operatorFacts) v1alpha1.OperatorStatus {
	status := *f.op.Status.DeepCopy()
	status.ObservedGeneration = f.op.Generation
	conditions := editConditions(status.Conditions, f.op.Generation, f.now)

	resolved := cmp.Or(verdictOf(status.Conditions, v1alpha1.ConditionResolved), unknown(v1alpha1.ReasonUninstalling, "it was deleted before it was resolved"))
	var held, deprecated verdict
	if d := f.decision; d != nil {
		r := d.Resolution
		status.ResolvedBundleSource, status.ResolvedVersion, status.ResolvedCatalog = r.Source, r.Version, r.Catalog
		status.UpgradePath, status.Dependencies = r.Path, d.Dependencies
		status.Origin, status.InstalledChannel, status.SpentDigest = d.Origin, d.InstalledChannel, d.SpentDigest
		resolved, held = verdict{r.Status, r.Reason, r.Message}, when(d.Hold.Reason, d.Hold.Message)
		if r.Deprecation != "" {
			deprecated = yes(v1alpha1.ReasonDeprecated, r.Deprecation)
		}
	}
	f.copyInstalled(&status)
	var installed string
	if status.InstalledVersion != "" {
		installed = f.op.Spec.PackageName + " " + status.InstalledVersion
	}
	healthy, stalled := f.healthy(installed != ""), f.stalled(resolved)

	conditions.set(v1alpha1.ConditionResolved, resolved)
	conditions.setInstalled(installed, f.converged())
	conditions.set(v1alpha1.ConditionHealthy, healthy)
	conditions.set(v1alpha1.ConditionReady, f.ready(installed, resolved, healthy, stalled))
	conditions.set(v1alpha1.ConditionStalled, stalled)
	conditions.set(v1alpha1.ConditionUpgradeHeld, held)
	conditions.set(v1alpha1.ConditionDeprecated, deprecated)
	conditions.set(v1alpha1.ConditionDrifted, f.childSays(v1alpha1.ConditionDrifted))
	status.Conditions = conditions.list
	return status
}

// copyInstalled changes the installed fields only for a finished rollout or a finished uninstall.
func (f *operatorFacts) copyInstalled(status *v1alpha1.OperatorStatus) {
	rel, facts := &v1alpha1.Release{}, &v1alpha1.BundleFacts{}
	if f.child != nil {
		status.Warnings = f.child.Status.Warnings
		if f.unneeded != "" {
			status.Warnings = append(fitAll([]string{f.unneeded}), status.Warnings...)
		}
	}
	switch {
	case f.child != nil && f.child.Status.Installed != nil:
		rel = f.child.Status.Installed
		facts = cmp.Or(rel.Spec.Bundle, facts)
	case f.child != nil || !plan.Uninstalling(f.op):
		return
	}
	status.InstalledBundleSource, status.InstalledVersion, status.InstalledDigest = rel.Source, rel.Version, rel.Digest
	status.InstalledBundleName, status.InstalledCatalog = facts.Name, facts.Catalog
	if rel.Version == "" {
		status.InstalledChannel = ""
	}
}

// childIsCurrent reports whether the child's status is about the spec that it has now.
func (f *operatorFacts) childIsCurrent() bool {
	return f.child != nil && f.child.Status.ObservedGeneration == f.child.Generation
}

// childSays returns one of the child's conditions, if they count.
func (f *operatorFacts) childSays(conditionType string) verdict {
	if !f.childIsCurrent() {
		return verdict{}
	}
	return verdictOf(f.child.Status.Conditions, conditionType)
}

// converged reports whether what the current generation asks for is installed.
func (f *operatorFacts) converged() bool {
	d := f.decision
	if d == nil || !d.Final || d.Deployment == nil || f.failure != nil || !f.childIsCurrent() {
		return false
	}
	return settledOn(&f.child.Status, release.SpecHash(&d.Deployment.Spec))
}

func (f *operatorFacts) healthy(installed bool) verdict {
	says := f.childSays(v1alpha1.ConditionHealthy)
	switch {
	case f.unreadable != nil:
		return unknown(v1alpha1.ReasonAPIError, f.unreadable.Error())
	case says.status != "" && (!installed || says.reason != v1alpha1.ReasonNotInstalled):
		return says
	case !installed && (f.child == nil || f.child.Status.Inventory == nil):
		return nothingApplied
	}
	return unknown(v1alpha1.ReasonRollingOut, "waiting for BundleDeployment "+f.op.Name+" to report")
}

func (f *operatorFacts) stalled(resolved verdict) verdict {
	switch {
	case f.uninstalling:
		return verdict{}
	case resolved.status == metav1.ConditionFalse:
		return yes(resolved.reason, resolved.message)
	case f.foreign:
		return yes(v1alpha1.ReasonBundleDeploymentTaken, fmt.Sprintf(
			"a BundleDeployment named %s exists, and this Operator does not own it. Delete it, or give the Operator another name", f.op.Name))
	case f.decision.Wait.Stalled:
		return yes(f.decision.Wait.Reason, f.decision.Wait.Message)
	case f.failure != nil:
		return stalledBy(f.failure) // What the child says is about a spec that it should no longer have.
	}
	return f.childSays(v1alpha1.ConditionStalled)
}

// ready gives the first thing that stands in the way.
func (f *operatorFacts) ready(installed string, resolved, healthy, stalled verdict) verdict {
	child := f.childSays(v1alpha1.ConditionReady)
	switch {
	case f.uninstalling && child.reason == v1alpha1.ReasonUninstalling:
		return child
	case f.uninstalling:
		return uninstalling
	case len(f.blockers) > 0:
		return no(v1alpha1.ReasonRequiredByDependents, "its deletion waits for the Operators that need it: "+strings.Join(f.blockers, ", "))
	case stalled.isTrue():
		return stalled.denied()
	case f.unreadable != nil:
		return healthy
	case f.failure != nil:
		return no(faultOf(f.failure).Reason, f.failure.Error())
	case f.converged() && healthy.isTrue():
		return yes(v1alpha1.ReasonReady, installed+" is installed and healthy")
	}
	return f.unfinished(resolved, child)
}

// unfinished says what an Operator that is not Ready, and not stuck, is waiting for.
func (f *operatorFacts) unfinished(resolved, child verdict) verdict {
	d := f.decision
	switch {
	case child.reason == v1alpha1.ReasonFetching:
		return rollingOut(&f.child.Spec) // Whether a fetch is slow enough to be seen is no transition.
	case child.status != "" && !child.isTrue() && d.Wait.Reason == "":
		return child.denied()
	case d.Wait.Reason != "":
		return no(d.Wait.Reason, d.Wait.Message)
	case f.child != nil && !f.childIsCurrent():
		return rollingOut(&f.child.Spec)
	case !resolved.isTrue():
		return resolved.denied()
	case d.Hold.Reason != "":
		return no(d.Hold.Reason, d.Hold.Message)
	}
	return no(v1alpha1.ReasonRollingOut, "waiting for BundleDeployment "+f.op.Name)
}
