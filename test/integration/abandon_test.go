package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/harness"
)

// Removing Waybill lets go of a BundleDeployment in the same way as losing its Operator does.
func TestNothingStaysLiftedOrHeldWhenWaybillLetsGo(t *testing.T) {
	const pkg = "lift-abandoned"
	bundles := guarded(pkg, "1.0.0", "2.0.0")
	bundles[1].Extra["manifests/job.yaml"] = `{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {ttlSecondsAfterFinished: 0, template: {
  metadata: {annotations: {standin.waybill.dev/state: stuck}}, spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}`
	op := install(t, bundles, atHome)
	awaitGuard(t, pkg, pkg)
	report(t, pkg, controlplane.StateStuck)
	setVersion(t, op, "2.0.0")
	job := &batchv1.Job{ObjectMeta: within(pkg, "j")}
	env.Await(t, job, func() bool { return len(job.Finalizers) > 0 })
	awaitPolicy(t, pkg, registrationv1.Ignore)

	env.Restart(t, harness.Controller{}, func() {
		env.Edit(t, op, func() { op.Finalizers = nil })
		env.Delete(t, op)
	})
	env.Gone(t, &v1alpha1.BundleDeployment{ObjectMeta: named(pkg)})
	require.True(t, env.Exists(t, job))
	assert.Empty(t, job.Finalizers)
	awaitPolicy(t, pkg, registrationv1.Fail)
}
