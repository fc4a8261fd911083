package plan

import (
	"context"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/resolver"
)

// aroundRollout fits a route from the installed bundle to the hop under way.
//
// A hop goes on when only the catalog has changed. A new request replaces it at
// once, and passes over it if it has failed and there is no other way. New
// content replaces a hop that has failed, where there is a way around it.
func (p *planner) aroundRollout(ctx context.Context, route *resolver.Plan) *resolver.Plan {
	edited, failed := p.requestEdited(), release.Failed(p.bd)
	switch at := slices.IndexFunc(route.Path, p.rolling.is); {
	case at >= 0 && at < len(route.Path)-1 && failed && edited && p.editAsksFor(route.Target):
		if onward, err := p.routeFrom(ctx, p.rolling); err == nil && len(onward.Path) > 0 {
			p.passingOver = true
			return onward
		}
	case at == 0:
		return route
	case at > 0 || !edited && (!failed || route.Unsure):
		underWay := &resolver.Plan{Target: p.rolling.Choice, Path: []resolver.Choice{p.rolling.Choice}}
		if whole := p.extend(ctx, underWay); whole != nil {
			return whole
		}
	}
	return route
}

// hopIsOutdated reports whether an earlier rollout has finished since the BundleDeployment
// was given a hop that has yet to start. No edge may lead to that hop from what is now installed.
func (p *planner) hopIsOutdated() bool {
	if p.rolling == nil || p.started() {
		return false
	}
	from, recorded := p.bd.Annotations[v1alpha1.FromAnnotation]
	return recorded && from != p.installedVersion()
}

// installedVersion is "" where nothing is installed.
func (p *planner) installedVersion() string {
	if p.installed == nil {
		return ""
	}
	return p.installed.Bundle.Version.String()
}

// requestEdited reports whether the spec chooses its bundle otherwise than when it last led to the BundleDeployment's hop.
func (p *planner) requestEdited() bool {
	return p.bd.Annotations[v1alpha1.RequestAnnotation] != requestHash(p.op)
}

// scopeEdited reports whether the spec is known to look elsewhere than where its bundle was last found.
func (p *planner) scopeEdited() bool {
	if p.bd == nil {
		return false
	}
	scope := p.bd.Annotations[v1alpha1.ScopeAnnotation]
	return scope != "" && scope != scopeHash(p.op)
}

// editAsksFor reports whether it is the edit that leads beyond the hop under way to
// target. A range that was only respelled does not, whatever the catalog has gained meanwhile.
func (p *planner) editAsksFor(target resolver.Choice) bool {
	versions, recorded := p.bd.Annotations[v1alpha1.VersionsAnnotation]
	oldRange, oldApproved, _ := strings.Cut(versions, ";")
	if !recorded {
		oldRange, oldApproved = p.bd.Annotations[v1alpha1.TargetAnnotation], p.op.Spec.Upgrade.ApprovedVersion
	}
	allowed, _ := resolver.ParseRange(oldRange)
	approved, _ := parseApproved(oldApproved)
	hop := p.rolling.Bundle.Version

	widened := !allowed.Contains(target.Bundle.Version)
	rulesOutHop := allowed.Contains(hop) && !p.request.Version.Contains(hop)
	approvesBeyond := p.approved.Exact() && !p.approved.Contains(hop) && (!approved.Exact() || approved.Contains(hop))
	otherChannel := p.rolling.Channel != "" && target.Channel != p.rolling.Channel
	moved := p.scopeEdited() && (otherChannel || target.Catalog != p.rolling.Catalog)
	return widened || rulesOutHop || approvesBeyond || moved
}

// started reports whether the hop that the BundleDeployment was given is past
// the reach of holds. One that was rolled back counts while nothing would try it again.
func (p *planner) started() bool { return p.rolling.same(p.applied()) || p.givenUp() }

// givenUp reports whether the hop, with the spec's settings, has been rolled back
// and the BundleDeployment has been told of no retry since.
func (p *planner) givenUp() bool {
	if p.rolling == nil {
		return false
	}
	bd := *p.bd
	bd.Spec.Install = p.settings
	return release.GivenUp(&bd)
}

// retryAsked reports whether the Operator has a retry for a hop that was given up.
func (p *planner) retryAsked() bool {
	retry := p.op.Annotations[v1alpha1.RetryAnnotation]
	return retry != "" && p.givenUp() && retry != p.bd.Annotations[v1alpha1.RetryAnnotation]
}

// retryValue is the BundleDeployment's retry annotation. A retry of a hop reaches it only past the hop's holds.
func (p *planner) retryValue() string {
	if p.rolling != nil && release.GivenUp(p.bd) && !p.mayRetry {
		return p.bd.Annotations[v1alpha1.RetryAnnotation]
	}
	return p.op.Annotations[v1alpha1.RetryAnnotation]
}

// rollbackRecord is for status.decision.rolledBack. It is dropped once the way is known to lead elsewhere.
func (p *planner) rollbackRecord(elsewhere bool) string {
	switch {
	case p.rolling != nil && release.GivenUp(p.bd):
		return release.SpecHash(&p.bd.Spec) + ";" + p.bd.Annotations[v1alpha1.RetryAnnotation]
	case p.rolling != nil || elsewhere:
		return ""
	}
	return p.last.RolledBack
}

// rolledBackBefore reports whether a BundleDeployment that has since been lost rolled
// the hop back, and no retry has been asked for. hop may be nil.
func (p *planner) rolledBackBefore(hop *placement) bool {
	hash, tried, recorded := strings.Cut(p.last.RolledBack, ";")
	retry := p.op.Annotations[v1alpha1.RetryAnnotation]
	if !recorded || hop == nil || p.rolling != nil || retry != "" && retry != tried {
		return false
	}
	return hash == release.SpecHash(&p.bundleDeploymentOf(hop, p.settings, nil).Spec)
}

// withTriedContent pins an approved hop that is tried again to the content that was
// tried, or else its tag would be fetched again.
func (p *planner) withTriedContent(hop *placement) *placement {
	if !NeedsApproval(p.op) || hop.pinned || !p.rolling.is(hop.Choice) {
		return hop
	}
	pinned := *hop
	if rollout := p.bd.Status.Rollout; rollout != nil && rollout.Digest == p.rolling.digest {
		pinned.pin(rollout.Digest)
	}
	return &pinned
}

// returnsToInstalled reports whether the BundleDeployment asks for the installed
// bundle while next is held. A hop that has not started is taken back, or it would
// start whenever it could. One that was given up stays where the way still leads
// through it: the BundleDeployment would otherwise forget that it failed.
func (p *planner) returnsToInstalled(next *placement) bool {
	switch {
	case p.installed == nil:
		return false
	case p.rolling == nil:
		return true
	case p.givenUp() && (p.passingOver || next == p.rolling):
		return false
	}
	return !p.applying() && !p.replacesApprovedHop(next.Choice)
}
