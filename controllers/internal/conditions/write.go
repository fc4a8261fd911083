package conditions

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/internal/fault"
)

// WriteStatus is the only status write. current points at obj's status. The
// write is locked on obj's resourceVersion, and left out if nothing differs. It is
// a patch, so fields that a later release wrote stay, though obj cannot hold them.
func WriteStatus[Status any](ctx context.Context, c client.Client, obj client.Object, current *Status, wanted Status) error {
	if equality.Semantic.DeepEqual(*current, wanted) {
		return nil
	}
	patch := LockedPatch(obj)
	*current = wanted
	return fault.API(client.IgnoreNotFound(c.Status().Patch(ctx, obj, patch)), "writing status")
}

// LockedPatch sends what changes in obj from now on, if no one else has changed it.
func LockedPatch(obj client.Object) client.Patch {
	before, _ := obj.DeepCopyObject().(client.Object)
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}
