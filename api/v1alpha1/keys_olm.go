package v1alpha1

// ReasonAPINotServed refuses a release whose bundle needs an API that the cluster does not serve.
const ReasonAPINotServed = "APINotServed"

// CreatedAnnotation is on a namespace that Waybill has created and applies install.namespaceLabels to.
const CreatedAnnotation = "waybill.dev/created"
