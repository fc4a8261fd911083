package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/harness"
)

func TestOperatorNamesTheNamespaceInUse(t *testing.T) {
	t.Parallel()
	op := install(t, chain("in-use", "1.0.0"))
	before, after := childOf(op), childOf(op)
	require.True(t, env.Exists(t, before))
	for _, namespace := range []string{"in-use-system", ""} {
		env.Edit(t, op, func() { op.Spec.Install.Namespace = namespace })
		env.AwaitReady(t, op, "1.0.0")
	}
	require.True(t, env.Exists(t, after))
	assert.Equal(t, before.Generation, after.Generation)
	for _, state := range env.History(t, op) {
		if state.Generation > 1 {
			assert.Equal(t, v1alpha1.ReasonReady, harness.Condition(state.Status.Conditions, "Ready").Reason)
		}
	}
}
