package report

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/printable"
)

// Operator is the report on one. Fields that come from its status keep their names.
type Operator struct {
	Summary `json:",inline"`

	Package string `json:"package"`
	// Version and Channel are what the spec asks for.
	Version string `json:"version,omitempty"`
	Channel string `json:"channel,omitempty"`
	Paused  bool   `json:"paused,omitempty"`
	// IsDependency is set when the Operator was created for another one's sake.
	IsDependency bool `json:"isDependency,omitempty"`
	// Deprecation is the vendor's message.
	Deprecation string `json:"deprecation,omitempty"`

	InstalledVersion      string `json:"installedVersion"`
	InstalledBundleSource string `json:"installedBundleSource"`
	InstalledDigest       string `json:"installedDigest,omitempty"`
	InstalledCatalog      string `json:"installedCatalog,omitempty"`
	ResolvedVersion       string `json:"resolvedVersion"`
	ResolvedBundleSource  string `json:"resolvedBundleSource"`
	ResolvedCatalog       string `json:"resolvedCatalog,omitempty"`

	UpgradePath  []string              `json:"upgradePath,omitempty"`
	Dependencies []v1alpha1.Dependency `json:"dependencies,omitempty"`
	Warnings     []string              `json:"warnings,omitempty"`

	// Namespace and Unhealthy come from the BundleDeployment.
	Namespace string                     `json:"namespace,omitempty"`
	Unhealthy []v1alpha1.UnhealthyObject `json:"unhealthy,omitempty"`
}

// OnOperator reports on op. bd is the BundleDeployment of its name, or nil.
func OnOperator(op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment) Operator {
	status := &op.Status
	r := Operator{
		Summary:               summarize(op, status.ObservedGeneration, status.Conditions),
		Package:               op.Spec.PackageName,
		Version:               op.Spec.Version,
		Channel:               printable.Line(op.Spec.Channel),
		Paused:                op.Spec.Paused,
		IsDependency:          metav1.HasLabel(op.ObjectMeta, v1alpha1.DependencyLabel),
		InstalledVersion:      printable.Line(status.InstalledVersion),
		InstalledBundleSource: printable.Line(status.InstalledBundleSource),
		InstalledDigest:       printable.Line(status.InstalledDigest),
		InstalledCatalog:      printable.Line(status.InstalledCatalog),
		ResolvedVersion:       printable.Line(status.ResolvedVersion),
		ResolvedBundleSource:  printable.Line(status.ResolvedBundleSource),
		ResolvedCatalog:       printable.Line(status.ResolvedCatalog),
		UpgradePath:           lines(status.UpgradePath),
		Warnings:              lines(status.Warnings),
		Namespace:             op.Spec.Install.Namespace,
	}
	if c := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionDeprecated); c != nil && c.Status == metav1.ConditionTrue {
		r.Deprecation = printable.Text(c.Message)
	}
	for _, d := range status.Dependencies {
		r.Dependencies = append(r.Dependencies, v1alpha1.Dependency{
			Name: printable.Line(d.Name), Package: printable.Line(d.Package), Version: printable.Line(d.Version),
		})
	}
	if bd == nil || !metav1.IsControlledBy(bd, op) {
		return r
	}
	if bd.Status.Installed != nil {
		r.Namespace = printable.Line(bd.Status.Installed.Namespace)
	}
	for _, o := range bd.Status.Unhealthy {
		r.Unhealthy = append(r.Unhealthy, v1alpha1.UnhealthyObject{
			Kind: printable.Line(o.Kind), Namespace: printable.Line(o.Namespace),
			Name: printable.Line(o.Name), Message: printable.Line(o.Message),
		})
	}
	return r
}

// OnOperators reports on each, the most urgent first and otherwise in the order given.
func OnOperators(operators []*v1alpha1.Operator, bundleDeployments []*v1alpha1.BundleDeployment) []Operator {
	byName := make(map[string]*v1alpha1.BundleDeployment, len(bundleDeployments))
	for _, bd := range bundleDeployments {
		byName[bd.Name] = bd
	}
	reports := make([]Operator, len(operators))
	for i, op := range operators {
		reports[i] = OnOperator(op, byName[op.Name])
	}
	slices.SortStableFunc(reports, func(a, b Operator) int { return a.State.Compare(b.State) })
	return reports
}

// Differs reports whether the spec resolves to a bundle other than the installed one.
func (o Operator) Differs() bool {
	return o.ResolvedBundleSource != "" &&
		(o.ResolvedBundleSource != o.InstalledBundleSource || o.ResolvedVersion != o.InstalledVersion)
}
