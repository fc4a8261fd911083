package resolver

import (
	"slices"

	"github.com/waybill-dev/waybill/catalog"
)

// ruleCostPerStep is how much of a CEL rule runs in the time of one step.
const ruleCostPerStep = 16

// world is the cluster as it would be with one bundle of the requested package,
// and with the dependencies picked for it so far.
type world struct {
	*resolution
	// picks start with the requested package's, if it has a bundle.
	picks []*pick
	// running leaves out what other Operators only want.
	running bool
}

// pick is a bundle that would be installed.
type pick struct {
	Need
	// reason is nil for the requested package's.
	reason *goal
	// decision is the search's number for it.
	decision int
}

func (r *resolution) newWorld(b *catalog.Bundle) *world {
	w := &world{resolution: r}
	if b != nil {
		w.picks = []*pick{{Need: Need{Choice: Choice{Bundle: b}}}}
	}
	return w
}

func (r *resolution) runningWorld(b *catalog.Bundle) *world {
	w := r.newWorld(b)
	w.running = true
	return w
}

// holds reports whether a requirement of the bundle by is met.
func (w *world) holds(req *catalog.Requirement, by *catalog.Bundle) bool {
	_, ok := w.support(req, by)
	return ok
}

// support returns the bundles that meet a requirement of the bundle by. Of
// alternatives it takes the first that needs the fewest new Operators.
func (w *world) support(req *catalog.Requirement, by *catalog.Bundle) (needs []Need, ok bool) {
	switch {
	case req.All != nil:
		for i := range req.All {
			more, ok := w.support(&req.All[i], by)
			if !ok {
				return nil, false
			}
			needs = append(needs, more...)
		}
		return needs, true
	case req.Any != nil:
		for i := range req.Any {
			if other, holds := w.support(&req.Any[i], by); holds && (!ok || w.effort(other) < w.effort(needs)) {
				needs, ok = other, true
			}
		}
		return needs, ok
	case req.Absent:
		return nil, w.pickMatching(req, by) == nil && w.operatorMatching(req, by) == nil && !w.served(req)
	}
	if p := w.pickMatching(req, by); p != nil {
		return []Need{p.Need}, true
	}
	if need := w.operatorMatching(req, by); need != nil {
		return []Need{*need}, true
	}
	return nil, w.served(req)
}

// effort weighs what is not there yet.
func (w *world) effort(needs []Need) (effort int) {
	for _, need := range needs {
		switch {
		case need.Pending:
			effort++
		case need.Operator == "" && need.Bundle.Package != w.Package:
			effort += 2
		}
	}
	return effort
}

// counts reports whether b bears on a simple requirement of the bundle by. A
// bundle can meet its own requirement, but never stands in its own way.
func (w *world) counts(req *catalog.Requirement, by, b *catalog.Bundle) bool {
	return b != nil && (!req.Absent || b.Package != by.Package) && w.matchesBundle(req, b)
}

func (w *world) pickMatching(req *catalog.Requirement, by *catalog.Bundle) *pick {
	for _, p := range w.picks {
		if w.counts(req, by, p.Bundle) {
			return p
		}
	}
	return nil
}

// operatorMatching prefers a bundle that is installed, and not about to give way
// to one that does not match.
func (w *world) operatorMatching(req *catalog.Requirement, by *catalog.Bundle) *Need {
	var pending *Need
	for _, o := range w.operatorsFor(req) {
		if w.counts(req, by, o.Installed) && (o.Rolling == nil || w.counts(req, by, o.Rolling)) {
			return &Need{Choice: Choice{Bundle: o.Installed}, Operator: o.Name}
		}
		if pending != nil || (w.running && !req.Absent) {
			continue
		}
		for _, b := range o.bundles() {
			if (b != o.Installed || req.Absent) && w.counts(req, by, b) {
				pending = &Need{Choice: Choice{Bundle: b}, Operator: o.Name, Pending: true}
				break
			}
		}
	}
	return pending
}

// served reports whether the cluster itself serves a required API.
func (r *resolution) served(req *catalog.Requirement) bool {
	return req.API.Kind != "" && !r.installedProvides(kindOf(req.API)) && r.Cluster.Serves(req.API)
}

// operatorsFor returns the other Operators that may bear on a simple requirement.
func (r *resolution) operatorsFor(req *catalog.Requirement) []*Operator {
	if req.API.Kind != "" {
		// An Operator that was only just created for this API is not known as its
		// provider yet, and is found by its package.
		if providers := r.providers(kindOf(req.API)); len(providers) > 0 || req.Absent {
			return providers
		}
	}
	var operators []*Operator
	for _, name := range r.packagesFor(req, r.Catalogs) {
		if o := r.operator(name); o != nil {
			operators = append(operators, o)
		}
	}
	return operators
}

func (r *resolution) operator(pkg string) *Operator {
	if pkg == r.Package {
		return nil
	}
	return r.Cluster.Operator(pkg)
}

// packagesFor returns the sorted names of the packages in the catalogs that may
// meet a simple requirement.
func (r *resolution) packagesFor(req *catalog.Requirement, catalogs []Catalog) []string {
	if req.Package != "" {
		return []string{req.Package}
	}
	var names []string
	for _, c := range catalogs {
		if req.Rule == nil {
			providers := c.Index.Providers(req.API)
			if req.Label != "" {
				providers = c.Index.Labelled(req.Label)
			}
			for _, pkg := range providers {
				names = append(names, pkg.Name)
			}
			continue
		}
		for _, pkg := range c.Index.Packages() {
			if slices.ContainsFunc(pkg.Bundles, func(b *catalog.Bundle) bool { return r.matchesBundle(req, b) }) {
				names = append(names, pkg.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

type ruleQuery struct {
	rule   *catalog.Rule
	bundle *catalog.Bundle
}

// matchesBundle tests a simple requirement on one bundle, regardless of Absent.
func (r *resolution) matchesBundle(req *catalog.Requirement, b *catalog.Bundle) bool {
	if req.Label != "" {
		return req.Matches(b) || req.Matches(r.listed(b))
	}
	if req.Rule == nil {
		return req.Matches(b)
	}
	query := ruleQuery{req.Rule, b}
	holds, known := r.rules[query]
	if r.spend(1) && !known {
		var cost int
		var err error
		if holds, cost, err = req.Rule.Matches(r.listed(b)); err != nil {
			r.halt(costlyRule(err))
		}
		r.spend(cost / ruleCostPerStep)
		r.rules[query] = holds
	}
	return holds
}

// listed returns a catalog's copy of a bundle where there is one, since a bundle
// that was rebuilt from an installation lacks the properties that rules may read,
// and its labels if an earlier release of Waybill stored it.
func (r *resolution) listed(b *catalog.Bundle) *catalog.Bundle {
	listed := b
	for _, c := range slices.Backward(r.Catalogs) {
		if pkg := c.Index.Package(b.Package); pkg != nil {
			if twin := pkg.Bundle(b.Name); twin == b {
				return b
			} else if twin != nil && sameBundle(twin, b) {
				listed = twin
			}
		}
	}
	return listed
}

// needs lists all that the requested package's bundle relies on, providers first.
// It passes over requirements that are not met.
func (w *world) needs() []Need {
	var needs []Need
	uses := map[string][]string{}
	var visit func(b *catalog.Bundle)
	visit = func(b *catalog.Bundle) {
		uses[b.Package] = nil
		for i := range b.Requires {
			support, _ := w.support(&b.Requires[i], b)
			for _, need := range support {
				pkg := need.Bundle.Package
				uses[b.Package] = append(uses[b.Package], pkg)
				if _, seen := uses[pkg]; !seen {
					visit(need.Bundle)
					need.Uses = uses[pkg]
					needs = append(needs, need)
				} else if need.Pending && w.isPicked(b) {
					makePending(needs, need)
				}
			}
		}
	}
	visit(w.picks[0].Bundle)
	markCycles(needs, uses, w.Package)
	return needs
}

func (w *world) isPicked(b *catalog.Bundle) bool { return w.pickOf(b.Package) != nil }

func (w *world) pickOf(pkg string) *pick {
	for _, p := range w.picks {
		if p.Bundle.Package == pkg {
			return p
		}
	}
	return nil
}

// makePending records that an Operator which meets one requirement today has
// yet to meet another.
func makePending(needs []Need, pending Need) {
	for i, need := range needs {
		if need.Operator == pending.Operator && !need.Pending {
			pending.Uses = need.Uses
			needs[i] = pending
		}
	}
}

func markCycles(needs []Need, uses map[string][]string, root string) {
	reachesRoot := map[string]bool{root: true}
	for grown := true; grown; {
		grown = false
		for i := range needs {
			pkg := needs[i].Bundle.Package
			if !needs[i].Cycle && slices.ContainsFunc(uses[pkg], func(used string) bool { return reachesRoot[used] }) {
				needs[i].Cycle, reachesRoot[pkg], grown = true, true, true
			}
		}
	}
}
