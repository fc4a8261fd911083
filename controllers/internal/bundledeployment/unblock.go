package bundledeployment

import (
	"context"
	"time"

	"github.com/waybill-dev/waybill/internal/release"
)

func (c *reconciliation) observeObstruction(ctx context.Context) {
	var next time.Time
	c.facts.Obstruction, next = c.Engine.Obstruction(ctx, c.bd)
	c.due = release.Earliest(c.due, next)
}

// unblock does one of the actions that take the operator out of the way.
func (c *reconciliation) unblock(ctx context.Context, action release.Action) error {
	notify := c.notifier(ctx, action)
	switch bd := c.bd.DeepCopy(); {
	case action == release.Unblock:
		return c.Engine.Unblock(ctx, c.scope, bd, notify)
	case action == release.Unfinalize && c.facts.Mode != release.Uninstalling:
		return c.Engine.UnfinalizeNamespaces(ctx, c.scope, bd, notify)
	case action == release.Unfinalize:
		return c.Engine.UnfinalizePurged(ctx, c.scope, bd, func(ctx context.Context) error { return c.confirmPurge(ctx, bd) }, notify)
	}
	defer c.observeObstruction(ctx)
	return c.Engine.LiftWebhooks(ctx, c.bd, release.LiftingOf(c.bd, c.facts), notify)
}

func (c *reconciliation) warnOfLifted() {
	var messages []string
	for _, name := range c.facts.Obstruction.Lifted {
		messages = append(messages, name+" has no ready pod and was in the way, so requests pass while it does not answer")
	}
	c.setWarnings(liftedPrefix, messages)
}
