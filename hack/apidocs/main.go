// Apidocs writes the API reference from the generated CRDs, which come from the
// Go types and their comments.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/config"
)

const intro = `<!-- Written by "make generate" from the comments in api/v1alpha1. Edit those instead. -->

# API reference

The three kinds, [Catalog](#catalog), [Operator](#operator) and [BundleDeployment](#bundledeployment), are
cluster-scoped and have the API version ` + "`operators.operatorframework.io/v1alpha1`. `kubectl get waybill`" + ` lists them all.
[Status](status.md) explains the conditions, and [config/samples](../config/samples) has examples.

A field marked required must be set wherever the object that holds it is.
`

// kubernetesTypes are fields whose insides Kubernetes documents.
var kubernetesTypes = map[string]string{
	"affinity":                  "Affinity",
	"envFrom":                   "list of EnvFromSource",
	"topologySpreadConstraints": "list of TopologySpreadConstraint",
	"volumeMounts":              "list of VolumeMount",
	"volumes":                   "list of Volume",
	"catalogSelector":           "LabelSelector",
	"conditions":                "list of Condition",
	"env":                       "list of EnvVar",
	"imagePullSecrets":          "list of LocalObjectReference",
	"tolerations":               "list of Toleration",
	"resources":                 "ResourceRequirements",
}

type schema = apiextensionsv1.JSONSchemaProps

func main() {
	output := flag.String("o", "docs/api.md", "the file to write")
	flag.Parse()

	var page strings.Builder
	page.WriteString(intro)
	for _, plural := range []string{"catalogs", "operators", "bundledeployments"} {
		data, err := config.Files.ReadFile("crd/operators.operatorframework.io_" + plural + ".yaml")
		if err != nil {
			log.Fatal(err)
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(data, &crd); err != nil {
			log.Fatal(err)
		}
		writeKind(&page, crd.Spec.Names, *crd.Spec.Versions[0].Schema.OpenAPIV3Schema)
	}
	if err := os.WriteFile(*output, []byte(page.String()), 0o644); err != nil {
		log.Fatal(err)
	}
}

func writeKind(page *strings.Builder, names apiextensionsv1.CustomResourceDefinitionNames, root schema) {
	fmt.Fprintf(page, "\n## %s\n\n%s Short name: `%s`.\n", names.Kind, prose(root.Description), strings.Join(names.ShortNames, "`, `"))
	for _, part := range []string{"spec", "status"} {
		fmt.Fprintf(page, "\n### %s %s\n\n%s\n\n", names.Kind, part, prose(root.Properties[part].Description))
		page.WriteString("| Field | Type | Description |\n|---|---|---|\n")
		writeFields(page, "", root.Properties[part])
	}
}

// writeFields writes a row for each field of an object, and for all within them.
func writeFields(page *strings.Builder, prefix string, object schema) {
	names := slices.Sorted(maps.Keys(object.Properties))
	optional := slices.DeleteFunc(names, func(name string) bool { return slices.Contains(object.Required, name) })
	for _, name := range slices.Concat(object.Required, optional) {
		field := object.Properties[name]
		kind, foreign := kubernetesTypes[name]
		if !foreign {
			kind = typeOf(field)
		}
		if slices.Contains(object.Required, name) {
			kind += ", required"
		}
		description := prose(field.Description)
		if field.Default != nil && field.Type != "object" {
			description += " Default: " + literal(*field.Default) + "."
		}
		fmt.Fprintf(page, "| `%s` | %s | %s |\n", prefix+name, kind, description)

		switch {
		case foreign:
		case field.Items != nil:
			writeFields(page, prefix+name+"[].", *field.Items.Schema)
		default:
			writeFields(page, prefix+name+".", field)
		}
	}
}

func typeOf(field schema) string {
	switch {
	case len(field.Enum) > 0:
		values := make([]string, len(field.Enum))
		for i, value := range field.Enum {
			values[i] = literal(value)
		}
		return strings.Join(values, " or ")
	case field.Items != nil:
		return "list of " + typeOf(*field.Items.Schema)
	case field.AdditionalProperties != nil:
		return "map of " + typeOf(*field.AdditionalProperties.Schema)
	case field.Format == "date-time":
		return "time"
	}
	return field.Type
}

func literal(value apiextensionsv1.JSON) string {
	return "`" + strings.Trim(string(value.Raw), `"`) + "`"
}

var markdown = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`, "~", `\~`)

// prose puts a Go comment on one line of Markdown.
func prose(comment string) string {
	return markdown.Replace(strings.Join(strings.Fields(comment), " "))
}
