package rollout

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/fields"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// converge makes an object what a fresh install would give, plus what others have added to it.
func (a *application) converge(ctx context.Context, w *write) (written *live.Object, _ error) {
	// Most conflicts are with a writer of status.
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		w.tries++
		body, err := a.body(w)
		if err != nil {
			return err
		}
		var current *unstructured.Unstructured
		if a.needsContent(w) {
			if current, err = a.readWhole(ctx, w.object); err != nil {
				return err
			}
		}
		if current != nil {
			written, err = a.update(ctx, w, current, body)
			return err
		}
		written, err = a.applyUnread(ctx, w, body)
		if !apierrors.IsInvalid(err) || w.existing != nil {
			return err
		}
		// It may exist after all, and have lost Waybill's label.
		if current, _ = a.readWhole(ctx, w.object); current != nil {
			written, err = a.update(ctx, w, current, body)
		}
		return err
	})
	return written, err
}

// needsContent reports whether an object is read before it is written.
func (a *application) needsContent(w *write) bool {
	switch {
	case w.awaitsRecreating():
		return w.key.GroupKind != live.Job
	case w.key.GroupKind == live.CRD: // It may have megabytes.
		return w.existing != nil && (a.adopts(w, w.existing) || len(ignoredPointers(a.ignoreDrift, w.key)) > 0)
	}
	return w.existing != nil || w.repair || a.Release.Spec.Install.Adopt || live.HasKeys(w.key.GroupKind)
}

// awaitsRecreating reports whether the object is being deleted, behind a finalizer of ours.
func (w *write) awaitsRecreating() bool {
	return w.existing.Releasing() || w.key.GroupKind == live.Job && w.existing != nil && w.existing.Deleting
}

// readWhole returns nil for an object that does not exist.
func (e *Engine) readWhole(ctx context.Context, o *object) (*unstructured.Unstructured, error) {
	resource, served, err := e.live.AnyVersion(ctx, o.GroupVersionKind())
	if !served {
		return nil, err
	}
	current, err := e.dynamic.Resource(resource).Namespace(o.key.Namespace).Get(ctx, o.key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return current, err
}

func (a *application) adopts(w *write, existing *live.Object) bool {
	return a.Release.Spec.Install.Adopt && !w.repair && isForeign(existing)
}

// applyUnread creates an object, or applies a CRD.
func (a *application) applyUnread(ctx context.Context, w *write, body *unstructured.Unstructured) (*live.Object, error) {
	w.yielded, w.ignored, w.drift = nil, nil, driftOf(w.key, w.existing)
	switch {
	case w.key.GroupKind == live.CRD:
		return a.applyCRD(ctx, w, body)
	case w.awaitsRecreating():
		return a.recreate(ctx, w, body)
	}
	c, err := fields.Compare(&unstructured.Unstructured{}, body, live.FieldManager(a.Owner))
	if err != nil {
		return nil, err
	}
	annotateOwnItems(c, c.Merge())
	return a.writer.applyOver(ctx, w.existing, c.Wanted)
}

// update changes an object that exists. Whatever must go is handed to the
// owner's field manager first, so that the pods of a workload restart only once.
// If the controller stops in between, the next apply removes it.
func (a *application) update(ctx context.Context, w *write, current, body *unstructured.Unstructured) (*live.Object, error) {
	seen := live.Summarize(w.key.GroupKind, current)
	if overtaken(w.existing, seen) {
		return nil, fault.ErrConflict
	}
	c, err := a.compare(ctx, w, current, body, a.adopts(w, seen))
	if err != nil {
		return nil, err
	}
	if w.awaitsRecreating() {
		return a.recreateWithAdditions(ctx, w, c, body)
	}
	if !w.repair && !mayHoldData(w.key.GroupKind) {
		switch needsRecreating, err := a.dropStaleDefaults(ctx, w, c); {
		case err != nil:
			return nil, err
		case needsRecreating:
			return a.recreateWithAdditions(ctx, w, c, body)
		}
	}
	written, err := a.handOverAndApply(ctx, w, c, &seen)
	if apierrors.IsInvalid(err) && !curedByRecreating(w.key.GroupKind, err) && !mayHoldData(w.key.GroupKind) {
		if err = a.dropConflicting(ctx, w, c, err); err == nil {
			written, err = a.handOverAndApply(ctx, w, c, &seen)
		}
	}
	if curedByRecreating(w.key.GroupKind, err) {
		return a.recreateWithAdditions(ctx, w, c, body)
	}
	return written, err
}

// compare fits body to what others have done to the object, and notes in w what they have changed of ours.
func (a *application) compare(ctx context.Context, w *write, current, body *unstructured.Unstructured, adopting bool) (*fields.Comparison, error) {
	if live.HasKeys(w.key.GroupKind) {
		// A ConfigMap's value that was ours is configuration, and so is one that the owner was told to take over.
		w.yielded = yieldKeys(body, current, func(key string) bool {
			return w.key.GroupKind == live.ConfigMap && (adopting || w.repair && !slices.Contains(w.entry.Yielded, key))
		})
	}
	inherits := adopting && (w.key.GroupKind == live.CRD || !mayHoldData(w.key.GroupKind))
	if inherits && len(current.GetManagedFields()) == 0 {
		if err := a.findUntracked(ctx, w, current); err != nil {
			return nil, err
		}
	}
	c, err := fields.Compare(current, body, live.FieldManager(a.Owner))
	if err != nil {
		return nil, err
	}
	if inherits {
		c.Inherit()
	}
	if live.IsWorkload(w.key.GroupKind) && a.leavesReplicas(w, c) {
		c.LeaveReplicas()
	}
	ownItems := c.Merge()
	w.ignored = c.Ignore(ignoredPointers(a.ignoreDrift, w.key), func(pointer string) bool {
		return w.repair || slices.Contains(w.entry.Ignored, pointer)
	})
	c.DropAggregation()
	w.drift = nil
	if changes, writers := c.Changes(); changes {
		w.drift = &drift{Key: w.key, Writers: writers}
	}
	annotateOwnItems(c, ownItems)
	return c, nil
}

func annotateOwnItems(c *fields.Comparison, value string) {
	if value != "" {
		annotate(c.Wanted, v1alpha1.OwnItemsAnnotation, value)
	}
}

// findUntracked gives managedFields to an object that has none. At the first apply, the server puts all it has down to one manager.
func (a *application) findUntracked(ctx context.Context, w *write, current *unstructured.Unstructured) error {
	patch, err := blank(live.Versioned{Key: w.key, Version: w.version}).MarshalJSON()
	if err != nil {
		return err
	}
	tracked, err := a.dryRun(ctx, a.Manifest, w.object, types.ApplyPatchType, patch)
	if err == nil {
		current.SetManagedFields(tracked.GetManagedFields())
	}
	return err
}

// leavesReplicas reports whether a workload's replicas are a controller's to set.
func (a *application) leavesReplicas(w *write, c *fields.Comparison) bool {
	if settings := a.Release.Spec.Install.Workloads; settings != nil && settings.Replicas != nil {
		return false
	}
	_, named, _ := unstructured.NestedFieldNoCopy(w.Object.Object, "spec", "replicas")
	return c.Scaled() || !named && slices.ContainsFunc(a.objects, func(o *object) bool { return o.scales(w.key) })
}

// scales reports whether o is an autoscaler of a workload.
func (o *object) scales(workload live.Key) bool {
	kind := o.text("spec", "scaleTargetRef", "kind")
	return o.key.Namespace == workload.Namespace && o.text("spec", "scaleTargetRef", "name") == workload.Name && (kind == "" || kind == workload.Kind)
}

// handOverAndApply leaves in seen the version of the object that it last knew.
func (a *application) handOverAndApply(ctx context.Context, w *write, c *fields.Comparison, seen **live.Object) (*live.Object, error) {
	patch, err := c.HandOver((*seen).ResourceVersion)
	if err != nil {
		return nil, err
	}
	if patch != nil {
		handed, err := a.writer.patch(ctx, live.Versioned{Key: w.key, Version: w.version}, types.JSONPatchType, patch, metav1.PatchOptions{})
		if err != nil {
			return nil, err
		}
		*seen, w.existing = handed, handed
	}
	switch {
	case w.key.GroupKind == live.CRD:
		return a.applyCRD(ctx, w.withVersionsLeft(c.Wanted, c.Current()), c.Wanted)
	case c.DependsOnCurrent() || live.HasKeys(w.key.GroupKind) || w.tries <= lockedTries:
		// A write since the read may have set replicas, or a field that is to be left, so a conflict is compared anew.
		return a.writer.applyLocked(ctx, *seen, c.Wanted)
	}
	return a.writer.applyOver(ctx, *seen, c.Wanted)
}
