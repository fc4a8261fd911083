package rollout

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/log"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/internal/rollout/ownerrefs"
)

// deletion is one call of the only function that deletes applied objects.
type deletion struct {
	objects []held
	// later are deleted once these have gone. What hangs on them is released now.
	later []held
	// keepPods is set where a workload's pods are to outlive it.
	keepPods bool
}

// delete deletes objects, and nothing else that holds data: whatever the garbage
// collector would take along is released from them first.
//
// An operator that is running may put an owner reference back at once. So where
// there is data to release, a workload first gets a finalizer, and is deleted behind
// that. A later call ends its pods, releases the data again, and only then lets it
// go. Each step is read from the cluster, so the work can be cut off at any point.
func (r removal) delete(ctx context.Context, d deletion) (Wait, error) {
	due := slices.Clone(d.objects)
	if err := r.releaseDoomedJobs(ctx, due); err != nil {
		return Wait{}, err
	}
	due = slices.DeleteFunc(due, func(o held) bool {
		return r.dispose(o.Object) != deleted || o.Deleting && !o.Releasing()
	})
	if len(due) == 0 {
		return Wait{}, nil
	}
	for _, o := range due {
		if wait, err := r.endPods(ctx, o); err != nil || wait.Message != "" {
			return wait, err
		}
	}
	// Until a Secret or a ConfigMap has its turn, someone may yet write to it.
	later := slices.DeleteFunc(slices.Clone(d.later), func(o held) bool { return live.HasKeys(o.Key.GroupKind) })
	data, going, err := r.endangered(ctx, slices.Concat(due, later))
	if err != nil {
		return Wait{}, err
	}
	// Once the data is released, only the finalizer tells a later call that there was any.
	if len(data) > 0 && !d.keepPods {
		if err := r.holdWorkloads(ctx, due); err != nil {
			return Wait{}, err
		}
	}
	err = each(data, func(dependent *ownerrefs.Dependent) error {
		err := r.owners.Release(ctx, dependent, going, live.FieldManager(r.owner))
		return fault.API(err, "taking the owner reference off %s, which the garbage collector would delete", dependent.Key)
	})
	if err != nil {
		return Wait{}, err
	}
	if r.cause == purging {
		if err := r.confirmPurge(ctx); err != nil {
			return Wait{}, err
		}
	}
	return Wait{}, each(due, func(o held) error {
		return fault.API(client.IgnoreNotFound(r.deleteOne(ctx, o)), "deleting %s", o.Key)
	})
}

// holdWorkloads puts our finalizer on the workloads among objects, and replaces each with what was written.
func (r removal) holdWorkloads(ctx context.Context, objects []held) error {
	for i, o := range objects {
		if !live.IsWorkload(o.Key.GroupKind) || slices.Contains(o.Finalizers, v1alpha1.ReleaseDataFinalizer) {
			continue
		}
		written, err := r.writer.setFinalizers(ctx, o, append(slices.Clone(o.Finalizers), v1alpha1.ReleaseDataFinalizer))
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return fault.API(err, "deleting %s", o.Key)
		}
		objects[i].Object = written
	}
	return nil
}

func (r removal) deleteOne(ctx context.Context, o held) error {
	log.FromContext(ctx).Info("Deleting an object", "object", o.Key.String())
	if o.Releasing() {
		return r.writer.removeReleaseFinalizer(ctx, o)
	}
	resource, err := r.writer.resource(ctx, o.at())
	if err != nil {
		return err
	}
	// The decision was made on this very version of the object.
	return resource.Delete(ctx, o.Key.Name, metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &o.UID, ResourceVersion: &o.ResourceVersion},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
}

func (w writer) removeReleaseFinalizer(ctx context.Context, o held) error {
	others := slices.DeleteFunc(slices.Clone(o.Finalizers), func(name string) bool { return name == v1alpha1.ReleaseDataFinalizer })
	_, err := w.setFinalizers(ctx, o, others)
	return err
}

func (w writer) setFinalizers(ctx context.Context, o held, finalizers []string) (*live.Object, error) {
	type metadata struct {
		ResourceVersion string   `json:"resourceVersion"`
		Finalizers      []string `json:"finalizers"`
	}
	patch, err := json.Marshal(map[string]metadata{"metadata": {o.ResourceVersion, finalizers}})
	if err != nil {
		return nil, err
	}
	return w.patch(ctx, o.at(), types.MergePatchType, patch, metav1.PatchOptions{})
}

// endangered returns the data that the collector would take along with objects, and the owners to release it from.
func (r removal) endangered(ctx context.Context, objects []held) ([]*ownerrefs.Dependent, sets.Set[types.UID], error) {
	var roots []types.UID
	for _, o := range objects {
		// What a purged custom resource owns is part of it.
		if r.dispose(o.Object) == deleted && (r.cause != purging || !r.isCustomData(o.Key.GroupKind)) {
			roots = append(roots, o.UID)
		}
	}
	if len(roots) == 0 {
		return nil, nil, nil
	}
	graph := r.owners.Read(ctx)
	kinds := slices.SortedFunc(maps.Keys(graph.Unreadable), func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) })
	for _, kind := range kinds {
		if r.mustRead(kind) {
			return nil, nil, fault.API(graph.Unreadable[kind], "looking for %s objects that the garbage collector would take too", kind)
		}
	}
	data, going := graph.Endangered(roots, r.spares)
	return data, going, nil
}

// mustRead reports whether a deletion waits until a kind can be listed. It does
// not for another's kind behind a conversion webhook, or one broken operator
// would stop every other from being upgraded or removed.
func (r removal) mustRead(kind schema.GroupKind) bool {
	crd := r.definition(kind)
	if crd == nil {
		return true
	}
	return !r.purges(kind) && (r.defines(crd) || !crd.Definition.Converts)
}

// endPods deletes the pods of a workload that our finalizer holds, and waits
// while there are any. Its controller makes no new ones.
func (r removal) endPods(ctx context.Context, workload held) (Wait, error) {
	if !workload.Releasing() {
		return Wait{}, nil
	}
	resource, propagation := corev1.SchemeGroupVersion.WithResource("pods"), metav1.DeletePropagationBackground
	if workload.Key.GroupKind == live.Deployment {
		// In the foreground, a ReplicaSet stays until its pods have gone.
		resource, propagation = live.ReplicaSet.WithVersion("v1").GroupVersion().WithResource("replicasets"), metav1.DeletePropagationForeground
	}
	children := r.metadata.Resource(resource).Namespace(workload.Key.Namespace)
	list, err := children.List(ctx, metav1.ListOptions{})
	if err != nil {
		return Wait{}, fault.API(err, "reading the %s of %s", resource.Resource, workload.Key)
	}
	running := slices.DeleteFunc(list.Items, func(child metav1.PartialObjectMetadata) bool {
		controller := metav1.GetControllerOf(&child)
		return controller == nil || controller.UID != workload.UID
	})
	if len(running) == 0 {
		return Wait{}, nil
	}
	err = each(running, func(child metav1.PartialObjectMetadata) error {
		if child.DeletionTimestamp != nil {
			return nil
		}
		err := children.Delete(ctx, child.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &child.UID}, PropagationPolicy: &propagation})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return fault.API(err, "ending the pods of %s", workload.Key)
	})
	return Wait{
		Message: "waiting for the pods of " + workload.Key.String() + " to end, so that the data it owns can be released",
		Watch: func(ctx context.Context) error {
			return firstEvent(children.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion}))
		},
	}, err
}
