package fault

import (
	"regexp"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// The API server says only in words that admission stopped a request. The status
// code is whichever the policy chose.
var (
	denial = regexp.MustCompile(`(admission webhook "[^"]+") denied the request` +
		`|((?:ValidatingAdmissionPolicy|policy) ['"][^'"]+['"])(?: with binding '[^']+')? denied request` +
		`|violates (PodSecurity "[^"]+")|exceeded (quota: [^,]+)`)
	failedCall = regexp.MustCompile(`failed calling webhook "([^"]+)"`)
)

// Denial is the error for a write that an admission policy or webhook has denied. It is nil for any other err.
func Denial(err error, doing string) *Error {
	message := Status(err).Message
	for i, name := range denial.FindStringSubmatch(message) {
		if i > 0 && name != "" {
			return Blocked(v1alpha1.ReasonObjectRejected, "%s: %s denies it. Meet that policy, or have it exempt this request. The API server says: %s", doing, name, message)
		}
	}
	return nil
}

// FailingWebhooks returns the admission webhooks that, as a message says, did not answer.
func FailingWebhooks(message string) (names []string) {
	for _, match := range failedCall.FindAllStringSubmatch(message, -1) {
		names = append(names, match[1])
	}
	return names
}
