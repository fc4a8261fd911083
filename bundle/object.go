package bundle

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// The revisions of the rules for rendering. A release is always rendered by the one that it began
// with, so a rule that adds or changes an object needs a new revision.
const (
	// revisionOLM adds the rights of servers, OpenShift's CA in ConfigMaps and the warning of a last OpenShift version.
	revisionOLM = 1
	// Revision is that of a new release.
	Revision = revisionOLM
)

// Options say where and how a bundle is installed.
type Options struct {
	// Name is that of the installation. It is unique in a cluster, and keeps
	// generated names apart. The default is the bundle's package.
	Name string
	// Namespace is the install namespace. The default is DefaultNamespace(Name).
	Namespace string
	// WatchNamespaces selects the install mode. With none, the operator keeps to
	// Rendering.Scope or, with none either, watches all namespaces if it can, or else its own.
	WatchNamespaces []string
	// TenantRoles adds the owned APIs to admin, edit and view. The default is Rendering.TenantRoles.
	TenantRoles *bool
	// Rendering is the release's. The zero value is that of the first revision.
	Rendering v1alpha1.Rendering
	// Workloads changes every workload. It may be nil.
	Workloads *v1alpha1.Workloads
	// Patches are made last, in order.
	Patches []v1alpha1.Patch
	// Version is what a patch's versions are held against. The default is the bundle's own.
	Version string
	// Properties are those of the bundle's entry in a catalog.
	Properties []v1alpha1.Property
	// Accepted is set for a release that is installed or being rolled out. It
	// gives the objects that it always gave, even if it would now be refused.
	Accepted bool
	// Scope is the cluster's answer on a kind, or nil where there is no
	// cluster. Render asks only about kinds that decide its result, and never
	// about those that the bundle defines.
	Scope func(schema.GroupVersionKind) (namespaced, served bool)
	// Definition returns the cluster's CRD of a kind that the bundle does not define,
	// or nil. Resources lose the fields that it lacks. It may be nil.
	Definition func(schema.GroupKind) *unstructured.Unstructured
	// Image rewrites the images of workloads and the values of their
	// RELATED_IMAGE_* variables. It may be nil.
	Image func(ref string) string
}

// Rendered is what a bundle installs. It leaves three things to the caller:
// the install namespace, the Secrets that Certificates lists, and the CA
// bundles of the objects that trust them.
type Rendered struct {
	// Objects are in order of phase, then of kind, namespace and name.
	Objects []Object
	// Certificates are in order of name.
	Certificates []Certificate
	// NamespaceLabels are those that the bundle wants on the install namespace,
	// such as a Pod Security level.
	NamespaceLabels map[string]string
	// Warnings say what was skipped, converted or changed, in a stable order.
	Warnings []string

	// ShippedImages are the images before any mirror or setting.
	ShippedImages map[ImagePlace]string
	// Private holds the values that Conceal hides.
	Private []string
	// Grants are all that were offered, the withheld ones too.
	Grants []Grant

	// overrides are the images that patches set.
	overrides map[ImagePlace]override
}

// Object is ready for server-side apply: it has no status, no metadata that a
// server sets, and a namespace exactly if its kind is namespaced.
type Object struct {
	*unstructured.Unstructured
	// Phase says when it is applied.
	Phase Phase
	// Certificate names the Secret that a webhook configuration, an APIService
	// or a CRD must trust, or that a Deployment mounts. One that trusts several,
	// as a ConfigMap with a CA bundle may, has a list for SplitCertificates.
	Certificate string
	// Backends names the bundle's Deployments behind a webhook configuration,
	// an APIService, a Service or a CRD's conversion webhook.
	Backends []string
}

// Phase orders the objects of a rollout.
type Phase int

// The phases, in order. Stored manifests hold these numbers.
const (
	// PhaseDefinitions holds Namespaces and CRDs.
	PhaseDefinitions Phase = iota
	// PhaseConfiguration holds RBAC, Services and whatever no other phase does.
	PhaseConfiguration
	// PhaseWorkloads holds whatever runs pods.
	PhaseWorkloads
	// PhaseTraffic holds webhook configurations, admission policy bindings and APIServices.
	PhaseTraffic
	// PhaseResources holds custom resources, the optional kinds among them.
	PhaseResources
)

// Certificate is a serving certificate that the objects need.
type Certificate struct {
	// Secret is the name of a kubernetes.io/tls Secret in the install
	// namespace, with the keys tls.crt, tls.key, ca.crt and olmCAKey.
	Secret string `json:"secret"`
	// DNSNames are those of the Service that presents the certificate.
	DNSNames []string `json:"dnsNames"`
	// Optional is set where an OpenShift annotation asks for the certificate.
	// A Secret of that name that someone else made is then left alone.
	Optional bool `json:"optional,omitempty"`
}
