package bundledeployment

import (
	"context"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
)

// These begin the warnings that follow the cluster. The others are the manifest's.
const (
	keptPrefix      = "data is kept: "
	notStoredPrefix = "the release is not stored whole: "
	liftedPrefix    = "a webhook is lifted: "
	addedPrefix     = "more runs than the bundle has: "
	ignorePrefix    = "install.ignoreDrift: "
)

// warn brings the warnings that follow the cluster up to date.
func (c *reconciliation) warn(ctx context.Context) {
	if inventory := c.bd.Status.Inventory; inventory != nil {
		c.setWarnings(addedPrefix, c.Engine.AddedContainers(ctx, inventory))
		c.setWarnings(ignorePrefix, rollout.UnusedIgnoreRules(inventory, c.bd.Spec.Install.IgnoreDrift))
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
	var messages []string
	for _, kept := range c.Engine.Kept(ctx, release.Installation(c.bd), inventory) {
		messages = append(messages, kept.Message)
		warning := printable.Findings([]string{keptPrefix + kept.Message})[0]
		if c.facts.Mode == release.Uninstalling && !slices.Contains(c.bd.Status.Warnings, warning) {
			c.notifier(ctx, release.Uninstall)(v1alpha1.ReasonDataKept, kept.Key, warning)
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
