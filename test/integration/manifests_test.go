package integration

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/harness"
)

func mirroredTo(host string) harness.Controller {
	return harness.Controller{Mirrors: map[string]string{"registry.example": host}}
}

func awaitStored(t *testing.T, owner string, count int) (found []corev1.Secret) {
	t.Helper()
	harness.Eventually(t, func(context.Context) error {
		found = storedSecrets(t, owner)
		if len(found) != count {
			return fmt.Errorf("%d Secrets are stored", len(found))
		}
		return nil
	})
	return found
}

func deleteStored(t *testing.T, owner string) {
	t.Helper()
	for _, secret := range storedSecrets(t, owner) {
		require.NoError(t, env.Client.Delete(t.Context(), &secret))
	}
}

func TestRepairAndRollbackApplyWhatWasStored(t *testing.T) {
	const pkg = "unmoved"
	env.Restart(t, mirroredTo("first.example"), nil)
	bundles := chain(pkg, "1.0.0", "2.0.0")
	bundles[1].State = controlplane.StateFailing
	op := install(t, bundles, rollingBack)
	d := workload(pkg)
	awaitFirst := func() { env.Await(t, d, func() bool { return imageOf(d) == "first.example/unmoved:1.0.0" }) }
	awaitFirst()

	env.Restart(t, mirroredTo("second.example"), func() { env.Delete(t, d) })
	awaitFirst()

	// The BundleDeployment that replaces a lost one finds the manifest too.
	child := childOf(op)
	require.True(t, env.Exists(t, child))
	lost := child.UID
	require.NoError(t, env.Client.Delete(t.Context(), child))
	env.Await(t, child, func() bool { return child.UID != lost && child.Status.Installed != nil })
	awaitFirst()

	setVersion(t, op, "2.0.0")
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonRolledBack)
	awaitFirst()

	env.Edit(t, op, func() {
		op.Spec.Version, op.Spec.Install.Workloads = "1.0.0", &v1alpha1.Workloads{Replicas: new(int32(2))}
	})
	env.Await(t, d, func() bool { return imageOf(d) == "second.example/unmoved:1.0.0" })
}

func TestLostSecretsAreStoredAgain(t *testing.T) {
	const pkg = "restocked"
	install(t, chain(pkg, "1.0.0"))
	before := awaitStored(t, pkg, 2)
	requireSame := func() {
		for i, secret := range awaitStored(t, pkg, 2) {
			require.Equal(t, before[i].Name, secret.Name)
		}
	}
	deleteStored(t, pkg)
	requireSame()

	env.Restart(t, mirroredTo("since.example"), func() { deleteStored(t, pkg) })
	requireSame()
}

func TestLostManifestThatRendersOtherwiseIsReported(t *testing.T) {
	const pkg = "altered"
	env.Restart(t, mirroredTo("first.example"), nil)
	op := install(t, chain(pkg, "1.0.0"))
	env.Restart(t, mirroredTo("second.example"), func() { deleteStored(t, pkg) })
	awaitWarning(t, op, "manifest of 1.0.0 is lost", "Deployment altered-system/altered")
	awaitStored(t, pkg, 1)

	account := &corev1.ServiceAccount{ObjectMeta: within(pkg, pkg)}
	env.Delete(t, account)
	env.Await(t, account, func() bool { return true })
	env.Delete(t, workload(pkg))
	env.AwaitReason(t, op, "Drifted", v1alpha1.ReasonManifestLost)
	assert.False(t, env.Exists(t, workload(pkg)))

	env.Restart(t, mirroredTo("first.example"), nil)
	env.AwaitReady(t, op, "1.0.0")
	env.Await(t, op, func() bool { return !strings.Contains(strings.Join(op.Status.Warnings, ""), "lost") })
}

func TestManifestFromABackupIsUsed(t *testing.T) {
	const pkg = "backed-up"
	env.Restart(t, mirroredTo("first.example"), nil)
	op := install(t, chain(pkg, "1.0.0"))
	backup := awaitStored(t, pkg, 2)
	env.Restart(t, mirroredTo("second.example"), func() {
		deleteStored(t, pkg)
		env.Delete(t, workload(pkg))
	})
	env.AwaitReason(t, op, "Drifted", v1alpha1.ReasonManifestLost)

	for _, secret := range backup {
		secret.ResourceVersion = ""
		require.NoError(t, client.IgnoreAlreadyExists(env.Client.Create(t.Context(), &secret)))
	}
	d := workload(pkg)
	env.Await(t, d, func() bool { return imageOf(d) == "first.example/backed-up:1.0.0" })
}

func TestAnotherNameTakesOverAnInstallation(t *testing.T) {
	const pkg = "handed-over"
	published := env.Publish(t, pkg, chain(pkg, "1.0.0")...)
	source := v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: published.Bundles[0].Image}}
	first, second := alone(pkg, source), alone("successor", source)
	second.Spec.InstallationName = pkg
	env.Create(t, first)
	env.AwaitReason(t, first, "Ready", v1alpha1.ReasonReady)
	before := awaitImage(t, pkg, "1.0.0")

	env.Create(t, second)
	assert.Contains(t, env.AwaitReason(t, second, "Stalled", v1alpha1.ReasonCollision), "BundleDeployment handed-over has the installation")
	env.Delete(t, first)
	env.AwaitReason(t, second, "Ready", v1alpha1.ReasonReady)
	after := awaitImage(t, pkg, "1.0.0")
	assert.Equal(t, before.UID, after.UID)
	assert.Equal(t, before.Generation, after.Generation)

	patch := client.MergeFrom(second.DeepCopy())
	second.Spec.InstallationName = ""
	require.ErrorContains(t, env.Client.Patch(t.Context(), second, patch), "cannot be changed")
	env.Delete(t, second)
	env.Gone(t, workload(pkg))
	assert.Empty(t, storedSecrets(t, pkg))
}

func TestVanishedBundleDeploymentReservesNothing(t *testing.T) {
	t.Parallel()
	const pkg = "vanished"
	bundles := chain(pkg, "1.0.0")
	bundles[0].State, bundles[0].Extra["manifests/a.yaml"] = controlplane.StateStuck, configMapFile("a", "one")
	published := env.Publish(t, pkg, bundles...)
	first := alone(pkg, v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: published.Bundles[0].Image}})
	env.Create(t, first)
	awaitImage(t, pkg, "1.0.0")

	// It goes in one step, before the controller has put its finalizer back.
	harness.Eventually(t, func(ctx context.Context) error {
		if err := env.Client.Patch(ctx, first, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))); err != nil {
			return err
		}
		return env.Client.Delete(ctx, first, client.Preconditions{ResourceVersion: &first.ResourceVersion})
	})

	const name = "after-vanished"
	second := alone(name, v1alpha1.Source{ConfigMaps: []v1alpha1.ConfigMapSource{{Name: name, Path: "manifests"}}})
	second.Spec.Install.Namespace = pkg + "-system"
	env.Create(t, sourceConfigMap(name, map[string]string{"a.yaml": configMapFile("a", "two")}), second)
	// Until the controller has seen the first one go, it puts that one's ConfigMap back.
	a := &corev1.ConfigMap{ObjectMeta: within(pkg, "a")}
	env.Await(t, second, func() bool {
		if env.Exists(t, a) && a.Data["key"] == "one" {
			_ = env.Client.Delete(t.Context(), a, client.Preconditions{UID: &a.UID}) // It comes round again.
		}
		return harness.Condition(second.Status.Conditions, "Ready").Reason == v1alpha1.ReasonReady
	})
}

func TestUnreadableConfigMapsAreReported(t *testing.T) {
	t.Parallel()
	const name = "unsourced"
	source := sourceConfigMap(name, map[string]string{"a.yaml": configMapFile("a", "one")})
	bd := alone(name, v1alpha1.Source{ConfigMaps: []v1alpha1.ConfigMapSource{{Name: name, Path: "manifests"}}})
	env.Create(t, source.DeepCopy(), bd)
	env.AwaitReason(t, bd, "Ready", v1alpha1.ReasonReady)

	env.Delete(t, source.DeepCopy())
	env.AwaitReason(t, bd, "Ready", v1alpha1.ReasonSourceNotFound)
	applied := &corev1.ConfigMap{ObjectMeta: within(name, "a")}
	env.Delete(t, applied)
	env.Await(t, applied, func() bool { return true })
	env.Create(t, source)
	env.AwaitReason(t, bd, "Ready", v1alpha1.ReasonReady)

	env.Edit(t, bd, func() { bd.Spec.Source.ConfigMaps[0].Name = "elsewhere" })
	assert.Contains(t, env.AwaitReason(t, bd, "Ready", v1alpha1.ReasonSourceNotFound), "elsewhere")
	assert.NotNil(t, bd.Status.Installed)
}

func TestDamagedManifestIsStoredAgainWhenItIsNeeded(t *testing.T) {
	t.Parallel()
	const pkg = "damaged"
	install(t, chain(pkg, "1.0.0"))
	secret := &awaitStored(t, pkg, 2)[1]
	require.EqualValues(t, "waybill.dev/manifest", secret.Type)
	intact := string(secret.Data["chunk"])
	env.Edit(t, secret, func() { secret.Data["chunk"] = []byte("noise") })

	env.Delete(t, workload(pkg))
	awaitImage(t, pkg, "1.0.0")
	env.Await(t, secret, func() bool { return string(secret.Data["chunk"]) == intact })
}
