package integration

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

func purging(spec *v1alpha1.OperatorSpec) { spec.Uninstall = v1alpha1.UninstallPurge }

func TestKeepDataAndInstallAgain(t *testing.T) {
	t.Parallel()
	const shipped = "{apiVersion: kept.example.com/v1, kind: Widget, metadata: {name: shipped, namespace: kept-system}, spec: {size: 1}}"
	bundles := chain("kept", "1.0.0")
	bundles[0].Extra["manifests/widget.yaml"], bundles[0].Extra["manifests/role.yaml"] = shipped, roleFile("kept", "get")
	op := install(t, bundles)
	env.Create(t, widget("kept", "v1", "w", map[string]any{"size": int64(3)}))
	require.Len(t, storedBundles(t, "kept"), 1)

	env.Delete(t, op)
	for _, gone := range []client.Object{workload("kept"), &corev1.ServiceAccount{ObjectMeta: within("kept", "kept")}, &rbacv1.ClusterRole{ObjectMeta: named("kept")}, childOf(op)} {
		assert.False(t, env.Exists(t, gone), "%T", gone)
	}
	assert.Empty(t, storedSecrets(t, "kept"))
	assert.True(t, env.Exists(t, parse(t, shipped)))
	requireSpec(t, widget("kept", "v1", "w", nil), map[string]any{"size": int64(3)})

	again := harness.NewOperator("kept", "")
	again.Name = "kept-again"
	env.Create(t, again)
	env.AwaitReady(t, again, "1.0.0")
	requireSpec(t, widget("kept", "v1", "w", nil), map[string]any{"size": int64(3)})
}

func TestPurgeWaitsForFinalizersWhileTheOperatorRuns(t *testing.T) {
	t.Parallel()
	bundles := chain("purged", "1.0.0", "2.0.0")
	bundles[0].Extra["manifests/dropped.yaml"] = crdFile("dropped", "v1*: {}")
	op := install(t, bundles, purging)
	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")
	require.True(t, env.Exists(t, widgetCRD("dropped")), "an upgrade never prunes a CRD")
	w := widget("purged", "v1", "w", nil)
	w.SetFinalizers([]string{"example.com/cleanup"})
	env.Create(t, w)

	require.NoError(t, env.Client.Delete(t.Context(), op))
	env.Await(t, op, func() bool { return contains(message(op, "Ready"), "default/w", "example.com/cleanup") })
	assert.True(t, env.Exists(t, workload("purged")))
	assert.Equal(t, "2.0.0", op.Status.InstalledVersion)

	env.Edit(t, w, func() { w.SetFinalizers(nil) })
	env.Gone(t, op)
	for _, gone := range []client.Object{workload("purged"), widgetCRD("purged"), widgetCRD("dropped")} {
		assert.False(t, env.Exists(t, gone), gone.GetName())
	}
	namespace := &corev1.Namespace{ObjectMeta: named("purged-system")}
	require.True(t, env.Exists(t, namespace))
	assert.Nil(t, namespace.DeletionTimestamp)
}

func TestPurgeSparesACRDThatAnotherOwns(t *testing.T) {
	t.Parallel()
	op := install(t, chain("common", "1.0.0"), purging)
	crd := string(fixture.Bundle{Package: "common", Version: "1.0.0"}.Files()[fixture.CRDPath].Data)
	other := alone("common-too", v1alpha1.Source{HTTP: &v1alpha1.HTTPSource{URL: serve(t, crd)}})
	env.Create(t, other, widget("common", "v1", "w", map[string]any{"size": int64(3)}))
	env.AwaitReason(t, other, "Ready", v1alpha1.ReasonReady)

	env.Delete(t, op)
	requireSpec(t, widget("common", "v1", "w", nil), map[string]any{"size": int64(3)})
}

func TestStatusIsEmptyOnceUninstalled(t *testing.T) {
	t.Parallel()
	op := install(t, chain("lingers", "1.0.0"))
	env.Edit(t, op, func() { op.Finalizers = append(op.Finalizers, "example.com/other") })
	require.NoError(t, env.Client.Delete(t.Context(), op))
	env.Await(t, op, func() bool { return len(op.Finalizers) == 1 })
	assert.Empty(t, op.Status.InstalledVersion)
	env.Edit(t, op, func() { op.Finalizers = nil })
}

func TestDeletionWithTheGarbageCollector(t *testing.T) {
	t.Parallel()
	if err := env.StartControllerManager(t.Context()); errors.Is(err, controlplane.ErrNoControllerManager) {
		t.Skip(err)
	} else {
		require.NoError(t, err)
	}
	t.Run("in the foreground", func(t *testing.T) {
		dependent := install(t, append([]fixture.Bundle{needing("front", "1.0.0", "front-base", ">=1.0.0")}, chain("front-base", "1.0.0")...), purging)
		provider := operatorNamed("front-base")
		require.NoError(t, env.Client.Delete(t.Context(), provider, client.PropagationPolicy(metav1.DeletePropagationForeground)))
		child := childOf(provider)
		env.Await(t, child, func() bool {
			return child.DeletionTimestamp != nil && child.Status.ObservedGeneration == child.Generation
		})
		env.AwaitReason(t, provider, "Ready", v1alpha1.ReasonRequiredByDependents)
		assert.True(t, env.Exists(t, workload("front-base")), "the collector's deletion does not uninstall what is needed")

		require.NoError(t, env.Client.Delete(t.Context(), dependent, client.PropagationPolicy(metav1.DeletePropagationForeground)))
		env.Gone(t, dependent)
		env.Gone(t, provider)
		assert.False(t, env.Exists(t, widgetCRD("front")) || env.Exists(t, workload("front-base")))
		assert.True(t, env.Exists(t, widgetCRD("front-base")))
	})
	t.Run("orphaning", func(t *testing.T) {
		op := install(t, chain("orphaned", "1.0.0"))
		require.NoError(t, env.Client.Delete(t.Context(), op, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
		env.Gone(t, op)
		env.AwaitReason(t, childOf(op), "Ready", v1alpha1.ReasonReady)
		env.Delete(t, childOf(op))
	})
	t.Run("after the namespace", func(t *testing.T) {
		op := install(t, chain("homeless", "1.0.0"), purging, func(spec *v1alpha1.OperatorSpec) { spec.Install.Namespace = "doomed" })
		require.NoError(t, env.Client.Delete(t.Context(), &corev1.Namespace{ObjectMeta: named("doomed")}))
		d := workload("homeless")
		d.Namespace = "doomed"
		require.NoError(t, client.IgnoreNotFound(env.Client.Delete(t.Context(), d))) // The namespace controller would, in its own time.
		env.AwaitReason(t, op, "Healthy", v1alpha1.ReasonUnhealthy)
		env.Delete(t, op)
		assert.False(t, env.Exists(t, widgetCRD("homeless")))
	})
}

func TestUninstallAfterTheBundleDeploymentWasLost(t *testing.T) {
	op := install(t, chain("mislaid", "1.0.0"), purging)
	env.Edit(t, op, func() { op.Spec.Paused = true })
	env.AwaitReady(t, op, "1.0.0")
	env.Restart(t, harness.Controller{}, func() {
		child := childOf(op)
		env.Edit(t, child, func() { child.Finalizers = nil })
		env.Delete(t, child)
		require.NoError(t, env.Client.Delete(t.Context(), op))
	})
	env.Gone(t, op)
	assert.False(t, env.Exists(t, workload("mislaid")) || env.Exists(t, widgetCRD("mislaid")))
}
