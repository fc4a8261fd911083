package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

type schema = apiextensionsv1.JSONSchemaProps

func TestNoCRDFieldIsGone(t *testing.T) {
	promised, current := crdsOf(t, released(t)), crdsOf(t, today(t))
	require.NotEmpty(t, promised)
	for name, was := range promised {
		require.Contains(t, current, name)
		is := current[name]
		require.Equal(t, was.Scope, is.Scope, name)
		require.Equal(t, was.Names.Kind, is.Names.Kind, name)
		require.Subset(t, is.Names.ShortNames, was.Names.ShortNames, name)
		require.Subset(t, is.Names.Categories, was.Names.Categories, name)
		for _, old := range was.Versions {
			i := slices.IndexFunc(is.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == old.Name && v.Served })
			require.NotEqual(t, -1, i, "%s no longer serves %s", name, old.Name)
			require.Empty(t, breaches(was.Names.Kind, old.Schema.OpenAPIV3Schema, is.Versions[i].Schema.OpenAPIV3Schema))
		}
	}
}

func crdsOf(t *testing.T, b binary) map[string]apiextensionsv1.CustomResourceDefinitionSpec {
	t.Helper()
	var list apiextensionsv1.CustomResourceDefinitionList
	require.NoError(t, json.Unmarshal([]byte(b.output(t, "manifests", "--crds-only", "--operator-conditions", "-o", "json")), &list))
	specs := map[string]apiextensionsv1.CustomResourceDefinitionSpec{}
	for _, crd := range list.Items {
		specs[crd.Name] = crd.Spec
	}
	return specs
}

// breaches says which fields and values of one schema the other has no room for.
func breaches(path string, was, is *schema) []string {
	switch {
	case was == nil:
		return nil
	case is == nil:
		return []string{path + " is gone"}
	case was.Type != is.Type:
		return []string{fmt.Sprintf("%s has changed from %s to %s", path, was.Type, is.Type)}
	case keepsUnknownFields(was) && !keepsUnknownFields(is):
		return []string{path + " no longer keeps unknown fields"}
	}
	found := enumBreaches(path, was.Enum, is.Enum)
	for _, name := range is.Required {
		if !slices.Contains(was.Required, name) && is.Properties[name].Default == nil {
			found = append(found, path+"."+name+" has become required")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(was.Properties)) {
		found = append(found, breaches(path+"."+name, property(was, name), property(is, name))...)
	}
	return append(found, breaches(path+"[]", element(was), element(is))...)
}

func enumBreaches(path string, was, is []apiextensionsv1.JSON) (found []string) {
	if len(is) == 0 {
		return nil
	}
	if len(was) == 0 {
		return []string{path + " has become an enum"}
	}
	for _, value := range was {
		if !slices.ContainsFunc(is, func(other apiextensionsv1.JSON) bool { return slices.Equal(value.Raw, other.Raw) }) {
			found = append(found, fmt.Sprintf("%s no longer takes %s", path, value.Raw))
		}
	}
	return found
}

func keepsUnknownFields(s *schema) bool {
	return s.XPreserveUnknownFields != nil && *s.XPreserveUnknownFields
}

func property(s *schema, name string) *schema {
	if found, ok := s.Properties[name]; ok {
		return &found
	}
	return nil
}

// element is the schema of a list's items or a map's values, or nil.
func element(s *schema) *schema {
	switch {
	case s.Items != nil:
		return s.Items.Schema
	case s.AdditionalProperties != nil:
		return s.AdditionalProperties.Schema
	}
	return nil
}

func TestBreaches(t *testing.T) {
	for _, c := range []struct{ was, is, want string }{
		{`{properties: {a: {}}}`, `{properties: {a: {}, b: {}}}`, ""},
		{`{properties: {a: {}}}`, `{properties: {b: {}}}`, "X.a is gone"},
		{`{items: {properties: {a: {}}}}`, `{items: {}}`, "X[].a is gone"},
		{`{additionalProperties: {type: string}}`, `{}`, "X[] is gone"},
		{`{type: string}`, `{type: integer}`, "X has changed from string to integer"},
		{`{enum: [A]}`, `{enum: [A, B]}`, ""},
		{`{enum: [A]}`, `{}`, ""},
		{`{enum: [A, B]}`, `{enum: [A]}`, `X no longer takes "B"`},
		{`{}`, `{enum: [A]}`, "X has become an enum"},
		{`{}`, `{required: [a], properties: {a: {}}}`, "X.a has become required"},
		{`{}`, `{required: [a], properties: {a: {default: 1}}}`, ""},
		{`{x-kubernetes-preserve-unknown-fields: true}`, `{}`, "X no longer keeps unknown fields"},
	} {
		var was, is schema
		require.NoError(t, yaml.UnmarshalStrict([]byte(c.was), &was))
		require.NoError(t, yaml.UnmarshalStrict([]byte(c.is), &is))
		var want []string
		if c.want != "" {
			want = []string{c.want}
		}
		require.Equal(t, want, breaches("X", &was, &is), "from %s to %s", c.was, c.is)
	}
}
