package integration

import (
	"context"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/harness"
)

func TestEventsMarkEachTransitionOnce(t *testing.T) {
	t.Parallel()
	op := install(t, chain("eventful", "1.0.0", "2.0.0"))
	setVersion(t, op, "9.9.9")
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonVersionNotFound)
	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")

	want := []string{"Normal Installed", "Normal Installed", "Normal Resolved", "Normal Resolved", "Warning VersionNotFound"}
	harness.Eventually(t, func(ctx context.Context) error {
		var events corev1.EventList
		if err := env.Client.List(ctx, &events, client.MatchingFields{"involvedObject.name": "eventful", "involvedObject.kind": "Operator"}); err != nil {
			return err
		}
		var got []string
		for _, event := range events.Items {
			got = append(got, event.Type+" "+event.Reason)
			if event.Series != nil {
				got = append(got, "and again")
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("the events are %q", got)
		}
		return nil
	})
}
