package resolver

import (
	"slices"

	"github.com/waybill-dev/waybill/catalog"
)

// dependencies returns a world in which b has what it needs, or why there is none.
// It means nothing once the search is halted.
func (r *resolution) dependencies(b *catalog.Bundle) (*world, *Failure) {
	s := r.newSearch(b)
	dead := s.run()
	if s.idle && (dead != nil || s.unsettled != nil) {
		if w := r.cyclicDependencies(b); w != nil {
			return w, w.missing()
		}
	}
	switch {
	case s.unsettled != nil:
		r.halt(waitingFor(s.unsettled))
		return nil, nil
	case r.halted != nil:
		return nil, nil
	case dead != nil:
		return nil, dead.explain(r)
	}
	return s.world, s.missing()
}

// cyclicDependencies breaks the deadlock of Operators that are created together
// and need each other, none of which can be resolved first. It guesses what the
// others will run, but only for those that need b in turn.
func (r *resolution) cyclicDependencies(b *catalog.Bundle) *world {
	s := r.newSearch(b)
	s.guess = true
	if s.run() != nil || s.unsettled != nil {
		return nil
	}
	if slices.ContainsFunc(s.needs(), func(n Need) bool { return n.Operator != "" && s.isPicked(n.Bundle) && !n.Cycle }) {
		return nil
	}
	return s.world
}

// missing refuses new Operators where the request does not allow them.
func (w *world) missing() *Failure {
	if w.RequireDependencies {
		if missing := slices.DeleteFunc(w.needs(), func(n Need) bool { return n.Operator != "" }); len(missing) > 0 {
			return dependenciesMissing(w.picks[0].Bundle, missing)
		}
	}
	return nil
}

// search picks dependencies depth first, best candidate first. At a dead end it
// jumps back to the latest decision that had a part in it, so that unrelated
// dependencies are not tried in every combination.
type search struct {
	*world
	// decisions is the number of those in force.
	decisions int
	// bans are the goals in force that ask for something to be absent.
	bans []*goal
	// hopeless holds the bundles that fail whatever else is picked.
	hopeless map[*catalog.Bundle]*deadEnd

	// guess lets the search pick for an Operator that has no bundle yet, and idle
	// says that it met one.
	guess, idle bool
	// unsettled is the first Operator whose resolution could change the result.
	unsettled *Operator
}

// goal is a requirement that is still to be met, in a list of them.
type goal struct {
	*catalog.Requirement
	of *pick
	// decision is the one that brought the goal in: a pick or an alternative.
	decision int
	// among is the requirement that this is an alternative of, or nil.
	among *catalog.Requirement
	next  *goal
}

func (r *resolution) newSearch(b *catalog.Bundle) *search {
	return &search{world: r.newWorld(b), hopeless: map[*catalog.Bundle]*deadEnd{}}
}

func (s *search) run() *deadEnd {
	root := s.picks[0]
	return s.solve(goals(root.Bundle.Requires, goal{of: root}))
}

// goals puts requirements in front of like.next, with like's other fields.
func goals(requirements []catalog.Requirement, like goal) *goal {
	for i := range slices.Backward(requirements) {
		g := like
		g.Requirement = &requirements[i]
		like.next = &g
	}
	return like.next
}

// solve meets g and all the goals after it, and leaves the picks in place if it
// can. A halt unwinds it like a success.
func (s *search) solve(g *goal) *deadEnd {
	switch {
	case g == nil || !s.spend(1):
		return nil
	case g.All != nil:
		return s.solve(goals(g.All, *g))
	case g.Any != nil:
		return s.solveAny(g)
	case g.Absent:
		return s.solveAbsent(g)
	case s.holds(g.Requirement, g.of.Bundle):
		return s.solve(g.next)
	}
	return s.solveByPick(g)
}

// solveAny tries the alternatives that hold already, and then the rest.
func (s *search) solveAny(g *goal) *deadEnd {
	var met, unmet []int
	for i := range g.Any {
		if s.holds(&g.Any[i], g.of.Bundle) {
			met = append(met, i)
		} else {
			unmet = append(unmet, i)
		}
	}
	s.decisions++
	decision := s.decisions
	defer func() { s.decisions-- }()

	var all deadEnd
	for _, i := range append(met, unmet...) {
		dead := s.solve(&goal{Requirement: &g.Any[i], of: g.of, decision: decision, among: g.outermost(), next: g.next})
		if dead == nil || !dead.blames(decision) {
			return dead
		}
		all.absorb(dead, decision)
	}
	return all.blame(g.decision)
}

func (g *goal) outermost() *catalog.Requirement {
	if g.among != nil {
		return g.among
	}
	return g.Requirement
}

func (s *search) solveAbsent(g *goal) *deadEnd {
	if p := s.pickMatching(g.Requirement, g.of.Bundle); p != nil {
		return pickedAlready(g, p).blame(g.decision, p.decision)
	}
	if need := s.operatorMatching(g.Requirement, g.of.Bundle); need != nil {
		return operatorInTheWay(g, need).blame(g.decision)
	}
	if s.served(g.Requirement) {
		return servedAlready(g).blame(g.decision)
	}
	s.bans = append(s.bans, g)
	dead := s.solve(g.next)
	s.bans = s.bans[:len(s.bans)-1]
	return dead
}

// solveByPick tries each bundle that would meet g.
func (s *search) solveByPick(g *goal) *deadEnd {
	if g.Package != "" {
		// No catalog can change what an Operator has.
		if dead := s.operatorHas(g, g.Package); dead != nil {
			return dead.blame(g.decision)
		}
	}
	s.decisions++
	decision := s.decisions
	defer func() { s.decisions-- }()

	var all deadEnd
	for need := range s.candidates(g) {
		dead := s.obstacle(g, need.Bundle)
		if dead == nil {
			dead = s.standsIn(g, need.Choice)
		}
		if dead == nil {
			dead = s.try(&pick{Need: need, reason: g, decision: decision})
			if dead == nil || !dead.blames(decision) {
				return dead
			}
		}
		all.absorb(dead, decision)
	}
	switch {
	case s.halted != nil:
		return nil
	case all.goal == nil:
		return notOffered(g).blame(g.decision)
	}
	return all.blame(g.decision)
}

func (s *search) try(p *pick) *deadEnd {
	if o := s.operator(p.Bundle.Package); o != nil {
		p.Need = Need{Choice: Choice{Bundle: p.Bundle}, Operator: o.Name, Pending: true}
	}
	s.picks = append(s.picks, p)
	dead := s.solve(goals(p.Bundle.Requires, goal{of: p, decision: p.decision, next: p.reason.next}))
	if dead != nil {
		s.picks = s.picks[:len(s.picks)-1]
		if len(dead.culprits) == 1 && dead.blames(p.decision) {
			s.hopeless[p.Bundle] = &deadEnd{goal: dead.goal, cause: dead.cause, passing: dead.passing}
		}
	}
	return dead
}

// obstacle returns what keeps b from being picked at all, or nil.
func (s *search) obstacle(g *goal, b *catalog.Bundle) *deadEnd {
	if dead := s.hopeless[b]; dead != nil {
		return dead
	}
	if dead := s.operatorHas(g, b.Package); dead != nil {
		return dead
	}
	if b.Withdrawn {
		return needWithdrawn(g, b)
	}
	if !s.runsOnCluster(b) {
		return tooNew(g, b)
	}
	if p := s.pickOf(b.Package); p != nil {
		return pickedAlready(g, p).blame(p.decision)
	}
	for _, ban := range s.bans {
		if s.counts(ban.Requirement, ban.of.Bundle, b) {
			return banned(g, b, ban).blame(ban.decision)
		}
	}
	for _, api := range b.Provides {
		kind := kindOf(api)
		if others := s.providers(kind); len(others) > 0 {
			return providedByOperator(g, b, kind, others[0])
		}
		if s.installedProvides(kind) {
			return providedByBundle(g, b, kind, s.Installed.Bundle)
		}
		if i := slices.IndexFunc(s.picks, func(p *pick) bool { return provides(p.Bundle, kind) }); i >= 0 {
			return providedByBundle(g, b, kind, s.picks[i].Bundle).blame(s.picks[i].decision)
		}
	}
	return nil
}

// operatorHas returns a dead end if another Operator decides the package's
// version, which then is known not to meet g.
func (s *search) operatorHas(g *goal, pkg string) *deadEnd {
	o := s.operator(pkg)
	if o == nil {
		return nil
	}
	if len(o.bundles()) == 0 {
		s.idle = true
		if s.guess {
			return nil
		}
	}
	if o.Unsettled && s.unsettled == nil {
		s.unsettled = o
	}
	return operatorHasOther(g, o)
}
