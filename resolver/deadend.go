package resolver

import (
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/catalog"
)

// deadEnd is a goal that cannot be met after the decisions made so far.
type deadEnd struct {
	goal *goal
	// cause completes "<bundle> needs <requirement>, but". Most dead ends are
	// never shown, so their words are put together only on demand.
	cause func(*resolution) (cause, remedy string)
	// passing is set where the cause is only that something else was tried first.
	// Any other cause makes a better explanation.
	passing bool
	// culprits are the decisions without which it might not have happened.
	culprits []int
}

func (d *deadEnd) blames(decision int) bool { return slices.Contains(d.culprits, decision) }

// blame adds culprits. Decision 0, the bundle being checked, cannot be undone.
func (d *deadEnd) blame(decisions ...int) *deadEnd {
	for _, decision := range decisions {
		if decision > 0 && !d.blames(decision) {
			d.culprits = append(d.culprits, decision)
		}
	}
	return d
}

// absorb adds the failure of one option to that of the decision as a whole.
func (d *deadEnd) absorb(option *deadEnd, decision int) {
	if d.goal == nil || (d.passing && !option.passing) {
		d.goal, d.cause, d.passing = option.goal, option.cause, option.passing
	}
	for _, culprit := range option.culprits {
		if culprit != decision {
			d.blame(culprit)
		}
	}
}

// explain gives the chain of needs from the requested package to the dead end.
func (d *deadEnd) explain(r *resolution) *Failure {
	const maxChain = 6
	cause, remedy := d.cause(r)
	lines := []string{d.goal.describe() + ", but " + cause + "."}
	if d.goal.among != nil {
		lines[0] = fmt.Sprintf("%s, and none of these can be had. For one, %s.", d.goal.describe(), cause)
	}
	for g := d.goal.of.reason; g != nil; g = g.of.reason {
		lines = append(lines, g.describe()+".")
	}
	slices.Reverse(lines)
	if len(lines) > maxChain {
		lines = slices.Replace(lines, maxChain/2, len(lines)-maxChain/2, "…")
	}
	if message := d.goal.outermost().Message; message != "" {
		lines = append(lines, fmt.Sprintf("Its vendor says: %s", message))
	}
	return failure(ReasonDependencyUnsatisfiable, strings.Join(lines, "\n"), remedy)
}

func (g *goal) describe() string {
	return fmt.Sprintf("%s needs %s", g.of.Bundle, g.outermost())
}

func anotherVersion(r *resolution) string { return "choose another version of " + r.Package }

func notOffered(g *goal) *deadEnd {
	return &deadEnd{goal: g, cause: func(r *resolution) (string, string) {
		const remedy = "Add a catalog that has it, or "
		if g.Package == "" {
			return "nothing in the cluster or the selected catalogs provides " + g.it(), remedy + anotherVersion(r) + "."
		}
		var bundles []*catalog.Bundle
		for _, c := range r.Catalogs {
			if problem := mayMeet(c, g.Package, g); problem != "" {
				return needLeftOut(g, c.Name, problem).cause(r)
			}
			if pkg := c.Index.Package(g.Package); pkg != nil {
				bundles = append(bundles, listedIn(pkg.Channels)...)
			}
		}
		if len(bundles) == 0 {
			return "no selected catalog has the package " + g.Package, remedy + anotherVersion(r) + "."
		}
		return fmt.Sprintf("the selected catalogs have only %s %s", g.Package, versionList(bundles)), remedy + anotherVersion(r) + "."
	}}
}

func needLeftOut(g *goal, source, problem string) *deadEnd {
	return &deadEnd{goal: g, cause: func(r *resolution) (string, string) {
		return fmt.Sprintf("what catalog %s has for %s cannot be read: %s", source, g.it(), problem),
			"Correct the catalog, or " + anotherVersion(r) + "."
	}}
}

// it names the goal where the sentence so far leaves it open which is meant.
func (g *goal) it() string {
	if g.among != nil {
		return g.String()
	}
	return "it"
}

func operatorHasOther(g *goal, o *Operator) *deadEnd {
	return &deadEnd{goal: g, cause: func(r *resolution) (string, string) {
		bundles := o.bundles()
		if len(bundles) == 0 {
			return fmt.Sprintf("Operator %s, which has the package %s, resolves to no version", o.Name, o.Package),
				fmt.Sprintf("See the status of Operator %s.", o.Name)
		}
		has := "has"
		last := bundles[len(bundles)-1]
		if last != o.Installed {
			has = "is on its way to"
		}
		return fmt.Sprintf("Operator %s %s %s", o.Name, has, last),
			fmt.Sprintf("Change the version of Operator %s, or %s.", o.Name, anotherVersion(r))
	}}
}

func operatorInTheWay(g *goal, need *Need) *deadEnd {
	return &deadEnd{goal: g, cause: func(r *resolution) (string, string) {
		return fmt.Sprintf("Operator %s has %s", need.Operator, need.Bundle),
			fmt.Sprintf("Change or delete Operator %s, or %s.", need.Operator, anotherVersion(r))
	}}
}

func servedAlready(g *goal) *deadEnd {
	return &deadEnd{goal: g, cause: func(r *resolution) (string, string) {
		return fmt.Sprintf("the cluster serves %s", g.API), "Remove that API, or " + anotherVersion(r) + "."
	}}
}

func needWithdrawn(g *goal, b *catalog.Bundle) *deadEnd {
	return &deadEnd{goal: g, cause: func(r *resolution) (string, string) {
		return isWithdrawn(b), capitalize(anotherVersion(r)) + "."
	}}
}

func tooNew(g *goal, b *catalog.Bundle) *deadEnd {
	return &deadEnd{goal: g, cause: func(r *resolution) (string, string) {
		return fmt.Sprintf("%s needs Kubernetes %s or newer, and the cluster runs %s", b, b.MinKubeVersion, r.kube),
			"Upgrade the cluster, or " + anotherVersion(r) + "."
	}}
}

func pickedAlready(g *goal, p *pick) *deadEnd {
	return &deadEnd{goal: g, passing: true, cause: func(r *resolution) (string, string) {
		if p.reason == nil {
			return fmt.Sprintf("the version to install is %s", p.Bundle), capitalize(anotherVersion(r)) + "."
		}
		return fmt.Sprintf("%s, which leads to %s", p.reason.describe(), p.Bundle), capitalize(anotherVersion(r)) + "."
	}}
}

func banned(g *goal, b *catalog.Bundle, ban *goal) *deadEnd {
	return &deadEnd{goal: g, passing: true, cause: func(r *resolution) (string, string) {
		return fmt.Sprintf("%s is ruled out, since %s", b, ban.describe()), capitalize(anotherVersion(r)) + "."
	}}
}

func providedByOperator(g *goal, b *catalog.Bundle, kind groupKind, o *Operator) *deadEnd {
	return &deadEnd{goal: g, cause: func(r *resolution) (string, string) {
		return fmt.Sprintf("%s provides the API %s, which belongs to Operator %s", b, kind, o.Name),
			fmt.Sprintf("Change or delete Operator %s, or %s.", o.Name, anotherVersion(r))
	}}
}

func providedByBundle(g *goal, b *catalog.Bundle, kind groupKind, other *catalog.Bundle) *deadEnd {
	return &deadEnd{goal: g, cause: func(r *resolution) (string, string) {
		return fmt.Sprintf("%s and %s both provide the API %s", b, other, kind), capitalize(anotherVersion(r)) + "."
	}}
}
