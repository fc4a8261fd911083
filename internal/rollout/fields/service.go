package fields

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

var (
	clusterIP      = fieldpath.MakePathOrDie("spec", "clusterIP")
	ipFamilyPolicy = fieldpath.MakePathOrDie("spec", "ipFamilyPolicy")
	serviceType    = fieldpath.MakePathOrDie("spec", "type")
)

// ResetAddressing is for a Service that no longer says how it is addressed: the
// server would keep that as it was. It asks for the default policy in so many words,
// and reports whether the Service is to stop being headless, which takes a new one.
func (c *Comparison) ResetAddressing() (needsRecreating bool) {
	dropped := func(path fieldpath.Path) bool {
		return c.ours.Has(path) && valueAt(c.Wanted.Object, path) == nil && len(c.managersOf(path)) == 0
	}
	if valueAt(c.Wanted.Object, serviceType) == string(corev1.ServiceTypeExternalName) {
		return false
	}
	if dropped(ipFamilyPolicy) && valueAt(c.current.Object, ipFamilyPolicy) != string(corev1.IPFamilyPolicySingleStack) && valueAt(c.Wanted.Object, selector) != nil {
		c.Wanted = c.Wanted.DeepCopy()
		_ = unstructured.SetNestedField(c.Wanted.Object, string(corev1.IPFamilyPolicySingleStack), "spec", "ipFamilyPolicy") // It has a spec.
	}
	return dropped(clusterIP) && valueAt(c.current.Object, clusterIP) == corev1.ClusterIPNone
}
