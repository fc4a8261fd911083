package integration

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/harness"
)

func TestOperatorAdoptsWhatItOrphaned(t *testing.T) {
	t.Parallel()
	if err := env.StartControllerManager(t.Context()); errors.Is(err, controlplane.ErrNoControllerManager) {
		t.Skip(err)
	} else {
		require.NoError(t, err)
	}
	op := install(t, chain("readopted", "1.0.0", "2.0.0"))
	before, after := childOf(op), childOf(op)
	require.True(t, env.Exists(t, before))
	d := awaitImage(t, "readopted", "1.0.0")
	require.NoError(t, env.Client.Delete(t.Context(), op, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	env.Gone(t, op)

	stranger := harness.NewOperator("stranger", "")
	stranger.Name = op.Name
	env.Create(t, stranger)
	env.AwaitReason(t, stranger, "Stalled", v1alpha1.ReasonBundleDeploymentTaken)
	env.Delete(t, stranger)

	op = harness.NewOperator("readopted", "1.0.0")
	env.Create(t, op)
	env.AwaitReady(t, op, "1.0.0")
	require.True(t, env.Exists(t, after))
	assert.Equal(t, before.UID, after.UID)
	assert.True(t, metav1.IsControlledBy(after, op))
	assert.Equal(t, d.Generation, awaitImage(t, "readopted", "1.0.0").Generation)

	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")
	env.Delete(t, op)
	assert.False(t, env.Exists(t, workload("readopted")))
}

func TestAdoptionThatFailsIsReported(t *testing.T) {
	op := install(t, chain("unadopted", "1.0.0"))
	var failing atomic.Bool
	failing.Store(true)
	failPatches := func(next http.RoundTripper) http.RoundTripper {
		return promhttp.RoundTripperFunc(func(r *http.Request) (*http.Response, error) {
			if failing.Load() && r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/bundledeployments/unadopted") {
				return nil, errors.New("no answer")
			}
			return next.RoundTrip(r)
		})
	}
	env.Restart(t, harness.Controller{Transport: failPatches}, func() {
		child := childOf(op)
		env.Edit(t, child, func() { child.OwnerReferences = nil })
		env.Edit(t, op, func() { op.Finalizers = nil })
		env.Delete(t, op)
	})
	op = harness.NewOperator("unadopted", "1.0.0")
	env.Create(t, op)
	assert.Contains(t, env.AwaitReason(t, op, "Ready", v1alpha1.ReasonAPIError), "adopting BundleDeployment unadopted")

	failing.Store(false)
	env.AwaitReady(t, op, "1.0.0")
}
