package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli"
	"github.com/waybill-dev/waybill/test/harness"
)

func patchOf(kind, name, text string) v1alpha1.Patch {
	return v1alpha1.Patch{Target: v1alpha1.PatchTarget{Kind: kind, Name: name}, Patch: text}
}

func withPatches(patches ...v1alpha1.Patch) func(*v1alpha1.OperatorSpec) {
	return func(spec *v1alpha1.OperatorSpec) { spec.Install.Patches = patches }
}

// planVersion returns what `waybill plan` prints for op at another version, and its exit code.
func planVersion(t *testing.T, op *v1alpha1.Operator, version string) (output string, code int) {
	t.Helper()
	proposed := &v1alpha1.Operator{ObjectMeta: named(op.Name), Spec: op.Spec}
	proposed.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Operator"))
	proposed.Spec.Version = version
	data, err := json.Marshal(proposed)
	require.NoError(t, err)
	var printed strings.Builder
	code = cli.Main([]string{"plan", "-f", "-", "-o", "json", "--kubeconfig", env.Kubeconfig}, strings.NewReader(string(data)), &printed, &printed)
	return printed.String(), code
}

func TestPatchWithATypoIsRefusedBeforeAnyWrite(t *testing.T) {
	t.Parallel()
	env.Catalog(t, "mistyped", chain("mistyped", "1.0.0")...)
	op := harness.NewOperator("mistyped", "")
	op.Spec.Install.Patches = []v1alpha1.Patch{patchOf("Deployment", "mistyepd", "spec: {replicas: 2}")}
	env.Create(t, op)
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonInvalidBundle),
		"install.patches[0] matches nothing: the bundle has no Deployment mistyepd, only mistyped")
	assert.False(t, env.Exists(t, widgetCRD("mistyped")))
	assert.False(t, env.Exists(t, &corev1.Namespace{ObjectMeta: named("mistyped-system")}))

	env.Edit(t, op, func() { op.Spec.Install.Patches[0].Optional = true })
	env.AwaitReady(t, op, "1.0.0")
	assert.Contains(t, op.Status.Warnings, "install.patches[0] matches nothing: the bundle has no Deployment mistyepd")
}

func TestUpgradeThatRenamesAPatchedOutBindingIsRefused(t *testing.T) {
	t.Parallel()
	bundles := chain("rebound", "1.0.0", "2.0.0")
	for i, name := range []string{"admin", "administrator"} {
		bundles[i].Extra["manifests/binding.yaml"] = "{kind: RoleBinding, metadata: {name: " + name + "}, roleRef: {kind: ClusterRole, name: admin}}"
	}
	renamed := &rbacv1.RoleBinding{ObjectMeta: within("rebound", "administrator")}
	op := install(t, bundles, withPatches(patchOf("RoleBinding", "admin", "$patch: delete")))

	setVersion(t, op, "2.0.0")
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonInvalidBundle), "no RoleBinding admin, only administrator")
	assert.False(t, env.Exists(t, renamed))
	awaitImage(t, "rebound", "1.0.0")

	env.Edit(t, op, func() {
		op.Spec.Install.Patches[0].Versions = "1.x"
		op.Spec.Install.Patches = append(op.Spec.Install.Patches, patchOf("RoleBinding", "administrator", "$patch: delete"))
		op.Spec.Install.Patches[1].Versions = ">=2"
	})
	env.AwaitReady(t, op, "2.0.0")
	assert.False(t, env.Exists(t, renamed))
}

func TestUpgradeThatChangesAPatchedImageIsRefused(t *testing.T) {
	t.Parallel()
	const hotfix = "registry.example/hotfix:1"
	for pkg, c := range map[string]struct{ patch, versions, image string }{
		"hotfix-merge": {"spec: {template: {spec: {containers: [{name: manager, image: '" + hotfix + "'}]}}}", "1.x", "registry.example/hotfix-merge:2.0.0"},
		"hotfix-json":  {"[{op: replace, path: /spec/template/spec/containers/0/image, value: '" + hotfix + "'}]", "1.x || 2.x", hotfix},
	} {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			op := install(t, chain(pkg, "1.0.0", "2.0.0"), withPatches(patchOf("Deployment", pkg, c.patch)))
			planned, code := planVersion(t, op, "2.0.0")
			assert.NotZero(t, code)

			setVersion(t, op, "2.0.0")
			refusal := "install.patches[0] sets the image at spec.template.spec.containers[manager].image of Deployment " + pkg
			assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonInvalidBundle), refusal)
			assert.Contains(t, planned, refusal)
			assert.Equal(t, "1.0.0", op.Status.InstalledVersion)

			d := workload(pkg)
			env.Delete(t, d)
			env.Await(t, d, func() bool { return imageOf(d) == hotfix })

			op.Spec.Install.Patches[0].Versions = c.versions
			planned, code = planVersion(t, op, "2.0.0")
			assert.Zero(t, code, planned)
			env.Edit(t, op, func() { op.Spec.Install.Patches[0].Versions = c.versions })
			env.AwaitReady(t, op, "2.0.0")
			require.True(t, env.Exists(t, d))
			assert.Equal(t, c.image, imageOf(d))
		})
	}
}

// requireUnsaid waits for the Event of op's stall, which has the message that is logged too, and looks for a value in all that was said.
func requireUnsaid(t *testing.T, op *v1alpha1.Operator, reason, value string) {
	t.Helper()
	var events corev1.EventList
	env.Await(t, op, func() bool {
		require.NoError(t, env.Client.List(t.Context(), &events, client.MatchingFields{"involvedObject.name": op.Name, "reason": reason}))
		return len(events.Items) > 0
	})
	child := childOf(op)
	require.True(t, env.Exists(t, child))
	said := []any{events, child.Status.Conditions, child.Status.Attempted, child.Status.Warnings}
	for _, past := range env.History(t, op) {
		said = append(said, past.Status)
	}
	data, err := json.Marshal(said)
	require.NoError(t, err)
	require.NotContains(t, string(data), value)
}

func TestBadPatchIsNotQuoted(t *testing.T) {
	t.Parallel()
	for pkg, c := range map[string]struct{ patch, place string }{
		"unsaid-alias": {"metadata:\n  annotations:\n    password: *hunter2", "install.patches[0]: not valid YAML: line 3"},
		"unsaid-merge": {"spec: {template: {spec: {containers: [{name: manager, env: [{value: hunter2}]}]}}}", "containers[0].env[0] needs a name"},
		"unsaid-json":  {"[{op: put, path: /a, value: hunter2}]", "operation 1 needs an op"},
	} {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			env.Catalog(t, pkg, chain(pkg, "1.0.0")...)
			op := harness.NewOperator(pkg, "")
			op.Spec.Install.Patches = []v1alpha1.Patch{patchOf("Deployment", "", c.patch)}
			env.Create(t, op)
			assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonInvalidBundle), c.place)
			requireUnsaid(t, op, v1alpha1.ReasonInvalidBundle, "hunter2")
		})
	}
}

func TestRejectionOfAPatchedObjectQuotesNoValue(t *testing.T) {
	t.Parallel()
	bad := patchOf("Deployment", "", "spec: {template: {spec: {hostname: 'hunter2!'}}}")
	env.Catalog(t, "unsaid-first", chain("unsaid-first", "1.0.0")...)
	first := harness.NewOperator("unsaid-first", "")
	withPatches(bad)(&first.Spec)
	env.Create(t, first)
	// A change is rejected in a dry run, and a first install as it is written.
	changed := install(t, chain("unsaid-changed", "1.0.0"))
	env.Edit(t, changed, func() { withPatches(bad)(&changed.Spec) })

	for _, op := range []*v1alpha1.Operator{first, changed} {
		assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonObjectRejected), `spec.template.spec.hostname: Invalid value: "<hidden>"`)
		requireUnsaid(t, op, v1alpha1.ReasonObjectRejected, "hunter2")
	}
}
