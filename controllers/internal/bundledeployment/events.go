package bundledeployment

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/internal/shorthash"
)

// maxNoteBytes is the API server's limit on an Event's message.
const maxNoteBytes = 1024

// notifier emits the Events that an action has about objects: on the Operator or,
// where there is none, on the BundleDeployment. A job may call it after the reconcile has ended.
func (c *reconciliation) notifier(ctx context.Context, action release.Action) rollout.Notify {
	var subject client.Object = &v1alpha1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Name: c.bd.Name, UID: c.bd.UID}}
	if owner := release.OperatorReference(c.bd); owner != nil {
		subject = &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: owner.Name, UID: owner.UID}}
	}
	return func(reason string, object live.Key, message string) {
		message = printable.Truncate(printable.Line(message), maxNoteBytes)
		log.FromContext(ctx).Info("Emitting an Event", "reason", reason, "message", message)
		eventType := corev1.EventTypeWarning
		if reason == v1alpha1.ReasonWebhookRestored || reason == v1alpha1.ReasonDataKept {
			eventType = corev1.EventTypeNormal
		}
		// The recorder would merge Events that differ only in their message.
		related := &corev1.ObjectReference{Kind: object.Kind, Namespace: object.Namespace, Name: object.Name, FieldPath: shorthash.Of([]byte(message))}
		c.Recorder.Eventf(subject, related, eventType, reason, string(action), "%s", message)
	}
}
