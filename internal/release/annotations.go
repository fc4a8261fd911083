package release

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// Annotations returns the annotations with which an Operator vouches for a spec.
// inherited is the digest of what a lost BundleDeployment stored for it, or "".
func Annotations(spec *v1alpha1.BundleDeploymentSpec, inherited string) map[string]string {
	annotations := map[string]string{v1alpha1.SpecHashAnnotation: SpecHash(spec)}
	if inherited != "" {
		annotations[v1alpha1.StoredAnnotation] = annotations[v1alpha1.SpecHashAnnotation] + "@" + inherited
	}
	return annotations
}

// EditedByOthers reports whether someone other than its Operator has changed what bd installs.
func EditedByOthers(bd *v1alpha1.BundleDeployment) bool {
	hash, vouched := bd.Annotations[v1alpha1.SpecHashAnnotation]
	return vouched && metav1.GetControllerOf(bd) != nil && hash != SpecHash(&bd.Spec)
}

// InheritedDigest returns the digest that bd was given for the spec that it has now, or "".
func InheritedDigest(bd *v1alpha1.BundleDeployment) string {
	if b := bd.Spec.Bundle; b != nil && b.Digest != "" {
		return b.Digest
	}
	return LostDigest(bd)
}

// LostDigest returns the digest that the BundleDeployment had installed whose
// place bd takes, while it has the spec that it was made with. Else it is "".
func LostDigest(bd *v1alpha1.BundleDeployment) string {
	if hash, digest, _ := strings.Cut(bd.Annotations[v1alpha1.StoredAnnotation], "@"); hash == SpecHash(&bd.Spec) {
		return digest
	}
	return ""
}

// hopIsOutdated reports whether bd asks for a hop that has not begun, and that its Operator
// chose before an earlier rollout finished. The Operator must first choose again from there.
func hopIsOutdated(bd *v1alpha1.BundleDeployment) bool {
	from, recorded := bd.Annotations[v1alpha1.FromAnnotation]
	installed, hop := bd.Status.Installed, bd.Spec.Bundle
	if !recorded || installed == nil || hop == nil || metav1.GetControllerOf(bd) == nil {
		return false
	}
	return from != installed.Version && hop.Version != installed.Version && hop.Version != Current(bd).Version
}
