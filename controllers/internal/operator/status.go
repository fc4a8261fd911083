package operator

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/conditions"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/printable"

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

	// lookupErr is why a digest could not be looked up.
	lookupErr error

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
	editor := conditions.Edit(status.Conditions, f.op.Generation, f.now)

	resolved := cmp.Or(conditions.Find(status.Conditions, v1alpha1.ConditionResolved), conditions.Unknown(v1alpha1.ReasonUninstalling, "it was deleted before it was resolved"))
	var held, deprecated conditions.Value
	if d := f.decision; d != nil {
		r := d.Resolution
		status.ResolvedBundleSource, status.ResolvedVersion, status.ResolvedCatalog = r.Source, r.Version, r.Catalog
		status.UpgradePath, status.Dependencies = r.Path, d.Dependencies
		status.Origin, status.InstalledChannel, status.SpentDigest = d.Origin, d.InstalledChannel, d.SpentDigest
		resolved, held = conditions.Value{Status: r.Status, Reason: r.Reason, Message: r.Message}, conditions.TrueOrAbsent(d.Hold.Reason, d.Hold.Message)
		if r.Deprecation != "" {
			deprecated = conditions.True(v1alpha1.ReasonDeprecated, r.Deprecation)
		}
	}
	f.copyInstalled(&status)
	var installed string
	if status.InstalledVersion != "" {
		installed = f.op.Spec.PackageName + " " + status.InstalledVersion
	}
	healthy, stalled := f.healthy(installed != ""), f.stalled(resolved)

	editor.Set(v1alpha1.ConditionResolved, resolved)
	editor.SetInstalled(installed, f.converged())
	editor.Set(v1alpha1.ConditionHealthy, healthy)
	editor.Set(v1alpha1.ConditionReady, f.ready(installed, resolved, healthy, stalled))
	editor.Set(v1alpha1.ConditionStalled, stalled)
	editor.Set(v1alpha1.ConditionUpgradeHeld, held)
	editor.Set(v1alpha1.ConditionDeprecated, deprecated)
	editor.Set(v1alpha1.ConditionDrifted, f.childSays(v1alpha1.ConditionDrifted))
	status.Conditions = editor.List
	return status
}

// copyInstalled changes the installed fields only for a finished rollout or a finished uninstall.
func (f *operatorFacts) copyInstalled(status *v1alpha1.OperatorStatus) {
	installed, facts := &v1alpha1.Release{}, &v1alpha1.BundleFacts{}
	if f.child != nil {
		status.Warnings = f.child.Status.Warnings
		if f.unneeded != "" {
			status.Warnings = append(printable.Findings([]string{f.unneeded}), status.Warnings...)
		}
	}
	switch {
	case f.child != nil && f.child.Status.Installed != nil:
		installed = f.child.Status.Installed
		facts = cmp.Or(installed.Spec.Bundle, facts)
	case f.child != nil || !plan.Uninstalling(f.op):
		return
	}
	status.InstalledBundleSource, status.InstalledVersion, status.InstalledDigest = installed.Source, installed.Version, installed.Digest
	status.InstalledBundleName, status.InstalledCatalog = facts.Name, facts.Catalog
	if installed.Version == "" {
		status.InstalledChannel = ""
	}
}

// childIsCurrent reports whether the child's status is about the spec that it has now.
func (f *operatorFacts) childIsCurrent() bool {
	return f.child != nil && f.child.Status.ObservedGeneration == f.child.Generation
}

// childSays returns one of the child's conditions, if they count.
func (f *operatorFacts) childSays(conditionType string) conditions.Value {
	if !f.childIsCurrent() {
		return conditions.Value{}
	}
	return conditions.Find(f.child.Status.Conditions, conditionType)
}

// converged reports whether what the current generation asks for is installed.
func (f *operatorFacts) converged() bool {
	d := f.decision
	if d == nil || !d.Final || d.Deployment == nil || f.failure != nil || !f.childIsCurrent() {
		return false
	}
	return release.SettledOn(&f.child.Status, release.SpecHash(&d.Deployment.Spec))
}

func (f *operatorFacts) healthy(installed bool) conditions.Value {
	says := f.childSays(v1alpha1.ConditionHealthy)
	switch {
	case f.unreadable != nil:
		return conditions.Unknown(v1alpha1.ReasonAPIError, f.unreadable.Error())
	case says.Status != "" && (!installed || says.Reason != v1alpha1.ReasonNotInstalled):
		return says
	case !installed && (f.child == nil || f.child.Status.Inventory == nil):
		return conditions.NothingApplied
	}
	return conditions.Unknown(v1alpha1.ReasonRollingOut, "waiting for BundleDeployment "+f.op.Name+" to report")
}

func (f *operatorFacts) stalled(resolved conditions.Value) conditions.Value {
	switch {
	case f.uninstalling:
		return conditions.Value{}
	case resolved.Status == metav1.ConditionFalse:
		return conditions.True(resolved.Reason, resolved.Message)
	case f.foreign:
		return conditions.True(v1alpha1.ReasonBundleDeploymentTaken, fmt.Sprintf(
			"a BundleDeployment named %s exists, and this Operator does not own it. Delete it, or give the Operator another name", f.op.Name))
	case f.decision.Wait.Stalled:
		return conditions.True(f.decision.Wait.Reason, f.decision.Wait.Message)
	case f.failure != nil:
		return conditions.StalledBy(f.failure) // What the child says is about a spec that it should no longer have.
	}
	return f.childSays(v1alpha1.ConditionStalled)
}

// ready gives the first thing that stands in the way.
func (f *operatorFacts) ready(installed string, resolved, healthy, stalled conditions.Value) conditions.Value {
	child := f.childSays(v1alpha1.ConditionReady)
	switch {
	case f.uninstalling && child.Reason == v1alpha1.ReasonUninstalling:
		return child
	case f.uninstalling:
		return conditions.Uninstalling
	case len(f.blockers) > 0:
		return conditions.False(v1alpha1.ReasonRequiredByDependents, "its deletion waits for the Operators that need it: "+strings.Join(f.blockers, ", "))
	case stalled.IsTrue():
		return stalled.AsFalse()
	case f.unreadable != nil:
		return healthy
	case f.failure != nil:
		return conditions.False(fault.Of(f.failure).Reason, f.failure.Error())
	case f.converged() && healthy.IsTrue():
		return conditions.True(v1alpha1.ReasonReady, installed+" is installed and healthy")
	}
	return f.unfinished(resolved, child)
}

// unfinished says what an Operator that is not Ready, and not stuck, is waiting for.
func (f *operatorFacts) unfinished(resolved, child conditions.Value) conditions.Value {
	d := f.decision
	switch {
	case child.Reason == v1alpha1.ReasonFetching:
		return conditions.False(v1alpha1.ReasonRollingOut, release.RollingOut(&f.child.Spec)) // Whether a fetch is slow enough to be seen is no transition.
	case child.Status != "" && !child.IsTrue() && d.Wait.Reason == "":
		return child.AsFalse()
	case d.Wait.Reason != "":
		return conditions.False(d.Wait.Reason, d.Wait.Message)
	case f.child != nil && !f.childIsCurrent():
		return conditions.False(v1alpha1.ReasonRollingOut, release.RollingOut(&f.child.Spec))
	case !resolved.IsTrue():
		return resolved.AsFalse()
	case d.Hold.Reason != "":
		return conditions.False(d.Hold.Reason, d.Hold.Message)
	}
	return conditions.False(v1alpha1.ReasonRollingOut, "waiting for BundleDeployment "+f.op.Name)
}
