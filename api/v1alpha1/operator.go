package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Operator asks for a package to be installed and kept up to date. Whoever may
// write one can become cluster-admin.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=op,categories=waybill
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name may have at most 63 characters"
// +kubebuilder:validation:XValidation:rule="(has(self.spec.install.__namespace__) ? self.spec.install.__namespace__ : \"\") == (has(oldSelf.spec.install.__namespace__) ? oldSelf.spec.install.__namespace__ : \"\") || has(oldSelf.status.defaultNamespace) && [(has(self.spec.install.__namespace__) ? self.spec.install.__namespace__ : \"\"), (has(oldSelf.spec.install.__namespace__) ? oldSelf.spec.install.__namespace__ : \"\")].all(n, n == \"\" || n == oldSelf.status.defaultNamespace)",fieldPath=".spec.install.namespace",message="namespace is immutable, but for naming the one in use: to move an operator, delete this object with uninstall: KeepData and create it again"
// +kubebuilder:printcolumn:name="Package",type=string,JSONPath=`.spec.packageName`
// +kubebuilder:printcolumn:name="Installed",type=string,JSONPath=`.status.installedVersion`
// +kubebuilder:printcolumn:name="Resolved",type=string,JSONPath=`.status.resolvedVersion`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Catalog",type=string,JSONPath=`.status.resolvedCatalog`,priority=1
// +kubebuilder:printcolumn:name="Installed-Source",type=string,JSONPath=`.status.installedBundleSource`,priority=1
// +kubebuilder:printcolumn:name="Resolved-Source",type=string,JSONPath=`.status.resolvedBundleSource`,priority=1
type Operator struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What is wanted.
	Spec OperatorSpec `json:"spec"`

	// What that resolves to and, apart from it, what is installed.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status OperatorStatus `json:"status,omitzero"`
}

// OperatorSpec names a package, and says how to install and upgrade it.
type OperatorSpec struct {
	// The package to install, as the catalog names it. Immutable.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')",message="must be a package name: letters, digits, '-', '_' and '.'"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="packageName is immutable: create another Operator for another package"
	PackageName string `json:"packageName"`

	// An exact version or a range: "1.2.3", "1.2", "1.x", "~1.2", "^1",
	// ">=1.2 <2", "1.x || 2.x". A range leaves prereleases out unless it names
	// one. The default is any version, prereleases included.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule="self.matches('^ *(((=|!=|>|<|>=|=>|<=|=<|~|~>|\\\\^) *)?v?([0-9]+|[xX*])([.]([0-9]+|[xX*])){0,2}(-[0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?(( +| *, *| *[|][|] *| +- +)((=|!=|>|<|>=|=>|<=|=<|~|~>|\\\\^) *)?v?([0-9]+|[xX*])([.]([0-9]+|[xX*])){0,2}(-[0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?)*)? *$')",message="must be a version such as 1.2.3, or a range such as 1.x, ~1.2 or '>=1.2 <2'"
	// +optional
	Version string `json:"version,omitempty"`

	// The channel to follow. The default is the package's default channel, and
	// the one that the installed bundle came from. Any other serves only to meet version.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Channel string `json:"channel,omitempty"`

	// Selects the Catalogs to resolve against by their labels. Each also has its
	// name in the label kubernetes.io/metadata.name. The default is all. An
	// installed package leaves its Catalog only after an edit of this field.
	// +optional
	CatalogSelector *metav1.LabelSelector `json:"catalogSelector,omitempty"`

	// Stops rollouts and drift repair. Status, certificates and deletion go on.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// How the bundle is installed.
	// +kubebuilder:default={}
	// +optional
	Install OperatorInstall `json:"install,omitzero"`

	// When and how upgrades happen.
	// +kubebuilder:default={}
	// +optional
	Upgrade UpgradePolicy `json:"upgrade,omitzero"`

	// What deletion does. KeepData leaves CRDs and custom resources. Purge
	// deletes them too. Neither deletes a namespace.
	// +kubebuilder:default=KeepData
	// +optional
	Uninstall UninstallPolicy `json:"uninstall,omitempty"`
}

// OperatorInstall adds the handling of dependencies to InstallSettings.
type OperatorInstall struct {
	InstallSettings `json:",inline"`

	// Install creates an Operator for each missing dependency. Require only
	// says in status what is missing.
	// +kubebuilder:default=Install
	// +optional
	Dependencies DependencyPolicy `json:"dependencies,omitempty"`
}

// DependencyPolicy says what is done about a missing dependency.
// +kubebuilder:validation:Enum=Install;Require
type DependencyPolicy string

// The dependency policies.
const (
	DependenciesInstall DependencyPolicy = "Install"
	DependenciesRequire DependencyPolicy = "Require"
)

// UpgradePolicy says when and how an installed package moves to another version.
type UpgradePolicy struct {
	// Enforce follows the catalog's upgrade edges, hop by hop. Ignore allows any
	// jump, downgrades too.
	// +kubebuilder:default=Enforce
	// +optional
	Edges Enforcement `json:"edges,omitempty"`

	// Manual goes no further than approvedVersion. An exact spec.version approves itself.
	// +kubebuilder:default=Automatic
	// +optional
	Approval ApprovalPolicy `json:"approval,omitempty"`

	// Approves a bundle, and the hops whose upgrade edges lead to it. A first
	// install starts at it. It is a ceiling also where approval is Automatic.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule="self.matches('^(v?[0-9]+[.][0-9]+[.][0-9]+(-[0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?([+][0-9A-Za-z-]+([.][0-9A-Za-z-]+)*)?)?$')",message="must be an exact version such as 1.2.3"
	// +optional
	ApprovedVersion string `json:"approvedVersion,omitempty"`

	// Approves content by its digest: other content under the installed version,
	// or that of approvedVersion, which then must have it. Once that content is
	// installed, it has no further effect.
	// +kubebuilder:validation:MaxLength=71
	// +kubebuilder:validation:XValidation:rule="self.matches('^(sha256:[0-9a-f]{64})?$')",message="must be sha256: and 64 hexadecimal digits"
	// +optional
	ApprovedDigest string `json:"approvedDigest,omitempty"`

	// A hop starts only while one of these is open. The default is at any time.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	Windows []Window `json:"windows,omitempty"`

	RolloutPolicy `json:",inline"`
}

// ApprovalPolicy says whether an upgrade waits for a person.
// +kubebuilder:validation:Enum=Automatic;Manual
type ApprovalPolicy string

// The approval policies.
const (
	ApprovalAutomatic ApprovalPolicy = "Automatic"
	ApprovalManual    ApprovalPolicy = "Manual"
)

// Window is a recurring span of time in which upgrades may start.
type Window struct {
	// When it opens, as a cron expression of five fields, such as "0 2 * * 6".
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Schedule string `json:"schedule"`

	// How long it stays open, in elapsed time.
	// +kubebuilder:validation:MaxLength=24
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 30m or 4h"
	Duration metav1.Duration `json:"duration"`

	// The IANA time zone of the schedule, such as Europe/Berlin.
	// +kubebuilder:default=UTC
	// +kubebuilder:validation:MaxLength=64
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
}

// OperatorStatus reports what the spec resolves to and, apart from it, what is installed.
type OperatorStatus struct {
	// The generation that this status describes, or -1 before the controller has seen any.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// The target bundle's image reference, as the catalog spells it.
	// +optional
	ResolvedBundleSource string `json:"resolvedBundleSource,omitempty"`

	// The target bundle's version.
	// +optional
	ResolvedVersion string `json:"resolvedVersion,omitempty"`

	// The Catalog that the target bundle is in.
	// +optional
	ResolvedCatalog string `json:"resolvedCatalog,omitempty"`

	// The versions still to go through, the target last.
	// +listType=atomic
	// +optional
	UpgradePath []string `json:"upgradePath,omitempty"`

	// The source of the last bundle that rolled out completely and became
	// healthy. It equals resolvedBundleSource once converged.
	// +optional
	InstalledBundleSource string `json:"installedBundleSource,omitempty"`

	// That bundle's version.
	// +optional
	InstalledVersion string `json:"installedVersion,omitempty"`

	// The digest of that bundle's content, as it was fetched.
	// +optional
	InstalledDigest string `json:"installedDigest,omitempty"`

	// That bundle's name in its catalog.
	// +optional
	InstalledBundleName string `json:"installedBundleName,omitempty"`

	// The Catalog that it came from.
	// +optional
	InstalledCatalog string `json:"installedCatalog,omitempty"`

	// The channel that it came from, where that is known.
	// +optional
	InstalledChannel string `json:"installedChannel,omitempty"`

	// The namespace that the operator was put in because spec.install.namespace
	// named none. That field may be set to it, and unset again.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	DefaultNamespace string `json:"defaultNamespace,omitempty"`

	// The Catalog that the package is taken from. No other takes its place until
	// spec.catalogSelector is edited.
	// +optional
	Origin *Origin `json:"origin,omitempty"`

	// The last spec.upgrade.approvedDigest whose content was installed.
	// +optional
	SpentDigest string `json:"spentDigest,omitempty"`

	// The Operators that this one needs, directly or through others.
	// +listType=atomic
	// +optional
	Dependencies []Dependency `json:"dependencies,omitempty"`

	// What was left out of the bundle or had no effect, such as an object of a
	// kind that the cluster lacks, and what is kept because it holds data.
	// +listType=atomic
	// +optional
	Warnings []string `json:"warnings,omitempty"`

	// The controller's record of its last decision. It stands while no new one
	// can be made: after a restart, and while a catalog is lost.
	// +optional
	Decision *Decision `json:"decision,omitempty"`

	// Set once the deletion waits for nothing, and the removal has begun.
	// +optional
	Uninstalling bool `json:"uninstalling,omitempty"`

	// Resolved, Installed, Healthy and Ready; and Stalled, UpgradeHeld,
	// Deprecated and Drifted while they are True. The observedGeneration of
	// Installed is the last generation that converged.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Decision is what the controller last found for an Operator.
type Decision struct {
	// A hash of the fields by which the spec then chose a bundle.
	// +optional
	Request string `json:"request,omitempty"`

	// Whether the spec resolved: True, False or Unknown.
	Resolved metav1.ConditionStatus `json:"resolved"`

	// Why.
	Reason string `json:"reason"`

	// The same, for people.
	Message string `json:"message"`

	// The vendor's deprecation messages.
	// +optional
	Deprecation string `json:"deprecation,omitempty"`

	// Each hold on the upgrade.
	// +listType=atomic
	// +optional
	Holds []Obstacle `json:"holds,omitempty"`

	// What else kept the next hop from starting.
	// +optional
	Wait Obstacle `json:"wait,omitzero"`

	// The packages that must be Ready before the next hop, less those that one of them needs.
	// +listType=atomic
	// +optional
	WaitingFor []string `json:"waitingFor,omitempty"`

	// The last failure. Losing a catalog does not end it.
	// +optional
	Failure *Failure `json:"failure,omitempty"`

	// "<hash>;<retry>" of the next hop, if that was rolled back: its release, and the value
	// of the annotation waybill.dev/retry then. It outlives the BundleDeployment.
	// +optional
	RolledBack string `json:"rolledBack,omitempty"`

	// The Catalogs that a held or stalled hop would take new dependencies from.
	// +listType=atomic
	// +optional
	DependencyCatalogs []string `json:"dependencyCatalogs,omitempty"`

	// How the cluster's defaults stand on this Operator.
	// +optional
	Defaults DefaultsRecord `json:"defaults,omitzero"`
}

// DefaultsRecord says how the ConfigMap waybill-defaults stands on one Operator. It outlives the BundleDeployment.
type DefaultsRecord struct {
	// A hash of the defaults that the Operator has, if any.
	// +optional
	Hash string `json:"hash,omitempty"`

	// Set until a change of them has rolled out here. Other Operators wait for that.
	// +optional
	Turn bool `json:"turn,omitempty"`

	// What keeps a change of them from this Operator.
	// +optional
	Hold Obstacle `json:"hold,omitzero"`
}

// Obstacle is a reason not to go on.
type Obstacle struct {
	// The reason that conditions give for it.
	Reason string `json:"reason"`

	// The same, for people.
	Message string `json:"message"`

	// Set when it ends only if someone changes something.
	// +optional
	Stalled bool `json:"stalled,omitempty"`
}

// Failure is why the catalogs, when they could last be read, gave no way to what the spec asks for.
type Failure struct {
	Obstacle `json:",inline"`

	// A hash of the fields of the spec whose edit may mend it.
	Hash string `json:"hash"`
}

// Origin is the Catalog that an Operator follows.
type Origin struct {
	// The Catalog's name.
	Catalog string `json:"catalog"`

	// A hash of its source, by which it is known under another name.
	// +optional
	SourceHash string `json:"sourceHash,omitempty"`

	// The spec.catalogSelector under which it last had the package.
	// +optional
	Selector string `json:"selector,omitempty"`
}

// Dependency is an Operator that another one needs.
type Dependency struct {
	// The Operator's name.
	Name string `json:"name"`

	// Its package.
	Package string `json:"package"`

	// The version of it that meets the need.
	// +optional
	Version string `json:"version,omitempty"`
}

// OperatorList is a list of Operators.
//
// +kubebuilder:object:root=true
type OperatorList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Operator `json:"items"`
}
