package v1alpha1

// The cluster's defaults, in the controller's namespace.
const (
	// DefaultsConfigMap is written by people. Its DefaultsKey holds a Workloads, which lies under each Operator's own.
	DefaultsConfigMap = "waybill-defaults"
	DefaultsKey       = "workloads"
	// AcceptedDefaultsConfigMap is the controller's copy of the last good defaults, and of earlier ones that are in use.
	AcceptedDefaultsConfigMap = "waybill-accepted-defaults"
)

// On a BundleDeployment, written by its Operator.
const (
	// DefaultsAnnotation is the cluster's defaults that went into its spec, as JSON.
	DefaultsAnnotation = "waybill.dev/defaults"
	// DefaultsTurnAnnotation is "true" from when it is given changed defaults until
	// they have rolled out. No other Operator is given them meanwhile.
	DefaultsTurnAnnotation = "waybill.dev/defaults-turn"
)

// Reasons that a change of the cluster's defaults waits for.
const (
	// ReasonAwaitingTurn is a wait for another Operator's rollout, or for the Operator's own.
	ReasonAwaitingTurn = "AwaitingTurn"
	// ReasonDefaultsFailed says that the change has failed on another Operator.
	ReasonDefaultsFailed = "DefaultsFailed"
	// ReasonInvalidDefaults says that the ConfigMap has bad content, or cannot be read. It is also an Event's.
	ReasonInvalidDefaults = "InvalidDefaults"
)
