package controllers

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/plan"
)

// alarm wakes one reconciler's objects for what its own watches do not see: a
// topic that the last reconcile read has changed, a time has come, or a failure
// is due for another try.
type alarm struct {
	clock clock.WithDelayedExecution

	mu       sync.Mutex
	queue    workqueue.TypedRateLimitingInterface[reconcile.Request]
	byTopic  map[plan.Topic]sets.Set[string]
	topics   map[string][]plan.Topic
	failures map[string]int

	// The timers have a lock of their own: a clock may fire one while it is being asked to stop another.
	timersMu sync.Mutex
	timers   map[string]clock.Timer
}

func newAlarm(c clock.WithDelayedExecution) *alarm {
	return &alarm{
		clock:    c,
		byTopic:  map[plan.Topic]sets.Set[string]{},
		topics:   map[string][]plan.Topic{},
		failures: map[string]int{},
		timers:   map[string]clock.Timer{},
	}
}

// Start makes the alarm a source of its controller.
func (a *alarm) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queue = queue
	return nil
}

func (a *alarm) String() string { return "alarm" }

func requestFor(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}
}

// wake does nothing before the controller starts, when every object is queued anyway.
func (a *alarm) wake(name string) {
	a.mu.Lock()
	queue := a.queue
	a.mu.Unlock()
	if queue != nil {
		queue.Add(requestFor(name))
	}
}

func (a *alarm) notify(topics ...plan.Topic) {
	for _, request := range a.listeners(topics) {
		a.wake(request.Name)
	}
}

func (a *alarm) listeners(topics []plan.Topic) []reconcile.Request {
	a.mu.Lock()
	defer a.mu.Unlock()
	var requests []reconcile.Request
	for _, topic := range topics {
		for name := range a.byTopic[topic] {
			requests = append(requests, requestFor(name))
		}
	}
	return requests
}

// listen must come before the read that a topic stands for, or a change between the two is missed.
func (a *alarm) listen(name string, topics ...plan.Topic) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.add(name, topics)
}

// listenOnly replaces all that name listens to.
func (a *alarm) listenOnly(name string, topics ...plan.Topic) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, topic := range a.topics[name] {
		if a.byTopic[topic].Delete(name).Len() == 0 {
			delete(a.byTopic, topic)
		}
	}
	delete(a.topics, name)
	a.add(name, topics)
}

func (a *alarm) add(name string, topics []plan.Topic) {
	for _, topic := range topics {
		if a.byTopic[topic] == nil {
			a.byTopic[topic] = sets.New[string]()
		}
		if !a.byTopic[topic].Has(name) {
			a.byTopic[topic].Insert(name)
			a.topics[name] = append(a.topics[name], topic)
		}
	}
}

// wakeAt replaces the time at which name is woken. The zero time is never.
func (a *alarm) wakeAt(name string, at time.Time) {
	a.timersMu.Lock()
	defer a.timersMu.Unlock()
	if timer := a.timers[name]; timer != nil {
		timer.Stop()
		delete(a.timers, name)
	}
	if at.IsZero() {
		return
	}
	a.timers[name] = a.clock.AfterFunc(at.Sub(a.clock.Now()), func() { a.wake(name) })
	if !a.clock.Now().Before(at) {
		a.wake(name)
	}
}

// outcome turns the errors of a reconcile into its result: another try, with
// backoff, if any of them may pass unannounced.
func (a *alarm) outcome(ctx context.Context, name string, errs ...error) (reconcile.Result, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, err := range errs {
		if f := fault.As(err); err == nil || f != nil && !f.Retry {
			continue
		}
		if !errors.Is(err, fault.ErrConflict) && ctx.Err() == nil {
			log.FromContext(ctx).Info("Will try again", "cause", err.Error())
		}
		a.failures[name]++
		return reconcile.Result{RequeueAfter: background.Backoff(a.failures[name]-1, err)}, nil
	}
	delete(a.failures, name)
	return reconcile.Result{}, nil
}

// silence forgets an object that is gone.
func (a *alarm) silence(name string) {
	a.listenOnly(name)
	a.wakeAt(name, time.Time{})
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.failures, name)
}
