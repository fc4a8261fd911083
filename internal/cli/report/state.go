// Package report turns Waybill's objects into what a person is shown of them, on
// the command line and in the dashboard alike. Every string in a report is
// printable, whoever wrote it.
package report

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/printable"
)

// State says in one word how an object stands.
type State string

// The states. An object that is Drifted, Held or Ready has the condition Ready.
const (
	Stalled     State = "Stalled"     // something must change
	Unhealthy   State = "Unhealthy"   // installed, and its workloads are not available
	Retrying    State = "Retrying"    // a failure that may pass with no help
	Drifted     State = "Drifted"     // an object was changed, and is not being restored
	Unseen      State = "Unseen"      // the controller has not reported on this spec
	Deleting    State = "Deleting"    // being uninstalled
	Progressing State = "Progressing" // on its way
	Blocked     State = "Blocked"     // the spec asks for an upgrade that is held
	Held        State = "Held"        // the spec is fulfilled, and an upgrade is held
	Ready       State = "Ready"
	Deleted     State = "Deleted" // only in Changes
)

var byUrgency = []State{Stalled, Unhealthy, Retrying, Drifted, Blocked, Unseen, Deleting, Progressing, Held, Ready, Deleted}

// Compare orders the more urgent state first.
func (s State) Compare(other State) int {
	return cmp.Compare(slices.Index(byUrgency, s), slices.Index(byUrgency, other))
}

// NeedsAttention reports whether the state is one that a person should look into.
func (s State) NeedsAttention() bool { return s.Compare(Unseen) < 0 }

// Summary is what the reports of all kinds have in common.
type Summary struct {
	Name               string    `json:"name"`
	Created            time.Time `json:"created"`
	Generation         int64     `json:"generation"`
	ObservedGeneration int64     `json:"observedGeneration"`
	// Ready is set when the condition Ready is True for the current generation.
	Ready bool  `json:"ready"`
	State State `json:"state"`
	// Reason and Message are those of the condition that decided the state.
	Reason     string      `json:"reason,omitempty"`
	Message    string      `json:"message,omitempty"`
	Conditions []Condition `json:"conditions"`
}

// Condition is a condition of an object's status.
type Condition struct {
	metav1.Condition `json:",inline"`
	// Stale is set when it describes an earlier generation of the spec.
	Stale bool `json:"stale"`
}

var conditionOrder = []string{
	v1alpha1.ConditionResolved, v1alpha1.ConditionInstalled, v1alpha1.ConditionHealthy, v1alpha1.ConditionReady,
	v1alpha1.ConditionStalled, v1alpha1.ConditionUpgradeHeld, v1alpha1.ConditionDrifted, v1alpha1.ConditionDeprecated,
}

func summarize(obj metav1.Object, observed int64, conditions []metav1.Condition) Summary {
	s := Summary{
		Name:               obj.GetName(),
		Created:            obj.GetCreationTimestamp().UTC(),
		Generation:         obj.GetGeneration(),
		ObservedGeneration: observed,
		Conditions:         []Condition{},
	}
	var current []metav1.Condition
	for _, c := range conditions {
		c.Message = printable.Text(c.Message)
		// Another writer's condition may name no generation at all.
		stale := c.ObservedGeneration != 0 && c.ObservedGeneration != s.Generation
		s.Conditions = append(s.Conditions, Condition{Condition: c, Stale: stale})
		if !stale && observed == s.Generation {
			current = append(current, c)
		}
	}
	slices.SortStableFunc(s.Conditions, func(a, b Condition) int {
		// As unsigned numbers, the types that are not in the list come last.
		return cmp.Compare(uint(slices.Index(conditionOrder, a.Type)), uint(slices.Index(conditionOrder, b.Type)))
	})

	state, cause := stateOf(current)
	if obj.GetDeletionTimestamp() != nil {
		state = Deleting
	}
	s.State, s.Reason, s.Message = state, cause.Reason, cause.Message
	s.Ready = state != Deleting && state != Stalled && meta.IsStatusConditionTrue(current, v1alpha1.ConditionReady)
	if state == Unseen {
		s.Message = unseen(observed)
	}
	return s
}

// stateOf decides the state from the conditions of the current generation.
func stateOf(current []metav1.Condition) (State, metav1.Condition) {
	get := func(conditionType string) (metav1.Condition, bool) {
		c := meta.FindStatusCondition(current, conditionType)
		if c == nil {
			return metav1.Condition{}, false
		}
		return *c, c.Status == metav1.ConditionTrue
	}
	ready, isReady := get(v1alpha1.ConditionReady)
	stalled, isStalled := get(v1alpha1.ConditionStalled)
	drifted, isDrifted := get(v1alpha1.ConditionDrifted)
	held, isHeld := get(v1alpha1.ConditionUpgradeHeld)
	switch {
	case isStalled:
		return Stalled, stalled
	case ready.Type == "":
		return Unseen, ready
	case isReady && isDrifted:
		return Drifted, drifted
	case isReady && isHeld:
		return Held, held
	case isReady:
		return Ready, ready
	}
	switch ready.Reason {
	case v1alpha1.ReasonUnhealthy:
		return Unhealthy, ready
	case v1alpha1.ReasonFetchFailed, v1alpha1.ReasonCatalogUnavailable, v1alpha1.ReasonAPIError:
		return Retrying, ready
	case held.Reason:
		return Blocked, held
	}
	return Progressing, ready
}

func unseen(observed int64) string {
	if observed < 1 {
		return "the controller has not seen this object at all. If that lasts, check that Waybill is running"
	}
	return "the controller has not seen the latest spec. If that lasts, check that Waybill is running"
}

func lines(texts []string) []string {
	var clean []string
	for _, text := range texts {
		clean = append(clean, printable.Line(text))
	}
	return clean
}
