package harness

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// unique are the fields whose values differ between two installs of one release.
var unique = []string{
	"clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort", "controller-uid", "batch.kubernetes.io/controller-uid",
	"caBundle", "tls.crt", "tls.key", "ca.crt", "olmCAKey",
	v1alpha1.TrustAnnotation, v1alpha1.ServingAnnotation, v1alpha1.RenewAtAnnotation, v1alpha1.ExpiresAtAnnotation,
}

// Content returns what two installs of one release have in common in an object. Of a value that is assigned, it keeps that there is one.
func Content(obj *unstructured.Unstructured) map[string]any {
	content := obj.DeepCopy().Object
	delete(content, "status")
	metadata, _ := content["metadata"].(map[string]any)
	content["metadata"] = map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]}
	blank(content)
	return content
}

func blank(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			blank(item)
		}
	case map[string]any:
		for name, field := range value {
			switch {
			case strings.HasPrefix(name, v1alpha1.RecordAnnotationPrefix):
				delete(value, name) // It names the version that last changed the object.
			case slices.Contains(unique, name) && field != "None":
				value[name] = "assigned"
			default:
				blank(field)
			}
		}
	}
}
