package controllers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/reference"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/printable"
)

const maxEventBytes = 1024

// recordEvents emits an Event for each transition between two stored states, and so
// once for each. There is nothing to merge, so it needs no recorder, which would
// hold every Event in memory for minutes.
func (s *system) recordEvents(ctx context.Context, obj client.Object, before, after []metav1.Condition) {
	for _, t := range transitions(before, after) {
		s.recordEvent(ctx, obj, t)
	}
}

func (s *system) recordEvent(ctx context.Context, obj client.Object, t transition) {
	subject, err := reference.GetReference(s.client.Scheme(), obj)
	if err != nil {
		return // The three kinds are in the scheme.
	}
	log.FromContext(ctx).Info("Status changed", "condition", t.condition, "reason", t.reason, "message", t.message)
	now := metav1.NowMicro()
	if err := s.uncached.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: fmt.Sprintf("%s.%x", obj.GetName(), now.UnixNano())},
		InvolvedObject: *subject,
		Type:           t.eventType, Reason: t.reason, Action: t.condition, Message: printable.Truncate(t.message, maxEventBytes),
		EventTime: now, FirstTimestamp: metav1.Time(now), LastTimestamp: metav1.Time(now), Count: 1,
		ReportingController: "waybill", ReportingInstance: "waybill",
	}); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Info("The Event is lost", "cause", err.Error())
	}
}

type transition struct {
	verdict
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
		was, is := verdictOf(before, condition), verdictOf(after, condition)
		// The first line of these two names a version.
		names := is.isTrue() && (condition == v1alpha1.ConditionResolved || condition == v1alpha1.ConditionInstalled)
		changed := is.status != was.status || is.reason != was.reason || names && firstLine(is.message) != firstLine(was.message)
		told := slices.ContainsFunc(found, func(t transition) bool {
			return t.reason == is.reason || follows[t.reason] == is.reason
		})
		if !changed || told || is.status == "" || is.reason == v1alpha1.ReasonNotInstalled || is.reason == v1alpha1.ReasonLoading {
			continue
		}
		eventType := corev1.EventTypeWarning
		if names || condition == v1alpha1.ConditionUpgradeHeld || condition == v1alpha1.ConditionReady && is.isTrue() || slices.Contains(quietReasons, is.reason) {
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
