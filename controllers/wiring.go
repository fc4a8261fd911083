package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/waybill-dev/waybill/controllers/internal/bundledeployment"
	"github.com/waybill-dev/waybill/controllers/internal/catalog"
	"github.com/waybill-dev/waybill/controllers/internal/metrics"
	"github.com/waybill-dev/waybill/controllers/internal/operator"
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

// system is the three reconcilers. It passes on to each the news that no watch of its own brings.
type system struct {
	options Options
	metrics *metrics.Metrics

	catalogs          *catalog.Reconciler
	operators         *operator.Reconciler
	bundleDeployments *bundledeployment.Reconciler
}

// wire builds the reconcilers, and adds them to mgr.
func (s *system) wire(ctx context.Context, mgr manager.Manager) error {
	options, config, mirror := s.options, mgr.GetConfig(), fetch.Mirrors(s.options.Mirrors).Rewrite
	uncached, err := client.New(config, client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	cluster, err := live.New(ctx, config, live.Events{Owned: s.objectChanged, Served: s.groupChanged})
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

	s.metrics = metrics.New(mgr.GetCache())
	s.catalogs = &catalog.Reconciler{
		Client: mgr.GetClient(), Recorder: recorder, Clock: options.Clock, Trigger: trigger.New(options.Clock),
		Metrics: s.metrics, Catalogs: catalogs, PullSecret: options.PullSecret,
	}
	s.operators = &operator.Reconciler{
		Client: mgr.GetClient(), APIReader: uncached, Recorder: recorder, Clock: options.Clock, Trigger: trigger.New(options.Clock),
		Live: cluster, Engine: engine, Catalogs: catalogs, Loader: loader, Mirror: mirror,
	}
	s.bundleDeployments = &bundledeployment.Reconciler{
		Client: mgr.GetClient(), APIReader: uncached, Recorder: recorder, Clock: options.Clock, Trigger: trigger.New(options.Clock),
		Metrics: s.metrics, Engine: engine, PullSecret: options.PullSecret,
		Preparer: &prepare.Preparer{Loader: loader, Store: store.New(uncached, options.Namespace), Engine: engine},
	}
	return errors.Join(
		s.catalogs.SetupWithManager(mgr),
		s.operators.SetupWithManager(ctx, mgr),
		s.bundleDeployments.SetupWithManager(ctx, mgr),
		mgr.Add(manager.RunnableFunc(s.exportMetrics)),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			return trigger.WatchReferences(ctx, config, options.Namespace, s.referenceChanged)
		})),
	)
}

func (s *system) objectChanged(installation string) {
	s.bundleDeployments.Trigger.Notify(bundledeployment.InstallationTopic(installation))
}

func (s *system) groupChanged(group string) {
	s.operators.Trigger.Notify(plan.GroupTopic(group))
	s.bundleDeployments.Trigger.Notify(plan.GroupTopic(group))
}

func (s *system) referenceChanged(reference trigger.Topic) {
	s.catalogs.Refetch(reference)
	s.bundleDeployments.Refetch(reference)
}

// catalogPolled enqueues the Operators whose packages changed, and no others.
func (s *system) catalogPolled(name string, before, after catalogcache.State) {
	s.catalogs.Trigger.Enqueue(name)
	if after.Err == nil {
		s.metrics.CatalogPolled(name, s.options.Clock.Now())
	}
	if before.Loading || (before.Index == nil) != (after.Index == nil) {
		s.operators.Trigger.Notify(plan.AllCatalogs)
	} else if before.Index != after.Index {
		s.operators.Trigger.Notify(plan.ContentTopics(before.Index, after.Index)...)
	}
}

// watchFailed notes that the cache of BundleDeployments may have stopped following the cluster.
func (s *system) watchFailed(ctx context.Context, reflector *toolscache.Reflector, err error) {
	toolscache.DefaultWatchErrorHandler(ctx, reflector, err)
	if strings.HasSuffix(reflector.TypeDescription(), ".BundleDeployment") {
		s.operators.DoubtCache()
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
