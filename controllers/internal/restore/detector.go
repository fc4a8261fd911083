// Package restore notices that etcd has been restored from a snapshot.
//
// No watch tells of that. But a restore undoes the latest changes first, so it
// is enough to see whether the latest one that the cache has shown is still there.
// The cluster's own revision would not do: other writers soon raise it again.
package restore

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const pollInterval = 10 * time.Second

// ErrRestored says that what was read from the cluster is no longer true of it.
var ErrRestored = errors.New("the cluster has gone back in time, as after a restore of etcd")

// Detector is an event handler for informers.
type Detector struct {
	// APIReader reads from the API server.
	APIReader client.Reader
	// Restored is called when a change has been undone.
	Restored func()

	mu     sync.Mutex
	latest *change
}

type change struct {
	object  client.Object
	deleted bool
}

// OnAdd notes a change.
func (d *Detector) OnAdd(obj any, _ bool) { d.note(obj, false) }

// OnDelete notes a deletion that the watch saw. An object that is only missing
// from a new list is not noted: a restore may have taken it.
func (d *Detector) OnDelete(obj any) { d.note(obj, true) }

// OnUpdate notes a change, and reports an object that a new list shows in an earlier version.
func (d *Detector) OnUpdate(before, after any) {
	if older(after.(client.Object), before.(client.Object)) { // An informer's updates hold nothing else.
		d.Restored()
	}
	d.note(after, false)
}

func (d *Detector) note(item any, deleted bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if obj, ok := item.(client.Object); ok && (d.latest == nil || !older(obj, d.latest.object)) {
		d.latest = &change{obj, deleted}
	}
}

// Poll reads the object that changed last, now and then, until ctx ends.
func (d *Detector) Poll(ctx context.Context) error {
	var missing *change
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		d.mu.Lock()
		latest := d.latest
		d.mu.Unlock()
		if latest == nil {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, pollInterval)
		defer cancel()
		stored, _ := latest.object.DeepCopyObject().(client.Object)
		err := d.APIReader.Get(ctx, client.ObjectKeyFromObject(stored), stored)
		switch {
		case err == nil && older(stored, latest.object):
			d.Restored()
		case !apierrors.IsNotFound(err) || latest.deleted:
		case missing == latest:
			d.Restored()
		default:
			missing = latest // If someone has deleted it, the watch says so before the next poll.
		}
	}, pollInterval)
	return nil
}

func older(a, b client.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order < 0
}
