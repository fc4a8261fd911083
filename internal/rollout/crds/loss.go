package crds

import (
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// lostFields returns the paths of the data that before has and after lacks.
// shape is the schema of before, and nil where that does not describe it.
//
// A null is no data, and nor is a field at its default: the API server put it
// there, and nobody can take it out.
func lostFields(path *field.Path, before, after any, shape *structural.Structural) []string {
	var lost []string
	switch before := before.(type) {
	case map[string]any:
		kept, _ := after.(map[string]any)
		for name, value := range before {
			if keptValue, ok := kept[name]; ok {
				lost = append(lost, lostFields(path.Child(name), value, keptValue, fieldShape(shape, name))...)
			} else if value != nil && !isDefault(value, fieldShape(shape, name)) {
				lost = append(lost, path.Child(name).String())
			}
		}
	case []any:
		kept, _ := after.([]any)
		if shape != nil {
			shape = shape.Items
		}
		for i := range min(len(before), len(kept)) {
			lost = append(lost, lostFields(path.Index(i), before[i], kept[i], shape)...)
		}
	}
	return lost
}

func isDefault(value any, shape *structural.Structural) bool {
	if shape == nil || shape.Default.Object == nil {
		return false
	}
	filled := runtime.DeepCopyJSONValue(shape.Default.Object)
	defaulting.Default(filled, shape)
	return equality.Semantic.DeepEqual(value, filled)
}

// fieldShape returns the schema that an object's schema has for a field, or nil.
func fieldShape(shape *structural.Structural, name string) *structural.Structural {
	if shape == nil {
		return nil
	}
	if property, ok := shape.Properties[name]; ok {
		return &property
	}
	return valueShape(shape)
}

// valueShape returns the schema of a map's values, or nil.
func valueShape(shape *structural.Structural) *structural.Structural {
	if shape.AdditionalProperties == nil {
		return nil
	}
	if shape.AdditionalProperties.Structural == nil {
		return &structural.Structural{} // Any key, and no field below it.
	}
	return shape.AdditionalProperties.Structural
}

// keepsAll reports whether the schema to prunes nothing from any resource that
// from allows. It looks at no resource, and says no where it is in doubt.
func keepsAll(from, to *compiledSchema) bool {
	// The root is like an embedded resource: its metadata is never pruned.
	a, b := *from.shape, *to.shape
	a.XEmbeddedResource, b.XEmbeddedResource = true, true
	return keeps(&a, &b)
}

func keeps(from, to *structural.Structural) bool {
	if to == nil {
		return false
	}
	if to.XPreserveUnknownFields && len(to.Properties) == 0 && to.AdditionalProperties == nil && to.Items == nil {
		return true
	}
	if from.XPreserveUnknownFields && !to.XPreserveUnknownFields || from.XEmbeddedResource && !to.XEmbeddedResource {
		return false
	}
	if from.Items != nil && !keeps(from.Items, to.Items) {
		return false
	}
	for name, property := range from.Properties {
		if to.XEmbeddedResource && (name == "apiVersion" || name == "kind" || name == "metadata") {
			continue
		}
		if other := fieldShape(to, name); !keeps(&property, other) && (other != nil || !to.XPreserveUnknownFields) {
			return false
		}
	}
	return keepsUnnamed(from, to)
}

// keepsUnnamed is keeps for the fields that from allows without naming them.
func keepsUnnamed(from, to *structural.Structural) bool {
	values := valueShape(from)
	if values == nil && from.XPreserveUnknownFields {
		values = &structural.Structural{Extensions: structural.Extensions{XPreserveUnknownFields: true}}
	}
	if values == nil {
		return true
	}
	for name, property := range to.Properties {
		if _, named := from.Properties[name]; !named && !keeps(values, &property) {
			return false
		}
	}
	if other := valueShape(to); other != nil {
		return keeps(values, other)
	}
	return to.XPreserveUnknownFields
}
