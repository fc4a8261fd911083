// Package manifests makes Waybill's own install manifests from the embedded
// kustomize bases. The bases only list resources, so kustomize is not needed.
package manifests

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	yamlstream "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/config"
)

// The namespace and the image that the bases name. The image is a placeholder.
const (
	DefaultNamespace = "waybill-system"
	PlaceholderImage = "registry.example/waybill:latest"
)

// Options say what to install, and where.
type Options struct {
	Namespace string
	Image     string
	// CRDsOnly leaves out all but the CustomResourceDefinitions.
	CRDsOnly bool
	// OperatorConditions adds the CRD for OLM's OperatorCondition.
	OperatorConditions bool
}

// Objects returns the manifests in an order in which they can be applied.
func Objects(options Options) ([]*unstructured.Unstructured, error) {
	if len(validation.IsDNS1123Label(options.Namespace)) > 0 {
		return nil, fmt.Errorf("%q is not a namespace name: use at most 63 lower-case letters, digits and '-'", options.Namespace)
	}
	if _, err := name.ParseReference(options.Image); err != nil {
		return nil, fmt.Errorf("%q is not an image reference such as %s", options.Image, PlaceholderImage)
	}
	bases := []string{"default"}
	if options.CRDsOnly {
		bases = []string{"crd"}
	}
	if options.OperatorConditions {
		bases = append(bases, "operatorcondition")
	}
	objects, err := readAll(".", bases)
	if err != nil {
		return nil, err
	}
	// The cluster's own namespaces must not get our Pod Security label, or be
	// deleted along with Waybill.
	if options.Namespace == "default" || strings.HasPrefix(options.Namespace, "kube-") {
		objects = slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == "Namespace" })
	}
	for _, object := range objects {
		substitute(object.Object, map[string]string{DefaultNamespace: options.Namespace, PlaceholderImage: options.Image})
	}
	return objects, nil
}

// readAll reads the resources of a kustomization: files, and folders that are
// kustomizations in turn.
func readAll(dir string, resources []string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for _, resource := range resources {
		read := readBase
		if path.Ext(resource) == ".yaml" {
			read = readFile
		}
		more, err := read(path.Join(dir, resource))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", resource, err)
		}
		objects = append(objects, more...)
	}
	return objects, nil
}

func readBase(dir string) ([]*unstructured.Unstructured, error) {
	data, err := config.Files.ReadFile(path.Join(dir, "kustomization.yaml"))
	if err != nil {
		return nil, err
	}
	// Strictly, so that a base cannot come to rely on a transformer unnoticed.
	var kustomization struct {
		APIVersion string   `json:"apiVersion"`
		Kind       string   `json:"kind"`
		Resources  []string `json:"resources"`
	}
	if err := yaml.UnmarshalStrict(data, &kustomization); err != nil {
		return nil, err
	}
	return readAll(dir, kustomization.Resources)
}

func readFile(file string) ([]*unstructured.Unstructured, error) {
	data, err := config.Files.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	decoder := yamlstream.NewYAMLToJSONDecoder(bytes.NewReader(data))
	for {
		object := &unstructured.Unstructured{}
		switch err := decoder.Decode(&object.Object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case len(object.Object) > 0:
			objects = append(objects, object)
		}
	}
}

// substitute replaces, in place, every string in value that equals a key of with.
func substitute(value any, with map[string]string) any {
	switch value := value.(type) {
	case string:
		if replacement, ok := with[value]; ok {
			return replacement
		}
	case []any:
		for i := range value {
			value[i] = substitute(value[i], with)
		}
	case map[string]any:
		for key := range value {
			value[key] = substitute(value[key], with)
		}
	}
	return value
}
