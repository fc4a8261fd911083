package fault

import (
	"errors"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// ErrConflict is a write that lost to another. It is tried again and not reported.
var ErrConflict = &Error{Reason: v1alpha1.ReasonAPIError, Message: "another writer was quicker", Retry: true}

// API gives its reason to an error from the API server, met while doing what
// format says. An error that has a reason keeps it, and nil stays nil.
func API(err error, format string, args ...any) error {
	if err == nil || As(err) != nil {
		return err
	}
	doing := fmt.Sprintf(format, args...)
	if denied := Denial(err, doing); denied != nil {
		return denied
	}
	switch {
	case apierrors.IsConflict(err):
		return ErrConflict
	case apierrors.IsForbidden(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return Blocked(v1alpha1.ReasonPermissionDenied, "%s: %v", doing, err)
	}
	return Transient(v1alpha1.ReasonAPIError, "%s: %s", doing, address.ReplaceAllString(err.Error(), "<address>"))
}

// address matches what would make a message differ from try to try.
var address = regexp.MustCompile(`(\d+(\.\d+){3}|\[[0-9a-f:]+\]):\d+`)

// Status returns what the API server said in err, or the zero Status.
func Status(err error) metav1.Status {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus
	}
	return metav1.Status{}
}

// Of gives a reason to any error. It is nil for nil.
func Of(err error) *Error { return As(API(err, "reconciling")) }
