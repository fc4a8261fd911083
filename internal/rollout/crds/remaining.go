package crds

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"

	"github.com/waybill-dev/waybill/internal/fault"
)

// recountDelay is how long Wait lets deletions gather before it reports them.
const recountDelay = 5 * time.Second

// Remaining is what Purge has left: resources that wait for their finalizers.
type Remaining struct {
	Count int
	// Examples names the first few, as "namespace/name (finalizer x)".
	Examples []string

	resources metadata.ResourceInterface
	// resourceVersion is that of the list in which they were counted.
	resourceVersion string
}

// Wait follows one watch, and returns nil when Purge should be called again: at
// once when all resources are gone or a new one appears, and a few seconds after
// some have gone. If the server ends the watch, it returns fault.ErrConflict.
func (r Remaining) Wait(ctx context.Context) error {
	if r.Count == 0 {
		return nil
	}
	watcher, err := r.resources.Watch(ctx, metav1.ListOptions{ResourceVersion: r.resourceVersion})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	var recount <-chan time.Time
	for left := r.Count; left > 0; {
		select {
		case <-recount:
			return nil
		case event, open := <-watcher.ResultChan():
			switch {
			case ctx.Err() != nil: // That closes the watch.
				return ctx.Err()
			case !open:
				return fault.ErrConflict
			case event.Type == watch.Error:
				return watchError(apierrors.FromObject(event.Object))
			case event.Type == watch.Added:
				return nil
			case event.Type == watch.Deleted:
				left--
				if recount == nil {
					recount = time.After(recountDelay)
				}
			}
		}
	}
	return nil
}

func watchError(err error) error {
	if apierrors.IsResourceExpired(err) {
		return fault.ErrConflict
	}
	return err
}
