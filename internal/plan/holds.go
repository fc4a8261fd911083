package plan

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/resolver"
)

// windowCheck is how soon the close of a window is noticed by a hop that has yet to start in it.
const windowCheck = 10 * time.Second

// holdsOn checks the start of a hop. A first install upgrades nothing, and nor does
// the installed content under another reference.
func (p *planner) holdsOn(hop *placement, approval v1alpha1.Obstacle) []v1alpha1.Obstacle {
	switch {
	case p.base() == nil:
		return []v1alpha1.Obstacle{p.paused(hop.Choice), approval}
	case p.hasInstalledContent(hop):
		return []v1alpha1.Obstacle{p.paused(hop.Choice)}
	}
	return []v1alpha1.Obstacle{p.paused(hop.Choice), approval, p.notUpgradeable(hop.Choice), p.outsideWindow(hop.Choice)}
}

// hold reports whether any of the holds applies, and notes those that do.
func (p *planner) hold(d *Decision, holds []v1alpha1.Obstacle) bool {
	holds = slices.DeleteFunc(holds, func(hold v1alpha1.Obstacle) bool { return hold.Reason == "" })
	if len(holds) > 0 {
		d.holds = holds
	}
	if !p.schedule.Open(p.Now) {
		d.Revisit = release.Earliest(d.Revisit, p.schedule.Next(p.Now))
	} else if len(p.op.Spec.Upgrade.Windows) > 0 {
		d.Revisit = release.Earliest(d.Revisit, p.Now.Add(windowCheck))
	}
	return len(holds) > 0
}

// JoinHolds gives the reason of the first hold, and the messages of all.
func JoinHolds(holds []v1alpha1.Obstacle) v1alpha1.Obstacle {
	if len(holds) == 0 {
		return v1alpha1.Obstacle{}
	}
	joined := holds[0]
	for _, hold := range holds[1:] {
		joined.Message += "\n" + hold.Message
	}
	return joined
}

// UpgradeHeld joins all that a record holds back: the upgrade, and changed defaults.
func UpgradeHeld(record *v1alpha1.Decision) v1alpha1.Obstacle {
	if record.Defaults.Hold.Reason == "" {
		return JoinHolds(record.Holds)
	}
	return JoinHolds(append(slices.Clone(record.Holds), record.Defaults.Hold))
}

// takesBack reports whether a hop that has not started is withdrawn though there
// is no route. The BundleDeployment would otherwise start it whenever it could:
// outside a window, or after the spec has stopped asking for it.
func (p *planner) takesBack(ctx context.Context, d *Decision, failure *resolver.Failure) bool {
	if p.installed == nil || p.rolling == nil || p.applying() || p.started() {
		return false
	}
	stillWanted := failure.Waiting && !p.scopeEdited() && !p.approved.Exact() && p.request.Version.Contains(p.rolling.Bundle.Version)
	if failure.Reason != v1alpha1.ReasonLoading && p.requestEdited() && !stillWanted {
		return true
	}
	var approval v1alpha1.Obstacle
	if !p.approved.Exact() || p.installed.hasVersionOf(p.rolling.Choice) {
		approval = p.unapproved(ctx, p.rolling) // For the rest it takes a catalog's edges.
	}
	return p.hold(d, p.holdsOn(p.rolling, approval))
}

// applied is the bundle whose objects are being written, or nil.
func (p *planner) applied() *placement { return appliedOn(p.bd) }

func appliedOn(bd *v1alpha1.BundleDeployment) *placement {
	if bd == nil || bd.Status.Inventory == nil {
		return nil
	}
	return bundleOf(bd.Status.Inventory.Target)
}

// applying reports whether objects of another bundle than the installed one may have been written.
func (p *planner) applying() bool {
	inventory := p.bd.Status.Inventory
	if inventory == nil || inventory.Target == nil {
		return p.bd.Status.Installed == nil
	}
	return !p.installed.same(p.applied())
}

func (p *planner) paused(hop resolver.Choice) v1alpha1.Obstacle {
	if !p.op.Spec.Paused {
		return v1alpha1.Obstacle{}
	}
	return v1alpha1.Obstacle{Reason: v1alpha1.ReasonPaused, Message: fmt.Sprintf("%s waits for spec.paused to be unset", hop.Bundle.Version)}
}

// notUpgradeable believes the BundleDeployment even a generation late: to hold for a moment too long is harmless.
// While one that was lost has yet to see its objects again, what it last said stands.
func (p *planner) notUpgradeable(hop resolver.Choice) v1alpha1.Obstacle {
	if p.bd == nil || p.bd.Status.Installed == nil && (p.bd.Status.Rollout == nil || p.bd.Status.Rollout.Step != v1alpha1.StepBecomeHealthy) {
		if i := slices.IndexFunc(p.last.Holds, func(hold v1alpha1.Obstacle) bool { return hold.Reason == v1alpha1.ReasonNotUpgradeable }); i >= 0 {
			return p.last.Holds[i]
		}
	}
	if p.bd == nil {
		return v1alpha1.Obstacle{}
	}
	c := meta.FindStatusCondition(p.bd.Status.Conditions, v1alpha1.ConditionUpgradeHeld)
	if c == nil || c.Reason != v1alpha1.ReasonNotUpgradeable {
		return v1alpha1.Obstacle{}
	}
	return v1alpha1.Obstacle{Reason: c.Reason, Message: fmt.Sprintf("%s waits because %s", hop.Bundle.Version, c.Message)}
}

func (p *planner) outsideWindow(hop resolver.Choice) v1alpha1.Obstacle {
	if p.schedule.Open(p.Now) {
		return v1alpha1.Obstacle{}
	}
	next := p.schedule.Next(p.Now)
	return v1alpha1.Obstacle{Reason: v1alpha1.ReasonOutsideWindow, Message: fmt.Sprintf(
		"%s waits for the next upgrade window, which opens at %s (%s)", hop.Bundle.Version, next.Format(time.RFC3339), next.Location())}
}

// lesserHolds are on something other than the start of the next hop.
func (p *planner) lesserHolds(wanted *v1alpha1.BundleDeployment, route *resolver.Plan) []v1alpha1.Obstacle {
	if p.op.Spec.Paused && p.bd != nil && wanted != nil {
		if status := &p.bd.Status; status.Installed == nil || status.Attempted != nil || status.Installed.Hash != release.SpecHash(&wanted.Spec) {
			return []v1alpha1.Obstacle{{Reason: v1alpha1.ReasonPaused, Message: "the rollout waits for spec.paused to be unset"}}
		}
	}
	if route.HeldBack != "" {
		return []v1alpha1.Obstacle{{Reason: v1alpha1.ReasonRequiredByDependents, Message: route.HeldBack}}
	}
	return nil
}
