package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

func TestReconcilesGrowLinearlyWithAChainOfDependencies(t *testing.T) {
	env := harness.New(t) // Other tests' Operators would be counted too.
	env.RunController(harness.Controller{})
	reconciles := func(length int) float64 {
		name := func(i int) string { return fmt.Sprintf("link%d-%d", length, i) }
		bundles := []fixture.Bundle{{Package: name(0), Version: "1.0.0", NoCRD: true}}
		for i := 1; i < length; i++ {
			b := needing(name(i), "1.0.0", name(i-1), ">=1.0.0")
			b.NoCRD = true
			bundles = append(bundles, b)
		}
		env.Catalog(t, name(length-1), bundles...)
		before := operatorReconciles(t)
		op := harness.NewOperator(name(length-1), "")
		env.Create(t, op)
		for i := range length {
			env.AwaitReady(t, operatorNamed(name(i)), "1.0.0")
		}
		return operatorReconciles(t) - before
	}
	env.Create(t, harness.NewOperator("first", ""))
	env.AwaitReason(t, operatorNamed("first"), "Resolved", v1alpha1.ReasonCatalogUnavailable)
	env.Delete(t, operatorNamed("first")) // The counter exists now.
	short, long := reconciles(5), reconciles(50)
	t.Logf("%.0f reconciles for 5, %.0f for 50", short, long)
	require.NotZero(t, short)
	assert.LessOrEqual(t, long, 20*short)
}
