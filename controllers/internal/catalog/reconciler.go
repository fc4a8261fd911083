// Package catalog reconciles Catalogs. It keeps each one's index loaded.
package catalog

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/conditions"
	"github.com/waybill-dev/waybill/controllers/internal/metrics"
	"github.com/waybill-dev/waybill/controllers/internal/trigger"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/source/catalogcache"
)

// Reconciler reconciles Catalogs.
type Reconciler struct {
	Client   client.Client
	Recorder events.EventRecorder
	Clock    clock.PassiveClock
	Trigger  *trigger.Trigger
	Metrics  *metrics.Metrics
	Catalogs *catalogcache.Cache
	// PullSecret is tried for every image.
	PullSecret string
}

// SetupWithManager adds the controller to mgr.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		For(&v1alpha1.Catalog{}).
		WatchesRawSource(r.Trigger).
		WithOptions(trigger.Options(1)).
		Complete(r)
}

// Reconcile has the cache follow a Catalog, and reports what the cache holds.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	c := &v1alpha1.Catalog{}
	if err := r.Client.Get(ctx, request.NamespacedName, c); apierrors.IsNotFound(err) {
		r.Catalogs.Remove(request.Name)
		r.Trigger.Forget(request.Name)
		r.Metrics.CatalogPolled(request.Name, time.Time{})
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	r.Trigger.Resubscribe(c.Name, trigger.References(c.Spec.Source, r.PullSecret)...)
	r.Catalogs.Track(c)

	before := c.Status.Conditions
	err := conditions.WriteStatus(ctx, r.Client, c, &c.Status, Status(c, r.Catalogs.State(c), r.Clock.Now()))
	if err == nil {
		conditions.RecordTransitions(ctx, r.Recorder, c, before, c.Status.Conditions)
	}
	return trigger.Result(ctx, err)
}

// Refetch polls the Catalogs whose source names a Secret or a ConfigMap that has changed.
func (r *Reconciler) Refetch(reference trigger.Topic) {
	for _, name := range r.Trigger.Subscribers(reference) {
		r.Catalogs.Refresh(name)
	}
}

// Status is the status of a Catalog of which the cache holds state.
func Status(c *v1alpha1.Catalog, state catalogcache.State, now time.Time) v1alpha1.CatalogStatus {
	if state.Loading && c.Status.ObservedGeneration == c.Generation {
		return c.Status // The controller has restarted. What it said before stands until it knows better.
	}
	status := v1alpha1.CatalogStatus{ObservedGeneration: c.Generation, Digest: state.Digest}
	if index := state.Index; index != nil {
		status.Packages, status.Bundles = int32(len(index.Packages())), int32(index.Bundles()) // The limits on content bound both.
		status.Problems = printable.Findings(index.Problems())
		status.LoadedAt = c.Status.LoadedAt
		if state.Digest != c.Status.Digest {
			status.LoadedAt = new(metav1.NewTime(now))
		}
	}
	editor := conditions.Edit(c.Status.Conditions, c.Generation, now)
	editor.Set(v1alpha1.ConditionReady, catalogReady(c, state))
	editor.Set(v1alpha1.ConditionStalled, conditions.StalledBy(state.Err))
	status.Conditions = editor.List
	return status
}

func catalogReady(c *v1alpha1.Catalog, state catalogcache.State) conditions.Value {
	switch f := fault.Of(state.Err); {
	case state.Loading:
		return conditions.False(v1alpha1.ReasonLoading, "loading "+c.Spec.Source.Location())
	case f != nil && state.Index != nil:
		return conditions.False(f.Reason, f.Message+"\nThe last good content is still served.")
	case f != nil:
		return conditions.False(f.Reason, f.Message)
	}
	message := fmt.Sprintf("packages: %d, bundles: %d", len(state.Index.Packages()), state.Index.Bundles())
	if problems := state.Index.Problems(); len(problems) > 0 {
		message += fmt.Sprintf(", problems: %d (see status.problems). The first: %s", len(problems), problems[0])
	}
	return conditions.True(v1alpha1.ReasonLoaded, message)
}
