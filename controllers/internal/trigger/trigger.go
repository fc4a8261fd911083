// Package trigger queues a reconcile for what a controller's own watch does not
// see: a topic that the last reconcile read has changed, or a time has come.
package trigger

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/waybill-dev/waybill/internal/plan"
)

// Topic is something that a reconcile read.
type Topic = plan.Topic

// Trigger is a source of one controller. It is safe for concurrent use.
type Trigger struct {
	clock clock.WithDelayedExecution

	mu      sync.Mutex
	queue   workqueue.TypedRateLimitingInterface[reconcile.Request]
	byTopic map[Topic]sets.Set[string]
	topics  map[string][]Topic

	// The timers have a lock of their own: a clock may fire one while it is being asked to stop another.
	timersMu sync.Mutex
	timers   map[string]clock.Timer
}

// New returns a Trigger that keeps time by c.
func New(c clock.WithDelayedExecution) *Trigger {
	return &Trigger{clock: c, byTopic: map[Topic]sets.Set[string]{}, topics: map[string][]Topic{}, timers: map[string]clock.Timer{}}
}

// Start implements source.Source.
func (t *Trigger) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queue = queue
	return nil
}

func (t *Trigger) String() string { return "trigger" }

func requestFor(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}
}

// Enqueue does nothing before the controller starts, when every object is queued anyway.
func (t *Trigger) Enqueue(name string) {
	t.mu.Lock()
	queue := t.queue
	t.mu.Unlock()
	if queue != nil {
		queue.Add(requestFor(name))
	}
}

// EnqueueAll enqueues every object that has a subscription.
func (t *Trigger) EnqueueAll() {
	t.mu.Lock()
	names := slices.Collect(maps.Keys(t.topics))
	t.mu.Unlock()
	for _, name := range names {
		t.Enqueue(name)
	}
}

// Notify enqueues the subscribers of the topics.
func (t *Trigger) Notify(topics ...Topic) {
	for _, name := range t.Subscribers(topics...) {
		t.Enqueue(name)
	}
}

// Subscribers names the objects that have subscribed to any of the topics.
func (t *Trigger) Subscribers(topics ...Topic) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var names []string
	for _, topic := range topics {
		names = append(names, t.byTopic[topic].UnsortedList()...)
	}
	return names
}

// Handler enqueues the subscribers of a changed object's topics, as it was and as it is.
func Handler[T client.Object](t *Trigger, topics func(T) []Topic) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) (requests []reconcile.Request) {
		if typed, ok := obj.(T); ok {
			for _, name := range t.Subscribers(topics(typed)...) {
				requests = append(requests, requestFor(name))
			}
		}
		return requests
	})
}

// Subscribe must come before the read that a topic stands for, or a change between the two is missed.
func (t *Trigger) Subscribe(name string, topics ...Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(name, topics)
}

// Resubscribe replaces all of name's subscriptions.
func (t *Trigger) Resubscribe(name string, topics ...Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, topic := range t.topics[name] {
		t.byTopic[topic].Delete(name)
		if t.byTopic[topic].Len() == 0 {
			delete(t.byTopic, topic)
		}
	}
	delete(t.topics, name)
	t.add(name, topics)
}

func (t *Trigger) add(name string, topics []Topic) {
	for _, topic := range topics {
		if t.byTopic[topic] == nil {
			t.byTopic[topic] = sets.New[string]()
		}
		if !t.byTopic[topic].Has(name) {
			t.byTopic[topic].Insert(name)
			t.topics[name] = append(t.topics[name], topic)
		}
	}
}

// EnqueueAt replaces the time at which name is enqueued. The zero time is never.
// A reconcile cannot ask for that with RequeueAfter when it also returns an error.
func (t *Trigger) EnqueueAt(name string, at time.Time) {
	t.timersMu.Lock()
	defer t.timersMu.Unlock()
	if timer := t.timers[name]; timer != nil {
		timer.Stop()
		delete(t.timers, name)
	}
	if at.IsZero() {
		return
	}
	t.timers[name] = t.clock.AfterFunc(at.Sub(t.clock.Now()), func() { t.Enqueue(name) })
	if !t.clock.Now().Before(at) {
		t.Enqueue(name)
	}
}

// Forget is for an object that is gone.
func (t *Trigger) Forget(name string) {
	t.Resubscribe(name)
	t.EnqueueAt(name, time.Time{})
}
