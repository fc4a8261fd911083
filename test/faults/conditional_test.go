package faults

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

func TestUpgradeGetsPastAWriterThatIsAlwaysQuicker(t *testing.T) {
	env.Catalog(t, "busy", fixture.Bundle{Package: "busy", Version: "1.0.0"}, fixture.Bundle{Package: "busy", Version: "2.0.0", Replaces: "1.0.0"})
	op := harness.NewOperator("busy", "1.0.0")
	env.Create(t, op)
	env.AwaitReady(t, op, "1.0.0")

	var writes atomic.Int64
	env.Restart(t, harness.Controller{Transport: func(next http.RoundTripper) http.RoundTripper {
		return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if isWrite(r) && strings.HasSuffix(r.URL.Path, "/deployments/busy") {
				d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "busy-system", Name: "busy"}}
				patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"heartbeat":"%d"}}}`, writes.Add(1))
				if err := env.Client.Patch(r.Context(), d, client.RawPatch(types.MergePatchType, patch)); err != nil {
					return nil, err
				}
			}
			return next.RoundTrip(r)
		})
	}}, nil)
	env.Edit(t, op, func() { op.Spec.Version = "2.0.0" })
	env.AwaitReady(t, op, "2.0.0")
	assert.Greater(t, writes.Load(), int64(1), "the first apply should have met a conflict")
}
