// Package controllers runs Waybill's three reconcilers. Each observes, decides,
// acts, and then writes status once, from one pure function.
//
//   - The Catalog reconciler keeps each catalog's index loaded.
//   - The Operator reconciler resolves, and tells its BundleDeployment which bundle comes next.
//   - The BundleDeployment reconciler rolls that bundle out, keeps it in place, and removes it.
package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// A bundle may hold any object and grant any right, so its installer needs them all.
//
// +kubebuilder:rbac:groups=*,resources=*,verbs=*
// +kubebuilder:rbac:urls=*,verbs=*

// Options configure Run. Only Namespace is required.
type Options struct {
	// Namespace holds stored bundles, the lease, and the Secrets and ConfigMaps that sources name.
	Namespace string

	// CacheDir keeps fetched content, up to CacheLimit bytes.
	CacheDir   string
	CacheLimit int64
	// PullSecret is tried for every image, after a source's own.
	PullSecret string
	// CAFile holds PEM certificates to trust beside the system's.
	CAFile string
	// Mirrors maps prefixes of image references to what replaces them.
	Mirrors map[string]string

	// MetricsAddress and ProbeAddress are where to listen. "" and "0" turn either off.
	MetricsAddress, ProbeAddress string
	// MetricsSecure serves metrics over TLS, behind Kubernetes authentication and authorization.
	MetricsSecure bool
	// LeaderElect lets several replicas run, one of them at work.
	LeaderElect bool

	// Clock times deadlines, upgrade windows and certificates. The default is the real one.
	Clock clock.WithDelayedExecution
}

// Run runs the controllers until ctx ends. It stops at once, with the remedy,
// if the cluster lacks the CRDs, unless it has just helped their deletion finish.
func Run(ctx context.Context, cluster *rest.Config, options Options) error {
	if options.Namespace == "" {
		return errors.New("no namespace is given for the controller")
	}
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	switch err := prepareCluster(ctx, cluster, options.Namespace); {
	case ctx.Err() != nil:
		return nil
	case err != nil:
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	s := &system{options: options}
	mgr, err := manager.New(cluster, s.managerOptions())
	if err != nil {
		return fmt.Errorf("setting up the controllers: %w", err)
	}
	if err := errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
		s.wire(ctx, mgr),
	); err != nil {
		return fmt.Errorf("setting up the controllers: %w", err)
	}
	return mgr.Start(ctx)
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	utilruntime.Must(corev1.AddToScheme(scheme))
	return scheme
}

func (s *system) managerOptions() manager.Options {
	serving := metricsserver.Options{BindAddress: cmp.Or(s.options.MetricsAddress, "0")}
	if s.options.MetricsSecure {
		serving.SecureServing, serving.FilterProvider = true, filters.WithAuthenticationAndAuthorization
	}
	stored, _ := labels.NewRequirement(v1alpha1.StoreOwnerKey, selection.Exists, nil) // The key is valid.
	return manager.Options{
		Scheme:         newScheme(),
		MapperProvider: staticMapper,
		Cache: cache.Options{
			DefaultTransform:         cache.TransformStripManagedFields(),
			DefaultWatchErrorHandler: s.watchFailed,
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Secret{}: {Namespaces: map[string]cache.Config{s.options.Namespace: {}}, Label: labels.NewSelector().Add(*stored)},
			},
		},
		// No reconcile may act on a state older than its own last write.
		Client:                        client.Options{Cache: &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}, FieldOwner: "waybill"},
		Controller:                    config.Controller{SkipNameValidation: new(true)},
		Metrics:                       serving,
		HealthProbeBindAddress:        s.options.ProbeAddress,
		LeaderElection:                s.options.LeaderElect,
		LeaderElectionID:              "waybill",
		LeaderElectionNamespace:       s.options.Namespace,
		LeaderElectionReleaseOnCancel: true,
		GracefulShutdownTimeout:       new(20 * time.Second),
	}
}

// staticMapper knows the few kinds that the manager's clients touch, so that
// starting does not depend on discovery, which a broken APIService makes fail.
func staticMapper(*rest.Config, *http.Client) (meta.RESTMapper, error) {
	mapper := meta.NewDefaultRESTMapper(nil)
	for _, kind := range kinds {
		mapper.Add(v1alpha1.GroupVersion.WithKind(kind), meta.RESTScopeRoot)
	}
	for _, kind := range []string{"Secret", "SecretList", "ConfigMap", "Event"} {
		mapper.Add(corev1.SchemeGroupVersion.WithKind(kind), meta.RESTScopeNamespace)
	}
	mapper.Add(live.CRD.WithVersion("v1"), meta.RESTScopeRoot)
	return mapper, nil
}
