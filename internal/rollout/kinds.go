package rollout

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
)

// scopeOf says how the cluster serves a kind or, given an inventory, how it did when that was recorded.
func (e *Engine) scopeOf(ctx context.Context, gvk schema.GroupVersionKind, then *v1alpha1.Inventory) (namespaced, served bool, err error) {
	if then != nil && slices.Contains(then.Awaited, formatKind(gvk)) {
		return false, false, nil
	}
	kind, err := e.live.Kind(ctx, gvk)
	switch {
	case kind != nil:
		return kind.Namespaced, true, nil
	case then == nil:
		return false, false, err
	}
	return slices.ContainsFunc(then.Objects, func(en entry) bool { return locate(&en).GroupKind == gvk.GroupKind() && en.Namespace != "" }), true, err
}

// KindsChanged reports whether a kind that m awaits is served now, or one that it uses is gone.
func (e *Engine) KindsChanged(ctx context.Context, m *Manifest) bool {
	return e.anyServed(ctx, m.Awaited) || slices.ContainsFunc(m.objects, func(o *object) bool {
		if o.Phase != bundle.PhaseResources || m.definition(o.key.GroupKind) != nil {
			return false
		}
		kind, err := e.live.Kind(ctx, o.GroupVersionKind())
		return kind == nil && err == nil
	})
}

func formatKind(gvk schema.GroupVersionKind) string {
	return gvk.GroupVersion().String() + "/" + gvk.Kind
}

func (e *Engine) anyServed(ctx context.Context, awaited []string) bool {
	return slices.ContainsFunc(awaited, func(text string) bool {
		kind, _ := e.live.Kind(ctx, ParseKind(text))
		return kind != nil
	})
}

// ParseKind reads one of an inventory's awaited kinds.
func ParseKind(text string) schema.GroupVersionKind {
	cut := strings.LastIndexByte(text, '/')
	return schema.FromAPIVersionAndKind(text[:max(cut, 0)], text[cut+1:])
}
