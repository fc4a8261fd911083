package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// converge brings the cluster to the target or, with none, keeps it at the installed release.
func (p *pass) converge(ctx context.Context) {
	inventory, rel := p.status.Inventory, cmp.Or(p.target(), p.status.Installed)
	if inventory == nil || rel == nil {
		return
	}
	p.survey = p.engine.Survey(ctx, p.name, inventory)
	active := !p.deployment.Spec.Paused && !p.recorded
	if active && p.survey.Work {
		p.fail(p.apply(ctx, rel))
	}
	due, err := p.engine.Rotate(ctx, p.name, inventory)
	p.fail(err)
	if p.survey.Work || !due.IsZero() {
		p.survey = p.engine.Survey(ctx, p.name, inventory)
	}
	if p.survey.Unapplied == 0 && !p.recorded && (active || p.target() == nil) {
		wrote, err := p.engine.UpdateRecords(ctx, p.deployment, inventory, rel)
		p.fail(err)
		if err != nil && p.target() != nil {
			active = false // The hop is not done until its data says so.
		}
		if wrote {
			p.survey = p.engine.Survey(ctx, p.name, inventory)
		}
	}
	p.retry = append(p.retry, p.survey.Err)
	var next time.Time
	p.contested, next = p.engine.Contested(p.name)
	p.due = release.Earliest(p.due, release.Earliest(due, next))

	if active && !p.recorded && p.survey.Settled() {
		p.fail(p.finish(ctx, rel))
	}
	p.reportKept(ctx, inventory)
}

func (p *pass) apply(ctx context.Context, rel *v1alpha1.Release) (err error) {
	m, err := p.manifestOf(ctx, rel)
	if err != nil {
		return err
	}
	// The release renders otherwise than it did, as when an optional kind has
	// appeared. If the difference is refused, the rest is still kept up.
	var refusal error
	if inventory := p.status.Inventory; !m.RecordedIn(inventory) {
		if refusal = p.engine.Check(ctx, m, inventory, &p.deployment.Spec); refusal == nil {
			p.record(m)
			return nil
		}
	}
	p.wait, err = p.engine.Apply(ctx, m, p.status.Inventory, p.deployment)
	return cmp.Or(err, refusal)
}

// finish does what waits for every object to be in place and healthy.
func (p *pass) finish(ctx context.Context, rel *v1alpha1.Release) (err error) {
	inventory, attempt := p.status.Inventory, p.status.Attempted
	if p.survey.Leftovers {
		p.wait, err = p.engine.Prune(ctx, p.name, inventory, rel)
		if err != nil || p.wait.Message != "" {
			return err
		}
	}
	p.engine.Unreserve(p.name)
	target := inventory.Target
	switch {
	case target == nil:
		return p.tidy(ctx)
	case attempt != nil && attempt.Outcome == v1alpha1.OutcomeRollingBack:
		p.conclude(v1alpha1.OutcomeRolledBack, v1alpha1.ReasonRolledBack, fmt.Sprintf(
			"rolled back to %s, and not tried again until the spec or the resolved bundle changes. The cause: %s", nameOf(target), attempt.Message))
	case p.attempting(target):
		p.status.Installed, p.status.Attempted = target, nil
	default:
		p.status.Installed = target // The spec has moved on to something that is not admitted yet.
	}
	inventory.Target = nil
	return nil
}

// tidy does what may happen only once status has the release as installed.
func (p *pass) tidy(ctx context.Context) error {
	inventory, digest := p.status.Inventory, p.status.Installed.Digest
	if slices.ContainsFunc(inventory.Stored, func(stored string) bool { return stored != digest }) {
		if err := p.store.Prune(ctx, p.name, digest); err != nil {
			return fault.API(err, "deleting the stored bundles of earlier releases")
		}
		inventory.Stored = []string{digest}
	}
	return p.engine.MigrateStorage(ctx, p.name, inventory)
}

// attempting reports whether the attempt is the rollout of release.
func (p *pass) attempting(rel *v1alpha1.Release) bool {
	attempt := p.status.Attempted
	return attempt != nil && (wish{attempt.Hash, attempt.Digest}).is(rel) &&
		(attempt.Outcome == v1alpha1.OutcomeProgressing || attempt.Outcome == v1alpha1.OutcomeFailed)
}

// judge says whether the rollout under way has failed. The verdict is made anew
// on each pass, so a failure clears on recovery, unless it was rolled back.
func (p *pass) judge(ctx context.Context) {
	if !p.attempting(p.target()) || p.deployment.Spec.Paused || p.rendering {
		return
	}
	failure, certain := p.rolloutFailure()
	if failure == nil {
		p.conclude(v1alpha1.OutcomeProgressing, "", "")
		return
	}
	installed := p.status.Installed
	if certain && p.deployment.Spec.Upgrade.OnFailure == v1alpha1.FailureRollback && installed != nil && !sameRelease(installed, p.target()) {
		switch err := p.rollBack(ctx, installed); {
		case err == nil:
			p.conclude(v1alpha1.OutcomeRollingBack, failure.Reason, failure.Message)
			return
		case errors.Is(err, background.ErrRunning) && p.status.Attempted.Outcome == v1alpha1.OutcomeFailed:
			return
		case !errors.Is(err, background.ErrRunning):
			p.retry = append(p.retry, err)
			failure = fault.Permanent(v1alpha1.ReasonRollbackRefused, "cannot roll back to %s: %v. Go forward to a version that works. The cause: %s",
				nameOf(installed), err, failure.Message)
		}
	}
	p.conclude(v1alpha1.OutcomeFailed, failure.Reason, failure.Message)
}

// rolloutFailure is not certain where a Deployment's failure dates from before
// this rollout. It is reported, but may be about to clear, so it starts no rollback.
func (p *pass) rolloutFailure() (failure *fault.Error, certain bool) {
	overdue := p.overdue()
	if f := faultOf(p.failure); f != nil && f.Stalled {
		return f, true
	}
	for _, finding := range p.survey.Unhealthy {
		if health := finding.Health; finding.Current && health.State == live.Failed {
			lingering := !health.FailedAt.IsZero() && health.FailedAt.Before(p.status.Attempted.StartTime.Truncate(time.Second))
			return fault.Permanent(v1alpha1.ReasonWorkloadFailed, "%s failed: %s: %s\nMend the cause, or choose another version",
				rollingOut(&p.deployment.Spec).message, finding.Key, health.Message), overdue || !lingering
		}
	}
	if overdue {
		return fault.Permanent(v1alpha1.ReasonDeadlineExceeded, "%s", p.missedDeadline(cmp.Or(p.obstacle(), "objects are still being applied"))), true
	}
	return nil, false
}

// rollBack makes the installed release the target again, but for its CRDs.
func (p *pass) rollBack(ctx context.Context, installed *v1alpha1.Release) error {
	m, err := p.render(ctx, p.former, installed)
	if err != nil {
		return err
	}
	if err := p.engine.CheckRollback(ctx, m); err != nil {
		return err
	}
	p.status.Inventory.Target = installed
	rollout.FreezeCRDs(p.status.Inventory, true)
	p.manifests.Store(p.name, m)
	p.record(m)
	return nil
}
