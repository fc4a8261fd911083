package live

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// syncTimeout bounds the wait for the first list of a kind, which hangs while
// the kind's conversion webhook is down.
const syncTimeout = 20 * time.Second

// kindWatch is the store of one kind's reflector. The Cluster's lock guards it.
type kindWatch struct {
	cluster  *Cluster
	kind     schema.GroupKind
	resource schema.GroupVersionResource
	stop     context.CancelFunc
	monitor  *Monitor

	objects map[Key]*Object
	// seen is the resource version that the watch has reached.
	seen string
	// answered is closed once the first list has worked or failed; err says which.
	answered chan struct{}
	answer   func()
	err      error
}

// watch returns the kind's watch once it has listed, or nil if the kind is not served.
func (c *Cluster) watch(ctx context.Context, gvk schema.GroupVersionKind) (*kindWatch, error) {
	c.mu.RLock()
	w := c.watches[gvk.GroupKind()]
	c.mu.RUnlock()
	if w == nil {
		resource, served, err := c.AnyVersion(ctx, gvk)
		if !served {
			return nil, err
		}
		w = c.startWatch(gvk.GroupKind(), resource)
	}
	select {
	case <-w.answered:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if w.err != nil {
		return nil, fmt.Errorf("watching %s: %w", w.resource.GroupResource(), w.err)
	}
	return w, nil
}

// currentWatch is watch for a caller that must not be given the last known state.
func (c *Cluster) currentWatch(ctx context.Context, gvk schema.GroupVersionKind) (*kindWatch, error) {
	w, err := c.watch(ctx, gvk)
	if w == nil {
		return nil, err
	}
	failure := w.monitor.Err()
	if failure == nil {
		return w, nil
	}
	if _, served, err := c.AnyVersion(ctx, gvk); !served {
		return nil, err // Its APIService has gone or is down.
	}
	return nil, failure
}

func (c *Cluster) startWatch(kind schema.GroupKind, resource schema.GroupVersionResource) *kindWatch {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w := c.watches[kind]; w != nil {
		return w
	}
	ctx, stop := context.WithCancel(c.lifetime)
	w := &kindWatch{cluster: c, kind: kind, resource: resource, stop: stop, objects: map[Key]*Object{}, answered: make(chan struct{})}
	w.answer = sync.OnceFunc(func() { close(w.answered) })
	w.monitor = &Monitor{Resource: resource.GroupResource().String(), Changed: c.events.Failing}
	c.watches[kind] = w

	timeout := time.AfterFunc(syncTimeout, func() { w.fail(errors.New("the API server does not list them in time")) })
	reflector := cache.NewReflectorWithOptions(w.monitor.Wrap(w.source()), nil, w, cache.ReflectorOptions{Name: resource.GroupResource().String()})
	go func() {
		defer timeout.Stop()
		reflector.RunWithContext(ctx)
		w.fail(ctx.Err())
	}()
	return w
}

// source asks for as little as the kind's summary needs: mostly metadata alone.
func (w *kindWatch) source() *cache.ListWatch {
	switch c := w.cluster; {
	case w.kind == CRD:
		return listWatch(w, c.crds, "")
	case w.kind == APIService:
		return listWatch(w, c.dynamic.Resource(w.resource), "")
	case w.kind == terminatingNamespace:
		return listWatch(w, c.dynamic.Resource(w.resource), "")
	case IsWorkload(w.kind) || w.kind == OperatorCondition:
		return listWatch(w, c.dynamic.Resource(w.resource), v1alpha1.ManagedLabel)
	default:
		return listWatch(w, c.metadata.Resource(w.resource), v1alpha1.ManagedLabel)
	}
}

type listWatcher[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func listWatch[List runtime.Object](w *kindWatch, client listWatcher[List], selector string) *cache.ListWatch {
	var fields string
	if w.kind == terminatingNamespace {
		fields = "status.phase=Terminating"
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector, options.FieldSelector = selector, fields
			list, err := client.List(ctx, options)
			if err != nil {
				w.fail(err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.FieldSelector = selector, fields
			return client.Watch(ctx, options)
		},
	}
}

// fail answers those who wait for the first list. After one has worked, the monitor tells of failures.
func (w *kindWatch) fail(err error) {
	w.cluster.mu.Lock()
	defer w.cluster.mu.Unlock()
	if w.seen == "" {
		w.err = err
		w.answer()
	}
}

func (w *kindWatch) summarize(item any) *Object {
	switch obj := item.(type) {
	case *Object:
		return obj
	case *apiextensionsv1.CustomResourceDefinition:
		return summarizeCRD(obj)
	case *unstructured.Unstructured:
		o := Summarize(w.kind, obj)
		switch w.kind {
		case terminatingNamespace:
			// Its claims belong to the watch of labelled namespaces.
			return &Object{Key: o.Key, UID: o.UID, ResourceVersion: o.ResourceVersion, termination: termination(obj)}
		case OperatorCondition:
			o.NotUpgradeable = objection(obj)
		case APIService:
			o.Health = apiServiceHealth(obj)
			o.fromCRDs = obj.GetLabels()["kube-aggregator.kubernetes.io/automanaged"] == "true"
		default:
			o.Health = workloadHealth(obj)
		}
		return o
	}
	return Summarize(w.kind, item.(metav1.Object)) // The metadata client gives nothing else.
}

// Transformer keeps only summaries while a list streams in.
func (w *kindWatch) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return w.summarize(item), nil }
}

func (w *kindWatch) Add(item any) error { return w.Update(item) }
func (w *kindWatch) Resync() error      { return nil }

func (w *kindWatch) Update(item any) error {
	o := w.summarize(item)
	w.advance(o.ResourceVersion, map[Key]*Object{o.Key: o}, false)
	return nil
}

func (w *kindWatch) Delete(item any) error {
	o := w.summarize(item)
	w.advance(o.ResourceVersion, map[Key]*Object{o.Key: nil}, false)
	return nil
}

func (w *kindWatch) Replace(items []any, resourceVersion string) error {
	listed := make(map[Key]*Object, len(items))
	for _, item := range items {
		o := w.summarize(item)
		listed[o.Key] = o
	}
	w.advance(resourceVersion, listed, true)
	return nil
}

// advance moves the watch to a resource version, at which the given objects
// were as given (nil for gone). If complete, no others existed.
func (w *kindWatch) advance(resourceVersion string, objects map[Key]*Object, complete bool) {
	c := w.cluster
	c.mu.Lock()
	if c.watches[w.kind] != w {
		c.mu.Unlock()
		return
	}
	if complete {
		for key := range w.objects {
			if _, ok := objects[key]; !ok {
				objects[key] = nil
			}
		}
	}
	// A list is older than the watch after a restore of etcd, or a restart of an aggregated server that stores nothing.
	wentBack := complete && w.seen != "" && newer(w.seen, resourceVersion)
	var changes []change
	for key, o := range objects {
		old := w.objects[key]
		if old != nil && !wentBack && newer(old.ResourceVersion, resourceVersion) {
			continue // A write of ours is ahead of the watch.
		}
		c.put(w, key, o)
		changes = append(changes, change{old, o})
		changes = append(changes, c.dropUnserved(old, o)...)
	}
	w.seen, w.err = resourceVersion, nil
	w.answer()
	c.mu.Unlock()
	c.announce(changes)
}

// dropUnserved ends the watch of a custom kind whose CRD no longer serves the
// watched version. The next Get starts another, if there is a version to watch.
func (c *Cluster) dropUnserved(before, after *Object) []change {
	if before == nil || before.Definition == nil {
		return nil
	}
	w := c.watches[before.Definition.Kind]
	if w == nil || after.serves(w.resource.Version) {
		return nil
	}
	var changes []change
	for key, o := range w.objects {
		c.put(w, key, nil)
		changes = append(changes, change{before: o})
	}
	w.stop()
	delete(c.watches, w.kind)
	return changes
}
