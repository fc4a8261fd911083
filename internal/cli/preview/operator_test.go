package preview

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/release"
)

func orphan() *v1alpha1.BundleDeployment {
	bd := &v1alpha1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	bd.Spec.Bundle = &v1alpha1.BundleFacts{Package: "a"}
	bd.Annotations = release.Annotations(&bd.Spec, "")
	return bd
}

func TestOnlyAnOrphanOfThePackageIsTakenUp(t *testing.T) {
	for pkg, taken := range map[string]bool{"a": false, "other": true} {
		p := &Previewer{bundleDeployments: []*v1alpha1.BundleDeployment{orphan()}, proposed: map[string]bool{}}
		p.world.Index = plan.NewIndex(nil, p.bundleDeployments)
		op := &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: v1alpha1.OperatorSpec{PackageName: pkg}}
		p.Assume(op)
		preview, err := p.follow(t.Context(), op, &plan.Decision{Resolution: plan.Resolution{Status: metav1.ConditionTrue}}, "")
		require.NoError(t, err)
		assert.Equal(t, taken, preview.Blocked(), pkg)
	}
}

func TestOnlyARetryRepeatsWhatWasRolledBack(t *testing.T) {
	w := &walk{bd: orphan()}
	w.bd.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionStalled, Reason: v1alpha1.ReasonRolledBack}}
	w.bd.Status.Rollout = &v1alpha1.Rollout{State: v1alpha1.RolloutRolledBack, Progress: v1alpha1.Progress{Hash: release.SpecHash(&w.bd.Spec)}}

	edited := orphan()
	edited.Spec.Uninstall = v1alpha1.UninstallPurge
	assert.Contains(t, w.stalledOn(edited), "RolledBack")

	retried := orphan()
	retried.Annotations[v1alpha1.RetryAnnotation] = "1"
	assert.Empty(t, w.stalledOn(retried))
}
