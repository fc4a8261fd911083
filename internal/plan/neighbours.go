package plan

import (
	"context"
	"errors"
	"slices"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/resolver"
)

// neighbours shows the resolver the other Operators, and notes what it asks about.
type neighbours struct {
	*World
	ctx  context.Context // It lives for one call of Decide.
	self string
}

func (n *neighbours) Operator(pkg string) *resolver.Operator {
	n.subscribe(PackageTopic(pkg))
	op := n.Index.holder(pkg)
	if op == nil || op.Name == n.self {
		return nil
	}
	other := n.describe(op)
	if other.Installed == nil && other.Rolling == nil && len(other.Wanted) == 0 {
		n.predict(op, other)
	}
	return other
}

func (n *neighbours) Providers(group, kind string) []*resolver.Operator {
	n.subscribe(apiTopic(group, kind))
	var providers []*resolver.Operator
	for _, bd := range find(n.Index.BundleDeployments, apiKey(group, kind)) {
		if op := n.Index.Operator(bd.Name); op != nil && op.Name != n.self && n.Index.BundleDeployment(op) != nil {
			n.subscribe(PackageTopic(op.Spec.PackageName))
			providers = append(providers, n.describe(op))
		}
	}
	return providers
}

func (n *neighbours) Dependents() []*resolver.Operator {
	var dependents []*resolver.Operator
	for _, op := range n.Index.Dependents(n.self) {
		dependent := n.describe(op)
		if held(op) {
			dependent.Wanted = nil // An upgrade that may never be approved holds no one back.
		}
		dependents = append(dependents, dependent)
	}
	return dependents
}

func (n *neighbours) Serves(api catalog.API) bool {
	n.subscribe(GroupTopic(api.Group))
	return n.serves(api)
}

func (n *neighbours) describe(op *v1alpha1.Operator) *resolver.Operator {
	other := &resolver.Operator{Name: op.Name, Package: op.Spec.PackageName}
	if Uninstalling(op) {
		other.Unsettled = true
		return other
	}
	bd := n.Index.BundleDeployment(op)
	installed, rolling := n.bundlesOf(op, bd)
	if applied := appliedOn(bd); rolling == nil && !installed.same(applied) {
		rolling = applied // An edit back has not replaced its workloads yet.
	}
	other.Installed, other.Rolling = n.fullest(installed), n.fullest(rolling)
	for _, version := range op.Status.UpgradePath {
		if b := n.listed(op.Status.ResolvedCatalog, other.Package, version); b != nil && b != other.Installed && b != other.Rolling {
			other.Wanted = append(other.Wanted, b)
		}
	}
	return other
}

// fullest prefers a bundle's catalog entry, which has every property that a CEL constraint may ask for.
func (n *neighbours) fullest(b *placement) *catalog.Bundle {
	if b == nil {
		return nil
	}
	if entry := n.listed(b.Catalog, b.Bundle.Package, b.Bundle.Version.String()); entry != nil {
		return entry
	}
	return b.Bundle
}

// predict says what an Operator with nothing yet would resolve to alone. Waiting
// for its own word would deadlock two that need each other.
func (n *neighbours) predict(op *v1alpha1.Operator, other *resolver.Operator) {
	request, err := n.requestOf(op)
	if err != nil || other.Unsettled {
		return
	}
	if stop := stopover(op); stop != "" {
		request.Version, _ = resolver.ParseRange(stop)
	}
	request.RequireDependencies, request.Cluster = false, bare{n}
	route, err := resolver.Resolve(n.ctx, request)
	if failure, ok := errors.AsType[*resolver.Failure](err); ok {
		other.Unsettled = failure.Waiting
	} else if err == nil {
		other.Wanted = []*catalog.Bundle{route.Target.Bundle}
	}
}

// bare is the cluster with no Operator in it.
type bare struct{ *neighbours }

func (bare) Operator(string) *resolver.Operator            { return nil }
func (bare) Providers(string, string) []*resolver.Operator { return nil }
func (bare) Dependents() []*resolver.Operator              { return nil }

// held reports whether op's next hop is held for a reason of its own.
func held(op *v1alpha1.Operator) bool {
	return slices.ContainsFunc(LastDecision(op).Holds, func(hold v1alpha1.Obstacle) bool { return hold.Reason != v1alpha1.ReasonRequiredByDependents })
}
