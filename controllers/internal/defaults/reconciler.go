// Package defaults follows the ConfigMap of the cluster's defaults, reports
// bad content, and keeps a copy of the last good one.
package defaults

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/trigger"
	"github.com/waybill-dev/waybill/internal/defaults"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/printable"
)

// timeout bounds a reconcile, since every Operator waits for the first.
const timeout = 10 * time.Second

// Reconciler has one key, the ConfigMap's name.
type Reconciler struct {
	// Client reads from the API server, and Cache lists Operators.
	Client    client.Client
	Cache     client.Reader
	Recorder  events.EventRecorder
	Trigger   *trigger.Trigger
	Namespace string
	// Changed is called when Get has another result.
	Changed func()

	// tried is closed once the first reading has ended.
	tried     chan struct{}
	triedOnce sync.Once
	mu        sync.Mutex
	current   plan.Defaults
}

// SetupWithManager adds the controller to mgr.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	r.tried = make(chan struct{})
	read := []v1alpha1.ConfigMapSource{{Name: v1alpha1.DefaultsConfigMap}, {Name: v1alpha1.AcceptedDefaultsConfigMap}}
	r.Trigger.Subscribe(v1alpha1.DefaultsConfigMap, trigger.References(v1alpha1.Source{ConfigMaps: read}, "")...)
	start := source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		err := r.Trigger.Start(ctx, queue)
		r.Trigger.Enqueue(v1alpha1.DefaultsConfigMap)
		return err
	})
	return builder.ControllerManagedBy(mgr).
		Named("defaults").
		WatchesRawSource(start).
		WithOptions(trigger.Options(1)).
		Complete(r)
}

// Get returns the defaults, which must not be changed. It waits for the first reading. The only error is ctx's.
func (r *Reconciler) Get(ctx context.Context) (plan.Defaults, error) {
	select {
	case <-ctx.Done():
		return plan.Defaults{}, ctx.Err()
	case <-r.tried:
		return r.last(), nil
	}
}

func (r *Reconciler) last() plan.Defaults {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current
}

// Reconcile reads the defaults, passes them on, and stores them.
func (r *Reconciler) Reconcile(lifetime context.Context, _ reconcile.Request) (reconcile.Result, error) {
	ctx, cancel := context.WithTimeout(lifetime, timeout)
	defer cancel()
	last := r.last()
	reading, err := defaults.Read(ctx, r.Client, r.Namespace)
	if err == nil && reading.Written == nil && (last.Latest != nil || reading.Accepted != nil) {
		err = r.checkNamespace(ctx)
	}
	d := reading.Defaults(last, err)
	if len(d.Earlier) > 0 && err == nil {
		d.Earlier, err = r.inUse(ctx, d.Earlier)
	}
	r.publish(d)
	if d.Problem != "" && d.Problem != last.Problem {
		r.report(ctx, reading.Written, d)
	}
	if err == nil && d.Latest != nil {
		err = r.store(ctx, reading, d)
	}
	return trigger.Result(lifetime, err)
}

// checkNamespace fails where the ConfigMap has gone with Waybill's namespace. Removing Waybill must change no operator.
func (r *Reconciler) checkNamespace(ctx context.Context) error {
	namespace := &corev1.Namespace{}
	if err := r.Client.Get(ctx, client.ObjectKey{Name: r.Namespace}, namespace); err != nil {
		return fault.API(err, "reading namespace %s", r.Namespace)
	}
	if namespace.DeletionTimestamp != nil {
		return errors.New("its namespace is being deleted")
	}
	return nil
}

// inUse returns the earlier defaults that some Operator has. The most recent stay too, as a status may not show them yet.
func (r *Reconciler) inUse(ctx context.Context, earlier []*v1alpha1.Workloads) ([]*v1alpha1.Workloads, error) {
	var operators v1alpha1.OperatorList
	if err := r.Cache.List(ctx, &operators, client.UnsafeDisableDeepCopy); err != nil {
		return earlier, err
	}
	wanted := sets.New(plan.DefaultsHash(earlier[0]))
	for i := range operators.Items {
		wanted.Insert(plan.LastDecision(&operators.Items[i]).Defaults.Hash)
	}
	return slices.DeleteFunc(slices.Clone(earlier), func(w *v1alpha1.Workloads) bool {
		hash := plan.DefaultsHash(w)
		keep := wanted.Has(hash)
		wanted.Delete(hash)
		return !keep
	}), nil
}

func (r *Reconciler) publish(d plan.Defaults) {
	r.mu.Lock()
	changed := !equality.Semantic.DeepEqual(r.current, d)
	r.current = d
	r.mu.Unlock()
	r.triedOnce.Do(func() { close(r.tried) })
	if changed {
		r.Changed()
	}
}

// report tells of a problem. written is nil if it could not be read.
func (r *Reconciler) report(ctx context.Context, written *corev1.ConfigMap, d plan.Defaults) {
	const maxEventBytes = 1024
	message := printable.Truncate(printable.Line(d.Warning()), maxEventBytes)
	log.FromContext(ctx).Error(errors.New(message), "Keeping the last good defaults")
	if written != nil {
		r.Recorder.Eventf(written, nil, corev1.EventTypeWarning, v1alpha1.ReasonInvalidDefaults, "Read", "%s", message)
	}
}

// store writes the copy where the latest defaults are others. Earlier ones that are no longer used are not worth a write.
func (r *Reconciler) store(ctx context.Context, reading defaults.Reading, d plan.Defaults) error {
	if maps.Equal(defaults.ToStore(plan.Defaults{Latest: reading.Stored().Latest}), defaults.ToStore(plan.Defaults{Latest: d.Latest})) {
		return nil
	}
	log.FromContext(ctx).Info("Storing the accepted defaults", "hash", plan.DefaultsHash(d.Latest))
	var err error
	if reading.Accepted == nil {
		meta := metav1.ObjectMeta{Namespace: r.Namespace, Name: v1alpha1.AcceptedDefaultsConfigMap}
		err = r.Client.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: defaults.ToStore(d)})
	} else {
		reading.Accepted.Data = defaults.ToStore(d)
		err = r.Client.Update(ctx, reading.Accepted)
	}
	return fault.API(err, "writing ConfigMap %s", v1alpha1.AcceptedDefaultsConfigMap)
}
