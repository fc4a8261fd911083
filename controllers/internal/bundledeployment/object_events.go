package bundledeployment

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// tellOf emits an Event about an applied object: on the Operator, where there is one.
func (c *reconciliation) tellOf(object live.Key, eventType, reason, action, message string) {
	var subject client.Object = c.bd
	if owner := release.OperatorReference(c.bd); owner != nil {
		subject = &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: owner.Name, UID: owner.UID}}
	}
	// The recorder would merge Events that differ only in their message.
	related := &corev1.ObjectReference{Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
	c.Recorder.Eventf(subject, related, eventType, reason, action, "%s", printable.Findings([]string{message})[0])
}

func (c *reconciliation) reportRepair(repair rollout.Repair) {
	c.tellOf(repair.Key, corev1.EventTypeWarning, v1alpha1.ReasonDriftRepaired, "Repair", repair.String())
}
