package resolver

import (
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/catalog"
)

// verdict says whether a bundle of the requested package can be installed.
type verdict struct {
	world   *world
	failure *Failure
}

// check returns why b cannot be a hop, or nil. It means nothing once the search
// is halted.
func (r *resolution) check(b *catalog.Bundle) *Failure {
	v := r.verdicts[b]
	if v == nil {
		v = &verdict{}
		r.verdicts[b] = v
		for _, gate := range []func(*catalog.Bundle) *Failure{checkWithdrawn, r.checkKubernetes, r.checkAPIs, r.checkDependents} {
			v.failure = gate(b)
			if v.failure != nil {
				return v.failure
			}
		}
		v.world, v.failure = r.dependencies(b)
		r.inDependencies = r.halted != nil
		// Someone who installs dependencies by hand wants the list for the best
		// bundle, not an old one that happens to need nothing.
		if r.Installed == nil && v.failure != nil && v.failure.Reason == ReasonDependencyMissing {
			r.halt(v.failure)
		}
	}
	return v.failure
}

func checkWithdrawn(b *catalog.Bundle) *Failure {
	if b.Withdrawn {
		return withdrawn(b)
	}
	return nil
}

func (r *resolution) runsOnCluster(b *catalog.Bundle) bool {
	return r.kube == nil || r.kube.GTE(b.MinKubeVersion)
}

func (r *resolution) checkKubernetes(b *catalog.Bundle) *Failure {
	if r.runsOnCluster(b) {
		return nil
	}
	return kubernetesTooOld(b, *r.kube)
}

// checkAPIs lets an Operator keep the APIs that it has, whoever else claims them.
func (r *resolution) checkAPIs(b *catalog.Bundle) *Failure {
	for _, api := range b.Provides {
		if kind := kindOf(api); !r.installedProvides(kind) {
			if others := r.providers(kind); len(others) > 0 {
				return apiTaken(b, kind, others[0])
			}
		}
	}
	return nil
}

func (r *resolution) installedProvides(kind groupKind) bool {
	return r.Installed != nil && provides(r.Installed.Bundle, kind)
}

func provides(b *catalog.Bundle, kind groupKind) bool {
	return slices.ContainsFunc(b.Provides, func(api catalog.API) bool { return kindOf(api) == kind })
}

func (r *resolution) providers(kind groupKind) []*Operator {
	return r.others(r.Cluster.Providers(kind.group, kind.kind))
}

// others returns a sorted copy, without any Operator of the requested package.
func (r *resolution) others(operators []*Operator) []*Operator {
	operators = slices.DeleteFunc(slices.Clone(operators), func(o *Operator) bool { return o.Package == r.Package })
	slices.SortFunc(operators, byName)
	return operators
}

func byName(a, b *Operator) int { return strings.Compare(a.Name, b.Name) }

// promise is a requirement of another Operator that every hop must meet.
type promise struct {
	operator    *Operator
	bundle      *catalog.Bundle
	requirement *catalog.Requirement
	// unmet is set where nothing meets it yet. A first install does if it can.
	unmet bool
}

func (r *resolution) checkDependents(b *catalog.Bundle) *Failure {
	if !r.promised {
		r.promises, r.promised = r.findPromises(), true
	}
	if len(r.promises) == 0 {
		return nil
	}
	var broken []promise
	after := r.runningWorld(b)
	for _, p := range r.promises {
		named := len(broken) > 0 && broken[len(broken)-1].operator == p.operator
		if !named && !after.holds(p.requirement, p.bundle) {
			broken = append(broken, p)
		}
	}
	if len(broken) == 0 {
		return nil
	}
	return breaksDependents(b, broken)
}

func (r *resolution) findPromises() []promise {
	var installed *catalog.Bundle
	if r.Installed != nil {
		installed = r.Installed.Bundle
	}
	now := r.runningWorld(installed)
	var promises []promise
	for _, o := range r.Cluster.Dependents() {
		if o.Package == r.Package {
			continue
		}
		for b := range o.current {
			for i := range b.Requires {
				req := &b.Requires[i]
				concerns := r.concerns(req)
				holds := concerns && now.holds(req, b)
				switch {
				case r.passOverCostlyRule(), !concerns:
				case holds:
					promises = append(promises, promise{o, b, req, false})
				case installed == nil:
					promises = append(promises, promise{o, b, req, true})
				}
			}
		}
	}
	slices.SortStableFunc(promises, func(a, b promise) int { return byName(a.operator, b.operator) })
	return promises
}

// passOverCostlyRule lets the search go on where another Operator's rule has halted
// it, and reports whether one had. That Operator reports the rule itself.
func (r *resolution) passOverCostlyRule() bool {
	f := r.haltedBy()
	if f == nil || f.Reason != ReasonSearchLimit || r.steps > maxSteps {
		return false
	}
	r.halted = nil
	return true
}

// concerns reports whether the choice of the requested package can matter to req.
func (r *resolution) concerns(req *catalog.Requirement) bool {
	switch {
	case req.All != nil || req.Any != nil:
		return slices.ContainsFunc(slices.Concat(req.All, req.Any), func(part catalog.Requirement) bool { return r.concerns(&part) })
	case req.Package != "":
		return req.Package == r.Package
	case r.Installed != nil && !req.Absent:
		return r.matchesBundle(req, r.Installed.Bundle)
	}
	return slices.ContainsFunc(r.packages(), func(pkg *catalog.Package) bool {
		return slices.ContainsFunc(pkg.Bundles, func(b *catalog.Bundle) bool { return r.matchesBundle(req, b) })
	})
}

// dropUnmet starts the search afresh without the unmet promises, if there were any.
func (r *resolution) dropUnmet() bool {
	before := len(r.promises)
	r.promises = slices.DeleteFunc(r.promises, func(p promise) bool { return p.unmet })
	if len(r.promises) == before {
		return false
	}
	r.passedOver = nil
	clear(r.verdicts)
	return true
}
