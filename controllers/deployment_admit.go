package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
)

const defaultTimeout = 10 * time.Minute

// wish identifies what a spec asks for. digest is empty where the hash says it all.
type wish struct{ hash, digest string }

func (w wish) metBy(hash, digest string) bool {
	return hash == w.hash && (w.digest == "" || digest == w.digest)
}

func (w wish) is(rel *v1alpha1.Release) bool {
	return rel != nil && w.metBy(rel.Hash, rel.Digest)
}

func sameRelease(a, b *v1alpha1.Release) bool { return a != nil && wish{a.Hash, a.Digest}.is(b) }

// admit makes the spec the inventory's target, if it is not there yet and nothing speaks against it.
func (p *pass) admit(ctx context.Context) {
	attempt := p.status.Attempted
	if p.deployment.Spec.Paused || release.EditedByOthers(p.deployment) {
		if p.deployment.Spec.Paused && attempt != nil && attempt.Outcome == v1alpha1.OutcomeProgressing {
			attempt.Outcome = v1alpha1.OutcomePaused
		}
		return
	}
	w, err := p.wish()
	same := attempt != nil && w.metBy(attempt.Hash, attempt.Digest)
	switch {
	case err != nil:
		p.refuse(w, err)
	case p.target() == nil && w.is(p.status.Installed):
		// What the spec asked for in between may have been stored by a pass whose status write was lost.
		if inventory := p.status.Inventory; inventory != nil && (attempt != nil || p.status.ObservedGeneration < p.deployment.Generation-1) {
			inventory.Stored = []string{p.status.Installed.Digest, "unlisted"}
		}
		if attempt != nil {
			p.stored.Drop(p.name) // The attempt may have read the installed bundle, to compare images.
		}
		p.status.Attempted = nil
		p.dropWanted()
	case same && release.GivenUp(attempt, p.deployment.Generation):
		// Only another spec earns another try.
	case w.is(p.target()):
		if !same || attempt.Outcome != v1alpha1.OutcomeProgressing && attempt.Outcome != v1alpha1.OutcomeFailed {
			p.begin(p.target())
		}
		p.status.Attempted.Generation = p.deployment.Generation
		p.dropWanted()
	default:
		if err := p.prepare(ctx); err != nil {
			p.refuse(w, err)
		}
	}
}

// wish reads ConfigMaps to learn their digest, since they change with no edit of
// the spec. While they cannot be read, what came from them stands.
func (p *pass) wish() (wish, error) {
	w := wish{hash: release.SpecHash(&p.deployment.Spec)}
	if len(p.deployment.Spec.Source.ConfigMaps) == 0 {
		return w, nil
	}
	switch c, err := p.wantedContent(); {
	case err == nil:
		w.digest = c.digest
	case fault.As(err) != nil && !fault.As(err).Retry:
		return w, err
	}
	return w, nil
}

// dropWanted frees a bundle that is stored by now. That of ConfigMaps stays, for its digest.
func (p *pass) dropWanted() {
	if len(p.deployment.Spec.Source.ConfigMaps) == 0 {
		p.wanted.Drop(p.name)
	}
}

// prepare does all that comes before the first write of an object.
func (p *pass) prepare(ctx context.Context) error {
	c, err := p.wantedContent()
	if err != nil {
		return err
	}
	m, err := p.renderWanted(ctx, c)
	if err != nil {
		return err
	}
	inventory := cmp.Or(p.status.Inventory.DeepCopy(), &v1alpha1.Inventory{Format: rollout.InventoryFormat})
	rollout.FreezeCRDs(inventory, false)
	if err := p.engine.Check(ctx, m, inventory, &p.deployment.Spec); err != nil {
		return err
	}
	if !inUse(c.digest, p.status.Installed, p.target()) {
		if err := p.store.Put(ctx, p.name, c.digest, c.archive); err != nil {
			p.engine.Unreserve(p.name)
			return fault.API(err, "storing the bundle")
		}
	}
	if !slices.Contains(inventory.Stored, c.digest) {
		inventory.Stored = append(inventory.Stored, c.digest)
	}
	p.status.Inventory, inventory.Target = inventory, m.Release
	p.record(m)
	p.begin(m.Release)
	p.manifests.Store(p.name, m)
	p.stored.Drop(p.name)
	return nil
}

// renderWanted renders the spec's release. It may return background.ErrRunning.
func (p *pass) renderWanted(ctx context.Context, c *content) (*rollout.Manifest, error) {
	rel := release.New(p.deployment, c.bundle, c.digest, p.occupied())
	// Neither an edit back to the installed release, nor taking up that of a lost BundleDeployment, asks for anything new.
	inherited := p.status.Inventory == nil && c.digest == release.LostDigest(p.deployment)
	if inherited || sameRelease(rel, p.status.Installed) {
		return p.engine.Render(ctx, p.name, rel, c.bundle)
	}
	return p.engine.Admit(ctx, p.name, rel, c.bundle, func() (*bundle.Rendered, error) { return p.renderPredecessor(ctx, rel) })
}

// renderPredecessor returns nil if next has none. It may return background.ErrRunning.
func (p *pass) renderPredecessor(ctx context.Context, next *v1alpha1.Release) (*bundle.Rendered, error) {
	previous := rollout.Predecessor(next, p.status.Installed, p.target())
	if previous == nil {
		return nil, nil
	}
	// It shares the job in which a repair or a rollback would read the same bundle, so that neither cancels the other.
	jobs := p.stored
	if p.target() != nil {
		jobs = p.former
	}
	m, err := p.render(ctx, jobs, previous)
	if err != nil {
		return nil, err
	}
	return m.Rendered, nil
}

// inUse reports whether a bundle belongs to one of the releases, and so is stored.
func inUse(digest string, releases ...*v1alpha1.Release) bool {
	return slices.ContainsFunc(releases, func(rel *v1alpha1.Release) bool { return rel != nil && rel.Digest == digest })
}

// occupied is the namespace that the operator is in already, or "".
func (p *pass) occupied() string {
	if rel := cmp.Or(p.status.Installed, p.target()); rel != nil {
		return rel.Namespace
	}
	return p.engine.Occupied(p.name)
}

func (p *pass) record(m *rollout.Manifest) {
	m.Record(p.status.Inventory)
	p.status.Warnings, p.recorded = fitAll(m.Rendered.Warnings), true
}

// begin starts the clock on the rollout of a release.
func (p *pass) begin(rel *v1alpha1.Release) {
	p.status.Attempted = &v1alpha1.Attempt{
		Hash: rel.Hash, Digest: rel.Digest, Generation: p.deployment.Generation,
		StartTime: metav1.NewTime(p.now), Outcome: v1alpha1.OutcomeProgressing,
	}
}

// refuse notes why a wish has not become the target. A failure that should pass
// by itself counts as a refusal once it has outlasted the deadline.
func (p *pass) refuse(w wish, err error) {
	attempt := p.status.Attempted
	if attempt == nil || !w.metBy(attempt.Hash, attempt.Digest) || attempt.Outcome != v1alpha1.OutcomePreparing && attempt.Outcome != v1alpha1.OutcomeRefused {
		attempt = &v1alpha1.Attempt{Hash: w.hash, Digest: w.digest, StartTime: metav1.NewTime(p.now), Outcome: v1alpha1.OutcomePreparing}
		p.status.Attempted = attempt
	}
	running := errors.Is(err, background.ErrRunning)
	if !running {
		p.retry = append(p.retry, err)
	}
	sameGeneration := attempt.Generation == p.deployment.Generation
	attempt.Generation = p.deployment.Generation

	f := faultOf(err)
	switch {
	case errors.Is(err, fault.ErrConflict), running && sameGeneration && attempt.Reason != "":
		// Nothing new is known, so the last finding stands.
	case running && p.overdue():
		p.conclude(v1alpha1.OutcomeRefused, v1alpha1.ReasonDeadlineExceeded, p.missedDeadline("the bundle is still being fetched"))
	case running:
		p.conclude(v1alpha1.OutcomePreparing, "", "")
	case f.Stalled:
		p.conclude(v1alpha1.OutcomeRefused, f.Reason, f.Message)
	case p.overdue():
		p.conclude(v1alpha1.OutcomeRefused, v1alpha1.ReasonDeadlineExceeded, p.missedDeadline(f.Message))
	default:
		p.conclude(v1alpha1.OutcomePreparing, f.Reason, f.Message)
	}
}

func (p *pass) conclude(outcome v1alpha1.Outcome, reason, message string) {
	attempt := p.status.Attempted
	attempt.Outcome, attempt.Reason, attempt.Message = outcome, reason, fit(message)
}

func (p *pass) timeout() time.Duration {
	if timeout := p.deployment.Spec.Install.Timeout; timeout != nil {
		return timeout.Duration
	}
	return defaultTimeout
}

// overdue reports whether the attempt has missed its deadline. If not, a pass is due then.
func (p *pass) overdue() bool {
	// The stored start time has lost its fraction of a second, which must not count against the rollout.
	deadline := p.status.Attempted.StartTime.Truncate(time.Second).Add(p.timeout() + time.Second)
	if p.now.Before(deadline) {
		p.due = release.Earliest(p.due, deadline)
		return false
	}
	return true
}

func (p *pass) missedDeadline(cause string) string {
	return fmt.Sprintf("%s did not finish within %s: %s\nMend the cause, raise install.timeout, or choose another version",
		rollingOut(&p.deployment.Spec).message, p.timeout(), cause)
}
