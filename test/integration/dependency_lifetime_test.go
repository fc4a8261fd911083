package integration

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

func TestUnneededDependencyRunsWhileItHasResources(t *testing.T) {
	t.Parallel()
	bundles := chain("outgrows", "1.0.0", "2.0.0")
	bundles[0].Requires = map[string]string{"outgrown": ">=1.0.0"}
	provider := needing("outgrown", "1.0.0", "outgrown-base", ">=1.0.0")
	provider.Extra = map[string]string{"manifests/sample.yaml": "{apiVersion: outgrown.example.com/v1, kind: Widget, metadata: {name: sample}}"}
	op := install(t, slices.Concat(bundles, []fixture.Bundle{provider}, chain("outgrown-base", "1.0.0")))
	w := widget("outgrown", "v1", "w", nil)
	env.Create(t, w)

	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")
	unneeded := []*v1alpha1.Operator{operatorNamed("outgrown"), operatorNamed("outgrown-base")}
	for _, dependency := range unneeded {
		awaitWarning(t, dependency, "nothing needs", widgetCRD("outgrown").Name)
		env.AwaitReady(t, dependency, "1.0.0")
	}

	env.Delete(t, w)
	for _, dependency := range unneeded {
		env.Gone(t, dependency)
	}
}

func TestDependencyOfAFailedHopStaysWhileItsWorkloadsDo(t *testing.T) {
	t.Parallel()
	const pkg = "regrets"
	bundles := chain(pkg, "1.0.0", "2.0.0")
	bundles[0].Extra[fixture.CRDPath] = crdFile(pkg, "v1*: "+sized)
	bundles[1].Requires, bundles[1].State = map[string]string{"brought": ">=1.0.0"}, controlplane.StateFailing
	op := install(t, append(bundles, chain("brought", "1.0.0")...))
	setVersion(t, op, "2.0.0")
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonWorkloadFailed)
	w := widget(pkg, "v1", "w", map[string]any{"colour": "red"})
	env.Create(t, w)
	requireSpec(t, w, map[string]any{"colour": "red"})

	setVersion(t, op, "1.0.0")
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonUnsafeCRDChange)
	require.Len(t, op.Status.Dependencies, 1)
	env.AwaitReady(t, operatorNamed("brought"), "1.0.0")

	env.Delete(t, w)
	env.AwaitReady(t, op, "1.0.0")
	env.Gone(t, operatorNamed("brought"))
}

func TestLimitedAccountBringsNoDependency(t *testing.T) {
	t.Parallel()
	const pkg = "confined"
	account := &corev1.ServiceAccount{ObjectMeta: within(pkg, "installer")}
	env.Create(t, &corev1.Namespace{ObjectMeta: named(account.Namespace)}, account, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named("confined-installer"),
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: account.Namespace, Name: account.Name}},
	})
	bundles := chain(pkg, "1.0.0", "2.0.0")
	bundles[1].Requires = map[string]string{"accomplice": ">=1.0.0"}
	op := install(t, append(bundles, chain("accomplice", "1.0.0")...), func(spec *v1alpha1.OperatorSpec) { spec.Install.ServiceAccountName = account.Name })

	setVersion(t, op, "")
	asked := env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonDependencyMissing)
	assert.True(t, contains(asked, "accomplice", "serviceAccountName"), asked)
	assert.False(t, env.Exists(t, operatorNamed("accomplice")))

	env.Create(t, harness.NewOperator("accomplice", "", pkg))
	env.AwaitReady(t, op, "2.0.0")
}

func TestDependencyIsInstalledFromItsDependentsCatalog(t *testing.T) {
	t.Parallel()
	env.Catalog(t, "kin-a", chain("kin-base", "1.0.0")...)
	env.Catalog(t, "kin-b", append(chain("kin-base", "1.0.0"), needing("kin", "1.0.0", "kin-base", ">=1.0.0"))...)
	op, provider := harness.NewOperator("kin", "", "kin-a", "kin-b"), operatorNamed("kin-base")
	env.Create(t, op)
	env.AwaitReady(t, op, "1.0.0")
	env.AwaitReady(t, provider, "1.0.0")
	assert.Equal(t, "kin-b", provider.Status.InstalledCatalog)
}
