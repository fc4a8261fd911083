package bundledeployment

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/prepare"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/source"
)

// do does one action. What goes on beside the reconcile works on a copy of the BundleDeployment.
func (c *reconciliation) do(ctx context.Context, action release.Action) release.Result {
	owner, inventory := release.Installation(c.bd), c.bd.Status.Inventory
	switch action {
	case release.Prepare:
		return c.prepare(ctx)
	case release.Apply:
		defer c.observeObjects(ctx)
		return c.apply(ctx)
	case release.RenewCertificates:
		due, err := c.Engine.Rotate(ctx, owner, inventory)
		if !due.IsZero() {
			c.due = release.Earliest(c.due, due)
			c.observeObjects(ctx)
		}
		return release.Result{Err: err}
	case release.UpdateRecords:
		wrote, err := c.Engine.UpdateRecords(ctx, c.bd)
		if wrote {
			c.observeObjects(ctx)
		}
		return release.Result{Err: err}
	case release.Prune:
		wait, err := c.Engine.Prune(ctx, c.bd)
		return c.await(ctx, wait, err)
	case release.RollBack:
		return c.rollBack(ctx)
	case release.Restore:
		return release.Result{Err: c.restore(ctx)}
	case release.Sweep:
		return release.Result{Err: c.sweep(ctx)}
	case release.Migrate:
		return release.Result{Err: c.Engine.MigrateStorage(ctx, c.scope, owner, inventory)}
	case release.Uninstall:
		return c.uninstall(ctx)
	case release.ReleaseJobs:
		return release.Result{Err: c.Engine.ReleaseJobs(ctx, owner, c.storedInventory, inventory)}
	case release.Unblock, release.Unfinalize, release.LiftWebhooks:
		return release.Result{Err: c.unblock(ctx, action)}
	}
	return release.Result{}
}

const loadJob = "load"

// load returns the spec's bundle. It may return background.ErrRunning.
func (c *reconciliation) load(ctx context.Context) (*source.Bundle, error) {
	bd := c.bd.DeepCopy()
	key, err := json.Marshal(v1alpha1.ReleaseSpec{Source: bd.Spec.Source, Bundle: bd.Spec.Bundle})
	if err != nil {
		return nil, err
	}
	return background.Run(ctx, c.scope, background.Job[*source.Bundle]{
		Pool: background.Pulls, Name: loadJob, Key: string(key), Keep: true,
		Work: func(ctx context.Context) (*source.Bundle, error) { return c.Preparer.Load(ctx, bd) },
	})
}

func (c *reconciliation) prepare(ctx context.Context) release.Result {
	b, err := c.load(ctx)
	if err != nil {
		return release.Result{Err: err}
	}
	bd := c.bd.DeepCopy()
	held, err := background.Run(ctx, c.scope, background.Job[*prepare.Held]{
		Pool: background.Checks, Name: "prepare", Key: fmt.Sprint(bd.UID, bd.Generation, b.Digest, release.Name(bd.Status.Installed)),
		Work: func(ctx context.Context) (*prepare.Held, error) { return prepare.Hold(c.Preparer.Prepare(ctx, bd, b)) },
	})
	if err != nil {
		return release.Result{Err: err}
	}
	m, done, err := held.Open(ctx)
	if err != nil {
		return release.Result{Err: err}
	}
	defer done()
	background.Seed(c.scope, c.manifestJob(m.Release), held)
	inventory := rollout.InventoryForRollout(c.bd)
	if !slices.Contains(inventory.Stored, b.Digest) {
		inventory.Stored = append(inventory.Stored, b.Digest)
	}
	c.bd.Status.Inventory = inventory
	return c.record(ctx, m)
}

// record puts a stored manifest on the inventory.
func (c *reconciliation) record(ctx context.Context, m *rollout.Manifest) release.Result {
	log.FromContext(ctx).Info("Recording a release", "release", release.Name(m.Release), "manifest", m.Release.Manifest)
	m.Record(c.bd.Status.Inventory)
	c.bd.Status.Warnings = printable.Findings(m.Rendered.Warnings)
	return release.Result{Release: m.Release.DeepCopy()}
}

// manifestJob reads the manifest of one of the BundleDeployment's releases.
func (c *reconciliation) manifestJob(of *v1alpha1.Release) background.Job[*prepare.Held] {
	bd, of := c.bd.DeepCopy(), of.DeepCopy()
	lost := slices.Contains(c.facts.Stored.Missing, of.Manifest) // What is rendered in its place serves only until it is back.
	return background.Job[*prepare.Held]{
		Pool: background.Pulls, Name: fmt.Sprint("manifest ", of.Hash, of.Digest), Key: fmt.Sprint(of.Manifest, lost), Keep: true,
		Work: func(ctx context.Context) (*prepare.Held, error) {
			m, err := c.Preparer.Manifest(ctx, bd, of)
			if err == nil && !m.Stored && !lost {
				// Its Secrets are all there, so one is damaged. If it cannot be replaced, CheckSame says why.
				_, _ = c.Preparer.Restore(ctx, bd, of)
			}
			return prepare.Hold(m, err)
		},
	}
}

// manifest may return background.ErrRunning. Call done when the manifest has been used.
func (c *reconciliation) manifest(ctx context.Context, of *v1alpha1.Release) (_ *rollout.Manifest, done func(), _ error) {
	held, err := background.Run(ctx, c.scope, c.manifestJob(of))
	if err != nil {
		return nil, nil, err
	}
	return held.Open(ctx)
}

func (c *reconciliation) apply(ctx context.Context) release.Result {
	current := release.Current(c.bd)
	m, done, err := c.manifest(ctx, current)
	if err != nil {
		return release.Result{Err: err}
	}
	defer done()
	// Whatever stands in the way of some objects, the others are still kept up.
	refusal := prepare.CheckSame(c.bd, m)
	if refusal == nil && c.Engine.KindsChanged(ctx, m) {
		bd := c.bd.DeepCopy()
		amended, err := background.Run(ctx, c.scope, background.Job[*rollout.Manifest]{
			Pool: background.Checks, Name: "amend", Key: fmt.Sprint(bd.Generation, m.Release.Manifest),
			Work: func(ctx context.Context) (*rollout.Manifest, error) { return c.Preparer.Amend(ctx, bd, m) },
		})
		if err == nil && amended.Release.Manifest != current.Manifest {
			current.Manifest = amended.Release.Manifest
			return c.record(ctx, amended)
		}
		refusal = err
	}
	wait, err := c.Engine.Apply(ctx, c.scope, m, c.bd, c.notifier(ctx, release.Apply))
	if err == nil && refusal != nil {
		c.observeObjects(ctx)
		if c.facts.Objects.NeedWrites() {
			err = refusal
		}
	}
	return c.await(ctx, wait, err)
}

func (c *reconciliation) rollBack(ctx context.Context) release.Result {
	m, done, err := c.manifest(ctx, c.bd.Status.Installed)
	if err != nil {
		return release.Result{Err: err}
	}
	defer done()
	if err := prepare.CheckSame(c.bd, m); err != nil {
		return release.Result{Err: err}
	}
	if err := c.Engine.CheckRollback(ctx, m); err != nil {
		return release.Result{Err: err}
	}
	if m, err = c.Preparer.Reinstate(ctx, c.bd, m); err != nil {
		return release.Result{Err: err}
	}
	rollout.FreezeCRDs(c.bd.Status.Inventory)
	return c.record(ctx, m)
}

// await has the objects watched that an action waits for, where they are not ours.
func (c *reconciliation) await(ctx context.Context, wait rollout.Wait, err error) release.Result {
	if wait.Watch != nil && !errors.Is(err, background.ErrRunning) {
		c.scope.Cancel("watch") // That one watches from an earlier reading.
		_, _ = background.Run(ctx, c.scope, background.Job[struct{}]{
			Pool: background.Watches, Name: "watch",
			Work: func(ctx context.Context) (struct{}, error) {
				if wait.Watch(ctx) != nil {
					select { // Without a pause, a watch that cannot start would spin the reconciler.
					case <-ctx.Done():
					case <-time.After(time.Second):
					}
				}
				return struct{}{}, nil
			},
		})
	}
	return release.Result{Err: err, Waiting: wait.Message}
}
