package certs

import (
	"encoding/base64"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/waybill-dev/waybill/bundle"
)

// Inject makes a webhook configuration, an APIService or a CRD trust ca for the
// Services that it calls. A webhook that is called by URL keeps its own bundle.
// A ConfigMap gets ca under the key that OpenShift uses.
func Inject(obj *unstructured.Unstructured, ca []byte) error {
	var clients []any
	switch obj.GroupVersionKind().GroupKind().String() {
	case "ValidatingWebhookConfiguration.admissionregistration.k8s.io",
		"MutatingWebhookConfiguration.admissionregistration.k8s.io":
		webhooks, _ := obj.Object["webhooks"].([]any)
		for _, webhook := range webhooks {
			clients = append(clients, field(webhook, "clientConfig"))
		}
	case "APIService.apiregistration.k8s.io":
		clients = append(clients, field(obj.Object, "spec"))
	case "CustomResourceDefinition.apiextensions.k8s.io":
		clients = append(clients, field(obj.Object, "spec", "conversion", "webhook", "clientConfig"))
	case "ConfigMap":
		return unstructured.SetNestedField(obj.Object, string(ca), "data", bundle.ServiceCAKey)
	default:
		return fmt.Errorf("%s %s has no place for a CA bundle", obj.GetKind(), obj.GetName())
	}
	for _, client := range clients {
		if config, ok := client.(map[string]any); ok && config["service"] != nil {
			config["caBundle"] = base64.StdEncoding.EncodeToString(ca)
			// An APIService may not have both.
			delete(config, "insecureSkipTLSVerify")
		}
	}
	return nil
}

// field returns the value at path, not a copy, or nil if there is none.
func field(value any, path ...string) any {
	for _, name := range path {
		parent, _ := value.(map[string]any)
		value = parent[name]
	}
	return value
}
