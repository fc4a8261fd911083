package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
)

func TestRespelledRangeLetsNoContentPassOverAFailedHop(t *testing.T) {
	t.Parallel()
	bundles := chain("respelled", "1.0.0", "1.1.0", "1.2.0")
	bundles[1].State = controlplane.StateFailing
	op := install(t, bundles[:2])
	setVersion(t, op, "1.x")
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonWorkloadFailed)
	setVersion(t, op, "^1")
	env.Publish(t, "respelled", bundles...)
	env.AwaitRow(t, op, "True@3 1.2.0 | True@1 1.0.0 | False | True@3 | Failed")
	assert.Equal(t, []string{"1.1.0", "1.2.0"}, op.Status.UpgradePath)

	setVersion(t, op, "1.2.0")
	env.AwaitReady(t, op, "1.2.0")
}

func TestOnlyARetryPastItsHoldsTriesARolledBackHop(t *testing.T) {
	t.Parallel()
	op := install(t, failingSecond("held-retry")[:2], rollingBack)
	setVersion(t, op, "2.0.0")
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonRolledBack)
	bd, d := childOf(op), workload("held-retry")
	require.True(t, env.Exists(t, d))
	restored := d.Generation

	for _, edit := range []func(){
		func() { op.Spec.Uninstall = v1alpha1.UninstallPurge },
		func() { op.Spec.Paused = true },
		func() { op.Spec.Paused = false },
		func() { op.Spec.Version, op.Spec.Channel = "", "stable" },
		func() { op.Spec.Upgrade.Approval = v1alpha1.ApprovalManual },
	} {
		env.Edit(t, op, edit)
		env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonRolledBack)
	}
	env.Edit(t, op, func() { op.Annotations = map[string]string{v1alpha1.RetryAnnotation: "1"} })
	env.AwaitReason(t, op, "UpgradeHeld", v1alpha1.ReasonApprovalRequired)
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonRolledBack)
	require.True(t, env.Exists(t, d))
	assert.Equal(t, restored, d.Generation)

	env.Edit(t, op, func() { op.Spec.Upgrade.ApprovedVersion = "2.0.0" })
	env.Await(t, bd, func() bool {
		rollout := bd.Status.Rollout
		return rollout != nil && rollout.Retry == "1" && rollout.State == v1alpha1.RolloutRolledBack
	})
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonRolledBack)
}
