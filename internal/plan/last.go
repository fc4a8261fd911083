package plan

import (
	"slices"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/resolver"
)

// LastDecision returns what op's status records of the last decision. It is zero before the first.
func LastDecision(op *v1alpha1.Operator) v1alpha1.Decision {
	if op.Status.Decision != nil {
		return *op.Status.Decision
	}
	return migrateDecision(op)
}

// Uninstalling reports whether op's status says that its removal has begun.
func Uninstalling(op *v1alpha1.Operator) bool {
	migrated := op.Status.Decision == nil && condition(op, v1alpha1.ConditionReady).Reason == v1alpha1.ReasonUninstalling
	return op.DeletionTimestamp != nil && (op.Status.Uninstalling || migrated)
}

// migrateDecision opens a status that has no status.decision, where the conditions were the only record.
func migrateDecision(op *v1alpha1.Operator) v1alpha1.Decision {
	resolved := condition(op, v1alpha1.ConditionResolved)
	last := v1alpha1.Decision{
		Resolved: resolved.Status, Reason: resolved.Reason, Message: resolved.Message,
		Deprecation: condition(op, v1alpha1.ConditionDeprecated).Message,
	}
	if hold := condition(op, v1alpha1.ConditionUpgradeHeld); hold.Reason != "" {
		last.Holds = []v1alpha1.Obstacle{{Reason: hold.Reason, Message: hold.Message}}
	}
	if op.Status.ObservedGeneration != op.Generation {
		return last // The rest was about a spec that is no longer known.
	}
	last.Request = requestHash(op)
	switch ready := condition(op, v1alpha1.ConditionReady); {
	case resolved.Status == metav1.ConditionFalse:
		last.Failure = recordOf(op, &resolver.Failure{Reason: resolved.Reason, Message: resolved.Message})
	case ready.Reason == v1alpha1.ReasonWaitingForDependencies:
		last.Wait = v1alpha1.Obstacle{Reason: ready.Reason, Message: ready.Message}
	case ready.Reason == v1alpha1.ReasonDependencyFailed, ready.Reason == v1alpha1.ReasonDependencyMissing:
		last.Wait = v1alpha1.Obstacle{Reason: ready.Reason, Message: ready.Message, Stalled: true}
		last.Failure = &v1alpha1.Failure{Obstacle: last.Wait, Hash: last.Request}
	}
	return last
}

func condition(op *v1alpha1.Operator, conditionType string) metav1.Condition {
	if c := meta.FindStatusCondition(op.Status.Conditions, conditionType); c != nil {
		return *c
	}
	return metav1.Condition{}
}

// completeRecord fills in what d.Record repeats of d, as status may hold it.
func (p *planner) completeRecord(d *Decision) {
	stored := func(o v1alpha1.Obstacle) v1alpha1.Obstacle {
		o.Message = printable.Message(o.Message)
		return o
	}
	r, record := d.Resolution, &d.Record
	record.Request, record.Resolved, record.Reason = requestHash(p.op), r.Status, r.Reason
	record.Message, record.Deprecation = printable.Message(r.Message), printable.Message(r.Deprecation)
	record.Wait = stored(d.Wait)
	for _, hold := range d.holds {
		record.Holds = append(record.Holds, stored(hold))
	}
	if f := record.Failure; f != nil {
		record.Failure = &v1alpha1.Failure{Obstacle: stored(f.Obstacle), Hash: f.Hash}
	}
}

// lastResolution is the one that status holds, less the hops made since.
func (p *planner) lastResolution() Resolution {
	status := &p.op.Status
	r := Resolution{
		Status: p.last.Resolved, Reason: p.last.Reason, Message: p.last.Message, Deprecation: p.last.Deprecation,
		Source: status.ResolvedBundleSource, Version: status.ResolvedVersion, Catalog: status.ResolvedCatalog, Path: status.UpgradePath,
	}
	if p.installed != nil {
		r.Path = r.Path[slices.Index(r.Path, p.installed.Bundle.Version.String())+1:]
	}
	return r
}

// keepHolds carries over the last decision's holds, but for those whose policy has left the spec.
func (p *planner) keepHolds(d *Decision) {
	spec := &p.op.Spec
	lifted := map[string]bool{
		v1alpha1.ReasonPaused:           !spec.Paused,
		v1alpha1.ReasonApprovalRequired: !NeedsApproval(p.op) && spec.Upgrade.ApprovedDigest == "",
		v1alpha1.ReasonOutsideWindow:    len(spec.Upgrade.Windows) == 0,
	}
	d.holds = slices.DeleteFunc(slices.Clone(p.last.Holds), func(hold v1alpha1.Obstacle) bool { return lifted[hold.Reason] })
}

// keepFailure stalls an Operator that would otherwise become Ready only because less is known.
func (p *planner) keepFailure(d *Decision) {
	f := p.last.Failure
	if f == nil || p.current() == nil || f.Hash != requestHash(p.op) && f.Hash != scopeHash(p.op) {
		return
	}
	if f.Reason == v1alpha1.ReasonDependencyFailed && p.dependenciesAreReady() {
		return
	}
	d.Record.Failure, d.Final = f, false
	d.Wait = v1alpha1.Obstacle{Reason: f.Reason, Stalled: true, Message: "It cannot be resolved afresh, as the condition Resolved explains. The last result was:\n" + f.Message}
}

// failureRecord leaves the last one in place where the catalogs were not even asked.
func (p *planner) failureRecord(failure *resolver.Failure) *v1alpha1.Failure {
	if record := recordOf(p.op, failure); record != nil {
		return record
	}
	return p.last.Failure
}

// recordOf is nil for a failure that is found again with no catalog.
func recordOf(op *v1alpha1.Operator, failure *resolver.Failure) *v1alpha1.Failure {
	if failure.Reason == v1alpha1.ReasonInvalidSpec || failure.Reason == v1alpha1.ReasonPackageTaken {
		return nil
	}
	record := &v1alpha1.Failure{Obstacle: v1alpha1.Obstacle{Reason: failure.Reason, Message: failure.Message, Stalled: true}, Hash: requestHash(op)}
	allowed, _ := resolver.ParseRange(op.Spec.Version)
	installed, err := semver.Parse(op.Status.InstalledVersion)
	if failure.Reason == v1alpha1.ReasonChannelNotFound || err == nil && allowed.Contains(installed) {
		record.Hash = scopeHash(op) // The channel is at fault, so no edit of the version is known to help.
	}
	return record
}

// dependencyCatalogs names the catalogs that a route's new dependencies come from.
func (p *planner) dependencyCatalogs(route *resolver.Plan) []string {
	if route.Unsure {
		return p.last.DependencyCatalogs
	}
	var names []string
	for _, need := range route.Needs {
		if need.Catalog != "" {
			names = append(names, need.Catalog)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// lostDependencyCatalog reports whether a catalog has gone that the same request last took dependencies from.
func (p *planner) lostDependencyCatalog() bool {
	return p.last.Request == requestHash(p.op) && slices.ContainsFunc(p.last.DependencyCatalogs, func(name string) bool { return p.selected(name) == nil })
}
