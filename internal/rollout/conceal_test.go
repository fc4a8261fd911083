package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
)

func TestBundleTextStartsNoLineInARefusal(t *testing.T) {
	answer := conceal(&bundle.Rendered{}, apierrors.NewBadRequest(".spec.a\nFORGED: field not declared in schema"))
	assert.ErrorContains(t, answer, ".spec.a FORGED")
	assert.True(t, apierrors.IsBadRequest(answer))

	other := checkEntry(&v1alpha1.BundleFacts{Package: "kiln"}, &bundle.Bundle{Package: "a\nFORGED"})
	assert.ErrorContains(t, invalidBundle(&v1alpha1.Release{}, other), "it holds the package a FORGED")
}
