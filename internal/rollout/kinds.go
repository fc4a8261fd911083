package rollout

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/printable"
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

// KindsChanged reports whether a kind that m awaits is served now, or one that it uses
// is gone or has lost a field. Someone else's namespace in place of m's own needs Amend too.
func (e *Engine) KindsChanged(ctx context.Context, m *Manifest) bool {
	if e.anyServed(ctx, m.Awaited) || e.namespaceTaken(ctx, m) || len(e.misfits(ctx, m)) > 0 {
		return true
	}
	return slices.ContainsFunc(m.objects, func(o *object) bool {
		if o.Phase != bundle.PhaseResources || m.definition(o.key.GroupKind) != nil {
			return false
		}
		kind, err := e.live.Kind(ctx, o.GroupVersionKind())
		return kind == nil && err == nil
	})
}

// checkNativeAPIs fails if the cluster does not serve all that the bundle needs of it.
func (e *Engine) checkNativeAPIs(ctx context.Context, rel *v1alpha1.Release, b *bundle.Bundle) error {
	var missing []string
	for _, api := range b.NativeAPIs() {
		kind, err := e.live.Kind(ctx, api)
		if err != nil {
			return fault.API(err, "looking up the bundle's nativeAPIs")
		}
		if kind == nil {
			missing = append(missing, printable.Line(api.Kind+" in "+api.GroupVersion().String()))
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fault.Blocked(v1alpha1.ReasonAPINotServed,
		"%s has nativeAPIs that the cluster does not serve: %s. Install what provides them, or choose another version", rel.Source, list(missing))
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
