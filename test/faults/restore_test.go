package faults

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

func TestEtcdIsRestored(t *testing.T) {
	for name, c := range map[string]struct{ leaderElect, restartAtOnce bool }{
		"with a lease":               {leaderElect: true},
		"with no lease":              {},
		"and the API server with it": {restartAtOnce: true},
	} {
		t.Run(name, func(t *testing.T) {
			// A restore takes status back, so the contract is not checked.
			e, err := harness.Start(t.Context())
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, e.Stop()) })
			requests := runCounting(t, e, c.leaderElect)

			e.Catalog(t, "restored", fixture.Bundle{Package: "restored", Version: "1.0.0"}, fixture.Bundle{Package: "restored", Version: "2.0.0", Replaces: "1.0.0"})
			op := harness.NewOperator("restored", "1.0.0")
			e.Create(t, op)
			e.AwaitReady(t, op, "1.0.0")
			snapshot, err := e.SnapshotEtcd(t.Context())
			require.NoError(t, err)

			if c.leaderElect {
				awaitRenewal(t, e)
			}
			// These put the watches far ahead of the snapshot.
			for range 300 {
				require.NoError(t, e.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "filler-"}}))
			}
			e.Edit(t, op, func() { op.Spec.Version = "2.0.0" })
			e.AwaitReady(t, op, "2.0.0")

			starts, checks := requests.starts.Load(), requests.checks.Load()
			require.NoError(t, e.RestoreEtcd(t.Context(), snapshot))
			if c.restartAtOnce {
				require.NoError(t, e.RestartAPIServer(t.Context()))
			}
			harness.Eventually(t, func(context.Context) error {
				if requests.starts.Load() == starts {
					return errors.New("the controller has not started afresh")
				}
				return nil
			})
			if !c.restartAtOnce {
				harness.Eventually(t, func(context.Context) error {
					if requests.checks.Load() < checks+3 {
						return errors.New("the controller is not waiting for the API server's restart")
					}
					return nil
				})
				require.NoError(t, e.RestartAPIServer(t.Context()))
			}

			account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "restored-system", Name: "restored"}}
			e.Delete(t, account)
			e.Await(t, account, func() bool { return true })
			e.Edit(t, op, func() { op.Spec.Version = "<2.0.0" })
			e.AwaitReady(t, op, "1.0.0")
			d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "restored-system", Name: "restored"}}
			require.True(t, e.Exists(t, d))
			assert.EqualValues(t, 1, d.Generation, "the upgrade that the restore undid must not be written again")
		})
	}
}

// startRequests counts a controller's starts, by its look for Waybill's CRDs, and its checks of the watch cache of Operators.
type startRequests struct{ starts, checks atomic.Int64 }

// runCounting runs a controller until the test ends.
func runCounting(t *testing.T, e *harness.Env, leaderElect bool) *startRequests {
	t.Helper()
	var requests startRequests
	config := rest.CopyConfig(e.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, v1alpha1.GroupVersion.String()) {
				requests.starts.Add(1)
			}
			if strings.HasSuffix(r.URL.Path, "/operators") && r.URL.RawQuery == "resourceVersion=0" {
				requests.checks.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	ended := make(chan error, 1)
	go func() {
		ended <- controllers.Run(t.Context(), config, controllers.Options{Namespace: harness.Namespace, LeaderElect: leaderElect})
	}()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	return &requests
}

// awaitRenewal makes a snapshot older than the lease, as any is that took time to store and to restore.
func awaitRenewal(t *testing.T, e *harness.Env) {
	t.Helper()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: harness.Namespace, Name: "waybill"}}
	require.True(t, e.Exists(t, lease))
	before := lease.ResourceVersion
	e.Await(t, lease, func() bool { return lease.ResourceVersion != before })
}
