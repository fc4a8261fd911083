package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/bundledeployment"
	"github.com/waybill-dev/waybill/controllers/internal/catalog"
	"github.com/waybill-dev/waybill/controllers/internal/defaults"
	"github.com/waybill-dev/waybill/controllers/internal/metrics"
	"github.com/waybill-dev/waybill/controllers/internal/operator"
	"github.com/waybill-dev/waybill/controllers/internal/restore"
	"github.com/waybill-dev/waybill/controllers/internal/trigger"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/prepare"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/internal/source"
	"github.com/waybill-dev/waybill/internal/source/catalogcache"
	"github.com/waybill-dev/waybill/internal/source/fetch"
	"github.com/waybill-dev/waybill/internal/source/store"
)

// system is the reconcilers. It passes on to each the news that no watch of its own brings.
type system struct {
	options  Options
	metrics  *metrics.Metrics
	monitors monitors
	// stop ends this system, for another to take its place.
	stop context.CancelCauseFunc

	catalogs          *catalog.Reconciler
	defaults          *defaults.Reconciler
	operators         *operator.Reconciler
	bundleDeployments *bundledeployment.Reconciler
}

func newSystem(options Options, stop context.CancelCauseFunc) *system {
	s := &system{options: options, stop: stop}
	s.monitors = monitors{
		reflect.TypeFor[*v1alpha1.Catalog]():          {Resource: "Catalogs", Changed: s.enqueueAll},
		reflect.TypeFor[*v1alpha1.Operator]():         {Resource: "Operators", Changed: s.enqueueAll},
		reflect.TypeFor[*v1alpha1.BundleDeployment](): {Resource: "BundleDeployments", Changed: s.enqueueAll},
	}
	return s
}

// wire builds the reconcilers, and adds them to mgr.
func (s *system) wire(ctx context.Context, mgr manager.Manager) error {
	options, config, mirror := s.options, mgr.GetConfig(), fetch.Mirrors(s.options.Mirrors).Rewrite
	uncached, err := client.New(config, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	cluster, err := live.New(ctx, config, live.Events{Owned: s.objectChanged, Served: s.groupChanged, Failing: s.enqueueAll})
	if err != nil {
		return err
	}
	engine, err := rollout.New(rollout.Options{Config: config, Live: cluster, Clock: options.Clock, Image: mirror})
	if err != nil {
		return err
	}
	fetcher, err := fetch.New(fetch.Options{
		CacheDir: options.CacheDir, CacheLimit: options.CacheLimit,
		Reader: uncached, Namespace: options.Namespace,
		GlobalPullSecret: options.PullSecret, CAFile: options.CAFile, Mirrors: options.Mirrors,
	})
	if err != nil {
		return err
	}
	catalogs := catalogcache.New(ctx, fetcher, s.catalogPolled)
	loader := &source.Loader{Fetcher: fetcher, Inline: catalogs.InlineBundle}
	recorder := mgr.GetEventRecorder("waybill")

	cached := fallbackClient{mgr.GetClient(), uncached, s.monitors}

	s.metrics = metrics.New(mgr.GetCache())
	s.catalogs = &catalog.Reconciler{
		Client: cached, Recorder: recorder, Clock: options.Clock, Trigger: trigger.New(options.Clock),
		Metrics: s.metrics, Catalogs: catalogs, PullSecret: options.PullSecret,
	}
	s.defaults = &defaults.Reconciler{
		Client: uncached, Cache: mgr.GetCache(), Recorder: recorder, Trigger: trigger.New(options.Clock),
		Namespace: options.Namespace, Changed: s.defaultsChanged,
	}
	s.operators = &operator.Reconciler{
		Client: cached, APIReader: uncached, Recorder: recorder, Clock: options.Clock, Trigger: trigger.New(options.Clock),
		Live: cluster, Engine: engine, Catalogs: catalogs, Loader: loader, Mirror: mirror,
		ChildWatch: s.monitors.of(&v1alpha1.BundleDeployment{}), Defaults: s.defaults.Get,
	}
	s.bundleDeployments = &bundledeployment.Reconciler{
		Client: cached, APIReader: uncached, Recorder: recorder, Clock: options.Clock, Trigger: trigger.New(options.Clock),
		Metrics: s.metrics, Engine: engine, PullSecret: options.PullSecret,
		Preparer: &prepare.Preparer{Loader: loader, Store: store.New(uncached, options.Namespace), Engine: engine},
	}
	return errors.Join(
		s.catalogs.SetupWithManager(mgr),
		s.defaults.SetupWithManager(mgr),
		s.operators.SetupWithManager(ctx, mgr),
		s.bundleDeployments.SetupWithManager(ctx, mgr),
		s.detectRestores(ctx, mgr, uncached),
		mgr.Add(manager.RunnableFunc(s.exportMetrics)),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			return trigger.WatchReferences(ctx, config, options.Namespace, s.referenceChanged)
		})),
	)
}

// detectRestores polls only where there is no lease, whose renewals show a restore at no cost.
func (s *system) detectRestores(ctx context.Context, mgr manager.Manager, uncached client.Reader) error {
	detector := &restore.Detector{APIReader: uncached, Restored: func() { s.stop(restore.ErrRestored) }}
	for _, kind := range []client.Object{&v1alpha1.Catalog{}, &v1alpha1.Operator{}, &v1alpha1.BundleDeployment{}} {
		informer, err := mgr.GetCache().GetInformer(ctx, kind)
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(detector); err != nil {
			return err
		}
	}
	if s.options.LeaderElect {
		return nil
	}
	return mgr.Add(manager.RunnableFunc(detector.Poll))
}

// enqueueAll is for a watch that has begun to fail, or works again.
func (s *system) enqueueAll() {
	s.operators.Trigger.EnqueueAll()
	s.bundleDeployments.Trigger.EnqueueAll()
}

func (s *system) objectChanged(installation string) {
	s.bundleDeployments.Trigger.Notify(bundledeployment.InstallationTopic(installation))
}

func (s *system) groupChanged(group string) {
	s.operators.Trigger.Notify(plan.GroupTopic(group))
	s.bundleDeployments.Trigger.Notify(plan.GroupTopic(group))
}

func (s *system) defaultsChanged() {
	s.operators.Trigger.Notify(plan.DefaultsTopic)
}

func (s *system) referenceChanged(reference trigger.Topic) {
	s.defaults.Trigger.Notify(reference)
	s.catalogs.Refetch(reference)
	s.bundleDeployments.Refetch(reference)
}

// catalogPolled enqueues the Operators whose packages changed, and no others.
func (s *system) catalogPolled(name string, before, after catalogcache.State) {
	s.catalogs.Trigger.Enqueue(name)
	if after.Err == nil {
		s.metrics.CatalogPolled(name, s.options.Clock.Now())
	}
	s.operators.Trigger.Notify(plan.AnyPoll)
	if before.Loading || (before.Index == nil) != (after.Index == nil) {
		s.operators.Trigger.Notify(plan.AllCatalogs)
	} else if before.Index != after.Index {
		s.operators.Trigger.Notify(plan.ContentTopics(before.Index, after.Index)...)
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
