// Package metrics reports Operators, Catalogs, rollouts and certificates to Prometheus.
//
// Series about an object are derived from that object at each scrape, so they
// cannot disagree with its status or outlive it.
package metrics

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// The outcomes that Rollout takes.
const (
	Succeeded  = "succeeded"
	Failed     = "failed"
	Refused    = "refused"
	RolledBack = "rolled_back"
)

// listTimeout bounds a scrape that arrives before the cache has filled.
const listTimeout = 5 * time.Second

// Metrics is a prometheus.Collector. Only the leader should register it, or
// every series is reported once a replica. It is safe for concurrent use.
type Metrics struct {
	reader   client.Reader
	rollouts *prometheus.HistogramVec

	mu           sync.Mutex
	certificates map[string]map[string]time.Time // by BundleDeployment, then Secret
	polled       map[string]time.Time            // by Catalog
}

// New returns a collector that lists the three kinds from reader, which should be a cache.
func New(reader client.Reader) *Metrics {
	rollouts := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "waybill_rollout_duration_seconds",
		Help:    "Time from the start of a rollout to its outcome.",
		Buckets: []float64{0.1, 0.5, 1, 5, 15, 30, 60, 120, 300, 600, 1800},
	}, []string{"outcome"})
	// increase() misses the first failure unless its series was there, at zero, before.
	for _, outcome := range []string{Succeeded, Failed, Refused, RolledBack} {
		rollouts.WithLabelValues(outcome)
	}
	return &Metrics{
		reader:       reader,
		rollouts:     rollouts,
		certificates: map[string]map[string]time.Time{},
		polled:       map[string]time.Time{},
	}
}

// Rollout records that a rollout ended after d, as Succeeded, Failed, Refused or RolledBack.
func (m *Metrics) Rollout(outcome string, d time.Duration) {
	m.rollouts.WithLabelValues(outcome).Observe(d.Seconds())
}

// SetCertificates replaces what is known of a BundleDeployment's serving
// certificates: when each expires, by Secret name. An empty map forgets them.
func (m *Metrics) SetCertificates(bundleDeployment string, expiry map[string]time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(expiry) == 0 {
		delete(m.certificates, bundleDeployment)
		return
	}
	m.certificates[bundleDeployment] = maps.Clone(expiry)
}

// CatalogPolled records when a Catalog's source last answered. The zero time forgets the Catalog.
func (m *Metrics) CatalogPolled(name string, at time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if at.IsZero() {
		delete(m.polled, name)
		return
	}
	m.polled[name] = at
}

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(out chan<- *prometheus.Desc) {
	m.rollouts.Describe(out)
	for _, desc := range gauges {
		out <- desc
	}
}

// Collect implements prometheus.Collector. If the objects cannot be listed the
// scrape fails, since a scrape without them would look as if all were well.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	m.rollouts.Collect(out)

	ctx, cancel := context.WithTimeout(context.Background(), listTimeout)
	defer cancel()
	var (
		operators         v1alpha1.OperatorList
		bundleDeployments v1alpha1.BundleDeploymentList
		catalogs          v1alpha1.CatalogList
	)
	for _, list := range []client.ObjectList{&operators, &bundleDeployments, &catalogs} {
		if err := m.reader.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			out <- prometheus.NewInvalidMetric(condition, fmt.Errorf("listing %T: %w", list, err))
			return
		}
	}

	m.mu.Lock()
	certificates, polled := maps.Clone(m.certificates), maps.Clone(m.polled)
	m.mu.Unlock()

	s := scrape(out)
	for i := range operators.Items {
		s.operator(&operators.Items[i])
	}
	for i := range bundleDeployments.Items {
		s.bundleDeployment(&bundleDeployments.Items[i], certificates[bundleDeployments.Items[i].Name])
	}
	for i := range catalogs.Items {
		s.catalog(&catalogs.Items[i], polled[catalogs.Items[i].Name])
	}
}
