package controllers

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/rollout"
)

// reportKept brings the warnings about kept data up to date, and leaves those of
// the rendering. In an uninstall each is also an Event, which outlives the status.
func (p *pass) reportKept(ctx context.Context, inventory *v1alpha1.Inventory) {
	kept := fitAll(p.engine.Kept(ctx, p.name, inventory))
	var subject client.Object = p.deployment
	if owner := metav1.GetControllerOf(p.deployment); owner != nil && owner.Kind == "Operator" {
		subject = &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: owner.Name, UID: owner.UID}}
	}
	for _, warning := range kept {
		if p.uninstalling && !slices.Contains(p.status.Warnings, warning) {
			p.recordEvent(ctx, subject, transition{yes(v1alpha1.ReasonDataKept, warning), v1alpha1.ReasonUninstalling, corev1.EventTypeNormal})
		}
	}
	rendering := slices.DeleteFunc(p.status.Warnings, func(warning string) bool { return strings.HasPrefix(warning, rollout.KeptPrefix) })
	p.status.Warnings = append(kept, rendering...)
}
