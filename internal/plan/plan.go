// Package plan decides what an Operator does next: what it resolves to, which
// hop comes first, what holds that back, and what its BundleDeployment should
// say. It writes nothing. The controller acts on a Decision, and `waybill plan`
// prints the same one.
package plan

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/resolver"
)

// Decision is what an Operator should do and report.
type Decision struct {
	Resolution Resolution
	// Path is the hops still to go, the target last.
	Path []resolver.Choice
	// Notes are those that the resolution's message ends with.
	Notes []string
	// Next is what the BundleDeployment would be at the first of them, were nothing in the way.
	Next *v1alpha1.BundleDeployment
	// Hold is why an upgrade does not start, or does not go further.
	Hold  v1alpha1.Obstacle
	holds []v1alpha1.Obstacle
	// Wait is what keeps the next hop from starting when no hold does.
	Wait v1alpha1.Obstacle

	// Dependencies are all the Operators that this one needs, and Missing those to create.
	Dependencies []v1alpha1.Dependency
	Missing      []*v1alpha1.Operator

	// BundleDeployment is what the BundleDeployment should be, or nil if none is wanted yet.
	BundleDeployment *v1alpha1.BundleDeployment
	// Final is set if the Operator's generation has converged once BundleDeployment is installed.
	Final bool
	// NeedsTurn is set where BundleDeployment has changed defaults, and may be written only while World.TurnHold finds nothing.
	NeedsTurn bool
	// DefaultsWarning is for status.warnings, or is "".
	DefaultsWarning string
	// Ask names the catalogs to poll. The resolution is Unknown until they have answered.
	Ask []string
	// Revisit is when the decision may change with no event, or the zero time.
	Revisit time.Time

	// These are for the status fields of the same names, where later decisions read them.
	Origin                        *v1alpha1.Origin
	InstalledChannel, SpentDigest string
	DefaultNamespace              string
	// Record is for status.decision.
	Record v1alpha1.Decision
}

// Resolved reports whether there is a target.
func (d *Decision) Resolved() bool { return d.Resolution.Status == metav1.ConditionTrue }

// Resolution is the resolved half of an Operator's status.
type Resolution struct {
	Status          metav1.ConditionStatus
	Reason, Message string

	Source, Version, Catalog string
	Path                     []string
	Deprecation              string
}

// Decide decides for op. bd is the one that op owns, or nil. The only error is ctx's.
func Decide(ctx context.Context, world World, op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment) (*Decision, error) {
	world.subscribe(AllCatalogs)
	world.subscribe(DefaultsTopic)
	world.subscribe(PackageTopic(op.Spec.PackageName))

	p := newPlanner(world, op, bd)
	d, err := p.decideWithDefaults(ctx)
	if err != nil {
		return nil, err
	}
	p.askCatalogs(d)
	d.Hold = JoinHolds(d.holds)
	p.completeRecord(d)
	d.InstalledChannel, d.SpentDigest = p.installedChannel(), p.spentDigest()
	d.DefaultNamespace = defaultNamespace(op, bd)
	if d.BundleDeployment == nil && (p.record != nil || d.Resolution.Reason == v1alpha1.ReasonAPIError) {
		d.Revisit = release.Earliest(d.Revisit, p.Now.Add(recordCheck))
	}
	if d.BundleDeployment != nil || op.Status.Origin != nil {
		d.Origin = p.origin
	}
	return d, nil
}

func (p *planner) decide(ctx context.Context) (*Decision, error) {
	route, err := p.route(ctx)
	searched := p.request.Cluster != nil
	if readErr := p.readErr(); readErr != nil && searched && ctx.Err() == nil {
		err = &resolver.Failure{Reason: v1alpha1.ReasonLoading, Waiting: true, Message: "Waiting until the cluster can be read: " + readErr.Error()}
	}
	if failure, ok := errors.AsType[*resolver.Failure](err); ok {
		return p.withoutRoute(ctx, failure), nil
	} else if err != nil {
		return nil, err
	}
	p.follow(route.Target.Catalog)
	next := p.nextHop(route)
	if errors.Is(p.lookupErr, background.ErrRunning) {
		return p.withoutRoute(ctx, &resolver.Failure{Reason: v1alpha1.ReasonLoading, Waiting: true, Message: fmt.Sprintf(
			"Waiting to learn which content catalog %s has for %s.", route.Target.Catalog, p.op.Spec.PackageName)}), nil
	}
	return p.along(ctx, route, next), nil
}

// recheckInterval is how soon a result is looked at again that the cluster's
// version may have decided, since no watch tells of a change in that.
const recheckInterval = 10 * time.Minute

// along decides how far to go on a route. next is its first hop, or nil.
func (p *planner) along(ctx context.Context, route *resolver.Plan, next *placement) *Decision {
	d := &Decision{Resolution: p.resolved(route), Path: route.Path, Notes: route.Notes, Dependencies: p.op.Status.Dependencies}
	if len(route.Notes) > 0 {
		p.subscribe(AnyContent)
		d.Revisit = p.Now.Add(recheckInterval)
	}
	bundle := p.current()
	switch {
	case next == nil:
		p.provide(d, route)
		bundle, d.Final = p.installed, true
		if route.Target.Catalog != bundle.Catalog && !p.op.Spec.Paused {
			bundle = p.placed(route.Target).pin(bundle.digest)
		}
	case next == p.rolling && !p.retryAsked():
		p.provide(d, route)
	case p.rolledBackBefore(next):
		p.provide(d, route)
		d.Wait = v1alpha1.Obstacle{Reason: v1alpha1.ReasonRolledBack, Stalled: true, Message: fmt.Sprintf(
			"%s was rolled back. To try it again, give the annotation %s a new value", next.Bundle.Version, v1alpha1.RetryAnnotation)}
	case p.hold(d, p.holdsOn(next, p.unapproved(ctx, next))):
		if p.returnsToInstalled(next) {
			bundle, d.Final = p.installed, p.fulfilled()
			if staying, err := p.stayingAt(ctx, p.installed.Choice); err == nil {
				p.provide(d, staying)
			}
		}
	default:
		p.provide(d, route)
		if d.Wait.Reason == "" {
			d.Wait = p.awaitDependencies(d, route)
		}
		if d.Wait.Reason == "" {
			bundle, p.mayRetry = p.withTriedContent(next), true
		}
	}
	if d.Wait.Stalled {
		d.Record.Failure = &v1alpha1.Failure{Obstacle: d.Wait, Hash: requestHash(p.op)}
	}
	d.Record.RolledBack = p.rollbackRecord(!route.Unsure && !p.rolledBackBefore(next))
	d.Next = p.bundleDeploymentOf(next, p.settings, route)
	d.BundleDeployment = p.bundleDeploymentOf(bundle, p.settings, route)
	if route.Unsure && next == nil {
		p.keepFailure(d)
		if p.last.Request == requestHash(p.op) {
			p.keepHolds(d)
		}
	}
	if len(d.holds) == 0 {
		d.holds = p.lesserHolds(d.BundleDeployment, route)
	}
	if len(d.holds) > 0 || d.Wait.Stalled {
		d.Record.DependencyCatalogs = p.dependencyCatalogs(route)
	}
	return d
}

// withoutRoute keeps what is there, and every hold. Settings still roll out while
// a catalog is waited for, but not for a spec that is known to be wrong.
func (p *planner) withoutRoute(ctx context.Context, failure *resolver.Failure) *Decision {
	p.subscribe(AnyContent)
	status := &p.op.Status
	d := &Decision{Resolution: p.lastResolution(), Dependencies: status.Dependencies}
	d.Record.DependencyCatalogs, d.Record.RolledBack = p.last.DependencyCatalogs, p.rollbackRecord(false)
	p.keepHolds(d)

	switch {
	case failure.Reason == v1alpha1.ReasonLoading && status.ObservedGeneration == p.op.Generation && p.last.Resolved != "":
		// The controller has restarted. What it said before stands until it knows better.
		d.Wait, d.Record.WaitingFor, d.Record.Failure = p.last.Wait, p.last.WaitingFor, p.last.Failure
		atRest := len(d.Resolution.Path) == 0 || held(p.op) || p.last.Resolved == metav1.ConditionUnknown
		d.Final = atRest && p.standsUnresolved(failure)
	case failure.Waiting:
		d.Resolution.Status, d.Resolution.Reason, d.Resolution.Message = metav1.ConditionUnknown, failure.Reason, failure.Message
		d.Final = p.standsUnresolved(failure)
		p.keepFailure(d)
	default:
		d.Resolution = Resolution{Status: metav1.ConditionFalse, Reason: failure.Reason, Message: failure.Message, Deprecation: d.Resolution.Deprecation}
		d.Record.Failure = p.failureRecord(failure)
		if failure.Reason == v1alpha1.ReasonKubernetesTooOld {
			d.Revisit = p.Now.Add(recheckInterval)
		}
	}
	settings := p.settings
	if d.Resolution.Status == metav1.ConditionFalse || d.Wait.Stalled {
		d.Final, settings = false, p.settingsInForce()
	}
	bundle := p.current()
	if p.takesBack(ctx, d, failure) {
		bundle = p.installed
	}
	if failure.Reason != v1alpha1.ReasonPackageTaken || p.bd != nil {
		d.BundleDeployment = p.bundleDeploymentOf(bundle, settings, nil)
	}
	return d
}

// standsUnresolved reports whether the installed bundle is known to fulfil the
// spec with no catalog to ask. That holds for a generation that has converged
// before. During an outage it also holds for a new one that allows the version
// and looks in the same place; a catalog that is only loading is waited for.
func (p *planner) standsUnresolved(failure *resolver.Failure) bool {
	if p.rolling != nil || !p.fulfilled() || p.scopeEdited() {
		return false
	}
	if hasConverged(p.op) {
		return true
	}
	return failure.Reason == v1alpha1.ReasonCatalogUnavailable && p.bd != nil && p.bd.Annotations[v1alpha1.ScopeAnnotation] != ""
}

// hasConverged reports whether op's status says that its current generation has converged.
func hasConverged(op *v1alpha1.Operator) bool {
	installed := condition(op, v1alpha1.ConditionInstalled)
	return installed.Status == metav1.ConditionTrue && installed.ObservedGeneration == op.Generation
}
