// Package operator reconciles Operators. It turns a decision of package plan
// into a BundleDeployment, dependencies and status.
package operator

import (
	"context"
	"maps"
	"sync"

	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/trigger"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/internal/source"
	"github.com/waybill-dev/waybill/internal/source/catalogcache"
)

const workers = 8

// Reconciler reconciles Operators.
type Reconciler struct {
	// Client reads from the cache, and APIReader from the API server.
	Client    client.Client
	APIReader client.Reader
	Recorder  events.EventRecorder
	Clock     clock.PassiveClock
	Trigger   *trigger.Trigger
	Live      *live.Cluster
	Engine    *rollout.Engine
	Catalogs  *catalogcache.Cache
	Loader    *source.Loader
	// ChildWatch monitors the cache of BundleDeployments.
	ChildWatch *live.Monitor
	// Defaults returns the cluster's defaults. The only error is ctx's.
	Defaults func(ctx context.Context) (plan.Defaults, error)
	// Mirror gives the reference that an image is really pulled by.
	Mirror func(ref string) string

	cache client.Reader
	index plan.Index
	jobs  *background.Jobs
	edits edits
	turns turns

	// claims names, for each package, the Operator that last created a
	// BundleDeployment for it. It covers the moment until the cache shows that.
	claimsMu sync.Mutex
	claims   map[string]string
}

// SetupWithManager adds the controller to mgr. Its jobs end with ctx.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr manager.Manager) error {
	var err error
	if r.index.Operators, err = newInformerStore(ctx, mgr, &v1alpha1.Operator{}, plan.OperatorKeys); err != nil {
		return err
	}
	if r.index.BundleDeployments, err = newInformerStore(ctx, mgr, &v1alpha1.BundleDeployment{}, plan.BundleDeploymentKeys); err != nil {
		return err
	}
	r.cache = mgr.GetCache()
	r.claims = map[string]string{}
	r.jobs = background.NewJobs(ctx, r.Trigger.Enqueue)

	allCatalogs := func(*v1alpha1.Catalog) []plan.Topic { return []plan.Topic{plan.AllCatalogs} }
	specOrLabelsChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() || !maps.Equal(e.ObjectOld.GetLabels(), e.ObjectNew.GetLabels())
	}}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.Operator{}).
		Watches(&v1alpha1.Operator{}, enqueueAffected(r, plan.OperatorChange)).
		Watches(&v1alpha1.BundleDeployment{}, &handler.EnqueueRequestForObject{}).
		Watches(&v1alpha1.BundleDeployment{}, enqueueAffected(r, plan.BundleDeploymentChange)).
		Watches(&v1alpha1.Catalog{}, trigger.Handler(r.Trigger, allCatalogs), builder.WithPredicates(specOrLabelsChanged)).
		WatchesRawSource(r.Trigger).
		WithOptions(trigger.Options(workers)).
		Complete(r)
}

// enqueueAffected enqueues the other Operators whose decision a change may alter.
func enqueueAffected[T client.Object](r *Reconciler, describe func(before, after T) plan.Change) handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	enqueue := func(q queue, oldObject, newObject client.Object) {
		before, _ := oldObject.(T)
		after, _ := newObject.(T)
		change := describe(before, after)
		if change.MovesTurn {
			r.Trigger.Notify(plan.TurnTopic)
		}
		names := r.Trigger.Subscribers(change.Topics...)
		for _, dependency := range change.Dependencies {
			names = append(names, dependency.Name)
		}
		for _, name := range names {
			if op := r.index.Operator(name); op != nil && change.Affects(op) {
				q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(op)})
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { enqueue(q, nil, e.Object) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { enqueue(q, e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { enqueue(q, e.Object, nil) },
	}
}
