package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/printable"
)

var (
	operatorInfo = describe("operator_info",
		"What an Operator resolves to and what it has installed. Always 1.",
		"name", "package", "catalog", "resolved_version", "resolved_source", "installed_version", "installed_source")
	upgradePending = describe("operator_upgrade_pending",
		"1 while an Operator resolves to a bundle other than the one that it has installed.", "name")
	condition = describe("condition",
		"A condition that an object has now. Always 1.", "kind", "name", "type", "status", "reason")
	conditionLag = describe("condition_generation_lag",
		"How many generations a condition is behind its object's spec.", "kind", "name", "type")
	statusLag = describe("status_generation_lag",
		"How many generations of an object's spec the controller has not reported on.", "kind", "name")
	catalogPackages = describe("catalog_packages", "Packages that a Catalog serves.", "name")
	catalogBundles  = describe("catalog_bundles", "Bundles that a Catalog serves.", "name")
	catalogProblems = describe("catalog_problems", "Faults listed in a Catalog's status.", "name")
	catalogLoaded   = describe("catalog_loaded_timestamp_seconds",
		"When the content that a Catalog serves was first loaded.", "name")
	catalogPolled = describe("catalog_polled_timestamp_seconds",
		"When a Catalog's source last answered.", "name")
	certificateExpiry = describe("certificate_expiry_timestamp_seconds",
		"When a serving certificate of a BundleDeployment expires.", "name", "secret")

	gauges = []*prometheus.Desc{
		operatorInfo, upgradePending, condition, conditionLag, statusLag,
		catalogPackages, catalogBundles, catalogProblems, catalogLoaded, catalogPolled, certificateExpiry,
	}
)

// ownConditions bounds the series of an object, whatever conditions other writers add to it.
var ownConditions = []string{
	v1alpha1.ConditionResolved, v1alpha1.ConditionInstalled, v1alpha1.ConditionHealthy, v1alpha1.ConditionReady,
	v1alpha1.ConditionStalled, v1alpha1.ConditionUpgradeHeld, v1alpha1.ConditionDeprecated, v1alpha1.ConditionDrifted,
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("waybill_"+name, help, labels, nil)
}

// scrape turns objects into series.
type scrape chan<- prometheus.Metric

func (s scrape) operator(op *v1alpha1.Operator) {
	status := &op.Status
	s.gauge(operatorInfo, 1, op.Name, op.Spec.PackageName, status.ResolvedCatalog,
		status.ResolvedVersion, status.ResolvedBundleSource, status.InstalledVersion, status.InstalledBundleSource)

	var pending float64
	if status.InstalledBundleSource != "" && status.ResolvedBundleSource != "" &&
		(status.InstalledBundleSource != status.ResolvedBundleSource || status.InstalledVersion != status.ResolvedVersion) {
		pending = 1
	}
	s.gauge(upgradePending, pending, op.Name)
	s.status("Operator", op, status.ObservedGeneration, status.Conditions)
}

func (s scrape) bundleDeployment(bd *v1alpha1.BundleDeployment, certificates map[string]time.Time) {
	for secret, expiry := range certificates {
		s.gauge(certificateExpiry, float64(expiry.Unix()), bd.Name, secret)
	}
	// An Operator repeats the conditions of the one that it owns, and one fault should raise one alert.
	if owner := metav1.GetControllerOfNoCopy(bd); owner == nil || owner.Kind != "Operator" {
		s.status("BundleDeployment", bd, bd.Status.ObservedGeneration, bd.Status.Conditions)
	}
}

func (s scrape) catalog(c *v1alpha1.Catalog, polled time.Time) {
	s.gauge(catalogPackages, float64(c.Status.Packages), c.Name)
	s.gauge(catalogBundles, float64(c.Status.Bundles), c.Name)
	s.gauge(catalogProblems, float64(len(c.Status.Problems)), c.Name)
	if c.Status.LoadedAt != nil {
		s.gauge(catalogLoaded, float64(c.Status.LoadedAt.Unix()), c.Name)
	}
	if !polled.IsZero() {
		s.gauge(catalogPolled, float64(polled.Unix()), c.Name)
	}
	s.status("Catalog", c, c.Status.ObservedGeneration, c.Status.Conditions)
}

func (s scrape) status(kind string, obj metav1.Object, observed int64, conditions []metav1.Condition) {
	// Before the first reconcile the observed generation is -1, which is no further behind than 0.
	lag := func(observed int64) float64 { return float64(max(obj.GetGeneration()-max(observed, 0), 0)) }

	s.gauge(statusLag, lag(observed), kind, obj.GetName())
	for _, c := range conditions {
		if slices.Contains(ownConditions, c.Type) {
			s.gauge(condition, 1, kind, obj.GetName(), c.Type, string(c.Status), c.Reason)
			s.gauge(conditionLag, lag(c.ObservedGeneration), kind, obj.GetName(), c.Type)
		}
	}
}

func (s scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	// Status that an earlier release wrote may hold whatever a catalog gave it.
	for i, label := range labels {
		labels[i] = printable.Line(label)
	}
	metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s <- metric
}
