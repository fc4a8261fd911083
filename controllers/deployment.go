package controllers

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/source/store"
)

// deploymentReconciler takes a BundleDeployment through two steps, over and over.
//
// Admission turns the spec into the inventory's target: fetch, render, check,
// store, record. Convergence brings the cluster to that target, or keeps it at
// the installed release. A pass that records something ends there, so that no
// object is written before status lists it.
type deploymentReconciler struct {
	*system
	*alarm
	engine *rollout.Engine
	store  *store.Store

	// wanted fetches the spec's bundle. stored reads back that of the release being
	// kept up, and former that of the one to roll back to.
	wanted, stored, former *background.Jobs[*content]
	// watches wait for objects that are not ours.
	watches *background.Jobs[struct{}]
	// manifests holds a *rollout.Manifest for each rollout under way.
	manifests sync.Map
	progress  progress
}

// pass is one reconcile of one BundleDeployment.
type pass struct {
	*deploymentReconciler
	deploymentFacts
	name string
	// recorded is set once the inventory wants something that must be stored before it is applied.
	recorded bool
	// rendering is set while the release's content is being read back.
	rendering bool
	// retry holds failures that status does not show, or shows through the attempt.
	retry []error
	// due is when the next pass is needed with no event, or the zero time.
	due time.Time
}

func (r *deploymentReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	deployment := &v1alpha1.BundleDeployment{}
	if err := r.client.Get(ctx, request.NamespacedName, deployment); apierrors.IsNotFound(err) {
		r.forget(request.Name)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	fate, err := readFate(ctx, r.uncached, deployment, r.cachedOwner(deployment))
	if err != nil {
		return r.outcome(ctx, deployment.Name, err)
	}
	switch fate {
	case abandon:
		return r.outcome(ctx, deployment.Name, abandonDeployment(ctx, r.client, deployment))
	case leaveAlone:
		return r.reportUnknownFormat(ctx, deployment, checkFormat(deployment))
	case run:
		if err := setFinalizer(ctx, r.client, deployment, true); err != nil {
			return r.outcome(ctx, deployment.Name, err)
		}
	case uninstall:
	}
	if err := r.engine.CheckMarks(ctx, deployment.Name, deployment.Status.Inventory); err != nil {
		return r.reportUnknownFormat(ctx, deployment, err)
	}

	p := &pass{deploymentReconciler: r, name: deployment.Name}
	p.deploymentFacts = deploymentFacts{deployment: deployment, status: r.progress.latest(deployment), now: r.clock.Now()}
	p.listenOnly(p.name, append(p.references(deployment.Spec.Source.Source), awaitedTopics(p.status.Inventory)...)...)
	if fate == run {
		p.admit(ctx)
		p.converge(ctx)
		p.judge(ctx)
	} else if p.uninstall(ctx) {
		return r.outcome(ctx, p.name, setFinalizer(ctx, r.client, deployment, false))
	}
	return p.report(ctx)
}

func (p *pass) report(ctx context.Context) (reconcile.Result, error) {
	if ctx.Err() != nil {
		return reconcile.Result{}, nil
	}
	p.wakeAt(p.name, p.due)
	p.follow(p.wait)
	if p.target() == nil {
		p.manifests.Delete(p.name)
		p.former.Drop(p.name)
	}
	deployment, before, status := p.deployment, p.deployment.Status, deploymentStatus(&p.deploymentFacts)
	if troubled := errors.Join(append(p.retry, p.failure)...) != nil; !p.recorded && !p.uninstalling && !troubled {
		if left := p.progress.postpone(deployment, &status); left > 0 {
			return reconcile.Result{RequeueAfter: left}, nil
		}
	}
	p.progress.forget(p.name)
	err := writeStatus(ctx, p.client, deployment, &deployment.Status, status)
	if err == nil {
		p.recordMetrics(&before, &deployment.Status)
		if metav1.GetControllerOf(deployment) == nil { // An Operator speaks for its own.
			p.recordEvents(ctx, deployment, before.Conditions, deployment.Status.Conditions)
		}
	}
	return p.outcome(ctx, p.name, append(p.retry, err, p.failure)...)
}

// fail notes an error of acting. One that only means "again" is not reported.
func (p *pass) fail(err error) {
	switch {
	case errors.Is(err, fault.ErrConflict):
		p.retry = append(p.retry, err)
	case errors.Is(err, background.ErrRunning):
		p.rendering = true
	case p.failure == nil:
		p.failure = err
	}
}

// follow has the pass's wait watched, in place of an earlier one.
func (p *pass) follow(wait rollout.Wait) {
	if p.watches.Drop(p.name); wait.Watch == nil {
		return
	}
	p.watches.Start(p.name, func(ctx context.Context) (struct{}, error) {
		if err := wait.Watch(ctx); err != nil {
			select { // Without a pause, a watch that cannot start would spin the reconciler.
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
		return struct{}{}, nil
	})
}

// recordMetrics counts the rollouts that ended between two stored states.
func (p *pass) recordMetrics(before, after *v1alpha1.BundleDeploymentStatus) {
	if p.survey != nil {
		p.metrics.SetCertificates(p.name, p.survey.Expiry)
	}
	was, is := before.Attempted, after.Attempted
	switch {
	case is == nil && was != nil && before.Inventory != nil && before.Inventory.Target != nil:
		p.metrics.Rollout("succeeded", p.now.Sub(was.StartTime.Time))
	case is != nil && (was == nil || was.Outcome != is.Outcome || was.Hash != is.Hash) && outcomeLabels[is.Outcome] != "":
		p.metrics.Rollout(outcomeLabels[is.Outcome], p.now.Sub(is.StartTime.Time))
	}
}

var outcomeLabels = map[v1alpha1.Outcome]string{
	v1alpha1.OutcomeRefused: "refused", v1alpha1.OutcomeFailed: "failed", v1alpha1.OutcomeRolledBack: "rolled_back",
}

// awaitedTopics are the API groups in which an awaited kind could appear.
func awaitedTopics(inventory *v1alpha1.Inventory) []plan.Topic {
	if inventory == nil {
		return nil
	}
	var topics []plan.Topic
	for _, kind := range inventory.Awaited {
		topics = append(topics, plan.GroupTopic(rollout.ParseKind(kind).Group))
	}
	return topics
}

func (r *deploymentReconciler) forget(name string) {
	r.silence(name)
	r.engine.Forget(name)
	r.wanted.Drop(name)
	r.stored.Drop(name)
	r.former.Drop(name)
	r.watches.Drop(name)
	r.manifests.Delete(name)
	r.progress.forget(name)
	r.metrics.SetCertificates(name, nil)
}
