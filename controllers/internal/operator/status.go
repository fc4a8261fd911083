package operator

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/conditions"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/release"
)

// Facts are all that an Operator's status is made from.
type Facts struct {
	Operator *v1alpha1.Operator
	Now      time.Time
	// Decision is nil while uninstalling.
	Decision *plan.Decision

	// BundleDeployment is the Operator's BundleDeployment as last read or written. It is nil if there
	// is none, if it is unreadable, or if the one of that name is foreign.
	BundleDeployment *v1alpha1.BundleDeployment
	ReadErr          error
	Foreign          bool
	// WriteErr is why the decision could not be acted on.
	WriteErr error

	// Unneeded says why a dependency that nothing needs still runs.
	Unneeded string
	// Blockers are the Operators that a deletion waits for.
	Blockers     []string
	Uninstalling bool

	// The rest steer the reconcile, and do not show in status.

	// orphan is the foreign BundleDeployment, if the Operator may adopt it.
	orphan *v1alpha1.BundleDeployment
	// world is what Decision was made in.
	world *plan.World
	// lookupErr is a read that failed during the decision, and is worth another try.
	lookupErr error
	// deleted is set where this reconcile has deleted the Operator.
	deleted, deletedWithCRD bool
}

// Status is the one place where an Operator's status is worked out.
func Status(f *Facts) v1alpha1.OperatorStatus {
	status := *f.Operator.Status.DeepCopy()
	status.ObservedGeneration, status.Uninstalling = f.Operator.Generation, f.Uninstalling
	editor := conditions.Edit(status.Conditions, f.Operator.Generation, f.Now)

	resolved := cmp.Or(conditions.Find(status.Conditions, v1alpha1.ConditionResolved), conditions.Unknown(v1alpha1.ReasonUninstalling, "it was deleted before it was resolved"))
	var held, deprecated conditions.Value
	if d := f.Decision; d != nil {
		r := d.Resolution
		status.ResolvedBundleSource, status.ResolvedVersion, status.ResolvedCatalog = r.Source, r.Version, r.Catalog
		status.UpgradePath, status.Dependencies = r.Path, d.Dependencies
		status.Origin, status.InstalledChannel, status.SpentDigest = d.Origin, d.InstalledChannel, d.SpentDigest
		status.DefaultNamespace, status.Decision = d.DefaultNamespace, d.Record.DeepCopy()
		if f.ReadErr != nil {
			last := plan.LastDecision(f.Operator) // The decision has not seen how far the rollout has come.
			status.Decision.Holds, status.Decision.Defaults = last.Holds, last.Defaults
		}
		hold := plan.UpgradeHeld(status.Decision)
		resolved = conditions.Value{Status: r.Status, Reason: r.Reason, Message: r.Message}
		held = conditions.TrueOrAbsent(hold.Reason, hold.Message)
		if r.Deprecation != "" {
			deprecated = conditions.True(v1alpha1.ReasonDeprecated, r.Deprecation)
		}
	}
	f.copyInstalled(&status)
	status.Warnings = f.warnings()
	var installed string
	if status.InstalledVersion != "" {
		installed = f.Operator.Spec.PackageName + " " + status.InstalledVersion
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

// warnings are the Operator's own, and then those that its BundleDeployment last had.
func (f *Facts) warnings() []string {
	var own []string
	if f.Decision != nil && f.Decision.DefaultsWarning != "" {
		own = append(own, f.Decision.DefaultsWarning)
	}
	if f.BundleDeployment == nil {
		aboutDefaults := func(warning string) bool { return strings.HasPrefix(warning, plan.DefaultsWarningPrefix) }
		return append(printable.Findings(own), slices.DeleteFunc(slices.Clone(f.Operator.Status.Warnings), aboutDefaults)...)
	}
	if f.Unneeded != "" {
		own = append(own, f.Unneeded)
	}
	return append(printable.Findings(own), f.BundleDeployment.Status.Warnings...)
}

// copyInstalled changes the installed fields only for a finished rollout or a finished uninstall.
func (f *Facts) copyInstalled(status *v1alpha1.OperatorStatus) {
	installed, facts := &v1alpha1.Release{}, &v1alpha1.BundleFacts{}
	switch {
	case f.BundleDeployment != nil && f.BundleDeployment.Status.Installed != nil:
		installed = f.BundleDeployment.Status.Installed
		facts = cmp.Or(installed.Spec.Bundle, facts)
	case f.BundleDeployment != nil || f.ReadErr != nil || !plan.Uninstalling(f.Operator):
		return
	}
	status.InstalledBundleSource, status.InstalledVersion, status.InstalledDigest = installed.Source, installed.Version, installed.Digest
	status.InstalledBundleName, status.InstalledCatalog = facts.Name, facts.Catalog
	if installed.Version == "" {
		status.InstalledChannel = ""
	}
}

// childIsCurrent reports whether the child's status is about the spec that it has now.
func (f *Facts) childIsCurrent() bool {
	return f.BundleDeployment != nil && f.BundleDeployment.Status.ObservedGeneration == f.BundleDeployment.Generation
}

// childSays returns one of the child's conditions, if they count.
func (f *Facts) childSays(conditionType string) conditions.Value {
	if !f.childIsCurrent() {
		return conditions.Value{}
	}
	return conditions.Find(f.BundleDeployment.Status.Conditions, conditionType)
}

// converged reports whether what the current generation asks for is installed.
func (f *Facts) converged() bool {
	d := f.Decision
	if d == nil || !d.Final || d.BundleDeployment == nil || f.WriteErr != nil || !f.childIsCurrent() {
		return false
	}
	return release.SettledOn(&f.BundleDeployment.Status, release.SpecHash(&d.BundleDeployment.Spec))
}

func (f *Facts) healthy(installed bool) conditions.Value {
	says := f.childSays(v1alpha1.ConditionHealthy)
	switch {
	case f.ReadErr != nil:
		return conditions.Unknown(v1alpha1.ReasonAPIError, f.ReadErr.Error())
	case says.Status != "" && (!installed || says.Reason != v1alpha1.ReasonNotInstalled):
		return says
	case !installed && (f.BundleDeployment == nil || f.BundleDeployment.Status.Inventory == nil):
		return conditions.NothingApplied
	}
	return conditions.Unknown(v1alpha1.ReasonRollingOut, "waiting for BundleDeployment "+f.Operator.Name+" to report")
}

func (f *Facts) stalled(resolved conditions.Value) conditions.Value {
	switch {
	case f.Uninstalling:
		return conditions.Value{}
	case resolved.Status == metav1.ConditionFalse:
		return conditions.True(resolved.Reason, resolved.Message)
	case f.Foreign:
		return conditions.True(v1alpha1.ReasonBundleDeploymentTaken, plan.Taken(f.Operator))
	case f.Decision.Wait.Stalled:
		return conditions.True(f.Decision.Wait.Reason, f.Decision.Wait.Message)
	case f.WriteErr != nil:
		return conditions.StalledBy(f.WriteErr) // What the child says is about a spec that it should no longer have.
	}
	return f.childSays(v1alpha1.ConditionStalled)
}

// ready gives the first thing that stands in the way.
func (f *Facts) ready(installed string, resolved, healthy, stalled conditions.Value) conditions.Value {
	child := f.childSays(v1alpha1.ConditionReady)
	switch {
	case f.Uninstalling && child.Reason == v1alpha1.ReasonUninstalling:
		return child
	case f.Uninstalling:
		return conditions.Uninstalling
	case len(f.Blockers) > 0:
		return conditions.False(v1alpha1.ReasonRequiredByDependents, "its deletion waits for the Operators that need it: "+strings.Join(f.Blockers, ", "))
	case stalled.IsTrue():
		return stalled.AsFalse()
	case f.ReadErr != nil:
		return healthy
	case f.WriteErr != nil:
		return conditions.False(fault.Of(f.WriteErr).Reason, f.WriteErr.Error())
	case f.converged() && healthy.IsTrue():
		return conditions.True(v1alpha1.ReasonReady, installed+" is installed and healthy")
	}
	return f.unfinished(resolved, child)
}

// unfinished says what an Operator that is not Ready, and not stuck, is waiting for.
func (f *Facts) unfinished(resolved, child conditions.Value) conditions.Value {
	d := f.Decision
	switch {
	case child.Reason == v1alpha1.ReasonFetching:
		return conditions.False(v1alpha1.ReasonRollingOut, release.RollingOut(&f.BundleDeployment.Spec)) // Whether a fetch is slow enough to be seen is no transition.
	case child.Status != "" && !child.IsTrue() && d.Wait.Reason == "":
		return child.AsFalse()
	case d.Wait.Reason != "":
		return conditions.False(d.Wait.Reason, d.Wait.Message)
	case f.BundleDeployment != nil && !f.childIsCurrent():
		return conditions.False(v1alpha1.ReasonRollingOut, release.RollingOut(&f.BundleDeployment.Spec))
	case !resolved.IsTrue():
		return resolved.AsFalse()
	case d.Hold.Reason != "":
		return conditions.False(d.Hold.Reason, d.Hold.Message)
	}
	return conditions.False(v1alpha1.ReasonRollingOut, "waiting for BundleDeployment "+f.Operator.Name)
}
