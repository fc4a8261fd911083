package v1alpha1

// On an applied object.
const (
	// LiftedAnnotation names, with commas between them, the webhooks of a configuration
	// whose failurePolicy is Ignore in place of Fail, because they have no ready pod.
	LiftedAnnotation = "waybill.dev/lifted"
	// JobOutcomeFinalizer holds a Job that has a time to live until status says how it ended.
	JobOutcomeFinalizer = "waybill.dev/job-outcome"
)

// Reasons of the Events that tell what was done about an operator that stood in the way.
const (
	// ReasonWebhookLifted says that requests pass a webhook while it does not answer.
	ReasonWebhookLifted = "WebhookLifted"
	// ReasonWebhookRestored says that they no longer do.
	ReasonWebhookRestored = "WebhookRestored"
	// ReasonAPIServiceWithdrawn says that an APIService was deleted, so that namespaces can be.
	ReasonAPIServiceWithdrawn = "APIServiceWithdrawn"
	// ReasonFinalizersRemoved says that objects went without the operator's cleanup.
	ReasonFinalizersRemoved = "FinalizersRemoved"
)
