package integration

import (
	"testing"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/fixture"
)

func watchedBy(t *testing.T, pkg string) string {
	t.Helper()
	d := workload(pkg)
	require.True(t, env.Exists(t, d))
	return d.Spec.Template.Annotations["olm.targetNamespaces"]
}

// loseChild calls meanwhile when the controller has let op's BundleDeployment go, and returns when another has its place.
func loseChild(t *testing.T, op *v1alpha1.Operator, meanwhile func()) {
	t.Helper()
	child := childOf(op)
	env.Edit(t, child, func() { child.Finalizers = append(child.Finalizers, "example.com/wait") })
	lost := child.UID
	require.NoError(t, env.Client.Delete(t.Context(), child))
	env.Await(t, child, func() bool { return len(child.Finalizers) == 1 })
	meanwhile()
	env.Edit(t, child, func() { child.Finalizers = nil })
	env.Await(t, child, func() bool { return child.UID != lost && child.Status.Installed != nil })
}

func TestScopeDoesNotWidenByItself(t *testing.T) {
	t.Parallel()
	const pkg = "homebound"
	bundles := chain(pkg, "1.0.0", "2.0.0", "3.0.0", "4.0.0")
	bundles[0].Edit = fixture.Supporting(operatorsv1alpha1.InstallModeTypeOwnNamespace)
	bundles[3].Edit = fixture.Supporting(operatorsv1alpha1.InstallModeTypeAllNamespaces)
	op := install(t, bundles)
	requireAtHome := func(version string) {
		t.Helper()
		env.AwaitReady(t, op, version)
		require.Equal(t, pkg+"-system", watchedBy(t, pkg))
		require.Len(t, tenantRolesOf(t, pkg), 3)
	}
	planned, _ := planVersion(t, op, "3.0.0")
	assert.NotContains(t, planned, "permissionsGained")
	setVersion(t, op, "2.0.0")
	requireAtHome("2.0.0")
	loseChild(t, op, func() {})
	requireAtHome("2.0.0")
	setVersion(t, op, "3.0.0")
	requireAtHome("3.0.0")
	loseChild(t, op, func() { deleteStored(t, pkg) })
	requireAtHome("3.0.0")

	setVersion(t, op, "4.0.0")
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonInvalidBundle), "roll out the installed version with watchNamespaces: [homebound-system]")
	env.Edit(t, op, func() { op.Spec.Version, op.Spec.Install.WatchNamespaces = "3.0.0", []string{pkg + "-system"} })
	requireAtHome("3.0.0")
	env.Edit(t, op, func() { op.Spec.Version, op.Spec.Install.WatchNamespaces = "4.0.0", nil })
	env.AwaitReady(t, op, "4.0.0")
	assert.Empty(t, watchedBy(t, pkg))
}

func TestScopeDoesNotNarrowByItself(t *testing.T) {
	t.Parallel()
	const pkg = "far-sighted"
	bundles := chain(pkg, "1.0.0", "2.0.0")
	bundles[1].Edit = fixture.Supporting(operatorsv1alpha1.InstallModeTypeOwnNamespace)
	op := install(t, bundles)
	setVersion(t, op, "2.0.0")
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonInvalidBundle), "set watchNamespaces to [far-sighted-system]")
	assert.Empty(t, watchedBy(t, pkg))

	env.Edit(t, op, func() { op.Spec.Install.WatchNamespaces = []string{pkg + "-system"} })
	env.AwaitReady(t, op, "2.0.0")
	assert.Equal(t, pkg+"-system", watchedBy(t, pkg))
}
