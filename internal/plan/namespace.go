package plan

import (
	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/release"
)

// namespaceFor leaves out a name for the namespace that op was put in by default.
// The name is part of a release's hash, so passing it on would start a rollout.
func namespaceFor(op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment) string {
	if named := op.Spec.Install.Namespace; named != defaultNamespace(op, bd) {
		return named
	}
	return ""
}

// defaultNamespace is for the status field of that name. It outlives the BundleDeployment.
func defaultNamespace(op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment) string {
	if bd != nil {
		if current := release.Current(bd); current != nil && current.Spec.Install.Namespace == "" {
			return current.Namespace
		}
	}
	return op.Status.DefaultNamespace
}
