package rollout

import (
	"context"
	"errors"
	"slices"

	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// Abandon is for a bd that goes with no uninstall. It ends what only Waybill would
// end: it takes our finalizer off Jobs, and restores lifted webhooks. It needs no watch.
func Abandon(ctx context.Context, c client.Client, bd *v1alpha1.BundleDeployment) error {
	if bd.Status.Inventory == nil {
		return nil
	}
	var jobs, configurations []live.Versioned
	for i := range bd.Status.Inventory.Objects {
		switch at := locate(&bd.Status.Inventory.Objects[i]); {
		case at.GroupKind == live.Job:
			jobs = append(jobs, at)
		case live.HasWebhooks(at.GroupKind):
			configurations = append(configurations, at)
		}
	}
	var errs []error
	for _, at := range slices.Concat(jobs, configurations) { // A restored webhook may cover Jobs.
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return abandon(ctx, c, release.Installation(bd), at) })
		errs = append(errs, fault.API(client.IgnoreNotFound(err), "letting go of %s", at.Key))
	}
	return errors.Join(errs...)
}

func abandon(ctx context.Context, c client.Client, owner string, at live.Versioned) error {
	o := blank(at)
	if err := c.Get(ctx, client.ObjectKeyFromObject(o), o); err != nil {
		return err
	}
	if !live.Summarize(at.GroupKind, o).OwnedBy(owner) {
		return nil
	}
	released := controllerutil.RemoveFinalizer(o, v1alpha1.JobOutcomeFinalizer)
	_, restored, err := setFailurePolicies(o, release.Lifting{}, nil)
	if err != nil || !released && len(restored) == 0 {
		return err
	}
	return c.Update(ctx, o, client.FieldOwner(live.FieldManager(owner)))
}
