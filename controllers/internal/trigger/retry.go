package trigger

import (
	"context"
	"errors"
	"slices"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
)

// Options are those of a controller whose workqueue retries a failed reconcile with Waybill's backoff.
func Options(workers int) controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](background.FirstRetry, background.LongestRetry),
	}
}

// Result returns to controller-runtime those of a reconcile's errors that another
// try may mend. One that it cannot is in status, and waits for an event. A conflict
// is tried again too, but is not counted as an error.
func Result(ctx context.Context, errs ...error) (reconcile.Result, error) {
	if ctx.Err() != nil {
		return reconcile.Result{}, nil
	}
	var conflict bool
	err := errors.Join(slices.DeleteFunc(errs, func(err error) bool {
		if errors.Is(err, fault.ErrConflict) {
			conflict = true
			return true
		}
		f := fault.As(err)
		return f != nil && !f.Retry || errors.Is(err, background.ErrRunning)
	})...)
	if err == nil && conflict {
		return reconcile.Result{RequeueAfter: background.FirstRetry}, nil
	}
	return reconcile.Result{}, err
}
