package integration

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/harness"
)

func TestShippedResourceThatWasEditedIsNotPruned(t *testing.T) {
	t.Parallel()
	shipped := func(name string) string {
		return "{apiVersion: samples.example.com/v1, kind: Widget, metadata: {namespace: samples-system, name: " + name + "}, spec: {size: 1}}"
	}
	bundles := chain("samples", "1.0.0", "2.0.0")
	bundles[0].Extra["manifests/a.yaml"], bundles[0].Extra["manifests/b.yaml"] = shipped("edited"), shipped("untouched")
	op := install(t, bundles)
	edited, spec := parse(t, shipped("edited")), map[string]any{"size": int64(1), "colour": "mine"}
	env.Edit(t, edited, func() { edited.Object["spec"] = spec })

	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")
	requireSpec(t, edited, spec)
	assert.False(t, env.Exists(t, parse(t, shipped("untouched"))))
}

func TestJobRunsToItsEndAndOnlyOnce(t *testing.T) {
	t.Parallel()
	bundles := chain("migrates", "1.0.0", "2.0.0", "3.0.0")
	for _, b := range bundles[1:] {
		b.Extra["manifests/job.yaml"] = `{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {
  metadata: {annotations: {standin.waybill.dev/state: stuck}}, spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}`
	}
	op := install(t, bundles)
	setVersion(t, op, "2.0.0")
	env.Await(t, op, func() bool { return contains(message(op, "Ready"), "Job migrates-system/j: still running") })
	assert.Equal(t, "1.0.0", op.Status.InstalledVersion)

	job := &batchv1.Job{ObjectMeta: within("migrates", "j")}
	env.Edit(t, job, func() { job.Annotations[controlplane.StateAnnotation] = controlplane.StateReady })
	env.AwaitReady(t, op, "2.0.0")
	require.NoError(t, env.Client.Delete(t.Context(), job, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	setVersion(t, op, "3.0.0")
	env.AwaitReady(t, op, "3.0.0")
	assert.False(t, env.Exists(t, job))
}

func TestJobThatExpiresWhileWaybillIsDownRunsOnce(t *testing.T) {
	jobs, ops := map[string]*batchv1.Job{}, map[string]*v1alpha1.Operator{}
	ends := map[string]string{"ttl-succeeds": controlplane.StateReady, "ttl-fails": controlplane.StateFailing, "ttl-unseen": controlplane.StateReady}
	for pkg := range ends {
		b := chain(pkg, "1.0.0")[0]
		b.Extra["manifests/job.yaml"] = `{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {ttlSecondsAfterFinished: 0, template: {
  metadata: {annotations: {standin.waybill.dev/state: stuck}}, spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}`
		env.Catalog(t, pkg, b)
		jobs[pkg], ops[pkg] = &batchv1.Job{ObjectMeta: within(pkg, "j")}, harness.NewOperator(pkg, "")
		env.Create(t, ops[pkg])
	}
	for _, op := range ops {
		env.Await(t, op, func() bool { return contains(message(op, "Ready"), "still running") })
	}
	env.Restart(t, harness.Controller{}, func() {
		for pkg, job := range jobs {
			env.Edit(t, job, func() {
				job.Annotations[controlplane.StateAnnotation] = ends[pkg]
				if pkg == "ttl-unseen" {
					job.Finalizers = nil
				}
			})
			env.Await(t, job, func() bool { return len(job.Status.Conditions) > 0 })
			require.NoError(t, env.Client.Delete(t.Context(), job, client.PropagationPolicy(metav1.DeletePropagationBackground)))
		}
	})
	env.AwaitReady(t, ops["ttl-succeeds"], "1.0.0")
	assert.Contains(t, env.AwaitReason(t, ops["ttl-fails"], "Stalled", v1alpha1.ReasonWorkloadFailed), "it failed, and was deleted")
	assert.Contains(t, env.AwaitReason(t, ops["ttl-unseen"], "Stalled", v1alpha1.ReasonWorkloadFailed), "how it ended is not known")
	for _, job := range jobs {
		env.Gone(t, job) // One that was made again would stay.
	}

	op, job := ops["ttl-fails"], jobs["ttl-fails"]
	env.Edit(t, op, func() { op.Annotations = map[string]string{v1alpha1.RetryAnnotation: "1"} })
	env.Await(t, job, func() bool { return true })
	env.Delete(t, op)
	assert.False(t, env.Exists(t, job), "our finalizer does not hold an uninstall")
}

func TestObsoleteObjectsGoWhoeverTouchedThem(t *testing.T) {
	t.Parallel()
	const pkg = "touched"
	bundles := chain(pkg, "1.0.0", "2.0.0")
	bundles[1].State = controlplane.StateStuck
	for _, name := range []string{"unlabelled", "unclaimed", "replaced"} {
		bundles[0].Extra["manifests/"+name+".yaml"] = roleFile(pkg+"-"+name, "get")
	}
	op := install(t, bundles)
	setVersion(t, op, "2.0.0")
	awaitImage(t, pkg, "2.0.0")
	role := func(name string) *rbacv1.ClusterRole { return &rbacv1.ClusterRole{ObjectMeta: named(pkg + "-" + name)} }
	unlabelled, unclaimed := role("unlabelled"), role("unclaimed")
	env.Edit(t, unlabelled, func() { unlabelled.Labels = nil })
	env.Edit(t, unclaimed, func() { unclaimed.Annotations = nil })
	env.Delete(t, role("replaced"))
	env.Create(t, role("replaced"))

	report(t, pkg, controlplane.StateReady)
	env.AwaitReady(t, op, "2.0.0")
	assert.False(t, env.Exists(t, unlabelled) || env.Exists(t, unclaimed))
	assert.True(t, env.Exists(t, role("replaced")), "it is someone else's")
}

func TestPolicyThatDeniesAPruneIsNamed(t *testing.T) {
	t.Parallel()
	const pkg = "policed"
	bundles := chain(pkg, "1.0.0", "2.0.0")
	bundles[0].Extra["manifests/old.yaml"] = configMapFile("old", "v")
	op := install(t, bundles)
	binding := parse(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: policed},
  spec: {policyName: keep-maps, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: policed-system}}}}}`)
	env.Create(t, binding, parse(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: keep-maps}, spec: {
  matchConstraints: {resourceRules: [{operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]},
  validations: [{expression: "false", reason: Forbidden}]}}`))
	old := &corev1.ConfigMap{ObjectMeta: within(pkg, "old")}
	harness.Eventually(t, func(ctx context.Context) error {
		if env.Client.Delete(ctx, old, client.DryRunAll) == nil {
			return errors.New("the policy is not in force yet")
		}
		return nil
	})

	setVersion(t, op, "2.0.0")
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonObjectRejected), "ConfigMap policed-system/old: ValidatingAdmissionPolicy 'keep-maps' denies it")
	env.Delete(t, binding)
	env.AwaitReady(t, op, "2.0.0")
	assert.False(t, env.Exists(t, old))
}
