package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BundleDeployment installs one bundle. An Operator owns the one of its own
// name; one can also be used alone, with no catalog. Whoever may write one can
// become cluster-admin.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=bd,categories=waybill
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name may have at most 63 characters"
// +kubebuilder:validation:XValidation:rule="(has(self.spec.install.__namespace__) ? self.spec.install.__namespace__ : \"\") == (has(oldSelf.spec.install.__namespace__) ? oldSelf.spec.install.__namespace__ : \"\") || [(has(self.spec.install.__namespace__) ? self.spec.install.__namespace__ : \"\"), (has(oldSelf.spec.install.__namespace__) ? oldSelf.spec.install.__namespace__ : \"\")].all(n, n == \"\" || has(oldSelf.status.installed) && n == oldSelf.status.installed.__namespace__ || has(oldSelf.status.inventory) && has(oldSelf.status.inventory.target) && n == oldSelf.status.inventory.target.__namespace__)",fieldPath=".spec.install.namespace",message="namespace is immutable, but for naming the one in use: to move an operator, delete this object with uninstall: KeepData and create it again"
// +kubebuilder:printcolumn:name="Installed",type=string,JSONPath=`.status.installed.version`
// +kubebuilder:printcolumn:name="Namespace",type=string,JSONPath=`.status.installed.namespace`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=`.status.installed.source`,priority=1
// +kubebuilder:printcolumn:name="Digest",type=string,JSONPath=`.status.installed.digest`,priority=1
type BundleDeployment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The bundle that is wanted, and how to install it.
	Spec BundleDeploymentSpec `json:"spec"`

	// What is installed, and the rollout under way.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status BundleDeploymentStatus `json:"status,omitzero"`
}

// BundleDeploymentSpec names a bundle, and says how to install it.
//
// +kubebuilder:validation:XValidation:rule="has(self.installationName) == has(oldSelf.installationName)",message="installationName cannot be changed"
type BundleDeploymentSpec struct {
	// Where the bundle is fetched from: exactly one of image, http, configMaps
	// and catalog. An image or a URL is fetched once, and again when it is edited.
	// +kubebuilder:validation:XValidation:rule="[has(self.image), has(self.http), has(self.configMaps), has(self.catalog)].exists_one(x, x)",message="set exactly one of image, http, configMaps and catalog"
	Source BundleSource `json:"source"`

	// The name that objects, the field manager and stored releases go by. The
	// default is the BundleDeployment's. Given another's, it takes over from that
	// one, with no restart, when that one is deleted.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="installationName cannot be changed"
	// +optional
	InstallationName string `json:"installationName,omitempty"`

	// What the catalog said of the bundle. An Operator sets it.
	// +optional
	Bundle *BundleFacts `json:"bundle,omitempty"`

	// Stops rollouts and drift repair. Status, certificates and deletion go on.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// How the bundle is installed.
	// +kubebuilder:default={}
	// +optional
	Install InstallSettings `json:"install,omitzero"`

	// How much care a rollout takes.
	// +kubebuilder:default={}
	// +optional
	Upgrade RolloutPolicy `json:"upgrade,omitzero"`

	// What deletion does. KeepData leaves CRDs and custom resources. Purge
	// deletes them too. Neither deletes a namespace.
	// +kubebuilder:default=KeepData
	// +optional
	Uninstall UninstallPolicy `json:"uninstall,omitempty"`
}

// BundleFacts are what a catalog said of a bundle. They are kept so that they
// outlive the bundle's entry there.
type BundleFacts struct {
	// The package's name.
	Package string `json:"package"`

	// The bundle's name.
	Name string `json:"name"`

	// The bundle's version.
	Version string `json:"version"`

	// The Catalog's name.
	// +optional
	Catalog string `json:"catalog,omitempty"`

	// The channel that it was taken from.
	// +optional
	Channel string `json:"channel,omitempty"`

	// The only content that may be fetched for it. The default is what the source
	// holds at the first fetch.
	// +optional
	Digest string `json:"digest,omitempty"`

	// The APIs that the bundle provides, and what it requires.
	// +listType=atomic
	// +optional
	Properties []Property `json:"properties,omitempty"`
}

// Property is one property of a bundle in a file-based catalog.
type Property struct {
	// Its type, such as olm.gvk.
	Type string `json:"type"`

	// Its value, as JSON.
	Value string `json:"value"`
}

// BundleDeploymentStatus reports what is installed, and the rollout under way.
type BundleDeploymentStatus struct {
	// The generation that this status describes, or -1 before the controller has seen any.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// The last release that rolled out completely and became healthy.
	// +optional
	Installed *Release `json:"installed,omitempty"`

	// What the spec asks for, while it is loading or refused. Nothing has been written for it.
	// +optional
	Request *Request `json:"request,omitempty"`

	// The release that has begun to be written, until it is the installed one.
	// +optional
	Rollout *Rollout `json:"rollout,omitempty"`

	// The request or, where there is none, the rollout.
	// +optional
	Attempted *Attempt `json:"attempted,omitempty"`

	// The objects that keep Healthy from being True. At most 20 are listed.
	// +listType=atomic
	// +optional
	Unhealthy []UnhealthyObject `json:"unhealthy,omitempty"`

	// What was left out of the bundle or had no effect, such as an object of a
	// kind that the cluster lacks, and what is kept because it holds data.
	// +listType=atomic
	// +optional
	Warnings []string `json:"warnings,omitempty"`

	// The controller's record of what it may have applied.
	// +optional
	Inventory *Inventory `json:"inventory,omitempty"`

	// Installed, Healthy and Ready; and Stalled, UpgradeHeld and Drifted while they are True.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Release is a bundle's content together with the settings that it is installed with.
type Release struct {
	// A hash of the source and the settings.
	Hash string `json:"hash"`

	// The source, as a string.
	Source string `json:"source"`

	// The digest of the content, as it was fetched.
	Digest string `json:"digest"`

	// The bundle's version. It is empty where the bundle has none.
	// +optional
	Version string `json:"version,omitempty"`

	// The digest of its stored manifest: the objects that a repair or a rollback applies.
	// +optional
	Manifest string `json:"manifest,omitempty"`

	// The install namespace.
	Namespace string `json:"namespace"`

	// The spec that the release was made from, frozen.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec ReleaseSpec `json:"spec"`

	// What was settled when it was rendered, beyond its spec.
	// +optional
	Rendering Rendering `json:"rendering,omitzero"`
}

// Rendering is what a release's objects depend on, beside its bundle and its spec.
type Rendering struct {
	// Which of Waybill's rules it was rendered by. It is absent for the first.
	// +optional
	Revision int32 `json:"revision,omitempty"`

	// What the operator watches while install.watchNamespaces is empty: AllNamespaces
	// or OwnNamespace. Later releases keep it.
	// +optional
	Scope WatchScope `json:"scope,omitempty"`

	// The installation's default for install.tenantRoles. Later releases keep it.
	// +optional
	TenantRoles bool `json:"tenantRoles,omitempty"`

	// Set once the installation has had install.namespaceLabels.
	// +optional
	NamespaceLabels bool `json:"namespaceLabels,omitempty"`

	// The rights that the bundle does not ask for and that were left out, such as
	// those which install.serviceAccountName could not grant.
	// +listType=atomic
	// +optional
	Withheld []string `json:"withheld,omitempty"`
}

// WatchScope is the install mode of an operator that is given no namespaces to watch.
type WatchScope string

// The values of WatchScope.
const (
	WatchAllNamespaces WatchScope = "AllNamespaces"
	WatchOwnNamespace  WatchScope = "OwnNamespace"
)

// ReleaseSpec is the part of a BundleDeploymentSpec that is needed to render a release again.
type ReleaseSpec struct {
	// Where the bundle was fetched from.
	Source BundleSource `json:"source"`

	// What the catalog said of the bundle.
	// +optional
	Bundle *BundleFacts `json:"bundle,omitempty"`

	// How it was installed.
	// +optional
	Install InstallSettings `json:"install,omitzero"`
}

// UnhealthyObject is an applied object that is missing or not available.
type UnhealthyObject struct {
	// Its kind.
	Kind string `json:"kind"`

	// Its namespace.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// Its name.
	Name string `json:"name"`

	// What is wrong with it.
	Message string `json:"message"`
}

// BundleDeploymentList is a list of BundleDeployments.
//
// +kubebuilder:object:root=true
type BundleDeploymentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []BundleDeployment `json:"items"`
}
