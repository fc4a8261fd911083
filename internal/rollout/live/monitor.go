package live

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/internal/fault"
)

const (
	// gracePeriod is how long a view may go without a watch. It covers an expiry, and an API server that is starting.
	gracePeriod = 20 * time.Second
	// settleTime is how long a new watch must last to count. By then the store has what was listed.
	settleTime = time.Second
)

// Monitor knows whether a reflector's store still follows the cluster.
type Monitor struct {
	// Resource names what is watched, in messages.
	Resource string
	// Changed is called when Err changes. It may be nil.
	Changed func()

	mu sync.Mutex
	// grace runs from the end of one watch until the next has settled. It is nil otherwise.
	grace *time.Timer
	// cause is the last that the API server has said against a list or a watch.
	cause string
	err   error
}

// Err is set from when the watch has been down for the grace period, until it is back.
func (m *Monitor) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

// Wrap returns the source to give the reflector.
func (m *Monitor) Wrap(source cache.ListerWatcherWithContext) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return m.list(ctx, source, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return m.watch(ctx, source, options)
		},
	}
}

// list waits for an API server that is away. The reflector's own backoff would
// leave the store behind for up to a minute after the server is back.
func (m *Monitor) list(ctx context.Context, source cache.ListerWithContext, options metav1.ListOptions) (list runtime.Object, err error) {
	backoff := wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 0.5, Cap: 4 * time.Second, Steps: 4}
	stopped := backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		list, err = source.ListWithContext(ctx, options)
		if err == nil {
			return true, nil
		}
		m.down(ctx, err)
		code := fault.Status(err).Code
		return code != 0 && code != http.StatusBadGateway && code != http.StatusServiceUnavailable, nil
	})
	if stopped != nil {
		return nil, stopped
	}
	return list, err
}

func (m *Monitor) watch(ctx context.Context, source cache.WatcherWithContext, options metav1.ListOptions) (watch.Interface, error) {
	listing := options.SendInitialEvents != nil && *options.SendInitialEvents
	if !listing {
		m.down(ctx, nil)
	}
	stream, err := source.WatchWithContext(ctx, options)
	if err != nil {
		m.down(ctx, err)
		if utilnet.IsConnectionRefused(err) {
			// The reflector would resume from its resource version, but the server may
			// come back with a restored etcd. After any other error it lists again.
			return nil, errors.New(err.Error())
		}
		return nil, err
	}
	events := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer stream.Stop()
		m.down(ctx, m.forward(ctx, stream, events, proxy.StopChan(), listing))
	}()
	return proxy, nil
}

// forward passes a watch's events on until it ends, and returns the error that it ended with, if any.
func (m *Monitor) forward(ctx context.Context, from watch.Interface, to chan<- watch.Event, stop <-chan struct{}, listing bool) (err error) {
	var settled <-chan time.Time
	if !listing {
		settled = time.After(settleTime)
	}
	for {
		select {
		case <-stop:
			return err
		case <-settled:
			m.up(ctx)
		case event, open := <-from.ResultChan():
			if !open {
				return err
			}
			if event.Type == watch.Error {
				err = apierrors.FromObject(event.Object)
			}
			if listing && event.Type == watch.Bookmark { // The first one ends the list.
				listing, settled = false, time.After(settleTime)
			}
			select {
			case to <- event:
			case <-stop:
				return err
			}
		}
	}
}

// down notes that no watch is open. err may be nil.
func (m *Monitor) down(ctx context.Context, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	if message := fault.Status(err).Message; message != "" {
		m.cause = ": " + message
	}
	switch {
	case m.grace == nil:
		m.grace = time.AfterFunc(gracePeriod, func() { m.expire(ctx) })
	case utilnet.IsConnectionRefused(err):
		// No status can be written now, and one written on the server's return would only flap.
		m.grace.Reset(gracePeriod)
	}
}

func (m *Monitor) expire(ctx context.Context) {
	m.mu.Lock()
	due := m.grace != nil && m.err == nil && ctx.Err() == nil
	if due {
		m.err = fmt.Errorf("the watch of %s is failing%s", m.Resource, m.cause)
		log.FromContext(ctx).Error(m.err, "No longer following the cluster")
	}
	m.mu.Unlock()
	if due && m.Changed != nil {
		m.Changed()
	}
}

func (m *Monitor) up(ctx context.Context) {
	m.mu.Lock()
	failing := m.err != nil
	if m.grace != nil {
		m.grace.Stop()
	}
	m.grace, m.cause, m.err = nil, "", nil
	m.mu.Unlock()
	if failing {
		log.FromContext(ctx).Info("Following the cluster again", "resource", m.Resource)
	}
	if failing && m.Changed != nil {
		m.Changed()
	}
}
