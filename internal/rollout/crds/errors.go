package crds

import (
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// conversionFailed reports whether err comes from a conversion webhook. The API
// server says so only in words, and under more than one status code.
func conversionFailed(err error) bool {
	return strings.Contains(fault.Status(err).Message, "conversion webhook for ")
}

// webhookFailed reports whether a conversion or admission webhook gave no answer.
func webhookFailed(err error) bool {
	return conversionFailed(err) || strings.Contains(fault.Status(err).Message, "failed calling webhook ")
}

// refused reports whether validation or admission turned a write down.
func refused(err error) bool {
	status := fault.Status(err)
	return status.Code == http.StatusBadRequest || status.Code == http.StatusUnprocessableEntity ||
		strings.Contains(status.Message, " denied the request") || strings.Contains(status.Message, " denied request")
}

// gone reports whether err says that this very resource does not exist. A
// version that the API server does not serve is "not found" as well.
func gone(resource metav1.Object, err error) bool {
	details := fault.Status(err).Details
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) && details != nil && details.Name == resource.GetName()
}

// writeError names the resource in a refusal. One that has been deleted is no error.
func writeError(crd definition, resource metav1.Object, err error) error {
	switch denied := fault.Denial(err, "a write to "+crd.Spec.Names.Kind+" "+nameOf(resource)+" was refused"); {
	case gone(resource, err):
		return nil
	case denied != nil:
		return denied
	case refused(err):
		return fault.Blocked(v1alpha1.ReasonObjectRejected, "a write to %s %s was refused: %s. Mend the resource, or what refuses it",
			crd.Spec.Names.Kind, nameOf(resource), excerpt(err.Error()))
	}
	return err
}
