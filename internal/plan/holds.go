package plan

import (
	"context"
	"fmt"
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
func (p *planner) holdsOn(hop *placement, approval Obstacle) []Obstacle {
	switch {
	case p.base() == nil:
		return []Obstacle{p.paused(hop.Choice), approval}
	case p.hasInstalledContent(hop):
		return []Obstacle{p.paused(hop.Choice)}
	}
	return []Obstacle{p.paused(hop.Choice), approval, p.notUpgradeable(hop.Choice), p.outsideWindow(hop.Choice)}
}

// hold reports whether any of the holds applies, and notes why. The first gives
// the reason, and the message has them all.
func (p *planner) hold(d *Decision, holds []Obstacle) bool {
	for _, found := range holds {
		switch {
		case found.Reason == "":
		case d.Hold.Reason == "":
			d.Hold = found
		default:
			d.Hold.Message += "\n" + found.Message
		}
	}
	if !p.schedule.Open(p.Now) {
		d.Revisit = release.Earliest(d.Revisit, p.schedule.Next(p.Now))
	} else if len(p.op.Spec.Upgrade.Windows) > 0 {
		d.Revisit = release.Earliest(d.Revisit, p.Now.Add(windowCheck))
	}
	return d.Hold.Reason != ""
}

// takesBack reports whether a hop that has not started is withdrawn though there
// is no route. The BundleDeployment would otherwise start it whenever it could:
// outside a window, or after the spec has stopped asking for it.
func (p *planner) takesBack(ctx context.Context, d *Decision, failure *resolver.Failure) bool {
	if p.installed == nil || p.rolling == nil || p.applying() || p.started() {
		return false
	}
	if failure.Reason != v1alpha1.ReasonLoading && p.bd.Annotations[v1alpha1.RequestAnnotation] != requestHash(p.op) {
		return true
	}
	var approval Obstacle
	if !p.approved.Exact() || p.installed.hasVersionOf(p.rolling.Choice) {
		approval = p.unapproved(ctx, p.rolling) // For the rest it takes a catalog's edges.
	}
	checked := &Decision{Revisit: d.Revisit}
	held := p.hold(checked, p.holdsOn(p.rolling, approval))
	d.Revisit = checked.Revisit
	if held {
		d.Hold = checked.Hold
	}
	return held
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

// started reports whether the hop that the BundleDeployment was given is past
// the reach of holds. One that was rolled back counts while nothing would try it again.
func (p *planner) started() bool {
	if p.rolling.same(p.applied()) {
		return true
	}
	wanted := p.bundleDeploymentOf(p.rolling, p.op.Spec.Install.InstallSettings, nil)
	wanted.Status = p.bd.Status
	return release.GivenUp(wanted)
}

func (p *planner) paused(hop resolver.Choice) Obstacle {
	if !p.op.Spec.Paused {
		return Obstacle{}
	}
	return Obstacle{Reason: v1alpha1.ReasonPaused, Message: fmt.Sprintf("%s waits for spec.paused to be unset", hop.Bundle.Version)}
}

// notUpgradeable believes the BundleDeployment even a generation late: to hold for a moment too long is harmless.
func (p *planner) notUpgradeable(hop resolver.Choice) Obstacle {
	if p.bd == nil {
		return Obstacle{}
	}
	c := meta.FindStatusCondition(p.bd.Status.Conditions, v1alpha1.ConditionUpgradeHeld)
	if c == nil || c.Reason != v1alpha1.ReasonNotUpgradeable {
		return Obstacle{}
	}
	return Obstacle{Reason: c.Reason, Message: fmt.Sprintf("%s waits because %s", hop.Bundle.Version, c.Message)}
}

func (p *planner) outsideWindow(hop resolver.Choice) Obstacle {
	if p.schedule.Open(p.Now) {
		return Obstacle{}
	}
	next := p.schedule.Next(p.Now)
	return Obstacle{Reason: v1alpha1.ReasonOutsideWindow, Message: fmt.Sprintf(
		"%s waits for the next upgrade window, which opens at %s (%s)", hop.Bundle.Version, next.Format(time.RFC3339), next.Location())}
}

// lesserHold is a hold on something other than the start of the next hop.
func (p *planner) lesserHold(wanted *v1alpha1.BundleDeployment, route *resolver.Plan) Obstacle {
	if p.op.Spec.Paused && p.bd != nil && wanted != nil {
		if status := &p.bd.Status; status.Installed == nil || status.Attempted != nil || status.Installed.Hash != release.SpecHash(&wanted.Spec) {
			return Obstacle{Reason: v1alpha1.ReasonPaused, Message: "the rollout waits for spec.paused to be unset"}
		}
	}
	if route.HeldBack != "" {
		return Obstacle{Reason: v1alpha1.ReasonRequiredByDependents, Message: route.HeldBack}
	}
	return Obstacle{}
}
