package v1alpha1

// This file declares every label, annotation, finalizer and field manager that
// Waybill writes. Stored objects carry them from release to release, so no key
// may change.

// On an Operator.
const (
	// DependencyLabel marks an Operator that was created because another one needs
	// it. Take the label off, or edit the spec, to keep it after its last
	// dependent has gone.
	DependencyLabel = "waybill.dev/dependency"
	// FirstVersionAnnotation is the version that a dependency was chosen in, and
	// so installs first. From there it follows its catalog, as far as its dependents allow.
	FirstVersionAnnotation = "waybill.dev/first-version"
	// FirstCatalogAnnotation is the Catalog that a dependency was chosen in.
	FirstCatalogAnnotation = "waybill.dev/first-catalog"

	// RetryAnnotation is set by a person, on an Operator or on a BundleDeployment that
	// has none. Each new value has a release that was rolled back tried once more,
	// and gives a rollout under way a new deadline.
	RetryAnnotation = "waybill.dev/retry"

	// UninstallFinalizer is on an Operator and on a BundleDeployment while objects
	// may have been applied for it.
	UninstallFinalizer = "waybill.dev/uninstall"
)

// On a BundleDeployment, written by its Operator.
const (
	// SpecHashAnnotation is the hash of the spec as the Operator wrote it. A spec
	// with another hash was edited by someone else, and is not rolled out.
	SpecHashAnnotation = "waybill.dev/seal"
	// StoredAnnotation is "<spec hash>@<digest>". It tells a BundleDeployment that
	// replaces a lost one which content that one had installed.
	StoredAnnotation = "waybill.dev/stored"
	// RequestAnnotation is a hash of the fields by which the Operator's spec chose
	// a bundle, as they were when the spec last led to the current hop.
	RequestAnnotation = "waybill.dev/request"
	// TargetAnnotation is the version that those fields resolved to then.
	TargetAnnotation = "waybill.dev/target"
	// VersionsAnnotation is "<spec.version>;<spec.upgrade.approvedVersion>", as they were then.
	VersionsAnnotation = "waybill.dev/versions"
	// FromAnnotation is the version that was installed then, or "" if none was.
	FromAnnotation = "waybill.dev/from"
	// ScopeAnnotation is a hash of the channel and the catalog selector that the bundle was last found with.
	ScopeAnnotation = "waybill.dev/scope"
	// ResumedAnnotation is the record that the Operator found in the cluster before it installed anything, as JSON.
	ResumedAnnotation = "waybill.dev/resumed"
	// OriginAnnotation is the Operator's status.origin, as JSON.
	OriginAnnotation = "waybill.dev/origin"
	// DefaultsAnnotation is the cluster's defaults that went into its spec, as JSON.
	DefaultsAnnotation = "waybill.dev/defaults"
	// DefaultsTurnAnnotation is set from when it is given changed defaults until they have
	// rolled out. No other Operator is given them meanwhile. Its JSON holds the defaults
	// that it had before, and names a change that was refused and taken back.
	DefaultsTurnAnnotation = "waybill.dev/defaults-turn"
	// DismissedAnnotation says that the Operator wants an uninstall. A deletion is
	// not enough: the garbage collector, or a person, may delete a
	// BundleDeployment that is still needed.
	DismissedAnnotation = "waybill.dev/dismissed"
)

// On an applied object.
const (
	// ManagedLabel is on every applied object, and stays on one that is kept.
	// Its value is the format version of the keys in this group.
	ManagedLabel = "waybill.dev/managed"
	// ManagedValue is the current value of ManagedLabel.
	ManagedValue = "v1"
	// OwnerAnnotationPrefix, followed by an installation's name, is that installation's
	// claim on the object. The value is a hash of the content that it wants there.
	OwnerAnnotationPrefix = "owner.waybill.dev/"
	// RecordAnnotationPrefix, followed by a package's name, holds the version and
	// the catalog that the object came from, as JSON.
	RecordAnnotationPrefix = "package.waybill.dev/"
	// KeptByAnnotation names the last installation that owned an object which was left behind.
	KeptByAnnotation = "waybill.dev/kept-by"

	// CreatedAnnotation is on a namespace that Waybill has created and applies install.namespaceLabels to.
	CreatedAnnotation = "waybill.dev/created"
	// LiftedAnnotation names, with commas between them, the webhooks of a configuration
	// whose failurePolicy is Ignore in place of Fail, because they have no ready pod.
	LiftedAnnotation = "waybill.dev/lifted"
	// OwnItemsAnnotation lists hashes of the pull secrets of a ServiceAccount, or of the
	// requirements in webhooks' selectors, that are the bundle's, as JSON. Others added the rest.
	OwnItemsAnnotation = "waybill.dev/own-items"

	// TrustAnnotation is a hash of the CA bundle that an object holds.
	TrustAnnotation = "waybill.dev/trust"
	// ServingAnnotation is a hash of the certificate that an object holds or mounts.
	ServingAnnotation = "waybill.dev/serving"
	// RenewAtAnnotation is when a certificate's Secret next needs attention.
	RenewAtAnnotation = "waybill.dev/renew-at"
	// ExpiresAtAnnotation is when the certificate in a Secret expires.
	ExpiresAtAnnotation = "waybill.dev/expires-at"

	// ReleaseDataFinalizer holds a workload that is being deleted until its pods have
	// ended, and the data that names it as an owner has been released.
	ReleaseDataFinalizer = "waybill.dev/release-data"
	// JobOutcomeFinalizer holds a Job that has a time to live until status says how it ended.
	JobOutcomeFinalizer = "waybill.dev/job-outcome"

	// FieldManagerPrefix, followed by an installation's name, is the field manager of its
	// applies. Each has its own, so that two can share an object and leave it one at a time.
	FieldManagerPrefix = "waybill/"
	// StorageFieldManager changes a CRD's versions for a migration. It is no
	// installation's manager, so the next forced apply takes those changes back.
	StorageFieldManager = "waybill-storage"
)

// On a Secret that holds a chunk of a stored bundle or manifest.
const (
	// StoreOwnerKey is the installation's name as an annotation, and a hash of that as a label.
	StoreOwnerKey = "store.waybill.dev/owner"
	// StoreDigestKey is the content's digest as an annotation, and a hash of that as a label.
	StoreDigestKey = "store.waybill.dev/digest"
	// StoreFormatAnnotation is the format version of the content.
	StoreFormatAnnotation = "store.waybill.dev/format"
	// StoreChunksAnnotation is how many Secrets the content is cut into.
	StoreChunksAnnotation = "store.waybill.dev/chunks"
	// StoreChecksumAnnotation is the SHA-256 of all chunks together.
	StoreChecksumAnnotation = "store.waybill.dev/sha256"
)

// The cluster's defaults, in the controller's namespace.
const (
	// DefaultsConfigMap is written by people. Its DefaultsKey holds a Workloads, which lies under each Operator's own.
	DefaultsConfigMap = "waybill-defaults"
	DefaultsKey       = "workloads"
	// AcceptedDefaultsConfigMap is the controller's copy of the last good defaults, and of earlier ones that are in use.
	AcceptedDefaultsConfigMap = "waybill-accepted-defaults"
)
