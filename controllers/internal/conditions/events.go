package conditions

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/printable"
)

const maxEventBytes = 1024

// RecordTransitions emits an Event for each transition between two stored states, and so once for each.
func RecordTransitions(ctx context.Context, recorder events.EventRecorder, obj client.Object, before, after []metav1.Condition) {
	for _, t := range transitions(before, after) {
		log.FromContext(ctx).Info("Status changed", "condition", t.condition, "reason", t.Reason, "message", t.Message)
		recorder.Eventf(obj, nil, t.eventType, t.Reason, t.condition, "%s", printable.Truncate(t.Message, maxEventBytes))
	}
}

type transition struct {
	Value
	condition, eventType string
}

// quietReasons are those for which Ready is False and nothing is wrong.
var quietReasons = []string{
	v1alpha1.ReasonLoading, v1alpha1.ReasonFetching, v1alpha1.ReasonRollingOut,
	v1alpha1.ReasonWaitingForDependencies, v1alpha1.ReasonUninstalling,
}

// follows maps a reason to the one of Ready that goes without saying beside it.
var follows = map[string]string{v1alpha1.ReasonResolved: v1alpha1.ReasonRollingOut, v1alpha1.ReasonInstalled: v1alpha1.ReasonReady}

// transitions returns the changes that are news. Where one cause shows in
// several conditions, the first stands for them all.
func transitions(before, after []metav1.Condition) []transition {
	var found []transition
	for _, condition := range []string{
		v1alpha1.ConditionResolved, v1alpha1.ConditionInstalled, v1alpha1.ConditionStalled, v1alpha1.ConditionUpgradeHeld,
		v1alpha1.ConditionDeprecated, v1alpha1.ConditionDrifted, v1alpha1.ConditionReady,
	} {
		was, is := Find(before, condition), Find(after, condition)
		// The first line of these two names a version.
		names := is.IsTrue() && (condition == v1alpha1.ConditionResolved || condition == v1alpha1.ConditionInstalled)
		changed := is.Status != was.Status || is.Reason != was.Reason || names && firstLine(is.Message) != firstLine(was.Message)
		told := slices.ContainsFunc(found, func(t transition) bool {
			return t.Reason == is.Reason || follows[t.Reason] == is.Reason
		})
		if !changed || told || is.Status == "" || is.Reason == v1alpha1.ReasonNotInstalled || is.Reason == v1alpha1.ReasonLoading {
			continue
		}
		eventType := corev1.EventTypeWarning
		if names || condition == v1alpha1.ConditionUpgradeHeld || condition == v1alpha1.ConditionReady && is.IsTrue() || slices.Contains(quietReasons, is.Reason) {
			eventType = corev1.EventTypeNormal
		}
		found = append(found, transition{is, condition, eventType})
	}
	return found
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
