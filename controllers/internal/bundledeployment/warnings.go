package bundledeployment

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/release"
)

// These begin the warnings that follow the cluster. The others are the manifest's.
const (
	keptPrefix      = "data is kept: "
	notStoredPrefix = "the release is not stored whole: "
)

// warn brings the warnings that follow the cluster up to date.
func (c *reconciliation) warn(ctx context.Context) {
	if inventory := c.bd.Status.Inventory; inventory != nil {
		c.warnOfKept(ctx, inventory)
	}
	switch restore := c.facts.Results[release.Restore]; {
	case restore.Inconclusive():
	case restore.Err != nil:
		c.setWarnings(notStoredPrefix, []string{fault.Of(restore.Err).Message})
	default:
		c.setWarnings(notStoredPrefix, nil)
	}
}

// warnOfKept names the kept data. In an uninstall each is also an Event, which outlives the status.
func (c *reconciliation) warnOfKept(ctx context.Context, inventory *v1alpha1.Inventory) {
	var subject client.Object = c.bd
	if owner := release.OperatorReference(c.bd); owner != nil {
		subject = &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: owner.Name, UID: owner.UID}}
	}
	var messages []string
	for _, kept := range c.Engine.Kept(ctx, release.Installation(c.bd), inventory) {
		messages = append(messages, kept.Message)
		warning := printable.Findings([]string{keptPrefix + kept.Message})[0]
		if c.facts.Mode == release.Uninstalling && !slices.Contains(c.bd.Status.Warnings, warning) {
			// The recorder would merge Events that differ only in their message.
			related := &corev1.ObjectReference{APIVersion: "v1", Kind: kept.Kind, Namespace: kept.Namespace, Name: kept.Name}
			c.Recorder.Eventf(subject, related, corev1.EventTypeNormal, v1alpha1.ReasonDataKept, v1alpha1.ReasonUninstalling, "%s", warning)
		}
	}
	c.setWarnings(keptPrefix, messages)
}

// setWarnings replaces the warnings that begin with prefix, and puts them first.
func (c *reconciliation) setWarnings(prefix string, messages []string) {
	var wanted []string
	for _, message := range messages {
		wanted = append(wanted, prefix+message)
	}
	others := slices.DeleteFunc(c.bd.Status.Warnings, func(warning string) bool { return strings.HasPrefix(warning, prefix) })
	c.bd.Status.Warnings = append(printable.Findings(wanted), others...)
}
