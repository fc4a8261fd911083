package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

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

func TestBundleDeploymentNamesTheNamespaceInUse(t *testing.T) {
	t.Parallel()
	bd := &v1alpha1.BundleDeployment{ObjectMeta: named("alone-in-use")}
	bd.Spec.Source.Image = &v1alpha1.ImageSource{Ref: env.Publish(t, bd.Name, chain(bd.Name, "1.0.0")...).Bundles[0].Image}
	env.Create(t, bd)
	env.AwaitReason(t, bd, "Ready", v1alpha1.ReasonReady)
	installed := bd.Status.Installed.DeepCopy()
	for _, namespace := range []string{installed.Namespace, ""} {
		moved := bd.DeepCopy()
		moved.Spec.Install.Namespace = "elsewhere"
		require.ErrorContains(t, env.Client.Patch(t.Context(), moved, client.MergeFrom(bd)), "namespace is immutable")

		env.Edit(t, bd, func() { bd.Spec.Install.Namespace = namespace })
		env.AwaitReason(t, bd, "Ready", v1alpha1.ReasonReady)
		assert.Equal(t, installed, bd.Status.Installed)
	}
}
