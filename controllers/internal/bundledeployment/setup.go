// Package bundledeployment reconciles BundleDeployments. Package release decides
// what is done. This one observes, does it, and reports.
package bundledeployment

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/metrics"
	"github.com/waybill-dev/waybill/controllers/internal/trigger"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/prepare"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
)

// A worker spends most of its time waiting for the API server.
const workers = 16

// byInstallation indexes BundleDeployments, and the Secrets of the store.
const byInstallation = "installation"

// Reconciler reconciles BundleDeployments.
type Reconciler struct {
	// Client reads from the cache, and APIReader from the API server.
	Client    client.Client
	APIReader client.Reader
	Recorder  events.EventRecorder
	Clock     clock.PassiveClock
	Trigger   *trigger.Trigger
	Metrics   *metrics.Metrics
	Engine    *rollout.Engine
	Preparer  *prepare.Preparer
	// PullSecret is tried for every image.
	PullSecret string

	cache    client.Reader
	jobs     *background.Jobs
	throttle throttle
	// acting has the installation of each BundleDeployment that acts, for when that is gone without notice.
	acting sync.Map
}

// InstallationTopic is an installation's objects, what is stored for it, and its BundleDeployments.
func InstallationTopic(name string) trigger.Topic { return trigger.Topic("installation " + name) }

// SetupWithManager adds the controller to mgr, whose cache must hold no Secrets but the store's. Its jobs end with ctx.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr manager.Manager) error {
	r.cache = mgr.GetCache()
	r.jobs = background.NewJobs(ctx, r.Trigger.Enqueue)

	chunk := &metav1.PartialObjectMetadata{}
	chunk.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	index := func(obj client.Object) []string { return []string{installationOf(obj)} }
	if err := errors.Join(
		mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.BundleDeployment{}, byInstallation, index),
		mgr.GetFieldIndexer().IndexField(ctx, chunk, byInstallation, index),
	); err != nil {
		return err
	}
	sameInstallation := trigger.Handler(r.Trigger, func(obj client.Object) []trigger.Topic {
		return []trigger.Topic{InstallationTopic(installationOf(obj))}
	})
	ownerGoing := predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return e.Object.GetDeletionTimestamp() != nil },
		// After a gap in the watch, an Operator that was deleted and made again shows as an update.
		UpdateFunc: func(e event.UpdateEvent) bool {
			return e.ObjectNew.GetDeletionTimestamp() != nil || e.ObjectNew.GetUID() != e.ObjectOld.GetUID()
		},
	}
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.BundleDeployment{}).
		Watches(&v1alpha1.BundleDeployment{}, sameInstallation).
		Watches(chunk, sameInstallation).
		Watches(&v1alpha1.Operator{}, &handler.EnqueueRequestForObject{}, builder.WithPredicates(ownerGoing)).
		WatchesRawSource(r.Trigger).
		WithOptions(trigger.Options(workers)).
		Complete(r)
}

// installationOf takes a BundleDeployment, or a Secret of the store.
func installationOf(obj client.Object) string {
	if bd, ok := obj.(*v1alpha1.BundleDeployment); ok {
		return release.Installation(bd)
	}
	return obj.GetAnnotations()[v1alpha1.StoreOwnerKey]
}

// Refetch loads again the sources that name a Secret or a ConfigMap which has changed.
func (r *Reconciler) Refetch(reference trigger.Topic) {
	for _, name := range r.Trigger.Subscribers(reference) {
		r.jobs.Cancel(name, loadJob)
		r.Trigger.Enqueue(name)
	}
}
