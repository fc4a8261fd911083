package controllers

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// writeStatus is the only status write. current points at obj's status. The
// write is locked on obj's resourceVersion, and left out if nothing differs. It is
// a patch, so fields that a later release wrote stay, though obj cannot hold them.
func writeStatus[Status any](ctx context.Context, c client.Client, obj client.Object, current *Status, wanted Status) error {
	if equality.Semantic.DeepEqual(*current, wanted) {
		return nil
	}
	patch := changesTo(obj)
	*current = wanted
	return fault.API(client.IgnoreNotFound(c.Status().Patch(ctx, obj, patch)), "writing status")
}

// setFinalizer touches metadata alone. Sending the spec back could respell it, which is a new generation.
func setFinalizer(ctx context.Context, c client.Client, obj client.Object, present bool) error {
	if controllerutil.ContainsFinalizer(obj, v1alpha1.UninstallFinalizer) == present {
		return nil
	}
	patch := changesTo(obj)
	if present {
		controllerutil.AddFinalizer(obj, v1alpha1.UninstallFinalizer)
		return fault.API(c.Patch(ctx, obj, patch), "adding the finalizer")
	}
	controllerutil.RemoveFinalizer(obj, v1alpha1.UninstallFinalizer)
	return fault.API(client.IgnoreNotFound(c.Patch(ctx, obj, patch)), "removing the finalizer")
}

// changesTo sends what changes in obj from now on, if no one else has changed it.
func changesTo(obj client.Object) client.Patch {
	before, _ := obj.DeepCopyObject().(client.Object)
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// lockedPatch is changesTo for a write of the spec. It fails for a
// BundleDeployment of a later format, whose spec this release cannot read whole.
func lockedPatch(obj client.Object) client.Patch {
	if deployment, ok := obj.(*v1alpha1.BundleDeployment); ok {
		if err := checkFormat(deployment); err != nil {
			return refusedPatch{err}
		}
	}
	return changesTo(obj)
}

// refusedPatch fails before any request is sent.
type refusedPatch struct{ cause error }

func (refusedPatch) Type() types.PatchType                { return types.MergePatchType }
func (p refusedPatch) Data(client.Object) ([]byte, error) { return nil, p.cause }
