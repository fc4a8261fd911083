package integration

import (
	"slices"
	"testing"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

func needing(pkg, version, provider, versions string) fixture.Bundle {
	return fixture.Bundle{Package: pkg, Version: version, Requires: map[string]string{provider: versions}}
}

func operatorNamed(name string) *v1alpha1.Operator {
	return &v1alpha1.Operator{ObjectMeta: named(name)}
}

func TestDependencyComesFirstAndGoesLast(t *testing.T) {
	t.Parallel()
	base := chain("base", "1.0.0")
	base[0].State = controlplane.StateStuck
	env.Catalog(t, "app", append(base, needing("app", "1.0.0", "base", ">=1.0.0"), needing("app2", "1.0.0", "base", ">=1.0.0"))...)
	app, app2, provider := harness.NewOperator("app", ""), harness.NewOperator("app2", "", "app"), operatorNamed("base")
	env.Create(t, app, app2)

	awaitImage(t, "base", "1.0.0")
	assert.Contains(t, env.AwaitReason(t, app, "Ready", v1alpha1.ReasonWaitingForDependencies), "base 1.0.0")
	assert.False(t, env.Exists(t, childOf(app)))
	report(t, "base", controlplane.StateFailing)
	assert.Contains(t, env.AwaitReason(t, app, "Stalled", v1alpha1.ReasonDependencyFailed), "Operator base")
	report(t, "base", controlplane.StateReady)
	env.AwaitReady(t, app, "1.0.0")
	env.AwaitReady(t, app2, "1.0.0")
	require.True(t, env.Exists(t, provider))
	assert.Contains(t, provider.Labels, v1alpha1.DependencyLabel)
	assert.Equal(t, app.Spec.CatalogSelector, provider.Spec.CatalogSelector)

	env.Delete(t, app)
	require.True(t, env.Exists(t, provider))
	assert.Nil(t, provider.DeletionTimestamp)
	env.Delete(t, app2)
	env.Gone(t, provider)
	assert.True(t, env.Exists(t, widgetCRD("base")), "its data is kept")
}

func TestDependencyInheritsARefusalOfTenantRoles(t *testing.T) {
	t.Parallel()
	env.Catalog(t, "closed", append(chain("closed-base", "1.0.0"), needing("closed", "1.0.0", "closed-base", ">=1.0.0"))...)
	op := harness.NewOperator("closed", "")
	op.Spec.Install.TenantRoles = new(false)
	env.Create(t, op)
	env.AwaitReady(t, op, "1.0.0")

	dependency := &v1alpha1.BundleDeployment{ObjectMeta: named("closed-base")}
	require.True(t, env.Exists(t, dependency))
	assert.Equal(t, new(false), dependency.Spec.Install.TenantRoles)
}

func TestDependencyThatAPersonTookOverStays(t *testing.T) {
	t.Parallel()
	app := fixture.Bundle{Package: "keeper", Version: "1.0.0", Requires: map[string]string{"respecified": ">=1.0.0", "unlabelled": ">=1.0.0", "untouched": ">=1.0.0"}}
	op := install(t, slices.Concat([]fixture.Bundle{app}, chain("respecified", "1.0.0"), chain("unlabelled", "1.0.0"), chain("untouched", "1.0.0")))
	respecified, unlabelled := operatorNamed("respecified"), operatorNamed("unlabelled")
	setVersion(t, respecified, "1.x")
	env.Edit(t, unlabelled, func() { unlabelled.Labels = nil })

	env.Delete(t, op)
	env.Gone(t, operatorNamed("untouched"))
	for _, kept := range []*v1alpha1.Operator{respecified, unlabelled} {
		env.AwaitReady(t, kept, "1.0.0")
		env.Delete(t, kept)
	}
}

func TestRequireSaysWhatToInstall(t *testing.T) {
	t.Parallel()
	env.Catalog(t, "strict", append(chain("required", "1.0.0"), needing("strict", "1.0.0", "required", ">=1.0.0"))...)
	op := harness.NewOperator("strict", "")
	op.Spec.Install.Dependencies = v1alpha1.DependenciesRequire
	env.Create(t, op)
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonDependencyMissing), "required")
	assert.False(t, env.Exists(t, operatorNamed("required")))

	provider := harness.NewOperator("required", "", "strict")
	env.Create(t, provider)
	env.AwaitReady(t, op, "1.0.0")

	require.NoError(t, env.Client.Delete(t.Context(), provider))
	assert.Contains(t, env.AwaitReason(t, provider, "Ready", v1alpha1.ReasonRequiredByDependents), "strict")
	assert.True(t, env.Exists(t, workload("required")))
	env.Delete(t, op)
	env.Gone(t, provider)
}

func TestProviderIsHeldBackByItsDependent(t *testing.T) {
	t.Parallel()
	next := needing("picky", "2.0.0", "lib", ">=1.0.0")
	next.Replaces = "1.0.0"
	op := install(t, append([]fixture.Bundle{needing("picky", "1.0.0", "lib", "<2.0.0"), next}, chain("lib", "1.0.0", "1.1.0", "2.0.0")...))
	lib := operatorNamed("lib")
	env.AwaitReady(t, lib, "1.1.0")
	assert.Contains(t, env.AwaitReason(t, lib, "UpgradeHeld", v1alpha1.ReasonRequiredByDependents), "picky")
	assert.Equal(t, []string{"1.1.0"}, env.InstalledVersions(t, lib))

	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")
	env.AwaitReady(t, lib, "2.0.0")
}

func TestCycleInstallsAndUninstalls(t *testing.T) {
	t.Parallel()
	op := install(t, []fixture.Bundle{needing("hen", "1.0.0", "egg", ">=1.0.0"), needing("egg", "1.0.0", "hen", ">=1.0.0")})
	env.AwaitReady(t, operatorNamed("egg"), "1.0.0")
	env.Delete(t, op)
	env.Gone(t, operatorNamed("egg"))
}

func TestCycleOfTwoOperatorsAppliedTogether(t *testing.T) {
	t.Parallel()
	env.Catalog(t, "yin", needing("yin", "1.0.0", "yang", ">=1.0.0"), needing("yang", "1.0.0", "yin", ">=1.0.0"))
	yin, yang := harness.NewOperator("yin", ""), harness.NewOperator("yang", "", "yin")
	yin.Spec.Install.Dependencies, yang.Spec.Install.Dependencies = v1alpha1.DependenciesRequire, v1alpha1.DependenciesRequire
	env.Create(t, yin, yang)
	env.AwaitReady(t, yin, "1.0.0")
	env.AwaitReady(t, yang, "1.0.0")
	require.NoError(t, env.Client.Delete(t.Context(), yin))
	env.Delete(t, yang)
	env.Gone(t, yin)
}

func TestServedAPIMeetsARequirement(t *testing.T) {
	t.Parallel()
	env.Catalog(t, "consumer", fixture.Bundle{Package: "consumer", Version: "1.0.0", Edit: func(csv *operatorsv1alpha1.ClusterServiceVersion) {
		csv.Spec.CustomResourceDefinitions.Required = []operatorsv1alpha1.CRDDescription{{Name: "widgets.outside.example.com", Version: "v1", Kind: "Widget"}}
	}})
	op := harness.NewOperator("consumer", "")
	env.Create(t, op)
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonDependencyUnsatisfiable), "outside.example.com")

	env.Create(t, parse(t, crdFile("outside", "v1*: {}")))
	env.AwaitReady(t, op, "1.0.0")
	assert.Empty(t, op.Status.Dependencies)
}

func TestNewDependentDoesNotHoldUpADeletion(t *testing.T) {
	t.Parallel()
	old := install(t, append([]fixture.Bundle{needing("early", "1.0.0", "leaving", ">=1.0.0"), needing("newcomer", "1.0.0", "leaving", ">=1.0.0")}, chain("leaving", "1.0.0")...))
	provider, newcomer := operatorNamed("leaving"), harness.NewOperator("newcomer", "", "early")
	require.NoError(t, env.Client.Delete(t.Context(), provider))
	env.AwaitReason(t, provider, "Ready", v1alpha1.ReasonRequiredByDependents)
	env.Create(t, newcomer)
	env.AwaitReason(t, newcomer, "Ready", v1alpha1.ReasonWaitingForDependencies)

	env.Delete(t, old)
	env.AwaitReady(t, newcomer, "1.0.0")
	require.True(t, env.Exists(t, provider))
	assert.Nil(t, provider.DeletionTimestamp)
}

func TestDroppedDependencyGoesWhileALaterHopIsHeld(t *testing.T) {
	t.Parallel()
	bundles := chain("sheds", "1.0.0", "2.0.0", "3.0.0")
	bundles[0].Requires = map[string]string{"shed": ">=1.0.0"}
	op := install(t, slices.Concat(bundles, chain("shed", "1.0.0")))
	env.Edit(t, op, func() {
		op.Spec.Version, op.Spec.Upgrade.Approval, op.Spec.Upgrade.ApprovedVersion = "", v1alpha1.ApprovalManual, "2.0.0"
	})
	env.AwaitReady(t, op, "2.0.0")
	env.Gone(t, operatorNamed("shed"))
}
