package fault

import (
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

func TestDenialNamesThePolicyWhateverItsCode(t *testing.T) {
	answer := func(reason metav1.StatusReason, message string) error {
		return &apierrors.StatusError{ErrStatus: metav1.Status{Reason: reason, Message: message}}
	}
	for message, denier := range map[string]string{
		`configmaps "a" is forbidden: ValidatingAdmissionPolicy 'keep' with binding 'b' denied request: no`: `ValidatingAdmissionPolicy 'keep'`,
		`configmaps "a" is forbidden: policy "mutate" denied request: no`:                                   `policy "mutate"`,
		`admission webhook "validate.kyverno.svc" denied the request: no`:                                   `admission webhook "validate.kyverno.svc"`,
		`pods "a" is forbidden: violates PodSecurity "restricted:latest": privileged`:                       `PodSecurity "restricted:latest"`,
		`services "a" is forbidden: exceeded quota: small, requested: services=1`:                           `quota: small`,
	} {
		for _, reason := range []metav1.StatusReason{metav1.StatusReasonForbidden, metav1.StatusReasonInvalid, metav1.StatusReasonConflict} {
			f := As(API(answer(reason, message), "deleting a"))
			assert.Equal(t, v1alpha1.ReasonObjectRejected, f.Reason, message)
			assert.Contains(t, f.Message, "deleting a: "+denier+" denies it")
		}
	}
	rbac := answer(metav1.StatusReasonForbidden, `configmaps "a" is forbidden: User "u" cannot delete resource "configmaps"`)
	assert.Equal(t, v1alpha1.ReasonPermissionDenied, As(API(rbac, "deleting a")).Reason)
}
