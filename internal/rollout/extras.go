package rollout

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/waybill-dev/waybill/internal/rollout/fields"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// mayHoldData reports whether nothing may be taken out of an object of the kind that Waybill did not put there.
func mayHoldData(kind schema.GroupKind) bool {
	builtIn := scheme.Scheme.IsGroupRegistered(kind.Group) || kind == live.APIService
	return !builtIn && !isCompanion(kind) || NeverPruned(kind) || live.HasKeys(kind)
}

// dropStaleDefaults drops the values that the server derived from an earlier release, and would not derive from this one.
func (a *application) dropStaleDefaults(ctx context.Context, w *write, c *fields.Comparison) (needsRecreating bool, _ error) {
	if w.key.GroupKind == live.Service && c.ResetAddressing() {
		return true, nil
	}
	unmanaged := slices.DeleteFunc(c.Extras(), func(e fields.Extra) bool { return len(e.Managers) > 0 })
	if len(unmanaged) == 0 {
		return false, nil
	}
	fresh, err := a.tryReplacing(ctx, a.Manifest, w.object, c, nil)
	if err != nil {
		return curedByRecreating(w.key.GroupKind, err), ignoreRefusal(err)
	}
	stale := slices.DeleteFunc(unmanaged, func(e fields.Extra) bool { return e.In(fresh) })
	if len(stale) == 0 {
		return false, nil
	}
	// What admission added when the object was created has no manager either. Only a default comes back by itself.
	patch, err := fields.Removal(stale)
	if err != nil {
		return false, err
	}
	defaulted, err := a.dryRun(ctx, a.Manifest, w.object, types.JSONPatchType, patch)
	if err != nil {
		return false, ignoreRefusal(err)
	}
	c.Drop(slices.DeleteFunc(stale, func(e fields.Extra) bool { return !e.In(defaulted) }))
	return false, nil
}

// dropConflicting drops what the object has that the server does not allow
// beside the wanted content: the other member of a union, or a port of the same
// name. rejection is the answer to the apply, which stands if there is no such thing.
func (a *application) dropConflicting(ctx context.Context, w *write, c *fields.Comparison, rejection error) error {
	extras := c.Extras()
	if len(extras) == 0 {
		return rejection
	}
	switch _, err := a.tryReplacing(ctx, a.Manifest, w.object, c, nil); {
	case curedByRecreating(w.key.GroupKind, err), ignoreRefusal(err) != nil:
		return err
	case err != nil:
		return rejection
	}
	conflicting, err := fields.Conflicting(extras, func(kept []fields.Extra) (bool, error) {
		_, err := a.tryReplacing(ctx, a.Manifest, w.object, c, kept)
		return err == nil, ignoreRefusal(err)
	})
	if err != nil {
		return err
	}
	if len(conflicting) == 0 {
		return rejection
	}
	c.Drop(conflicting)
	w.drift = cmp.Or(w.drift, &drift{Key: w.key})
	for _, extra := range conflicting {
		w.drift.Writers = append(w.drift.Writers, extra.Managers...)
	}
	slices.Sort(w.drift.Writers)
	w.drift.Writers = slices.Compact(w.drift.Writers)
	return nil
}

// acceptedAfresh reports whether an object, whose apply the server finds invalid, is valid without what it has now.
func (p *preflight) acceptedAfresh(ctx context.Context, o *object, err error) bool {
	if !apierrors.IsInvalid(err) || p.existing[o.key] == nil || mayHoldData(o.key.GroupKind) {
		return false
	}
	current, _ := p.readWhole(ctx, o)
	if current == nil {
		return false
	}
	c, err := fields.Compare(current, o.Unstructured, live.FieldManager(p.Owner))
	if err != nil {
		return false
	}
	if o.key.GroupKind == live.Service && c.ResetAddressing() {
		return true
	}
	_, err = p.tryReplacing(ctx, p.Manifest, o, c, nil)
	return err == nil || curedByRecreating(o.key.GroupKind, err)
}

// tryReplacing returns what the server would make of the wanted content, with kept and nothing else.
func (e *Engine) tryReplacing(ctx context.Context, m *Manifest, o *object, c *fields.Comparison, kept []fields.Extra) (*unstructured.Unstructured, error) {
	patch, err := c.Replacement(kept)
	if err != nil {
		return nil, err
	}
	return e.dryRun(ctx, m, o, types.JSONPatchType, patch)
}

// dryRun returns the whole object as a patch would leave it.
func (e *Engine) dryRun(ctx context.Context, m *Manifest, o *object, patchType types.PatchType, patch []byte) (*unstructured.Unstructured, error) {
	resource, _, err := e.live.AnyVersion(ctx, o.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	client := e.dynamic
	if config := e.accountConfig(m.Release); config != nil {
		client = dynamic.NewForConfigOrDie(config)
	}
	options := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: live.FieldManager(m.Owner)}
	return client.Resource(resource).Namespace(o.key.Namespace).Patch(ctx, o.key.Name, patchType, patch, options)
}

// ignoreRefusal returns nil where the server, or its admission, has said no to some content.
func ignoreRefusal(err error) error {
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
