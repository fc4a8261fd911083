package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/plan/window"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/resolver"
)

// planner is one call of Decide.
type planner struct {
	World
	op *v1alpha1.Operator
	bd *v1alpha1.BundleDeployment
	// Either may be nil.
	installed, rolling *placement
	// last is what status records of the decision before.
	last v1alpha1.Decision
	// settings are the spec's as the BundleDeployment is to have them, with defaults, which may be nil, under them.
	settings v1alpha1.InstallSettings
	defaults *v1alpha1.Workloads

	// These are set once the spec has been read.
	request  resolver.Request
	schedule window.Schedule
	// approved holds spec.upgrade.approvedVersion. It is not Exact where there is none.
	approved resolver.Range

	// While nothing is installed, record is what the cluster's objects say was, and
	// resumed is that bundle if the Operator goes on from it. Either may be nil.
	record  *release.Record
	resumed *placement
	// origin is the catalog that the Operator follows, or nil before it has one.
	origin *v1alpha1.Origin
	// lookupErr is why a digest is not known. It is background.ErrRunning if it soon will be.
	lookupErr error
	// passingOver is set where an edit has the route pass over a hop that failed.
	passingOver bool
	// mayRetry is set once a hop has passed its holds.
	mayRetry bool
}

func newPlanner(world World, op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment) *planner {
	p := &planner{World: world, op: op, bd: bd, last: LastDecision(op)}
	p.installed, p.rolling = world.bundlesOf(op, bd)
	if p.hopIsOutdated() {
		p.rolling = nil
	}
	p.origin = p.recordedOrigin()
	return p
}

// current is the bundle that the BundleDeployment is on, or nil.
func (p *planner) current() *placement { return cmp.Or(p.rolling, p.installed) }

// fulfilled reports whether the installed version is one that the spec allows.
func (p *planner) fulfilled() bool {
	return p.installed != nil && p.request.Version.Contains(p.installed.Bundle.Version)
}

func invalidSpec(field string, err error) error {
	return &resolver.Failure{Reason: v1alpha1.ReasonInvalidSpec, Message: fmt.Sprintf("spec.%s is invalid: %v", field, err)}
}

// requestOf is op's spec as the resolver takes it, for a first install on an empty cluster.
func (w *World) requestOf(op *v1alpha1.Operator) (request resolver.Request, err error) {
	request = resolver.Request{
		Package:             op.Spec.PackageName,
		Channel:             op.Spec.Channel,
		IgnoreEdges:         op.Spec.Upgrade.Edges == v1alpha1.Ignore,
		RequireDependencies: op.Spec.Install.Dependencies == v1alpha1.DependenciesRequire,
		KubeVersion:         w.KubeVersion,
	}
	if request.Version, err = resolver.ParseRange(op.Spec.Version); err != nil {
		return request, invalidSpec("version", err)
	}
	if request.Catalogs, err = w.selectCatalogs(op.Spec.CatalogSelector); err != nil {
		return request, invalidSpec("catalogSelector", err)
	}
	request.Origin = firstCatalog(op, request.Catalogs)
	return request, nil
}

// route finds the way from where the Operator is to its target.
func (p *planner) route(ctx context.Context) (route *resolver.Plan, err error) {
	if p.request, err = p.requestOf(p.op); err != nil {
		return nil, err
	}
	if p.schedule, err = window.Parse(p.op.Spec.Upgrade.Windows); err != nil {
		return nil, invalidSpec("upgrade.windows", err)
	}
	if p.approved, err = parseApproved(p.op.Spec.Upgrade.ApprovedVersion); err != nil {
		return nil, invalidSpec("upgrade.approvedVersion", err)
	}
	if holder := p.Index.holder(p.op.Spec.PackageName); holder != nil && holder.Name != p.op.Name {
		return nil, &resolver.Failure{Reason: v1alpha1.ReasonPackageTaken, Message: fmt.Sprintf(
			"Operator %s already has package %s, and a package is installed once a cluster. Delete one of the two Operators", holder.Name, p.op.Spec.PackageName)}
	}
	p.request.Cluster = &neighbours{ctx: ctx, World: &p.World, self: p.op.Name}
	if err := p.findRecord(); err != nil {
		return nil, err
	}
	if p.origin != nil {
		if p.request.Origin, err = p.keepToOrigin(); err != nil {
			return nil, err
		}
	}

	if p.resumed != nil {
		route, err = p.resume(ctx)
	} else {
		route, err = p.routeFrom(ctx, p.installed)
	}
	if err != nil {
		return nil, err
	}
	if len(route.Path) == 0 && p.lostDependencyCatalog() {
		route.Unsure = true
	}
	if p.rolling != nil {
		return p.aroundRollout(ctx, route), nil
	}
	return route, nil
}

// routeFrom plans from a bundle, or from nothing. Where there is a version to
// stop at first, such as an approved one, the way leads through it.
func (p *planner) routeFrom(ctx context.Context, from *placement) (*resolver.Plan, error) {
	route, err := p.resolve(ctx, from, p.request.Version)
	stop := stopover(p.op)
	if err != nil || stop == "" || len(route.Path) == 0 {
		return route, err
	}
	if from != nil && !NeedsApproval(p.op) && p.hasReached(from, stop, route.Target.Catalog) {
		return route, nil
	}
	exactly, err := resolver.ParseRange(stop)
	if err != nil || slices.ContainsFunc(route.Path, func(hop resolver.Choice) bool { return exactly.Contains(hop.Bundle.Version) }) {
		return route, nil // A stopover that cannot be read is none.
	}
	first, err := p.resolve(ctx, from, exactly)
	if failure, ok := errors.AsType[*resolver.Failure](err); ok && from == nil && p.mustStartAtApproved() {
		failure.Message = fmt.Sprintf("A first install starts at spec.upgrade.approvedVersion, which is %s.\n%s", stop, failure.Message)
		return nil, failure
	}
	if err != nil || len(first.Path) == 0 || !p.request.Version.Contains(first.Target.Bundle.Version) {
		return route, ctx.Err()
	}
	whole := p.extend(ctx, first)
	if whole == nil || from != nil && !p.liesOnTheWay(first.Target, from.Choice, whole.Target, route.Target) {
		return route, ctx.Err()
	}
	return whole, nil
}

// liesOnTheWay reports whether to go through stop, from where the way leads on to
// end, though the best target is best. Edges alone say what comes after from. Where
// they are ignored, an approval that a pin has since gone past is no way back.
func (p *planner) liesOnTheWay(stop, from, end, best resolver.Choice) bool {
	order := catalog.OrderOf(p.channelsIn(stop.Catalog), from.Bundle)
	otherVersion := catalog.Compare(stop.Bundle.Version, from.Bundle.Version) != 0
	if p.request.IgnoreEdges && otherVersion && order.Compare(stop.Bundle, from.Bundle) < 0 {
		return false
	}
	return end.Bundle == best.Bundle || order.Compare(stop.Bundle, best.Bundle) <= 0
}

// stopover is the version that op should reach before any later one, or "".
func stopover(op *v1alpha1.Operator) string {
	if NeedsApproval(op) {
		return op.Spec.Upgrade.ApprovedVersion
	}
	chosen, err := semver.Parse(op.Annotations[v1alpha1.FirstVersionAnnotation])
	if err == nil && automatic(op) {
		return chosen.String()
	}
	return ""
}

// hasReached reports whether from is a version, or newer, in a catalog's order. One that is not listed
// cannot be waited for. Over kept data, a dependency may start before the version that it was chosen in.
func (p *planner) hasReached(from *placement, version, catalogName string) bool {
	b := p.listed(catalogName, p.op.Spec.PackageName, version)
	return b == nil || from.hasVersion(b.Version) || catalog.OrderOf(p.channelsIn(catalogName), from.Bundle).Compare(from.Bundle, b) > 0
}

// extend extends a route from its end to the spec's target. It is nil if there is no way.
func (p *planner) extend(ctx context.Context, first *resolver.Plan) *resolver.Plan {
	rest, err := p.resolve(ctx, p.placed(first.Path[len(first.Path)-1]), p.request.Version)
	if err != nil {
		return nil
	}
	rest.Path, rest.Needs = slices.Concat(first.Path, rest.Path), first.Needs
	return rest
}

func (p *planner) resolve(ctx context.Context, from *placement, version resolver.Range) (*resolver.Plan, error) {
	request := p.request
	request.Version = version
	if from != nil {
		installed := from.Choice
		if from == p.installed {
			installed.Channel = p.installedChannel()
		}
		request.Installed = &installed
	}
	route, err := resolver.Resolve(ctx, request)
	if err == nil && len(route.Path) == 0 && (!from.is(route.Target) || from == p.installed && p.tagHasMoved(route.Target)) {
		route.Path = []resolver.Choice{route.Target} // The catalog may have other content for the same version.
	}
	return route, err
}

// stayingAt resolves as if the Operator were pinned to a bundle, and had it.
func (p *planner) stayingAt(ctx context.Context, at resolver.Choice) (*resolver.Plan, error) {
	request := p.request
	request.Version, _ = resolver.ParseRange(at.Bundle.Version.String())
	request.Installed, request.Channel = &at, ""
	return resolver.Resolve(ctx, request)
}

// NeedsAt returns what op would need once it is at a hop, where that can be had.
func (w *World) NeedsAt(ctx context.Context, op *v1alpha1.Operator, hop resolver.Choice) []resolver.Need {
	request, err := w.requestOf(op)
	if err != nil {
		return nil
	}
	request.Cluster = &neighbours{ctx: ctx, World: w, self: op.Name}
	route, err := (&planner{request: request}).stayingAt(ctx, hop)
	if err != nil {
		return nil
	}
	return route.Needs
}

func (p *planner) resolved(route *resolver.Plan) Resolution {
	target := route.Target
	r := Resolution{
		Status:      metav1.ConditionTrue,
		Reason:      v1alpha1.ReasonResolved,
		Source:      p.SourceOf(target).Location(),
		Version:     target.Bundle.Version.String(),
		Catalog:     target.Catalog,
		Deprecation: strings.Join(route.Deprecations, "\n"),
	}
	summary := fmt.Sprintf("resolved to %s %s in catalog %s", target.Bundle.Package, r.Version, r.Catalog)
	r.Message = strings.Join(append([]string{summary}, route.Notes...), "\n")
	for _, hop := range route.Path {
		r.Path = append(r.Path, hop.Bundle.Version.String())
	}
	return r
}
