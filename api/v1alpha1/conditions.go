package v1alpha1

// Condition types. Stalled, UpgradeHeld, Deprecated and Drifted are present only while True.
const (
	// ConditionResolved says whether the spec resolves to a bundle.
	ConditionResolved = "Resolved"
	// ConditionInstalled says whether a bundle has rolled out completely and
	// become healthy. Its observedGeneration is the last generation that converged.
	ConditionInstalled = "Installed"
	// ConditionHealthy says whether the workloads now applied are available.
	ConditionHealthy = "Healthy"
	// ConditionReady is what pipelines wait on: the current generation is
	// installed and healthy, and nothing is rolling out or stalled.
	ConditionReady = "Ready"
	// ConditionStalled says that the spec, a catalog or the cluster must change.
	ConditionStalled = "Stalled"
	// ConditionUpgradeHeld says that an upgrade waits, and what would lift the hold.
	ConditionUpgradeHeld = "UpgradeHeld"
	// ConditionDeprecated carries the vendor's deprecation message.
	ConditionDeprecated = "Deprecated"
	// ConditionDrifted says that an object was changed and is not being restored for now.
	ConditionDrifted = "Drifted"
)

// Reasons for all being well.
const (
	ReasonLoaded    = "Loaded"
	ReasonResolved  = "Resolved"
	ReasonInstalled = "Installed"
	ReasonHealthy   = "Healthy"
	ReasonReady     = "Ready"
)

// Reasons for work that is under way, or that is retried with no help.
const (
	ReasonLoading                = "Loading"
	ReasonCatalogUnavailable     = "CatalogUnavailable"
	ReasonNotInstalled           = "NotInstalled"
	ReasonWaitingForDependencies = "WaitingForDependencies"
	ReasonFetching               = "Fetching"
	ReasonFetchFailed            = "FetchFailed"
	ReasonRollingOut             = "RollingOut"
	ReasonUnhealthy              = "Unhealthy"
	ReasonAPIError               = "APIError"
	ReasonUninstalling           = "Uninstalling"
)

// Reasons that resolution fails for.
const (
	ReasonInvalidSpec             = "InvalidSpec"
	ReasonPackageNotFound         = "PackageNotFound"
	ReasonChannelNotFound         = "ChannelNotFound"
	ReasonVersionNotFound         = "VersionNotFound"
	ReasonNoUpgradePath           = "NoUpgradePath"
	ReasonAmbiguousCatalogs       = "AmbiguousCatalogs"
	ReasonKubernetesTooOld        = "KubernetesTooOld"
	ReasonDependencyUnsatisfiable = "DependencyUnsatisfiable"
	ReasonDependencyMissing       = "DependencyMissing"
	ReasonPackageTaken            = "PackageTaken"
	ReasonAPITaken                = "APITaken"
	ReasonSearchLimit             = "SearchLimit"
)

// Reasons that a catalog or a bundle is refused for, or that a rollout fails for.
const (
	ReasonSourceNotFound        = "SourceNotFound"
	ReasonUnauthorized          = "Unauthorized"
	ReasonInvalidSource         = "InvalidSource"
	ReasonLimitExceeded         = "LimitExceeded"
	ReasonInvalidCatalog        = "InvalidCatalog"
	ReasonInvalidBundle         = "InvalidBundle"
	ReasonBundleDeploymentTaken = "BundleDeploymentTaken"
	ReasonDependencyFailed      = "DependencyFailed"
	ReasonCollision             = "Collision"
	ReasonNamespaceNotFound     = "NamespaceNotFound"
	ReasonAPINotServed          = "APINotServed"
	ReasonUnsafeCRDChange       = "UnsafeCRDChange"
	ReasonPermissionDenied      = "PermissionDenied"
	ReasonObjectRejected        = "ObjectRejected"
	ReasonWorkloadFailed        = "WorkloadFailed"
	ReasonDeadlineExceeded      = "DeadlineExceeded"
	ReasonRolledBack            = "RolledBack"
	ReasonRollbackRefused       = "RollbackRefused"
	ReasonRollbackFailed        = "RollbackFailed"
	ReasonManifestLost          = "ManifestLost"
	ReasonUnknownFormat         = "UnknownFormat"
)

// Reasons that an upgrade, a repair or a deletion waits for.
const (
	ReasonPaused               = "Paused"
	ReasonApprovalRequired     = "ApprovalRequired"
	ReasonOutsideWindow        = "OutsideWindow"
	ReasonNotUpgradeable       = "NotUpgradeable"
	ReasonRequiredByDependents = "RequiredByDependents"
	ReasonContested            = "Contested"
)

// ReasonDeprecated is the reason of ConditionDeprecated.
const ReasonDeprecated = "Deprecated"

// Reasons that a change of the cluster's defaults waits for.
const (
	// ReasonAwaitingTurn is a wait for another Operator's rollout, or for the Operator's own.
	ReasonAwaitingTurn = "AwaitingTurn"
	// ReasonDefaultsFailed says that the change has failed on another Operator.
	ReasonDefaultsFailed = "DefaultsFailed"
	// ReasonInvalidDefaults says that the ConfigMap has bad content, or cannot be read. It is also an Event's.
	ReasonInvalidDefaults = "InvalidDefaults"
)

// Reasons of the Events that are about one of an installation's objects.
const (
	// ReasonDriftRepaired names a repaired object, and who had changed it.
	ReasonDriftRepaired = "DriftRepaired"
	// ReasonDataKept names a Secret or a ConfigMap which an uninstall left.
	ReasonDataKept = "DataKept"
	// ReasonWebhookLifted says that requests pass a webhook while it does not answer.
	ReasonWebhookLifted = "WebhookLifted"
	// ReasonWebhookRestored says that they no longer do.
	ReasonWebhookRestored = "WebhookRestored"
	// ReasonAPIServiceWithdrawn says that an APIService was deleted, so that namespaces can be.
	ReasonAPIServiceWithdrawn = "APIServiceWithdrawn"
	// ReasonFinalizersRemoved says that objects went without the operator's cleanup.
	ReasonFinalizersRemoved = "FinalizersRemoved"
)
