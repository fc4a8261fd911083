package rollout

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/access"
	"github.com/waybill-dev/waybill/internal/rollout/fields"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

var immutabilityPhrases = []string{"field is immutable", "cannot change roleRef", "may not change once set", "can only be modified in tandem"}

// curedByRecreating reports whether immutable fields are all that err objects to.
func curedByRecreating(kind schema.GroupKind, err error) bool {
	status := fault.Status(err)
	if !access.Recreated(kind) || !apierrors.IsInvalid(err) || status.Details == nil || len(status.Details.Causes) == 0 {
		return false
	}
	return !slices.ContainsFunc(status.Details.Causes, func(cause metav1.StatusCause) bool {
		return !slices.ContainsFunc(immutabilityPhrases, func(phrase string) bool { return strings.Contains(cause.Message, phrase) })
	})
}

// recreateWithAdditions creates an object again with what others had added to it, and then gives those
// fields back to them. If the controller stops in between, its next apply removes them.
// plain is created instead for a Job, which is a new run, and where the server refuses the additions.
func (a *application) recreateWithAdditions(ctx context.Context, w *write, old *fields.Comparison, plain *unstructured.Unstructured) (*live.Object, error) {
	if w.key.GroupKind == live.Job {
		w.ignored = nil
		return a.recreate(ctx, w, plain)
	}
	successor, added, err := old.Successor()
	if err != nil {
		return nil, err
	}
	written, err := a.recreate(ctx, w, successor)
	if err != nil && ignoreRefusal(err) == nil {
		w.ignored = nil
		return a.createIfGone(ctx, plain, err)
	}
	if err != nil || !added {
		return written, err
	}
	// A conflict is with the writer of the new object's status.
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		created, err := a.readWhole(ctx, w.object)
		if err != nil {
			return err
		}
		if created == nil || overtaken(written, live.Summarize(w.key.GroupKind, created)) {
			return fault.ErrConflict
		}
		patch, err := old.GiveBack(created)
		if err != nil {
			return err
		}
		given, err := a.writer.patch(ctx, live.Versioned{Key: w.key, Version: w.version}, types.JSONPatchType, patch, metav1.PatchOptions{})
		if err == nil {
			written = given
		}
		return err
	})
	return written, err
}

// createIfGone returns refusal if the object still exists: it was then the deletion that was refused.
func (a *application) createIfGone(ctx context.Context, body *unstructured.Unstructured, refusal error) (*live.Object, error) {
	written, err := a.writer.apply(ctx, body)
	if apierrors.IsConflict(err) {
		return nil, refusal
	}
	return written, err
}

func (a *application) recreate(ctx context.Context, w *write, body *unstructured.Unstructured) (*live.Object, error) {
	existing, err := a.lookUp(ctx, w.object)
	if err != nil {
		return nil, err
	}
	if existing != nil {
		if err := a.deleteToRecreate(ctx, w, existing); err != nil {
			return nil, err
		}
	}
	written, err := a.writer.apply(ctx, body)
	if apierrors.IsConflict(err) {
		return nil, fault.Transient(v1alpha1.ReasonRollingOut, "waiting for %s to go, so that it can be created again", w.key)
	}
	return written, err
}

func (a *application) deleteToRecreate(ctx context.Context, w *write, existing *live.Object) error {
	keepPods := a.podsMustServe(w) && !existing.Deleting
	if keepPods {
		if err := a.retirePods(ctx, w, existing); err != nil {
			return err
		}
	}
	r := a.removalFor(ctx, a.Owner, recreating, nil)
	r.writer = a.writer
	wait, err := r.delete(ctx, deletion{objects: []held{{existing, w.version}}, keepPods: keepPods})
	if err == nil && wait.Message != "" {
		w.wait = wait
		return fault.Transient(v1alpha1.ReasonRollingOut, "%s", wait.Message)
	}
	return err
}

// podsMustServe reports whether w is a Deployment behind a webhook or an API, whose old pods may run beside new ones.
func (a *application) podsMustServe(w *write) bool {
	serves := slices.ContainsFunc(a.objects, func(o *object) bool {
		return (o.Phase == bundle.PhaseTraffic || o.key.GroupKind == live.CRD) && slices.Contains(o.Backends, w.key.Name)
	})
	return w.key.GroupKind == live.Deployment && serves && w.text("spec", "strategy", "type") != "Recreate"
}

// retirePods keeps the pods of a Deployment running
// while it is created again. Its ReplicaSets get the namespace as a
// second owner, so that the garbage collector spares them, and the owner's
// claim, so that they are pruned once the new pods work.
func (a *application) retirePods(ctx context.Context, w *write, deployment *live.Object) error {
	own := writer{live: a.live, client: a.metadata, owner: a.Owner}
	replicaSets, err := own.resource(ctx, live.Versioned{Key: live.Key{GroupKind: live.ReplicaSet, Namespace: w.key.Namespace}, Version: "v1"})
	if err != nil {
		return err
	}
	found, err := replicaSets.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	namespace, err := a.core.Namespaces().Get(ctx, w.key.Namespace, metav1.GetOptions{})
	if err != nil {
		return err
	}
	return each(found.Items, func(item metav1.PartialObjectMetadata) error {
		if controller := metav1.GetControllerOf(&item); controller == nil || controller.UID != deployment.UID {
			return nil
		}
		retired := blank(live.Versioned{Key: live.Key{GroupKind: live.ReplicaSet, Namespace: item.Namespace, Name: item.Name}, Version: "v1"})
		retired.SetUID(item.UID)
		retired.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}})
		_, err := own.apply(ctx, marked(a.Owner, &object{Object: bundle.Object{Unstructured: retired}, content: "retired"}))
		return err
	})
}
