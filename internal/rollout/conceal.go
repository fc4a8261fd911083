package rollout

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/waybill-dev/waybill/bundle"
)

// conceal takes the values of patches and Secrets out of the API server's answer
// to a write. Its reason, code and causes stay. rendered may be nil.
func conceal(rendered *bundle.Rendered, err error) error {
	answer, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || rendered == nil {
		return err
	}
	status := answer.ErrStatus
	status.Message = rendered.Conceal(status.Message)
	return &apierrors.StatusError{ErrStatus: status}
}
