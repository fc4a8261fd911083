package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/harness"
)

// requireAlwaysSince checks every state that op was stored in after the given one.
func requireAlwaysSince(t *testing.T, op *v1alpha1.Operator, resourceVersion, conditionType string) {
	t.Helper()
	var reached bool
	for _, past := range env.History(t, op) {
		reached = reached || past.ResourceVersion == resourceVersion
		require.True(t, !reached || message(past, conditionType) != "", "%s lapsed: %s", conditionType, harness.Describe(past))
	}
	require.True(t, reached)
}

func TestMissingChannelOutlivesItsCatalog(t *testing.T) {
	t.Parallel()
	for _, pkg := range []string{"channel-edited", "channel-dropped"} {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			bundles := chain(pkg, "1.0.0")
			env.Catalog(t, pkg, bundles...)
			env.Catalog(t, pkg+"-other", chain(pkg+"-other", "1.0.0")...)
			op := harness.NewOperator(pkg, "", pkg, pkg+"-other")
			op.Spec.Channel = "stable"
			env.Create(t, op)
			env.AwaitReady(t, op, "1.0.0")
			if pkg == "channel-edited" {
				env.Edit(t, op, func() { op.Spec.Channel = "fast" })
			} else {
				bundles[0].Channels = []string{"fast"}
				env.Publish(t, pkg, bundles...)
			}
			env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonChannelNotFound)
			failed := op.ResourceVersion

			env.Delete(t, &v1alpha1.Catalog{ObjectMeta: named(pkg)})
			env.AwaitReason(t, op, "Resolved", v1alpha1.ReasonCatalogUnavailable)
			setVersion(t, op, "1.x")
			env.AwaitReason(t, op, "Ready", v1alpha1.ReasonChannelNotFound)
			requireAlwaysSince(t, op, failed, "Stalled")

			bundles[0].Channels = []string{"stable", "fast"}
			env.Catalog(t, pkg, bundles...)
			env.AwaitReady(t, op, "1.0.0")
		})
	}
}

func TestFailedDependencyOutlivesTheCatalog(t *testing.T) {
	t.Parallel()
	bundles := append(chain("needy", "1.0.0", "2.0.0"), chain("needy-base", "1.0.0")...)
	bundles[1].Requires, bundles[2].State = map[string]string{"needy-base": "1.0.0"}, controlplane.StateFailing
	op := install(t, bundles[:1], unpinned)
	env.Publish(t, "needy", bundles...)
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonDependencyFailed)
	failed := op.ResourceVersion

	env.Delete(t, &v1alpha1.Catalog{ObjectMeta: named("needy")})
	env.AwaitReason(t, op, "Resolved", v1alpha1.ReasonCatalogUnavailable)
	requireAlwaysSince(t, op, failed, "Stalled")
}

func TestHoldStaysWhileResolutionFails(t *testing.T) {
	op := install(t, chain("stays-held", "1.0.0", "2.0.0"), unpinned, func(spec *v1alpha1.OperatorSpec) { spec.Upgrade.ApprovedVersion = "1.0.0" })
	env.AwaitReason(t, op, "UpgradeHeld", v1alpha1.ReasonApprovalRequired)
	held := op.ResourceVersion

	undo := env.InterceptRegistry(t, registryDown)
	env.Restart(t, harness.Controller{}, func() {
		env.EditStatus(t, op, func() { op.Status.Decision = nil }) // The first release wrote none.
	})
	env.AwaitReason(t, op, "Resolved", v1alpha1.ReasonCatalogUnavailable)
	env.AwaitRow(t, op, "Unknown@1 2.0.0 | True@1 1.0.0 | True | - | Current")
	undo()

	setVersion(t, op, "9.x")
	env.AwaitReason(t, op, "Resolved", v1alpha1.ReasonVersionNotFound)
	assert.Contains(t, message(op, "UpgradeHeld"), "2.0.0 waits for approval")
	requireAlwaysSince(t, op, held, "UpgradeHeld")
}
