package metrics

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli/cluster"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/staged"
)

// The real controller's series are tested by test/cli. These are the cases that it cannot be made to show.
func TestSeries(t *testing.T) {
	plane, err := controlplane.Start(t.Context(), controlplane.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	c, err := cluster.New(plane.Config)
	require.NoError(t, err)
	require.NoError(t, staged.Apply(t.Context(), c, `
kind: Catalog
metadata: {name: unseen}
spec: {source: {configMaps: [{name: none}]}}
---
kind: BundleDeployment
metadata: {name: alone}
spec: {source: {configMaps: [{name: none}]}}
status:
  observedGeneration: 1
  conditions:
  - {type: Ready, status: "True", observedGeneration: 1, reason: Ready, message: ""}
  - {type: Foreign, status: "True", reason: Unbounded, message: ""}`))

	m := New(c)
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(m))
	m.SetCertificates("alone", map[string]time.Time{"tls": time.Unix(100, 0)})
	m.CatalogPolled("unseen", time.Unix(200, 0))
	assert.Equal(t, []string{
		"waybill_catalog_bundles unseen = 0",
		"waybill_catalog_packages unseen = 0",
		"waybill_catalog_polled_timestamp_seconds unseen = 200",
		"waybill_catalog_problems unseen = 0",
		"waybill_certificate_expiry_timestamp_seconds alone tls = 100",
		"waybill_condition BundleDeployment alone Ready True Ready = 1",
		"waybill_condition_generation_lag BundleDeployment alone Ready = 0",
		"waybill_status_generation_lag BundleDeployment alone = 0",
		"waybill_status_generation_lag Catalog unseen = 1",
	}, gather(t, registry))

	// What the controller said of an object goes with it, even if the controller never takes it back.
	require.NoError(t, c.DeleteAllOf(t.Context(), &v1alpha1.Catalog{}))
	require.NoError(t, c.DeleteAllOf(t.Context(), &v1alpha1.BundleDeployment{}))
	assert.Empty(t, gather(t, registry))

	require.NoError(t, staged.Apply(t.Context(), c, `
kind: Operator
metadata: {name: old}
spec: {packageName: old}
status: {installedVersion: 1.0.0, installedBundleSource: "a\e[2J\nb"}`))
	assert.Contains(t, strings.Join(gather(t, registry), "\n"), " a\uFFFD[2J b 1.0.0 old ")
}

func gather(t *testing.T, registry *prometheus.Registry) (gauges []string) {
	families, err := registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			words := []string{family.GetName()}
			for _, label := range metric.GetLabel() {
				words = append(words, label.GetValue())
			}
			if metric.GetGauge() != nil {
				gauges = append(gauges, fmt.Sprintf("%s = %v", strings.Join(words, " "), metric.GetGauge().GetValue()))
			}
		}
	}
	return gauges
}
