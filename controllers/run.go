// Package controllers runs Waybill's three reconcilers. Each observes, decides,
// acts, and then writes status once, from one pure function.
//
//   - The Catalog reconciler keeps each catalog's index loaded.
//   - The Operator reconciler resolves, and tells its BundleDeployment which bundle comes next.
//   - The BundleDeployment reconciler rolls that bundle out, keeps it in place, and removes it.
//
// A fourth, which has no status, follows the ConfigMap of the cluster's defaults.
package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/lease"
	"github.com/waybill-dev/waybill/controllers/internal/restore"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// A bundle may hold any object and grant any right, so its installer needs them all.
//
// +kubebuilder:rbac:groups=*,resources=*,verbs=*
// +kubebuilder:rbac:urls=*,verbs=*

const (
	leaseName    = "waybill"
	restartDelay = time.Second
)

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
//
// When it loses the lease, or etcd is restored, it drops all that it has read and starts afresh.
func Run(ctx context.Context, cluster *rest.Config, options Options) error {
	if options.Namespace == "" {
		return errors.New("no namespace is given for the controller")
	}
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("naming this replica: %w", err)
	}
	identity := host + "_" + string(uuid.NewUUID())
	var health probes
	stopProbes, err := health.serve(ctx, options.ProbeAddress)
	if err != nil {
		return err
	}
	defer stopProbes()
	for restarted := false; ; restarted = true {
		err := runOnce(ctx, cluster, options, identity, &health)
		if ctx.Err() != nil {
			return nil
		}
		// After a restart, the API server may be away for a while yet.
		if !restarted && !needsRestart(err) {
			return err
		}
		log.FromContext(ctx).Error(err, "Starting afresh")
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(restartDelay):
		}
	}
}

func needsRestart(err error) bool {
	return errors.Is(err, lease.ErrLost) || errors.Is(err, restore.ErrRestored)
}

// runOnce builds the controllers with all their clients, caches and jobs, and
// runs them until ctx ends or what they have read can no longer be trusted.
func runOnce(ctx context.Context, cluster *rest.Config, options Options, identity string, health *probes) error {
	if err := prepareCluster(ctx, cluster, options.Namespace); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	s := newSystem(options, stop)
	config, managerOptions := rest.CopyConfig(cluster), s.managerOptions(cluster)
	var term *lease.Term
	if options.LeaderElect {
		lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, options.Namespace, leaseName,
			resourcelock.ResourceLockConfig{Identity: identity}, cluster, lease.RenewDeadline)
		if err != nil {
			return fmt.Errorf("setting up leader election: %w", err)
		}
		term = lease.NewTerm(lock, stop)
		managerOptions.LeaderElectionResourceLockInterface = term
		config.Wrap(term.Fence)
	}
	mgr, err := manager.New(config, managerOptions)
	if err != nil {
		return fmt.Errorf("setting up the controllers: %w", err)
	}
	if err := errors.Join(mgr.Add(health), s.wire(ctx, mgr)); err != nil {
		return fmt.Errorf("setting up the controllers: %w", err)
	}
	err = mgr.Start(ctx)
	if term != nil && term.Err() != nil {
		return term.Err() // The elector can give up first, with an error that has no type.
	}
	return errors.Join(context.Cause(ctx), err)
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	utilruntime.Must(corev1.AddToScheme(scheme))
	return scheme
}

func (s *system) managerOptions(unfenced *rest.Config) manager.Options {
	serving := metricsserver.Options{BindAddress: cmp.Or(s.options.MetricsAddress, "0")}
	if s.options.MetricsSecure {
		serving.SecureServing = true
		// A replica that does not lead must still have a scraper's token reviewed.
		serving.FilterProvider = func(*rest.Config, *http.Client) (metricsserver.Filter, error) {
			httpClient, err := rest.HTTPClientFor(unfenced)
			if err != nil {
				return nil, err
			}
			return filters.WithAuthenticationAndAuthorization(unfenced, httpClient)
		}
	}
	stored, _ := labels.NewRequirement(v1alpha1.StoreOwnerKey, selection.Exists, nil) // The key is valid.
	return manager.Options{
		Scheme:         newScheme(),
		MapperProvider: staticMapper,
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			NewInformer:      s.monitors.newInformer,
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Secret{}: {Namespaces: map[string]cache.Config{s.options.Namespace: {}}, Label: labels.NewSelector().Add(*stored)},
			},
		},
		// No reconcile may act on a state older than its own last write.
		Client:                        client.Options{Cache: &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}, FieldOwner: "waybill"},
		Controller:                    config.Controller{SkipNameValidation: new(true)},
		Metrics:                       serving,
		LeaderElection:                s.options.LeaderElect,
		LeaderElectionID:              leaseName,
		LeaseDuration:                 new(lease.Duration),
		RenewDeadline:                 new(lease.RenewDeadline),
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
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Namespace"), meta.RESTScopeRoot)
	mapper.Add(live.CRD.WithVersion("v1"), meta.RESTScopeRoot)
	mapper.Add(live.Job.WithVersion("v1"), meta.RESTScopeNamespace)
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		mapper.Add(admissionv1.SchemeGroupVersion.WithKind(kind), meta.RESTScopeRoot)
	}
	return mapper, nil
}
