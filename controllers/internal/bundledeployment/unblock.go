package bundledeployment

import (
	"context"
	"time"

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

const (
	liftedPrefix = "a webhook is lifted: "
	// maxNoteBytes is the API server's limit on an Event's message.
	maxNoteBytes = 1024
)

func (c *reconciliation) observeObstruction(ctx context.Context) {
	var next time.Time
	c.facts.Obstruction, next = c.Engine.Obstruction(ctx, c.bd)
	c.due = release.Earliest(c.due, next)
}

// unblock does one of the actions that take the operator out of the way.
func (c *reconciliation) unblock(ctx context.Context, action release.Action) error {
	switch bd := c.bd.DeepCopy(); {
	case action == release.Unblock:
		return c.Engine.Unblock(ctx, c.scope, bd, c.notifier(ctx))
	case action == release.Unfinalize && c.facts.Mode != release.Uninstalling:
		return c.Engine.UnfinalizeNamespaces(ctx, c.scope, bd, c.notifier(ctx))
	case action == release.Unfinalize:
		return c.Engine.UnfinalizePurged(ctx, c.scope, bd, func(ctx context.Context) error { return c.confirmPurge(ctx, bd) }, c.notifier(ctx))
	}
	defer c.observeObstruction(ctx)
	return c.Engine.LiftWebhooks(ctx, c.bd, release.LiftingOf(c.bd, c.facts), c.notifier(ctx))
}

// notifier emits Events on the Operator or, where there is none, on the BundleDeployment.
func (c *reconciliation) notifier(ctx context.Context) rollout.Notify {
	var subject client.Object = &v1alpha1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Name: c.bd.Name, UID: c.bd.UID}}
	if owner := release.OperatorReference(c.bd); owner != nil {
		subject = &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: owner.Name, UID: owner.UID}}
	}
	return func(reason string, object live.Key, message string) {
		log.FromContext(ctx).Info("Unblocking", "reason", reason, "message", message)
		eventType := corev1.EventTypeWarning
		if reason == v1alpha1.ReasonWebhookRestored {
			eventType = corev1.EventTypeNormal
		}
		// The recorder would merge Events that differ only in their message.
		related := &corev1.ObjectReference{Kind: object.Kind, Namespace: object.Namespace, Name: object.Name, FieldPath: shorthash.Of([]byte(message))}
		c.Recorder.Eventf(subject, related, eventType, reason, string(release.Unblock), "%s", printable.Truncate(printable.Line(message), maxNoteBytes))
	}
}

func (c *reconciliation) warnOfLifted() {
	var messages []string
	for _, name := range c.facts.Obstruction.Lifted {
		messages = append(messages, name+" has no ready pod and was in the way, so requests pass while it does not answer")
	}
	c.setWarnings(liftedPrefix, messages)
}
