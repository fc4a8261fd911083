package live

import "k8s.io/apimachinery/pkg/version"

// isLaterVersion reports whether a value of ManagedLabel is a version after
// ManagedValue. One that is no version at all is somebody's edit, and is repaired.
func isLaterVersion(value string) bool {
	if value == "" || value == ManagedValue {
		return false
	}
	return version.CompareKubeAwareVersionStrings(value, ManagedValue) > 0
}
