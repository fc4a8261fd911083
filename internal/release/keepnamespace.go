package release

import "github.com/waybill-dev/waybill/api/v1alpha1"

// KeepNamespace spells the install namespace in bd's spec as its current release does.
// That is part of the hash, so naming the one in use would otherwise start a rollout.
// bd must be a copy whose spec is not written back.
func KeepNamespace(bd *v1alpha1.BundleDeployment) {
	named, current := bd.Spec.Install.Namespace, Current(bd)
	if current != nil && (named == "" || named == current.Namespace) {
		bd.Spec.Install.Namespace = current.Spec.Install.Namespace
	}
}
