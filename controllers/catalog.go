package controllers

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/source/shelf"
)

// catalogReconciler has the shelf follow each Catalog, and reports what the shelf holds.
type catalogReconciler struct {
	*system
	*alarm
}

func (r *catalogReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	c := &v1alpha1.Catalog{}
	if err := r.client.Get(ctx, request.NamespacedName, c); apierrors.IsNotFound(err) {
		r.shelf.Drop(request.Name)
		r.silence(request.Name)
		r.metrics.CatalogPolled(request.Name, time.Time{})
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	r.listenOnly(c.Name, r.references(c.Spec.Source)...)
	r.shelf.Follow(c)

	before := c.Status.Conditions
	err := writeStatus(ctx, r.client, c, &c.Status, catalogStatus(c, r.shelf.State(c), r.clock.Now()))
	if err == nil {
		r.recordEvents(ctx, c, before, c.Status.Conditions)
	}
	return r.outcome(ctx, c.Name, err)
}

// catalogStatus is the status of a Catalog of which the shelf holds state.
func catalogStatus(c *v1alpha1.Catalog, state shelf.State, now time.Time) v1alpha1.CatalogStatus {
	if state.Loading && c.Status.ObservedGeneration == c.Generation {
		return c.Status // The controller has restarted. What it said before stands until it knows better.
	}
	status := v1alpha1.CatalogStatus{ObservedGeneration: c.Generation, Digest: state.Digest}
	if index := state.Index; index != nil {
		status.Packages, status.Bundles = int32(len(index.Packages())), int32(index.Bundles()) // The limits on content bound both.
		status.Problems = fitAll(index.Problems())
		if status.LoadedAt = c.Status.LoadedAt; state.Digest != c.Status.Digest {
			status.LoadedAt = new(metav1.NewTime(now))
		}
	}
	conditions := editConditions(c.Status.Conditions, c.Generation, now)
	conditions.set(v1alpha1.ConditionReady, catalogReady(c, state))
	conditions.set(v1alpha1.ConditionStalled, stalledBy(state.Err))
	status.Conditions = conditions.list
	return status
}

func catalogReady(c *v1alpha1.Catalog, state shelf.State) verdict {
	switch f := faultOf(state.Err); {
	case state.Loading:
		return no(v1alpha1.ReasonLoading, "loading "+c.Spec.Source.Location())
	case f != nil && state.Index != nil:
		return no(f.Reason, f.Message+"\nThe last good content is still served.")
	case f != nil:
		return no(f.Reason, f.Message)
	}
	message := fmt.Sprintf("packages: %d, bundles: %d", len(state.Index.Packages()), state.Index.Bundles())
	if problems := state.Index.Problems(); len(problems) > 0 {
		message += fmt.Sprintf(", problems: %d (see status.problems). The first: %s", len(problems), problems[0])
	}
	return yes(v1alpha1.ReasonLoaded, message)
}
