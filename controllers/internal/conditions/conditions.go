// Package conditions is how the three reconcilers report: conditions, the status
// write, and the Events that tell of a change.
package conditions

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/printable"
)

// Value is a condition before it has a type, a generation and a time. The zero Value is absent.
type Value struct {
	Status          metav1.ConditionStatus
	Reason, Message string
}

// True returns a Value with that status.
func True(reason, message string) Value { return Value{metav1.ConditionTrue, reason, message} }

// False returns a Value with that status.
func False(reason, message string) Value { return Value{metav1.ConditionFalse, reason, message} }

// Unknown returns a Value with that status.
func Unknown(reason, message string) Value { return Value{metav1.ConditionUnknown, reason, message} }

// TrueOrAbsent is True if there is a reason.
func TrueOrAbsent(reason, message string) Value {
	if reason == "" {
		return Value{}
	}
	return True(reason, message)
}

// IsTrue reports whether v is present and True.
func (v Value) IsTrue() bool { return v.Status == metav1.ConditionTrue }

// AsFalse is the value of Ready when v is what stands in the way.
func (v Value) AsFalse() Value { return False(v.Reason, v.Message) }

// Find returns the value of one of the conditions.
func Find(conditions []metav1.Condition, conditionType string) Value {
	if c := meta.FindStatusCondition(conditions, conditionType); c != nil {
		return Value{c.Status, c.Reason, c.Message}
	}
	return Value{}
}

// StalledBy is True if err ends only when someone changes something.
func StalledBy(err error) Value {
	if f := fault.Of(err); f != nil && f.Stalled {
		return True(f.Reason, f.Message)
	}
	return Value{}
}

// Values that an Operator gives too, before its BundleDeployment does.
var (
	NothingApplied = False(v1alpha1.ReasonNotInstalled, "no workload has been applied")
	Uninstalling   = False(v1alpha1.ReasonUninstalling, "removing the bundle's objects")
)

// Editor edits a copy of an object's conditions, and leaves those of other writers alone.
type Editor struct {
	List       []metav1.Condition
	generation int64
	now        time.Time
}

// Edit returns an Editor for the conditions of an object at a generation.
func Edit(old []metav1.Condition, generation int64, now time.Time) *Editor {
	return &Editor{slices.Clone(old), generation, now}
}

// Set sets a condition at the current generation, or removes it.
func (e *Editor) Set(conditionType string, v Value) { e.setAt(conditionType, v, e.generation) }

func (e *Editor) setAt(conditionType string, v Value, generation int64) {
	if v.Status == "" {
		meta.RemoveStatusCondition(&e.List, conditionType)
		return
	}
	meta.SetStatusCondition(&e.List, metav1.Condition{
		Type: conditionType, Status: v.Status, Reason: v.Reason, Message: printable.Message(v.Message),
		ObservedGeneration: generation, LastTransitionTime: metav1.NewTime(e.now),
	})
}

// SetInstalled reports what is installed at the last generation that converged.
func (e *Editor) SetInstalled(what string, converged bool) {
	if what == "" {
		e.Set(v1alpha1.ConditionInstalled, False(v1alpha1.ReasonNotInstalled, "nothing is installed"))
		return
	}
	generation := e.generation
	if !converged {
		// What was installed between two looks was asked for by some earlier generation, if there is one.
		generation = max(e.generation-1, 1)
		if old := meta.FindStatusCondition(e.List, v1alpha1.ConditionInstalled); old != nil && old.Status == metav1.ConditionTrue {
			generation = old.ObservedGeneration
		}
	}
	e.setAt(v1alpha1.ConditionInstalled, True(v1alpha1.ReasonInstalled, what+" is installed"), generation)
}
