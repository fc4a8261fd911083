package controllers

import (
	"context"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// cacheTimeout bounds the wait for the cache to show our own last write.
const cacheTimeout = 10 * time.Second

// monitors has a monitor for the watch of each of Waybill's kinds in the manager's cache.
type monitors map[reflect.Type]*live.Monitor

func (m monitors) of(obj runtime.Object) *live.Monitor { return m[reflect.TypeOf(obj)] }

func (m monitors) newInformer(source toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	monitor := m.of(obj)
	if monitor == nil {
		monitor = &live.Monitor{Resource: "stored releases"}
	}
	return toolscache.NewSharedIndexInformer(monitor.Wrap(toolscache.ToListerWatcherWithContext(source)), obj, resync, indexers)
}

// fallbackClient gets an object from the API server while the watch of its kind
// is failing. A reconciler could otherwise not even write its status.
type fallbackClient struct {
	client.Client
	uncached client.Reader
	monitors monitors
}

func (c fallbackClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	if monitor := c.monitors.of(obj); monitor != nil && monitor.Err() != nil {
		return c.uncached.Get(ctx, key, obj, options...)
	}
	ctx, cancel := context.WithTimeout(ctx, cacheTimeout)
	defer cancel()
	return c.Client.Get(ctx, key, obj, options...)
}
