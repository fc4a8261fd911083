package resolver

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/waybill-dev/waybill/catalog"
)

// maxSteps bounds one resolution. A step is roughly one bundle looked at; real
// catalogs take a few hundred.
const maxSteps = 1_000_000

// Resolve returns the preferred plan. An error is a *Failure, or the context's.
func Resolve(ctx context.Context, req Request) (*Plan, error) {
	r := newResolution(ctx, req)
	target := r.chooseTarget()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if target == nil && r.mayStay() {
		target = r.stay()
	}
	switch {
	case target != nil:
		return r.plan(target)
	case r.halted != nil:
		return nil, r.halted
	}
	return nil, r.explainFailure()
}

// resolution is the state of one call of Resolve.
type resolution struct {
	Request
	ctx context.Context
	// levels holds the catalogs by falling priority, each level sorted by name.
	levels [][]Catalog
	kube   *semver.Version

	steps int
	// halted ends the search: what it would find from here on could be wrong.
	halted error
	// inDependencies is set when that happened on account of another package.
	inDependencies bool

	// passedOver holds the matches that were rejected, best first.
	passedOver []rejection
	verdicts   map[*catalog.Bundle]*verdict
	rules      map[ruleQuery]bool
	offered    map[candidateQuery][]offer
	// promises are computed when the first hop is checked against them.
	promises []promise
	promised bool
}

func newResolution(ctx context.Context, req Request) *resolution {
	r := &resolution{Request: req, ctx: ctx, verdicts: map[*catalog.Bundle]*verdict{}}
	r.resume()
	if r.Cluster == nil {
		r.Cluster = Fixed()
	}
	if v, err := catalog.ParseKubeVersion(req.KubeVersion); err == nil {
		r.kube = &v
	}
	r.Catalogs = slices.SortedFunc(slices.Values(req.Catalogs), func(a, b Catalog) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), strings.Compare(a.Name, b.Name))
	})
	for i, c := range r.Catalogs {
		if i == 0 || c.Priority != r.Catalogs[i-1].Priority {
			r.levels = append(r.levels, nil)
		}
		last := len(r.levels) - 1
		r.levels[last] = append(r.levels[last], c)
	}
	return r
}

// resume readies for a new search. It forgets what a halt may have cut short.
func (r *resolution) resume() {
	r.halted, r.steps = nil, 0
	r.rules, r.offered = map[ruleQuery]bool{}, map[candidateQuery][]offer{}
}

// spend charges the budget, and reports whether the search may go on.
func (r *resolution) spend(steps int) bool {
	const stepsBetweenChecks = 1024
	before := r.steps
	r.steps += steps
	if before/stepsBetweenChecks != r.steps/stepsBetweenChecks && r.halted == nil {
		r.halted = r.ctx.Err()
	}
	if r.steps > maxSteps && r.halted == nil {
		r.halt(searchLimit(r.Package))
	}
	return r.halted == nil
}

func (r *resolution) halt(f *Failure) {
	if r.halted == nil {
		r.halted = f
	}
}

// haltedBy returns the Failure that ended the search, or nil.
func (r *resolution) haltedBy() *Failure {
	f, _ := errors.AsType[*Failure](r.halted)
	return f
}

// mayStay reports whether the installed bundle is the answer though the search
// chose nothing. Trouble with what might follow it does not unsettle an Operator
// that runs what its spec asks for; not knowing its own catalog does.
func (r *resolution) mayStay() bool {
	if r.Installed == nil || !r.installedFits() {
		return false
	}
	if f := r.haltedBy(); f != nil && (f.Waiting || f.Reason == ReasonAmbiguousCatalogs) {
		return r.inDependencies && !isBrief(f)
	}
	return true
}

// isBrief reports whether a wait will end by itself, and soon.
func isBrief(f *Failure) bool {
	return f.Reason == ReasonLoading || f.Reason == ReasonWaitingForDependencies
}

// plan completes the answer for a chosen target.
func (r *resolution) plan(t *target) (*Plan, error) {
	plan := &Plan{Target: t.Choice, Deprecations: r.deprecations(t), Unsure: r.halted != nil || len(r.packages()) == 0}
	for _, hop := range t.path {
		plan.Path = append(plan.Path, Choice{Bundle: hop, Catalog: t.Catalog, Channel: r.channelToKeep(t, hop)})
	}
	plan.HeldBack, plan.Notes = r.explainChoice(t)
	if len(t.path) > 0 {
		plan.Needs = r.verdicts[t.path[0]].world.needs()
		plan.Notes = append(plan.Notes, r.leftOutOfNeeds(plan.Needs)...)
		return plan, nil
	}

	r.resume()
	w, unmet := r.dependencies(r.Installed.Bundle)
	if r.halted != nil {
		unmet = r.haltedBy()
		if unmet == nil || isBrief(unmet) {
			return nil, r.halted
		}
	}
	if unmet != nil {
		// The dependencies that are there must not be taken for unused.
		r.resume()
		w = r.newWorld(r.Installed.Bundle)
		plan.Notes = append(plan.Notes, oneLine(unmet.Message))
	}
	plan.Needs = w.needs()
	plan.MayNeedMore = r.halted != nil || w.lacksLabel(r.Installed.Bundle)
	return plan, nil
}

// lacksLabel reports whether b needs a label that nothing is known to have. An Operator
// may have it all the same: it is found only while a catalog has that label in its package.
func (w *world) lacksLabel(b *catalog.Bundle) bool {
	return slices.ContainsFunc(b.Requires, func(req catalog.Requirement) bool { return req.Label != "" && !w.holds(&req, b) })
}

func (r *resolution) deprecations(t *target) []string {
	pkg := r.packageIn(t.Catalog)
	if pkg == nil {
		return nil
	}
	var messages []string
	add := func(what, message string) {
		if line := what + " is deprecated: " + message; message != "" && !slices.Contains(messages, line) {
			messages = append(messages, line)
		}
	}
	add("Package "+pkg.Name, pkg.Deprecation)
	if t.channel != nil {
		add("Channel "+t.channel.Name, t.channel.Deprecation)
	}
	for _, choice := range []*Choice{r.Installed, &t.Choice} {
		if choice == nil {
			continue
		}
		if b := pkg.Bundle(choice.Bundle.Name); b != nil {
			add(b.String(), b.Deprecation)
		}
	}
	return messages
}

// packageIn returns the requested package as the named catalog has it, or nil.
func (r *resolution) packageIn(name string) *catalog.Package {
	for _, c := range r.Catalogs {
		if c.Name == name {
			return c.Index.Package(r.Package)
		}
	}
	return nil
}
