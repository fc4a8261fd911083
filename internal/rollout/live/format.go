package live

import (
	"k8s.io/apimachinery/pkg/version"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// isLaterVersion reports whether a value of ManagedLabel is a version after
// ManagedValue. One that is no version at all is somebody's edit, and is repaired.
func isLaterVersion(value string) bool {
	if value == "" || value == v1alpha1.ManagedValue {
		return false
	}
	return version.CompareKubeAwareVersionStrings(value, v1alpha1.ManagedValue) > 0
}
