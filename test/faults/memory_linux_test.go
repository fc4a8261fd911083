package faults

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/harness"
)

// hugeBundle has just under a million values. The API server rejects the first object to be
// applied, so that it is parsed, checked and stored in full, and its rollout then stays stuck.
func hugeBundle() string {
	var text strings.Builder
	for i := range 66 {
		fmt.Fprintf(&text, "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: c%d}\ndata:\n", i)
		for key := range 15_000 {
			fmt.Fprintf(&text, "  k%d: v\n", key)
		}
	}
	return text.String() + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: huge}, spec: {finalizers: [not valid]}}\n"
}

func TestSixHugeBundlesTakeAtMostTwiceTheMemoryOfOne(t *testing.T) {
	text := hugeBundle()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }))
	t.Cleanup(server.Close)
	run := useBinary(t, func(next http.RoundTripper) http.RoundTripper { return next })

	peakWith := func(count int) uint64 {
		var deployments []*v1alpha1.BundleDeployment
		for i := range count {
			d := &v1alpha1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("huge-%d-of-%d", i, count)}}
			d.Spec.Source.HTTP = &v1alpha1.HTTPSource{URL: server.URL}
			env.Create(t, d)
			deployments = append(deployments, d)
		}
		controller := run()
		defer controller.Kill()
		proc, err := procfs.NewProc(controller.PID())
		require.NoError(t, err)
		// They take turns, so the wait begins anew with each write of one's status, and each second of the controller's work.
		for stuck, seen := 0, ""; stuck < count; {
			harness.Eventually(t, func(ctx context.Context) error {
				stat, err := proc.Stat()
				if err != nil {
					return err
				}
				versions := fmt.Sprint(int(stat.CPUTime()))
				stuck = 0
				for _, d := range deployments {
					if err := env.Client.Get(ctx, client.ObjectKeyFromObject(d), d); err != nil {
						return err
					}
					versions += " " + d.ResourceVersion
					if strings.Contains(harness.Condition(d.Status.Conditions, v1alpha1.ConditionReady).Message, "rejects Namespace huge") {
						stuck++
					}
				}
				if versions == seen {
					return fmt.Errorf("%d of %d rollouts are stuck, and nothing moves", stuck, count)
				}
				seen = versions
				return nil
			})
		}
		status, err := proc.NewStatus()
		require.NoError(t, err)
		for _, d := range deployments {
			env.Delete(t, d)
			env.Gone(t, d)
		}
		return status.VmHWM >> 20
	}
	one, six := peakWith(1), peakWith(6)
	t.Logf("peak memory: %d MiB with one, %d MiB with six", one, six)
	assert.LessOrEqual(t, six, 2*one)
}
