package rollout

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// absentVersion is the resourceVersion of no object: it is that of an empty etcd.
// An apply that names it creates the object, and conflicts if there is one.
const absentVersion = "1"

// lockedTries is how often a write is locked on a resourceVersion before the UID alone must do.
const lockedTries = 3

// applyOver applies body, unless another release has written the object since it was seen. seen may be nil.
func (w writer) applyOver(ctx context.Context, seen *live.Object, body *unstructured.Unstructured) (*live.Object, error) {
	defer body.SetUID("")
	defer body.SetResourceVersion("")
	at := live.Versioned{Key: live.KeyOf(body), Version: body.GroupVersionKind().Version}
	return w.conditionally(ctx, at, seen, func(uid types.UID, resourceVersion string) (*live.Object, error) {
		body.SetUID(uid)
		body.SetResourceVersion(resourceVersion)
		return w.apply(ctx, body)
	})
}

// applyLocked applies body to the very version that was seen, and does not create an object that has gone since.
func (w writer) applyLocked(ctx context.Context, seen *live.Object, body *unstructured.Unstructured) (*live.Object, error) {
	defer body.SetUID("")
	defer body.SetResourceVersion("")
	body.SetUID(seen.UID)
	body.SetResourceVersion(seen.ResourceVersion)
	written, err := w.apply(ctx, body)
	if apierrors.IsInvalid(err) && hasCause(err, "metadata.uid") {
		return nil, fault.ErrConflict
	}
	return written, err
}

// conditionally locks a write on the version that was seen, so that a request
// which arrives late, from a leader that was paused, changes nothing.
//
// Most conflicts are with a writer of status, or with an object that is being
// adopted. So it reads the object, and sends the write again if the claims are as seen.
func (w writer) conditionally(
	ctx context.Context, at live.Versioned, seen *live.Object,
	send func(uid types.UID, resourceVersion string) (*live.Object, error),
) (*live.Object, error) {
	var uid types.UID
	var resourceVersion string
	if seen != nil {
		uid, resourceVersion = seen.UID, seen.ResourceVersion
	}
	for try := 1; ; try++ {
		written, err := send(uid, resourceVersion)
		if apierrors.IsInvalid(err) && hasCause(err, "metadata.uid") {
			return nil, fault.ErrConflict
		}
		if !apierrors.IsConflict(err) || try > lockedTries {
			return written, err
		}
		current, err := w.read(ctx, at)
		if apierrors.IsNotFound(err) || err == nil && overtaken(seen, current) {
			return nil, fault.ErrConflict
		}
		if err != nil {
			return nil, err
		}
		uid, resourceVersion = current.UID, current.ResourceVersion
		if try == lockedTries {
			resourceVersion = "" // Someone writes faster than we can read and write.
		}
	}
}

// overtaken reports whether current is another object than seen, or has other claims.
// seen is nil for an object that is absent or lacks Waybill's label.
func overtaken(seen, current *live.Object) bool {
	if seen == nil {
		return current.Managed && len(current.Claims) > 0
	}
	return current.UID != seen.UID || !slices.Equal(current.Claims, seen.Claims)
}

func hasCause(err error, field string) bool {
	details := fault.Status(err).Details
	return details != nil && slices.ContainsFunc(details.Causes, func(cause metav1.StatusCause) bool { return cause.Field == field })
}

func (w writer) read(ctx context.Context, at live.Versioned) (*live.Object, error) {
	if w.unimpersonated != nil {
		w.client = w.unimpersonated
	}
	resource, err := w.resource(ctx, at)
	if err != nil {
		return nil, err
	}
	found, err := resource.Get(ctx, at.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return live.Summarize(at.GroupKind, found), nil
}
