package integration

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/harness"
)

// awaitCollector returns once the real garbage collector collects a package's Widgets.
func awaitCollector(t *testing.T, pkg string) {
	t.Helper()
	if err := env.StartControllerManager(t.Context()); errors.Is(err, controlplane.ErrNoControllerManager) {
		t.Skip(err)
	} else {
		require.NoError(t, err)
	}
	owner := &corev1.ConfigMap{ObjectMeta: within(pkg, "probe")}
	env.Create(t, owner)
	probe := ownedBy(t, owner, localWidget(pkg, "probe"))
	env.Delete(t, owner)
	env.Gone(t, probe)
}

// ownedBy creates a dependent of an owner that exists.
func ownedBy[T client.Object](t *testing.T, owner client.Object, dependent T) T {
	t.Helper()
	require.True(t, env.Exists(t, owner))
	require.NoError(t, controllerutil.SetControllerReference(owner, dependent, env.Client.Scheme()))
	env.Create(t, dependent)
	return dependent
}

func localWidget(pkg, name string) client.Object {
	w := widget(pkg, "v1", name, map[string]any{"size": int64(3)})
	w.SetNamespace(pkg + "-system")
	return w
}

func claim(pkg, name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: within(pkg, name), Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
}

// podOf stands in for the controllers that would make a Deployment's ReplicaSet and pod.
func podOf(t *testing.T, d *appsv1.Deployment, finalizers ...string) *corev1.Pod {
	t.Helper()
	require.True(t, env.Exists(t, d))
	meta := metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Name + "-1"}
	replicas := ownedBy(t, d, &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Selector: d.Spec.Selector, Template: d.Spec.Template}})
	meta.Finalizers = finalizers
	return ownedBy(t, replicas, &corev1.Pod{ObjectMeta: meta, Spec: d.Spec.Template.Spec})
}

// requireReleased requires that each object is there, with no owner that the collector could take it for.
func requireReleased(t *testing.T, objects ...client.Object) {
	t.Helper()
	for _, obj := range objects {
		obj.SetOwnerReferences(nil)
		require.True(t, env.Exists(t, obj), "%T %s", obj, obj.GetName())
		assert.Nil(t, obj.GetDeletionTimestamp(), obj.GetName())
		assert.Empty(t, obj.GetOwnerReferences(), obj.GetName())
	}
}

func TestCollectorTakesNoData(t *testing.T) {
	t.Parallel()
	reselected := func(csv *operatorsv1alpha1.ClusterServiceVersion) {
		spec := &csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Spec
		spec.Selector.MatchLabels["n"], spec.Template.Labels["n"] = "two", "two"
	}
	renamed := func(csv *operatorsv1alpha1.ClusterServiceVersion) {
		csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Name = "renamed"
	}
	for pkg, next := range map[string]func(*operatorsv1alpha1.ClusterServiceVersion){"gc-uninstall": nil, "gc-recreate": reselected, "gc-prune": renamed} {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			bundles := chain(pkg, "1.0.0", "2.0.0")
			bundles[0].Extra["manifests/role.yaml"], bundles[1].Edit = roleFile(pkg+"-extra", "get"), next
			op := install(t, bundles)
			awaitCollector(t, pkg)

			d := workload(pkg)
			between, pod := ownedBy(t, d, &corev1.ConfigMap{ObjectMeta: within(pkg, "between")}), podOf(t, d)
			resource := ownedBy(t, d, localWidget(pkg, "w"))
			ofResource := ownedBy(t, resource, claim(pkg, "of-widget"))
			data := []client.Object{
				resource, ownedBy(t, d, claim(pkg, "direct")), ownedBy(t, between, claim(pkg, "indirect")),
				ownedBy(t, d, &corev1.Secret{ObjectMeta: within(pkg, "generated")}),
				ownedBy(t, &rbacv1.ClusterRole{ObjectMeta: named(pkg + "-extra")}, widget(pkg, "v1", "elsewhere", nil)),
			}
			ephemeral := ownedBy(t, pod, claim(pkg, "ephemeral"))

			if next == nil {
				env.Delete(t, op)
			} else {
				setVersion(t, op, "2.0.0")
				env.AwaitReady(t, op, "2.0.0")
			}
			for _, gone := range []client.Object{between, pod, ephemeral} {
				env.Gone(t, gone)
			}
			requireReleased(t, data...)
			require.True(t, env.Exists(t, ofResource))
			assert.Len(t, ofResource.OwnerReferences, 1, "what kept data owns stays its own")
		})
	}
}

func TestPurgeTakesOnlyItsOwnThroughTheCollector(t *testing.T) {
	t.Parallel()
	const pkg = "gc-purge"
	install(t, chain("gc-bystander", "1.0.0"))
	op := install(t, chain(pkg, "1.0.0"), purging)
	awaitCollector(t, pkg)
	theirs := widget("gc-bystander", "v1", "w", nil)
	theirs.SetNamespace(pkg + "-system")
	d := workload(pkg)
	data := []client.Object{ownedBy(t, d, theirs), ownedBy(t, d, claim(pkg, "data")), ownedBy(t, widgetCRD(pkg), claim(pkg, "of-crd"))}
	generated := ownedBy(t, d, &corev1.Secret{ObjectMeta: within(pkg, "generated")})

	env.Delete(t, op)
	env.Gone(t, generated)
	env.Gone(t, widgetCRD(pkg))
	requireReleased(t, data...)
}

func TestOwnerReferenceThatTheOperatorPutsBackIsReleasedAgain(t *testing.T) {
	const pkg = "gc-stubborn"
	op := install(t, chain(pkg, "1.0.0"))
	awaitCollector(t, pkg)
	d := workload(pkg)
	pod, resource := podOf(t, d, "example.com/still-running"), ownedBy(t, d, localWidget(pkg, "w"))
	env.Edit(t, pod, func() { pod.OwnerReferences[0].BlockOwnerDeletion = new(true) })
	owners := resource.GetOwnerReferences()

	require.NoError(t, env.Client.Delete(t.Context(), op))
	env.Await(t, op, func() bool { return contains(message(op, "Ready"), "waiting for the pods of Deployment") })
	env.Edit(t, resource, func() { resource.SetOwnerReferences(owners) })
	late := ownedBy(t, d, claim(pkg, "late"))

	env.Restart(t, harness.Controller{}, func() {
		env.Edit(t, pod, func() { pod.Finalizers = nil })
	})
	env.Gone(t, op)
	env.Gone(t, d)
	requireReleased(t, resource, late)
}

func TestDeletionWaitsUntilOwnersCanBeRead(t *testing.T) {
	var refuse atomic.Bool
	env.Restart(t, refusing(func(r *http.Request) bool {
		return refuse.Load() && strings.HasSuffix(r.URL.Path, "/persistentvolumes")
	}), nil)
	op := install(t, chain("gc-blind", "1.0.0"))
	refuse.Store(true)
	require.NoError(t, env.Client.Delete(context.Background(), op))
	env.Await(t, op, func() bool { return contains(message(op, "Ready"), "PersistentVolume", "garbage collector") })
	assert.True(t, env.Exists(t, workload("gc-blind")))
	refuse.Store(false)
	env.Gone(t, op)
}

func TestOddOwnerReferencesNeitherHideDataNorHoldADeletion(t *testing.T) {
	t.Parallel()
	for pkg, odd := range map[string]metav1.OwnerReference{
		"gc-old-version": {APIVersion: "apps/v1beta2", Kind: "StatefulSet"},
		"gc-unlistable":  {APIVersion: "authorization.k8s.io/v1", Kind: "SubjectAccessReview"},
	} {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			op := install(t, chain(pkg, "1.0.0"))
			odd.Name, odd.UID = "odd", "odd"
			stray := claim(pkg, "a-stray") // It is listed before the other claim.
			stray.OwnerReferences = []metav1.OwnerReference{odd}
			env.Create(t, stray)

			d := workload(pkg)
			require.True(t, env.Exists(t, d))
			spec := appsv1.StatefulSetSpec{Selector: d.Spec.Selector, Template: d.Spec.Template}
			database := ownedBy(t, d, &appsv1.StatefulSet{ObjectMeta: within(pkg, "database"), Spec: spec})
			data := ownedBy(t, database, claim(pkg, "data"))

			env.Delete(t, op)
			requireReleased(t, data)
		})
	}
}

func TestWorkloadIsHeldAlsoWhenTheFirstTryFails(t *testing.T) {
	const pkg = "gc-interrupted"
	var refuseOnce atomic.Bool
	env.Restart(t, refusing(func(r *http.Request) bool {
		write := r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/deployments/"+workload(pkg).Name)
		return write && strings.HasPrefix(r.URL.Path, "/apis/apps/") && refuseOnce.CompareAndSwap(true, false)
	}), nil)
	op := install(t, chain(pkg, "1.0.0"))
	awaitCollector(t, pkg)
	d := workload(pkg)
	pod := podOf(t, d, "example.com/still-running")
	env.Edit(t, pod, func() { pod.OwnerReferences[0].BlockOwnerDeletion = new(true) })
	ownedBy(t, d, claim(pkg, "early"))

	refuseOnce.Store(true)
	require.NoError(t, env.Client.Delete(t.Context(), op))
	env.Await(t, pod, func() bool { return pod.DeletionTimestamp != nil })
	assert.False(t, refuseOnce.Load())
	late := ownedBy(t, d, claim(pkg, "late"))

	env.Edit(t, pod, func() { pod.Finalizers = nil })
	env.Gone(t, op)
	requireReleased(t, late)
}

func TestWorkloadThatIsWantedAgainIsNoLongerHeld(t *testing.T) {
	const pkg = "gc-reprieved"
	var refuse atomic.Bool
	env.Restart(t, refusing(func(r *http.Request) bool {
		return refuse.Load() && r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, "/deployments/"+workload(pkg).Name)
	}), nil)
	bundles := chain(pkg, "1.0.0", "2.0.0")
	bundles[1].Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) {
		csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Name = "renamed"
	}
	op := install(t, bundles)
	d := workload(pkg)
	ownedBy(t, d, claim(pkg, "data"))

	refuse.Store(true)
	defer refuse.Store(false)
	setVersion(t, op, "2.0.0")
	env.Await(t, d, func() bool { return len(d.Finalizers) > 0 })
	setVersion(t, op, "1.0.0")
	env.AwaitReady(t, op, "1.0.0")
	d = workload(pkg)
	require.True(t, env.Exists(t, d))
	assert.Empty(t, d.Finalizers)
}
