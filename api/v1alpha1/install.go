package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// InstallSettings say how a bundle is installed. A change of watchNamespaces, namespaceLabels,
// tenantRoles, serviceAccountName, workloads or patches is rolled out like an upgrade.
type InstallSettings struct {
	// The namespace that the operator runs in, created if absent. The default is
	// the bundle's suggestion (never kube-*), or else <package>-system. Immutable,
	// but for naming the one in use.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$')",message="must be a namespace name: lower-case letters, digits and '-'"
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// The namespaces that the operator watches. The default is all of them
	// where the bundle supports that, or else its own.
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.all(n, n.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'))",message="each must be a namespace name; leave the list out to watch all namespaces"
	// +listType=atomic
	// +optional
	WatchNamespaces []string `json:"watchNamespaces,omitempty"`

	// Labels for the install namespace, such as those of Pod Security. They are
	// put only on a namespace that Waybill creates.
	// +kubebuilder:validation:MaxProperties=64
	// +optional
	NamespaceLabels map[string]string `json:"namespaceLabels,omitempty"`

	// Adds the operator's APIs to the cluster's admin, edit and view roles. The default is
	// true, but false for an installation from before this field.
	// +optional
	TenantRoles *bool `json:"tenantRoles,omitempty"`

	// A ServiceAccount of the install namespace to apply the bundle as, in
	// place of the controller's own.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty"`

	// Takes over existing objects that no other Operator or BundleDeployment owns.
	// +optional
	Adopt bool `json:"adopt,omitempty"`

	// How long one rollout may take before it counts as failed.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:MaxLength=24
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 90s, 10m or 1h"
	// +optional
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// Settings for every workload of the bundle.
	// +optional
	Workloads *Workloads `json:"workloads,omitempty"`

	// Changes to the rendered objects, made in order, after workloads.
	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	// +optional
	Patches []Patch `json:"patches,omitempty"`

	// Fields that are left as others set them, by repairs and by upgrades.
	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	// +optional
	IgnoreDrift []IgnoredFields `json:"ignoreDrift,omitempty"`
}

// IgnoredFields are fields of applied objects that others may change.
type IgnoredFields struct {
	// The objects that have them.
	Target PatchTarget `json:"target"`

	// JSON pointers into those objects, such as /spec/replicas or
	// /spec/template/spec/containers/0/resources. An index counts in the bundle's list.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=512
	// +kubebuilder:validation:items:Pattern=`^(/([^/~]|~[01])+)+$`
	// +listType=atomic
	Paths []string `json:"paths"`
}

// Patch changes rendered objects. A release in which it matches nothing is refused.
type Patch struct {
	// The objects to change.
	Target PatchTarget `json:"target"`

	// A strategic merge patch (a mapping) or a JSON 6902 patch (a list), in YAML or JSON.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=65536
	Patch string `json:"patch"`

	// Lets the patch match nothing: no object, or no container or other entry
	// of a list that it changes. That is then reported in status.warnings.
	// +optional
	Optional bool `json:"optional,omitempty"`

	// The bundle versions that the patch is for, spelled as spec.version is. It
	// is left out of others. The default is every version, but an upgrade that
	// changes an image which the patch sets is then refused.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule="self.matches('^ *(((=|!=|>|<|>=|=>|<=|=<|~|~>|\\\\^) *)?v?([0-9]+|[xX*])([.]([0-9]+|[xX*])){0,2}(-[0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?(( +| *, *| *[|][|] *| +- +)((=|!=|>|<|>=|=>|<=|=<|~|~>|\\\\^) *)?v?([0-9]+|[xX*])([.]([0-9]+|[xX*])){0,2}(-[0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?)*)? *$')",message="must be a version such as 1.2.3, or a range such as 1.x, ~1.2 or '>=1.2 <2'"
	// +optional
	Versions string `json:"versions,omitempty"`
}

// PatchTarget selects rendered objects.
type PatchTarget struct {
	// Their kind, such as Deployment.
	// +kubebuilder:validation:MinLength=1
	Kind string `json:"kind"`

	// Their name. The default is every object of the kind.
	// +optional
	Name string `json:"name,omitempty"`
}

// RolloutPolicy says how much care a rollout takes.
type RolloutPolicy struct {
	// What follows a failed upgrade. Hold leaves it in place, and it succeeds
	// if it recovers. Rollback restores the last good bundle, but for its CRDs.
	// +kubebuilder:default=Hold
	// +optional
	OnFailure FailurePolicy `json:"onFailure,omitempty"`

	// Enforce refuses a CRD change that would harm existing resources.
	// +kubebuilder:default=Enforce
	// +optional
	CRDSafety Enforcement `json:"crdSafety,omitempty"`
}

// FailurePolicy says what follows a failed upgrade.
// +kubebuilder:validation:Enum=Hold;Rollback
type FailurePolicy string

// The failure policies.
const (
	FailureHold     FailurePolicy = "Hold"
	FailureRollback FailurePolicy = "Rollback"
)

// Enforcement turns a safeguard on or off.
// +kubebuilder:validation:Enum=Enforce;Ignore
type Enforcement string

// The values of Enforcement.
const (
	Enforce Enforcement = "Enforce"
	Ignore  Enforcement = "Ignore"
)

// UninstallPolicy says what becomes of CRDs and custom resources on deletion.
// +kubebuilder:validation:Enum=KeepData;Purge
type UninstallPolicy string

// The uninstall policies.
const (
	UninstallKeepData UninstallPolicy = "KeepData"
	UninstallPurge    UninstallPolicy = "Purge"
)
