package rollout

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/printable"
)

// conceal takes the values of patches and Secrets out of the API server's answer
// to a write, and puts it on one line, since it may quote the bundle. Its reason,
// code and causes stay. rendered may be nil.
func conceal(rendered *bundle.Rendered, err error) error {
	answer, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || rendered == nil {
		return err
	}
	status := answer.ErrStatus
	status.Message = printable.Line(rendered.Conceal(status.Message))
	return &apierrors.StatusError{ErrStatus: status}
}
