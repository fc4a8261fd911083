package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/harness"
)

func TestInstallOverKeptDataTakesEachHopUnderItsHolds(t *testing.T) {
	t.Parallel()
	env.Delete(t, install(t, chain("resumes", "1.0.0", "2.0.0", "3.0.0")))

	op := harness.NewOperator("resumes", "")
	op.Name, op.Spec.Upgrade.Approval = "resumes-renamed", v1alpha1.ApprovalManual
	env.Create(t, op)
	env.AwaitReady(t, op, "1.0.0")
	env.AwaitReason(t, op, "UpgradeHeld", v1alpha1.ReasonApprovalRequired)
	env.Edit(t, op, func() { op.Spec.Upgrade.Approval = v1alpha1.ApprovalAutomatic })
	env.AwaitReady(t, op, "3.0.0")
	assert.Equal(t, []string{"1.0.0", "2.0.0", "3.0.0"}, env.InstalledVersions(t, op))

	env.Delete(t, op)
	older := harness.NewOperator("resumes", "1.0.0")
	env.Create(t, older)
	assert.Contains(t, env.AwaitReason(t, older, "Stalled", v1alpha1.ReasonNoUpgradePath), "objects of resumes 3.0.0")
	env.Delete(t, widgetCRD("resumes"))
	env.AwaitReady(t, older, "1.0.0")
}

func TestRestoredOperatorStartsAtWhatRuns(t *testing.T) {
	for pkg, noCRD := range map[string]bool{"restored": false, "restored-bare": true} {
		t.Run(pkg, func(t *testing.T) {
			bundles := chain(pkg, "1.0.0", "2.0.0", "3.0.0", "4.0.0")
			bundles[2].State = controlplane.StateFailing
			for i := range bundles {
				bundles[i].NoCRD = noCRD
			}
			op := install(t, bundles, func(spec *v1alpha1.OperatorSpec) { spec.Upgrade.OnFailure = v1alpha1.FailureRollback })
			setVersion(t, op, "3.0.0")
			env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonRolledBack)
			before := awaitImage(t, pkg, "2.0.0")

			restored := harness.NewOperator(pkg, "")
			restored.Spec.Upgrade.Approval = v1alpha1.ApprovalManual
			env.Restart(t, harness.Controller{}, func() {
				child := childOf(op)
				env.Edit(t, child, func() { child.Finalizers = nil })
				env.Edit(t, op, func() { op.Finalizers = nil })
				env.Delete(t, child)
				env.Delete(t, op)
				env.Create(t, restored)
			})
			env.AwaitReady(t, restored, "2.0.0")
			after := awaitImage(t, pkg, "2.0.0")
			assert.Equal(t, before.UID, after.UID)
			assert.Equal(t, before.Spec.Template, after.Spec.Template)
		})
	}
}

func TestOnlyDataThatAVersionSawSaysWhereToStart(t *testing.T) {
	t.Parallel()
	const pkg = "afresh"
	bundles := chain(pkg, "1.0.0", "2.0.0", "3.0.0")
	bundles[0].State = controlplane.StateFailing
	env.Catalog(t, pkg, bundles...)
	forged := claim(pkg, "forged")
	forged.Namespace, forged.Labels = corev1.NamespaceDefault, map[string]string{v1alpha1.ManagedLabel: v1alpha1.ManagedValue}
	record := release.NewRecord(&v1alpha1.BundleFacts{Package: pkg, Name: bundles[1].Name(), Version: "2.0.0", Catalog: pkg}, "")
	forged.Annotations = map[string]string{release.RecordAnnotation(pkg): record.String()}
	failed := harness.NewOperator(pkg, "1.0.0")
	env.Create(t, forged, failed)
	env.AwaitReason(t, failed, "Stalled", v1alpha1.ReasonWorkloadFailed)
	env.Delete(t, failed)

	purged := harness.NewOperator(pkg, "")
	purging(&purged.Spec)
	env.Create(t, purged)
	env.AwaitReady(t, purged, "3.0.0")
	require.Equal(t, []string{"3.0.0"}, env.InstalledVersions(t, purged))
	env.Delete(t, purged)

	older := harness.NewOperator(pkg, "2.0.0")
	env.Create(t, older)
	env.AwaitReady(t, older, "2.0.0")
}
