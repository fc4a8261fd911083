package integration

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/harness"
)

func TestRefusedEditDoesNotHideTheRollout(t *testing.T) {
	t.Parallel()
	const pkg = "hidden"
	bundles := chain(pkg, "1.0.0", "2.0.0")
	bundles[1].State = controlplane.StateStuck
	op := install(t, bundles, rollingBack)
	setVersion(t, op, "2.0.0")
	awaitImage(t, pkg, "2.0.0")

	env.Edit(t, op, func() {
		op.Spec.Install.Patches = []v1alpha1.Patch{{Target: v1alpha1.PatchTarget{Kind: "Deployment", Name: "typo"}, Patch: "spec: {replicas: 2}"}}
	})
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonInvalidBundle)
	report(t, pkg, controlplane.StateFailing)
	awaitImage(t, pkg, "1.0.0")
	report(t, pkg, "")
	env.Await(t, op, func() bool { return contains(message(op, "Stalled"), "typo", "rolled back to 1.0.0") })

	child := childOf(op)
	require.True(t, env.Exists(t, child))
	assert.Equal(t, v1alpha1.RequestRefused, child.Status.Request.State)
	assert.Equal(t, v1alpha1.RolloutRolledBack, child.Status.Rollout.State)
	assert.Equal(t, v1alpha1.OutcomeRefused, child.Status.Attempted.Outcome)
}

func TestRestoredVersionFailsToo(t *testing.T) {
	t.Parallel()
	const pkg = "relapse"
	op := install(t, chain(pkg, "1.0.0", "2.0.0"), rollingBack)
	report(t, pkg, controlplane.StateManual)
	setVersion(t, op, "2.0.0")
	awaitImage(t, pkg, "2.0.0")
	report(t, pkg, controlplane.StateFailing)
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonRollbackFailed), "the rollback to 1.0.0 failed: Deployment relapse-system/relapse")
	env.AwaitRow(t, op, failedRow)

	report(t, pkg, "")
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonRolledBack)
}

func TestOnlyARetryRepeatsARolledBackRelease(t *testing.T) {
	t.Parallel()
	const pkg = "repeated"
	bundles := failingSecond(pkg)
	published := env.Publish(t, pkg, bundles[:2]...)
	bd := alone(pkg, v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: published.Bundles[0].Image}})
	bd.Spec.Upgrade.OnFailure = v1alpha1.FailureRollback
	env.Create(t, bd)
	env.AwaitReason(t, bd, "Ready", v1alpha1.ReasonReady)
	env.Edit(t, bd, func() { bd.Spec.Source.Image.Ref = published.Bundles[1].Image })
	env.AwaitReason(t, bd, "Stalled", v1alpha1.ReasonRolledBack)
	restored := awaitImage(t, pkg, "1.0.0").Generation

	env.Edit(t, bd, func() { bd.Spec.Uninstall = v1alpha1.UninstallPurge })
	env.Await(t, bd, func() bool { return bd.Status.ObservedGeneration == bd.Generation })
	assert.Equal(t, v1alpha1.ReasonRolledBack, harness.Condition(bd.Status.Conditions, "Stalled").Reason)
	assert.Nil(t, bd.Status.Request)
	assert.Equal(t, restored, awaitImage(t, pkg, "1.0.0").Generation)

	report(t, pkg, controlplane.StateReady)
	env.Edit(t, bd, func() { bd.Annotations = map[string]string{v1alpha1.RetryAnnotation: "1"} })
	env.AwaitReason(t, bd, "Ready", v1alpha1.ReasonReady)
	assert.Equal(t, "2.0.0", bd.Status.Installed.Version)
	assert.True(t, env.Exists(t, &corev1.ConfigMap{ObjectMeta: within(pkg, "new")}))
}

func TestRollbackOutlivesTheBundleDeployment(t *testing.T) {
	t.Parallel()
	const pkg = "remembered"
	op := install(t, failingSecond(pkg), rollingBack)
	setVersion(t, op, "2.0.0")
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonRolledBack)

	child := childOf(op)
	require.True(t, env.Exists(t, child))
	lost := child.UID
	require.NoError(t, env.Client.Delete(t.Context(), child))
	env.Await(t, child, func() bool { return child.UID != lost && child.Status.Installed != nil })
	assert.Equal(t, "1.0.0", child.Spec.Bundle.Version)
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonRolledBack)

	report(t, pkg, controlplane.StateReady)
	env.Edit(t, op, func() { op.Annotations = map[string]string{v1alpha1.RetryAnnotation: "1"} })
	env.AwaitReady(t, op, "2.0.0")
}

func TestWorkloadThatIsDeletedBeforeItsUpgradeIsUnhealthy(t *testing.T) {
	const pkg = "pulled-away"
	var upgrading atomic.Bool
	env.Restart(t, refusing(func(r *http.Request) bool {
		return upgrading.Load() && r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/deployments/"+pkg) && !r.URL.Query().Has("dryRun")
	}), nil)
	op := install(t, chain(pkg, "1.0.0", "2.0.0"))
	upgrading.Store(true)
	setVersion(t, op, "2.0.0")
	env.Await(t, op, func() bool { return contains(message(op, "Ready"), "applying Deployment") })
	env.Delete(t, workload(pkg))
	assert.Contains(t, env.AwaitReason(t, op, "Healthy", v1alpha1.ReasonUnhealthy), "it was deleted")
	upgrading.Store(false)
	env.AwaitReady(t, op, "2.0.0")
}
