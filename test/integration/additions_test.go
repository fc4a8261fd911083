package integration

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

func TestObjectThatIsCreatedAgainKeepsWhatOthersAdded(t *testing.T) {
	t.Parallel()
	bundles := chain("successor", "1.0.0", "2.0.0", "3.0.0")
	for i := range bundles[1:] {
		editDeployment(&bundles[i+1], func(spec *appsv1.DeploymentSpec) {
			spec.Selector.MatchLabels["n"], spec.Template.Labels["n"] = "two", "two"
		})
	}
	op := install(t, bundles, func(spec *v1alpha1.OperatorSpec) {
		spec.Install.IgnoreDrift = []v1alpha1.IgnoredFields{{Target: v1alpha1.PatchTarget{Kind: "Deployment"}, Paths: []string{"/spec/template/spec/containers/0/image"}}}
	})
	before := workload("successor")
	patchAs(t, "mesh", before, `[{"op":"add","path":"/spec/template/spec/containers/-","value":{"name":"proxy","image":"proxy"}},
		{"op":"add","path":"/metadata/labels/team","value":"a"},{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"theirs"}]`)
	patchAs(t, "scaler", before, `[{"op":"replace","path":"/spec/replicas","value":3}]`)

	// The second upgrade would remove what had not been given back.
	upgradeTo(t, op, "3.0.0")
	after := workload("successor")
	require.True(t, env.Exists(t, after))
	assert.NotEqual(t, before.UID, after.UID)
	assert.Equal(t, []string{"manager", "proxy"}, containerNames(after))
	assert.Equal(t, "theirs", imageOf(after))
	assert.Equal(t, "a", after.Labels["team"])
	assert.EqualValues(t, 3, *after.Spec.Replicas)
	assert.Contains(t, strings.Join(op.Status.Warnings, "\n"), "the container proxy, which mesh added")
}

func TestLoadBalancerThatAdmissionClassedIsNotCreatedAgain(t *testing.T) {
	t.Parallel()
	bundles := chain("classed", "1.0.0", "2.0.0")
	for i, kind := range []string{"", "type: LoadBalancer,"} {
		bundles[i].Extra["manifests/s.yaml"] = "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {" + kind + " ports: [{port: 80}]}}"
	}
	op, s := install(t, bundles), &corev1.Service{ObjectMeta: within("classed", "s")}
	// What a mutating webhook adds has no manager.
	patchAs(t, "admission", s, `[{"op":"replace","path":"/spec/type","value":"LoadBalancer"},{"op":"add","path":"/spec/loadBalancerClass","value":"example.com/lb"}]`)
	env.Edit(t, s, func() {
		s.ManagedFields = slices.DeleteFunc(s.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == "admission" })
	})
	uid := s.UID
	upgradeTo(t, op, "2.0.0")
	require.True(t, env.Exists(t, s))
	assert.Equal(t, uid, s.UID)
}

func TestAdditionsToOtherKinds(t *testing.T) {
	t.Parallel()
	const pkg, rbac = "kinds-added", "apiVersion: rbac.authorization.k8s.io/v1"
	bundles := chain(pkg, "1.0.0")
	for i, manifest := range []string{
		"{" + rbac + ", kind: Role, metadata: {name: a}}",
		"{" + rbac + ", kind: RoleBinding, metadata: {name: a}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: a}}",
		roleFile(pkg+"-own", "get"),
		"{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a}, spec: {minAvailable: 1}}",
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}, imagePullSecrets: []}",
		`{apiVersion: batch/v1, kind: CronJob, metadata: {name: a}, spec: {schedule: "@yearly",
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}}}}}`,
	} {
		bundles[0].Extra[fmt.Sprintf("manifests/o%d.yaml", i)] = manifest
	}
	op, meta := install(t, bundles), within(pkg, "a")
	role, binding, clusterRole := &rbacv1.Role{ObjectMeta: meta}, &rbacv1.RoleBinding{ObjectMeta: meta}, &rbacv1.ClusterRole{ObjectMeta: named(pkg + "-own")}
	budget, account := &policyv1.PodDisruptionBudget{ObjectMeta: meta}, &corev1.ServiceAccount{ObjectMeta: meta}

	patchAs(t, "other", account, `[{"op":"add","path":"/imagePullSecrets","value":[{"name":"theirs"}]}]`)
	patchAs(t, "other", &batchv1.CronJob{ObjectMeta: meta}, `[{"op":"add","path":"/spec/jobTemplate/spec/template/spec/containers/-","value":{"name":"proxy","image":"p"}}]`)
	patchAs(t, "other", role, `[{"op":"add","path":"/rules","value":[{"apiGroups":[""],"resources":["secrets"],"verbs":["get"]}]}]`)
	patchAs(t, "other", binding, `[{"op":"add","path":"/subjects","value":[{"kind":"User","name":"eve"}]}]`)
	patchAs(t, "other", clusterRole, `[{"op":"add","path":"/aggregationRule","value":{"clusterRoleSelectors":[{"matchLabels":{"a":"b"}}]}},{"op":"remove","path":"/rules"}]`)
	patchAs(t, "other", budget, `[{"op":"move","from":"/spec/minAvailable","path":"/spec/maxUnavailable"}]`)

	env.Await(t, role, func() bool { return len(role.Rules) == 0 })
	env.Await(t, binding, func() bool { return len(binding.Subjects) == 0 })
	env.Await(t, clusterRole, func() bool { return clusterRole.AggregationRule == nil && len(clusterRole.Rules) == 1 })
	env.Await(t, budget, func() bool { return budget.Spec.MinAvailable != nil })
	env.Await(t, op, func() bool { return contains(strings.Join(op.Status.Warnings, "\n"), "CronJob", "proxy") })
	require.True(t, env.Exists(t, account))
	assert.Len(t, account.ImagePullSecrets, 1)
}

func TestCRDIsCheckedWithWhatIsLeftToOthers(t *testing.T) {
	t.Parallel()
	const pkg = "schema-left"
	bundles := chain(pkg, "1.0.0")
	bundles[0].Extra[fixture.CRDPath] = crdFile(pkg, "v1*: "+sized)
	install(t, bundles, func(spec *v1alpha1.OperatorSpec) {
		spec.Install.IgnoreDrift = []v1alpha1.IgnoredFields{{Target: v1alpha1.PatchTarget{Kind: "CustomResourceDefinition"}, Paths: []string{"/spec/versions/0/schema"}}}
	})
	crd, theirs := widgetCRD(pkg), map[string]any{"theirs": "a"}
	patchAs(t, "other", crd, `[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/theirs","value":{"type":"string"}}]`)
	w := widget(pkg, "v1", "w", nil)
	env.Create(t, w)
	harness.Eventually(t, func(ctx context.Context) error { // The server takes a moment to serve the new schema.
		w.Object["spec"] = theirs
		if err := env.Client.Update(ctx, w); err != nil || fmt.Sprint(w.Object["spec"]) == fmt.Sprint(theirs) {
			return err
		}
		return fmt.Errorf("the spec is %v", w.Object["spec"])
	})

	patchAs(t, "other", crd, `[{"op":"add","path":"/spec/versions/0/deprecated","value":true}]`)
	env.Await(t, crd, func() bool { return !crd.Spec.Versions[0].Deprecated })
	requireSpec(t, w, theirs)
}

func TestSlowRepairOfACRDIsTold(t *testing.T) {
	const pkg = "slow-repair"
	var held atomic.Bool
	told, release := context.WithCancel(t.Context())
	defer release()
	env.Restart(t, refusing(func(r *http.Request) bool {
		if held.Load() && r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, widgetCRD(pkg).Name) {
			<-told.Done()
		}
		return false
	}), nil)
	op, crd := install(t, chain(pkg, "1.0.0")), widgetCRD(pkg)
	held.Store(true)
	patchAs(t, "other", crd, `[{"op":"add","path":"/spec/versions/0/deprecated","value":true}]`)
	awaitRepairs(t, op, "CustomResourceDefinition "+crd.Name+" was changed by other, and is restored once its resources have passed the check")
	release()
	env.Await(t, crd, func() bool { return !crd.Spec.Versions[0].Deprecated })
}
