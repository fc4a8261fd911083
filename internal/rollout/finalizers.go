package rollout

import (
	"context"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// finalizerNames tells an operator's finalizers from others'. Kubernetes does not
// record who serves a finalizer, so its name is all there is to go by.
type finalizerNames struct {
	// groups are the API groups that the operator's CRDs and APIServices define.
	groups []string
	// isGroup reports whether the cluster has a CRD of that group.
	isGroup func(string) bool
}

func (e *Engine) finalizerNames(ctx context.Context, inventory *v1alpha1.Inventory) finalizerNames {
	names := finalizerNames{isGroup: func(group string) bool {
		definitions, err := e.live.Group(context.WithoutCancel(ctx), group) // A job may ask after the reconcile has ended.
		return err != nil || len(definitions) > 0
	}}
	for i := range inventory.Objects {
		if at := locate(&inventory.Objects[i]); at.GroupKind == live.CRD || at.GroupKind == live.APIService {
			_, group, _ := strings.Cut(at.Name, ".")
			names.groups = append(names.groups, group)
		}
	}
	return names
}

// groupOf returns the longest API group that a finalizer is named after, or "".
func (n finalizerNames) groupOf(finalizer string) string {
	domain, _, _ := strings.Cut(finalizer, "/")
	for domain != "" && !slices.Contains(n.groups, domain) && !n.isGroup(domain) {
		_, domain, _ = strings.Cut(domain, ".")
	}
	return domain
}

// onObject reports whether a finalizer on any object is the operator's.
func (n finalizerNames) onObject(finalizer string) bool {
	group := n.groupOf(finalizer)
	return group != "" && slices.Contains(n.groups, group)
}

// onResource reports whether a finalizer on one of the operator's own resources is the
// operator's. There it may also be named after the vendor's domain, or after none.
func (n finalizerNames) onResource(finalizer string) bool {
	domain, _, _ := strings.Cut(finalizer, "/")
	switch {
	case slices.Contains([]string{"orphan", "foregroundDeletion", "kubernetes", "kubernetes.io", "k8s.io"}, domain):
		return false
	case n.groupOf(finalizer) != "":
		return n.onObject(finalizer)
	}
	return !strings.Contains(domain, ".") || slices.ContainsFunc(n.groups, func(group string) bool { return strings.HasSuffix(group, "."+domain) })
}
