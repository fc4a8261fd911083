package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/plan/window"
	"github.com/waybill-dev/waybill/internal/release"
)

// turn says how changed defaults stand on the Operator that was last given them.
// It has the turn until they have rolled out, and no other Operator gets them meanwhile.
type turn int

const (
	noTurn turn = iota
	turnUnderWay
	turnFailed
)

// turnKey finds the Operators and the BundleDeployments that say they have the turn.
const turnKey = "turn"

// turnOn takes a nil bd too.
func turnOn(bd *v1alpha1.BundleDeployment) turn {
	switch mark := markOn(bd); {
	case mark == nil || mark.Refused != "":
		return noTurn
	case release.Failed(bd):
		return turnFailed
	case release.SettledOn(&bd.Status, release.SpecHash(&bd.Spec)):
		return noTurn
	}
	return turnUnderWay
}

// turnOf is turnOn, but the loss of a BundleDeployment does not end a turn.
func (w *World) turnOf(op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment) turn {
	if bd == nil && LastDecision(op).Defaults.Turn && w.Index.BundleDeployments.Get(op.Name) == nil {
		return turnUnderWay
	}
	return turnOn(bd)
}

// defaultsChange is what becomes of defaults that an Operator does not have yet.
type defaultsChange struct {
	// passes is set if it gets them now. Otherwise hold says why not.
	passes bool
	hold   v1alpha1.Obstacle
	// needsTurn is set if it gets them only because no other Operator has the
	// turn, and keepsTurn if the others are then to wait for the outcome.
	needsTurn, keepsTurn bool
	// takesBack is set if it returns to the defaults that it had before its turn.
	takesBack bool
}

func defaultsWait(reason, format string, args ...any) v1alpha1.Obstacle {
	return v1alpha1.Obstacle{Reason: reason, Message: "a change of ConfigMap " + v1alpha1.DefaultsConfigMap + " waits " + fmt.Sprintf(format, args...)}
}

// passOnDefaults decides whether the latest defaults reach the Operator now. d is the decision without them.
func (p *planner) passOnDefaults(d *Decision) defaultsChange {
	stalled := d.stalled()
	switch {
	case p.hasLatestDefaults(p.op, p.bd):
		return defaultsChange{passes: !stalled} // Its own settings override all that has changed. While stalled, they may not be in force.
	case p.installed == nil && !stalled && p.Defaults.Problem == "":
		// A first install has nothing to protect, and may need them to succeed.
		p.subscribe(TurnTopic)
		if stopper := p.stoppedBy(p.op, p.bd); stopper != nil {
			return defaultsChange{hold: stoppedHold(stopper)}
		}
		return defaultsChange{passes: true}
	}
	if hold, until := p.ownHold(p.op, p.bd, stalled); hold.Reason != "" {
		d.Revisit = release.Earliest(d.Revisit, until)
		return defaultsChange{hold: hold}
	}
	hasTurn := turnOn(p.bd) != noTurn
	working, down := p.readyForDefaults(d)
	if !hasTurn && !working && !down {
		return defaultsChange{hold: defaultsWait(v1alpha1.ReasonAwaitingTurn, "for this Operator's own rollout to succeed")}
	}
	p.subscribe(TurnTopic)
	if hold := p.TurnHold(p.op, p.bd); hold.Reason != "" {
		d.Revisit = release.Earliest(d.Revisit, p.Now.Add(recheckInterval)) // No event tells that another's window has closed.
		return defaultsChange{hold: hold}
	}
	// The defaults may be what one that is down lacks, but its failure would say nothing about them.
	return defaultsChange{passes: true, needsTurn: true, keepsTurn: hasTurn || working}
}

func (d *Decision) stalled() bool {
	return d.Resolution.Status == metav1.ConditionFalse || d.Wait.Stalled
}

// mayTakeBackDefaults reports whether the Operator has windows, and a change in its turn of which
// nothing has been written. Left there, the BundleDeployment would start it whenever it could.
func (p *planner) mayTakeBackDefaults(d *Decision, had *v1alpha1.Workloads) bool {
	if len(p.op.Spec.Upgrade.Windows) == 0 || turnOn(p.bd) == noTurn || d.BundleDeployment == nil || d.stalled() {
		return false
	}
	status, before := &p.bd.Status, markOn(p.bd).Before
	begun := status.Inventory != nil && status.Inventory.Target != nil || status.Rollout != nil && status.Rollout.Hash == release.SpecHash(&p.bd.Spec)
	return status.Installed != nil && !begun && before != nil && DefaultsHash(before) != DefaultsHash(had)
}

// readyForDefaults says whether the Operator is at rest and healthy, or else down
// with no rollout that may yet succeed. One that is neither must wait: a new release
// would take the place of its rollout, or try again what was rolled back.
func (p *planner) readyForDefaults(d *Decision) (working, down bool) {
	status, hash := &p.bd.Status, release.SpecHash(&d.BundleDeployment.Spec)
	if status.ObservedGeneration != p.bd.Generation || hash != release.SpecHash(&p.bd.Spec) || d.Wait.Reason == v1alpha1.ReasonRollingOut {
		return false, false
	}
	settled := release.SettledOn(status, hash)
	stuck := settled || release.Failed(p.bd) && !release.GivenUp(p.bd)
	return settled && meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionHealthy),
		stuck && meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionHealthy)
}

// ownHold says what keeps changed defaults from op whoever has the turn, and until when if that is known.
func (w *World) ownHold(op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment, stalled bool) (_ v1alpha1.Obstacle, until time.Time) {
	schedule, err := window.Parse(op.Spec.Upgrade.Windows)
	installed := bd.Status.Installed
	// Like a rollback, taking back a change that has not succeeded needs no window.
	takesBack := turnOn(bd) != noTurn && installed != nil && installed.Hash == release.SpecHash(w.withLatestDefaults(op, bd.Spec))
	switch {
	case w.Defaults.Problem != "":
		return defaultsWait(v1alpha1.ReasonInvalidDefaults, "until that is valid and can be read again: see status.warnings"), until
	case op.Spec.Paused:
		return defaultsWait(v1alpha1.ReasonPaused, "for spec.paused to be unset"), until
	case stalled || err != nil:
		return defaultsWait(v1alpha1.ReasonAwaitingTurn, "until this Operator is no longer Stalled"), until
	case !takesBack && !schedule.Open(w.Now):
		next := schedule.Next(w.Now)
		return defaultsWait(v1alpha1.ReasonOutsideWindow, "for the next upgrade window, which opens at %s (%s)", next.Format(time.RFC3339), next.Location()), next
	}
	return v1alpha1.Obstacle{}, until
}

// TurnHold says which other Operator keeps changed defaults from op. It is the zero Obstacle if none does.
// Only a failure is named: else each turn would cost a status write on every Operator that waits.
func (w *World) TurnHold(op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment) v1alpha1.Obstacle {
	if stopper := w.stoppedBy(op, bd); stopper != nil {
		return stoppedHold(stopper)
	}
	var wait bool
	for _, other := range w.Index.withTurn() {
		if other.Name == op.Name || Uninstalling(other) {
			continue
		}
		otherBD := w.Index.BundleDeployment(other)
		switch state := w.turnOf(other, otherBD); {
		case state == turnUnderWay:
			wait = wait || !other.Spec.Paused
		case state == turnFailed && turnOn(bd) == noTurn:
			// The ConfigMap has changed since. Where it failed is the best place to try it, if that can be done now.
			last := LastDecision(other)
			hold, _ := w.ownHold(other, otherBD, last.Resolved == metav1.ConditionFalse || last.Wait.Stalled)
			wait = wait || hold.Reason == ""
		}
	}
	if wait {
		return defaultsWait(v1alpha1.ReasonAwaitingTurn, "its turn: it reaches one Operator at a time")
	}
	return v1alpha1.Obstacle{}
}

// stoppedBy returns another Operator than op on which the latest defaults have failed, or nil.
func (w *World) stoppedBy(op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment) *v1alpha1.Operator {
	for _, other := range w.Index.withTurn() {
		if other.Name == op.Name || Uninstalling(other) {
			continue
		}
		otherBD := w.Index.BundleDeployment(other)
		failed := turnOn(otherBD) == turnFailed && w.hasLatestDefaults(other, otherBD)
		// Two that must both try again do not wait for each other.
		if failed || w.refusedLatest(otherBD) && !w.refusedLatest(bd) {
			return other
		}
	}
	return nil
}

func stoppedHold(stopper *v1alpha1.Operator) v1alpha1.Obstacle {
	return defaultsWait(v1alpha1.ReasonDefaultsFailed, "because it has failed on Operator %s. Mend that Operator, or the ConfigMap", stopper.Name)
}

// withTurn returns, in order of name, the Operators that may have the turn.
func (x Index) withTurn() []*v1alpha1.Operator {
	operators := slices.Clone(x.Operators.ByKey(turnKey))
	for _, bd := range x.BundleDeployments.ByKey(turnKey) {
		if op := x.Operator(bd.Name); op != nil {
			operators = append(operators, op)
		}
	}
	slices.SortFunc(operators, func(a, b *v1alpha1.Operator) int { return cmp.Compare(a.Name, b.Name) })
	return operators
}

// bundleDeploymentMovesTurn reports whether an update may end or change another Operator's wait. Either may be nil.
func bundleDeploymentMovesTurn(before, after *v1alpha1.BundleDeployment) bool {
	if refusedOn(before) != refusedOn(after) {
		return true
	}
	if turnOn(before) != turnOn(after) {
		return turnOn(before) != noTurn || turnOn(after) != turnUnderWay // The start of a turn ends no wait.
	}
	return turnOn(after) != noTurn && (before.Generation != after.Generation || len(before.OwnerReferences) != len(after.OwnerReferences))
}

// operatorMovesTurn is the same for an Operator.
func operatorMovesTurn(before, after *v1alpha1.Operator) bool {
	if before == nil || !LastDecision(before).Defaults.Turn {
		return false
	}
	if after == nil || before.Generation != after.Generation || Uninstalling(after) {
		return true
	}
	return LastDecision(before).Defaults != LastDecision(after).Defaults
}
