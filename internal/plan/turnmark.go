package plan

import (
	"encoding/json"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/shorthash"
)

// turnMark is the value of a DefaultsTurnAnnotation. It is written with the
// spec that it is about, so no restart comes between the two.
type turnMark struct {
	// Before is the defaults that the Operator had before its turn, or nil if that is not known.
	Before *v1alpha1.Workloads `json:"before,omitempty"`
	// Refused names defaults that were refused here, and taken back when the window closed.
	// The Operator no longer has the turn, but that change stays stopped until it has tried again.
	Refused string `json:"refused,omitempty"`
}

// markOn is nil where bd is nil or has none.
func markOn(bd *v1alpha1.BundleDeployment) *turnMark {
	if bd == nil || bd.Annotations[v1alpha1.DefaultsTurnAnnotation] == "" {
		return nil
	}
	mark := &turnMark{}
	if json.Unmarshal([]byte(bd.Annotations[v1alpha1.DefaultsTurnAnnotation]), mark) != nil {
		return &turnMark{}
	}
	return mark
}

// refusedOn is the Refused of bd's mark, or "".
func refusedOn(bd *v1alpha1.BundleDeployment) string {
	if mark := markOn(bd); mark != nil {
		return mark.Refused
	}
	return ""
}

// refusalName is never "", since the deletion of all defaults can be refused too.
func refusalName(defaults *v1alpha1.Workloads) string {
	return shorthash.Of([]byte(defaultsJSON(defaults)))
}

// refusedLatest reports whether the latest defaults were taken back from bd after a refusal.
func (w *World) refusedLatest(bd *v1alpha1.BundleDeployment) bool {
	refused := refusedOn(bd)
	return refused != "" && w.Defaults.Latest != nil && refused == refusalName(w.Defaults.Latest)
}

// markAfter returns the mark that the BundleDeployment is to have, or nil. had is the defaults that it has now.
func (p *planner) markAfter(change defaultsChange, had *v1alpha1.Workloads) *turnMark {
	mark := markOn(p.bd)
	switch {
	case change.takesBack && release.Failed(p.bd):
		return &turnMark{Before: mark.Before, Refused: refusalName(had)}
	case change.takesBack:
		return nil
	case p.turnOf(p.op, p.bd) != noTurn && mark == nil:
		return &turnMark{} // The BundleDeployment was lost in its turn.
	case p.turnOf(p.op, p.bd) != noTurn, p.refusedLatest(p.bd) && !change.passes:
		return mark
	case change.keepsTurn && had == nil:
		return &turnMark{Before: &v1alpha1.Workloads{}}
	case change.keepsTurn:
		return &turnMark{Before: had}
	}
	return nil
}
