package faults

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/test/harness"
)

// The list of Operators is read before the manager starts, and that of Secrets by its cache.
func TestControllerThatCannotReadIsAliveAndNotReady(t *testing.T) {
	for _, resource := range []string{"operators", "secrets"} {
		t.Run(resource, func(t *testing.T) {
			placeholder := httptest.NewServer(nil)
			placeholder.Close()
			await := func(path string, code int) {
				t.Helper()
				harness.Eventually(t, func(ctx context.Context) error {
					request, err := http.NewRequestWithContext(ctx, http.MethodGet, placeholder.URL+path, nil)
					if err != nil {
						return err
					}
					response, err := http.DefaultClient.Do(request)
					if err != nil {
						return err
					}
					defer response.Body.Close()
					if response.StatusCode != code {
						return fmt.Errorf("%s answers %s", path, response.Status)
					}
					return nil
				})
			}
			b := &brokenWatch{resource: resource, refusal: apiError{code: http.StatusForbidden, reason: metav1.StatusReasonForbidden}, lists: true, broken: true}
			env.Restart(t, harness.Controller{Transport: b.transport, Probes: placeholder.Listener.Addr().String()}, nil)
			t.Cleanup(func() { b.set(false) })
			await("/healthz", http.StatusOK)
			await("/readyz", http.StatusServiceUnavailable)

			b.set(false)
			await("/readyz", http.StatusOK)
		})
	}
}
