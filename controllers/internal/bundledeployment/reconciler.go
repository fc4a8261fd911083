package bundledeployment

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/conditions"
	"github.com/waybill-dev/waybill/controllers/internal/finalizer"
	"github.com/waybill-dev/waybill/controllers/internal/trigger"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
)

// reconciliation is one reconcile of a BundleDeployment that may act.
type reconciliation struct {
	*Reconciler
	// bd is a copy, whose status is edited.
	bd *v1alpha1.BundleDeployment
	// storedInventory is the one that the API server has.
	storedInventory *v1alpha1.Inventory
	facts           *release.Facts
	scope           *background.Scope
	// due is when the next reconcile is needed with no event, or the zero time.
	due time.Time
}

// Reconcile observes, does what package release asks for, and reports.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	bd := &v1alpha1.BundleDeployment{}
	if err := r.Client.Get(ctx, request.NamespacedName, bd); apierrors.IsNotFound(err) {
		r.forget(request.Name)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	r.Trigger.Resubscribe(bd.Name, r.topics(bd)...)
	mode, blocker, err := r.observeMode(ctx, bd)
	if err != nil {
		return trigger.Result(ctx, err)
	}
	switch {
	case mode == release.Abandoned:
		r.stopActing(bd.Name)
		return trigger.Result(ctx, abandon(ctx, r.Client, bd))
	case blocker != nil:
		r.stopActing(bd.Name)
		return trigger.Result(ctx, blocker, r.writeStatus(ctx, bd, blockedStatus(bd, blocker, r.Clock.Now())))
	case mode != release.Uninstalling:
		if err := finalizer.Add(ctx, r.Client, bd); err != nil {
			return trigger.Result(ctx, err)
		}
	}

	r.acting.Store(bd.Name, release.Installation(bd))
	c := &reconciliation{
		Reconciler: r, bd: r.throttle.latest(bd), storedInventory: bd.Status.Inventory,
		facts: &release.Facts{Now: r.Clock.Now(), Mode: mode}, scope: r.jobs.Begin(bd.Name),
	}
	release.KeepNamespace(c.bd)
	if err := c.observe(ctx); err != nil {
		return trigger.Result(ctx, err)
	}
	release.Accept(c.bd, c.facts)
	for action := release.Next(c.bd, c.facts); action != ""; action = release.Next(c.bd, c.facts) {
		release.Done(c.bd, c.facts, action, c.do(ctx, action))
	}
	release.Assess(c.bd, c.facts)
	c.scope.End()
	if mode == release.Uninstalling {
		r.Engine.Forget(release.Installation(bd))
	}

	// One that will outlive our finalizer must first say that nothing is installed.
	outlives := len(bd.Finalizers) > 1 && bd.Status.Inventory != nil
	if mode == release.Uninstalling && c.facts.Results[release.Uninstall].Finished() && !outlives {
		return trigger.Result(ctx, finalizer.Remove(ctx, r.Client, bd))
	}
	return c.report(ctx, bd)
}

// topics are what bd's reconcile reads, beside bd itself.
func (r *Reconciler) topics(bd *v1alpha1.BundleDeployment) []trigger.Topic {
	topics := append(trigger.References(bd.Spec.Source.Source, r.PullSecret), InstallationTopic(release.Installation(bd)))
	if inventory := bd.Status.Inventory; inventory != nil {
		for _, kind := range inventory.Awaited {
			topics = append(topics, plan.GroupTopic(rollout.ParseKind(kind).Group))
		}
	}
	return topics
}

func (c *reconciliation) observe(ctx context.Context) error {
	c.observeObstruction(ctx)
	if c.facts.Mode == release.Uninstalling {
		return nil
	}
	if len(c.bd.Spec.Source.ConfigMaps) > 0 {
		b, err := c.load(ctx)
		c.facts.Source.Err = err
		if err == nil {
			c.facts.Source.Digest = b.Digest
		}
	}
	if inventory := c.bd.Status.Inventory; inventory != nil {
		rollout.Reclaim(inventory, c.bd.Spec.Install.IgnoreDrift)
	}
	c.observeObjects(ctx)
	return c.observeStore(ctx)
}

func (c *reconciliation) observeObjects(ctx context.Context) {
	if inventory := c.bd.Status.Inventory; inventory != nil && release.Current(c.bd) != nil {
		var next time.Time
		c.facts.Objects, next = c.Engine.Observe(ctx, release.Installation(c.bd), inventory)
		c.due = release.Earliest(c.due, next)
		c.Engine.ExplainDeletions(ctx, c.scope, c.facts.Objects)
	}
}

// report writes status to stored, which is the BundleDeployment as it was read.
func (c *reconciliation) report(ctx context.Context, stored *v1alpha1.BundleDeployment) (reconcile.Result, error) {
	if ctx.Err() != nil {
		return reconcile.Result{}, nil
	}
	c.Trigger.EnqueueAt(c.bd.Name, release.Earliest(c.due, release.NextDeadline(c.bd, c.facts.Now)))
	errs := []error{c.facts.Source.Err}
	for _, result := range c.facts.Results {
		errs = append(errs, result.Err)
	}
	if objects := c.facts.Objects; objects != nil {
		errs = append(errs, objects.Err)
		c.Metrics.SetCertificates(c.bd.Name, objects.Expiry)
	}
	if release.Target(c.bd) == nil && !c.facts.Results[release.Prepare].Inconclusive() {
		c.Engine.Unreserve(release.Installation(c.bd))
	}
	c.warn(ctx)
	c.warnOfLifted()

	status := Status(c.bd, c.facts)
	if wait := c.throttle.delay(stored, &status, c.facts); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	before := stored.Status
	err := c.writeStatus(ctx, stored, status)
	if err == nil {
		c.countOutcome(ctx, &before, &status)
	}
	return trigger.Result(ctx, append(errs, err)...)
}

func (r *Reconciler) writeStatus(ctx context.Context, bd *v1alpha1.BundleDeployment, status v1alpha1.BundleDeploymentStatus) error {
	before := bd.Status.Conditions
	if err := conditions.WriteStatus(ctx, r.Client, bd, &bd.Status, status); err != nil {
		return err
	}
	if metav1.GetControllerOf(bd) == nil { // An Operator speaks for its own.
		conditions.RecordTransitions(ctx, r.Recorder, bd, before, bd.Status.Conditions)
	}
	return nil
}

func (r *Reconciler) forget(name string) {
	r.Trigger.Forget(name)
	r.stopActing(name)
	r.Metrics.SetCertificates(name, nil)
}

// stopActing ends a BundleDeployment's jobs, and frees what it has reserved. A standby has reserved nothing.
func (r *Reconciler) stopActing(name string) {
	r.jobs.Forget(name)
	r.throttle.forget(name)
	stored, _ := r.acting.LoadAndDelete(name)
	if installation, acted := stored.(string); acted {
		r.Engine.Forget(installation)
	}
}
