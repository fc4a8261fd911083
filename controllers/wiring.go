package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/metrics"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/internal/source/fetch"
	"github.com/waybill-dev/waybill/internal/source/shelf"
	"github.com/waybill-dev/waybill/internal/source/store"
)

// A BundleDeployment's worker spends most of its time waiting for the API server.
const (
	operatorWorkers   = 8
	deploymentWorkers = 16
)

// system is what the three reconcilers share.
type system struct {
	options Options
	// client is for the three kinds, and reads them from the cache.
	client   client.Client
	uncached client.Client
	metrics  *metrics.Metrics
	live     *live.Cluster
	fetcher  *fetch.Fetcher
	shelf    *shelf.Shelf

	catalogs    *catalogReconciler
	operators   *operatorReconciler
	deployments *deploymentReconciler
}

// wire builds the reconcilers, and says what wakes each.
func (s *system) wire(ctx context.Context, mgr manager.Manager) (err error) {
	s.client, s.metrics = mgr.GetClient(), metrics.New(mgr.GetCache())
	s.uncached, err = client.New(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	s.live, err = live.New(ctx, mgr.GetConfig(), live.Events{
		Owned: func(owner string) { s.deployments.wake(owner) },
		Served: func(group string) {
			s.operators.notify(plan.GroupTopic(group))
			s.deployments.notify(plan.GroupTopic(group))
		},
	})
	if err != nil {
		return err
	}
	s.fetcher, err = fetch.New(fetch.Options{
		CacheDir: s.options.CacheDir, CacheLimit: s.options.CacheLimit,
		Reader: s.uncached, Namespace: s.options.Namespace,
		GlobalPullSecret: s.options.PullSecret, CAFile: s.options.CAFile, Mirrors: s.options.Mirrors,
	})
	if err != nil {
		return err
	}
	s.shelf = shelf.New(ctx, s.fetcher, s.catalogPolled)
	return cmp.Or(
		s.wireCatalogs(mgr),
		s.wireOperators(ctx, mgr),
		s.wireDeployments(ctx, mgr),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return s.watchReferences(ctx, mgr.GetConfig()) })),
		mgr.Add(manager.RunnableFunc(s.exportMetrics)),
	)
}

func (s *system) wireCatalogs(mgr manager.Manager) error {
	s.catalogs = &catalogReconciler{system: s, alarm: newAlarm(s.options.Clock)}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.Catalog{}).
		WatchesRawSource(s.catalogs.alarm).
		Complete(s.catalogs)
}

// catalogPolled wakes the Operators whose packages changed, and no others.
func (s *system) catalogPolled(name string, before, after shelf.State) {
	s.catalogs.wake(name)
	if after.Err == nil {
		s.metrics.CatalogPolled(name, s.options.Clock.Now())
	}
	if before.Loading || (before.Index == nil) != (after.Index == nil) {
		s.operators.notify(plan.AllCatalogs)
	} else if before.Index != after.Index {
		s.operators.notify(plan.ContentTopics(before.Index, after.Index)...)
	}
}

func (s *system) wireOperators(ctx context.Context, mgr manager.Manager) error {
	operators, err := indexerOf(ctx, mgr, &v1alpha1.Operator{})
	if err != nil {
		return err
	}
	deployments, err := indexerOf(ctx, mgr, &v1alpha1.BundleDeployment{})
	if err != nil {
		return err
	}
	r := &operatorReconciler{system: s, alarm: newAlarm(s.options.Clock), cache: mgr.GetCache(), claims: map[string]string{}}
	if r.roster, err = plan.NewRoster(operators, deployments); err != nil {
		return err
	}
	r.digests = newDigestLookups(ctx, s.digestOf, r.wake)
	s.operators = r
	respecified := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() || !maps.Equal(e.ObjectOld.GetLabels(), e.ObjectNew.GetLabels())
	}}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.Operator{}).
		Watches(&v1alpha1.Operator{}, touching(r.alarm, plan.OperatorTopics)).
		Watches(&v1alpha1.BundleDeployment{}, &handler.EnqueueRequestForObject{}).
		Watches(&v1alpha1.BundleDeployment{}, touching(r.alarm, plan.DeploymentTopics)).
		Watches(&v1alpha1.Catalog{}, touching(r.alarm, func(*v1alpha1.Catalog) []plan.Topic { return []plan.Topic{plan.AllCatalogs} }),
			builder.WithPredicates(respecified)).
		WatchesRawSource(r.alarm).
		WithOptions(controller.Options{MaxConcurrentReconciles: operatorWorkers}).
		Complete(r)
}

// touching wakes those who listen to the topics of a changed object, as it was and as it is.
func touching[T client.Object](a *alarm, topics func(T) []plan.Topic) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		if typed, ok := obj.(T); ok {
			return a.listeners(topics(typed))
		}
		return nil
	})
}

func indexerOf(ctx context.Context, mgr manager.Manager, kind client.Object) (toolscache.Indexer, error) {
	informer, err := mgr.GetCache().GetInformer(ctx, kind)
	if err != nil {
		return nil, err
	}
	shared, ok := informer.(toolscache.SharedIndexInformer)
	if !ok {
		return nil, errors.New("the cache's informers have no indexer")
	}
	return shared.GetIndexer(), nil
}

func (s *system) wireDeployments(ctx context.Context, mgr manager.Manager) error {
	engine, err := rollout.New(rollout.Options{
		Config: mgr.GetConfig(), Live: s.live, Clock: s.options.Clock, Image: fetch.Mirrors(s.options.Mirrors).Rewrite,
	})
	if err != nil {
		return err
	}
	r := &deploymentReconciler{system: s, alarm: newAlarm(s.options.Clock), engine: engine, store: store.New(s.uncached, s.options.Namespace)}
	r.wanted = background.NewJobs[*content](ctx, r.wake)
	r.stored = background.NewJobs[*content](ctx, r.wake)
	r.former = background.NewJobs[*content](ctx, r.wake)
	r.watches = background.NewJobs[struct{}](ctx, r.wake)
	s.deployments = r
	deleting := predicate.NewPredicateFuncs(func(op client.Object) bool { return op.GetDeletionTimestamp() != nil })
	deleting.DeleteFunc = nil
	// After a gap in the watch, an Operator that was deleted and made again shows as an update.
	deleting.UpdateFunc = func(e event.UpdateEvent) bool {
		return e.ObjectNew.GetDeletionTimestamp() != nil || e.ObjectNew.GetUID() != e.ObjectOld.GetUID()
	}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.BundleDeployment{}).
		Watches(&v1alpha1.Operator{}, &handler.EnqueueRequestForObject{}, builder.WithPredicates(deleting)).
		WatchesRawSource(r.alarm).
		WithOptions(controller.Options{MaxConcurrentReconciles: deploymentWorkers}).
		Complete(r)
}

// watchFailed notes that the cache of BundleDeployments may have stopped following the cluster.
func (s *system) watchFailed(ctx context.Context, reflector *toolscache.Reflector, err error) {
	toolscache.DefaultWatchErrorHandler(ctx, reflector, err)
	if strings.HasSuffix(reflector.TypeDescription(), ".BundleDeployment") {
		s.operators.doubtCache()
	}
}

// exportMetrics runs on the leader alone, so that each series has one source.
func (s *system) exportMetrics(ctx context.Context) error {
	if cmp.Or(s.options.MetricsAddress, "0") == "0" {
		return nil
	}
	if err := ctrlmetrics.Registry.Register(s.metrics); err != nil {
		return fmt.Errorf("registering metrics: %w", err)
	}
	<-ctx.Done()
	ctrlmetrics.Registry.Unregister(s.metrics)
	return nil
}
