package rollout

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

const (
	// sealAnnotation is the hash of a BundleDeployment's spec as its Operator wrote it.
	sealAnnotation = "waybill.dev/seal"
	// storedAnnotation, as seal@digest, tells a BundleDeployment that takes the
	// place of a lost one which content is stored for it.
	storedAnnotation = "waybill.dev/stored"
)

// Seal returns the annotations with which an Operator vouches for a spec.
// inherited is the digest of what a lost BundleDeployment stored for it, or "".
func Seal(spec *v1alpha1.BundleDeploymentSpec, inherited string) map[string]string {
	annotations := map[string]string{sealAnnotation: Hash(spec)}
	if inherited != "" {
		annotations[storedAnnotation] = annotations[sealAnnotation] + "@" + inherited
	}
	return annotations
}

// Tampered reports whether someone other than its Operator has changed what deployment installs.
func Tampered(deployment *v1alpha1.BundleDeployment) bool {
	seal, sealed := deployment.Annotations[sealAnnotation]
	return sealed && metav1.GetControllerOf(deployment) != nil && seal != Hash(&deployment.Spec)
}

// InheritedDigest returns the digest that deployment was given for the spec that it has now, or "".
func InheritedDigest(deployment *v1alpha1.BundleDeployment) string {
	if b := deployment.Spec.Bundle; b != nil && b.Digest != "" {
		return b.Digest
	}
	return LostDigest(deployment)
}

// LostDigest returns the digest that the BundleDeployment had installed whose
// place deployment takes, while it has the spec that it was made with. Else it is "".
func LostDigest(deployment *v1alpha1.BundleDeployment) string {
	if seal, digest, _ := strings.Cut(deployment.Annotations[storedAnnotation], "@"); seal == Hash(&deployment.Spec) {
		return digest
	}
	return ""
}
