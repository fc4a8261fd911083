package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// The pause before listing again doubles between these while a watch keeps failing.
const (
	shortestPause = 250 * time.Millisecond
	longestPause  = 5 * time.Second
)

// Scope says what a Watch follows besides Operators.
type Scope struct {
	// Name limits Operators and BundleDeployments to those of one name.
	Name                                string
	BundleDeployments, Catalogs, Events bool
}

// Objects are those of one kind, sorted by name. They must not be changed.
type Objects[T client.Object] struct {
	Items []T
	// Err says why they are not being followed now. Items are then the last that were seen.
	Err error
}

// Named returns the object of that name, or nil.
func (o Objects[T]) Named(name string) T {
	var none T
	if i := slices.IndexFunc(o.Items, func(item T) bool { return item.GetName() == name }); i >= 0 {
		return o.Items[i]
	}
	return none
}

// Snapshot is what a Watch has seen, at one moment.
type Snapshot struct {
	Operators         Objects[*v1alpha1.Operator]
	BundleDeployments Objects[*v1alpha1.BundleDeployment]
	Catalogs          Objects[*v1alpha1.Catalog]
	Events            Objects[*corev1.Event]
	// Outdated is closed when there is a newer snapshot.
	Outdated <-chan struct{}
}

// Watch follows a cluster through lost connections. An informer does that too,
// but never says that it is disconnected, and a person must be told.
type Watch struct {
	mu       sync.Mutex
	snapshot Snapshot
	outdated chan struct{}
}

// Watch follows scope until ctx ends. It returns once each kind has been read, or has failed to be.
func (c *Client) Watch(ctx context.Context, scope Scope) *Watch {
	w := &Watch{outdated: make(chan struct{})}
	var tried sync.WaitGroup
	tried.Go(func() { follow(ctx, c, operators(scope.Name), w, &w.snapshot.Operators) })
	if scope.BundleDeployments {
		tried.Go(func() { follow(ctx, c, bundleDeployments(scope.Name), w, &w.snapshot.BundleDeployments) })
	}
	if scope.Catalogs {
		tried.Go(func() { follow(ctx, c, catalogs(), w, &w.snapshot.Catalogs) })
	}
	if scope.Events {
		tried.Go(func() { follow(ctx, c, events(), w, &w.snapshot.Events) })
	}
	tried.Wait()
	return w
}

// Snapshot returns the latest one.
func (w *Watch) Snapshot() Snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	snapshot := w.snapshot
	snapshot.Outdated = w.outdated
	return snapshot
}

// follow keeps into, a part of w's snapshot, up to date. It returns after the first try.
func follow[T client.Object](ctx context.Context, c *Client, q query[T], w *Watch, into *Objects[T]) {
	tried := make(chan struct{})
	markTried := sync.OnceFunc(func() { close(tried) })
	var seen []T
	publish := func(items []T, err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		seen, *into = items, Objects[T]{Items: items, Err: err}
		close(w.outdated)
		w.outdated = make(chan struct{})
		markTried()
	}
	go func() {
		for pause := shortestPause; ; pause = min(2*pause, longestPause) {
			if err := q.stream(ctx, c, func(items []T) { publish(items, nil) }); err != nil {
				publish(seen, err)
			} else {
				pause = shortestPause
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(pause):
			}
		}
	}()
	<-tried
}

// stream lists and then watches, and passes on the whole set after each change.
// It returns nil when the watch ends, for whatever reason: the next list finds that out.
func (q query[T]) stream(ctx context.Context, c *Client, changed func([]T)) error {
	items, resourceVersion, err := q.list(ctx, c)
	if err != nil {
		return err
	}
	list, options := q.request(resourceVersion)
	watcher, err := c.WithWatch.Watch(ctx, list, options)
	if err != nil {
		return c.explain(err, q.resource)
	}
	defer watcher.Stop()
	changed(items)

	for event := range watcher.ResultChan() {
		item, ok := event.Object.(T)
		if !ok {
			return nil
		}
		items = slices.Clone(items)
		i, found := slices.BinarySearchFunc(items, item, byName)
		if found {
			items = slices.Delete(items, i, i+1)
		}
		if event.Type != watch.Deleted {
			items = slices.Insert(items, i, item)
		}
		changed(items)
	}
	return nil
}
