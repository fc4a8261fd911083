package bundle

import (
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// definedKinds maps the kinds of the CRDs among manifests to their spec.
func definedKinds(manifests []*manifest) map[schema.GroupKind]tree {
	defined := map[schema.GroupKind]tree{}
	for _, m := range manifests {
		if spec := m.spec(); m.kind() == kindCRD {
			defined[schema.GroupKind{Group: text(spec, "group"), Kind: text(at(spec, "names"), "kind")}] = spec
		}
	}
	return defined
}

// servedVersion returns one of a CRD's versions, or nil.
func servedVersion(spec tree, name string) tree {
	for _, version := range each(spec, "versions") {
		if version["name"] == name && version["served"] == true {
			return version
		}
	}
	return nil
}

// checkResources holds the resources of the bundle's own CRDs against their
// schemas, which no server can do before the CRDs are written.
//
// In registry+v1 an invalid one is skipped. The format has no place for custom
// resources: they are samples, which the vendor's tools took for a Role or a Secret.
func (r *renderer) checkResources() error {
	defined := definedKinds(r.all(kindCRD))
	for _, m := range r.all() {
		written := at(servedVersion(defined[m.kind()], m.GroupVersionKind().Version), "schema", "openAPIV3Schema")
		if written == nil {
			continue
		}
		whole := runtime.DeepCopyJSON(m.tree())
		unknown, problems, err := fit(m.tree(), written, m.private)
		if err != nil {
			return m.errorf("its CRD's schema cannot be used: %v", err)
		}
		if err := r.refuse(r.checkPatchedResource(m, whole, written, problems)); err != nil {
			return err
		}
		switch {
		case len(problems) > 0 && r.csv == nil:
			return m.errorf("its CRD does not accept it: %s", some(problems))
		case len(problems) > 0:
			r.warn(m.sayf("skipped, because its CRD does not accept it: %s", some(problems)))
			delete(r.objects, identify(m.Unstructured))
		case len(unknown) > 0:
			r.warn(m.sayf("left out unknown fields: %s", some(unknown)))
		}
	}
	return nil
}

// checkPatchedResource fails if what a patch asked of m has been pruned from whole, or would be skipped along with m.
func (r *renderer) checkPatchedResource(m *manifest, whole, written tree, problems []string) error {
	if r.unpatched[identify(m.Unstructured)] == nil {
		return nil
	}
	if len(problems) > 0 {
		return fmt.Errorf("%spatches leave %s %s as its CRD does not accept it: %s", settingsPrefix, m.GetKind(), m.GetName(), some(problems))
	}
	_, shape, err := readSchema(written)
	if err != nil {
		return err
	}
	return r.checkPatchedFields(m, whole, shape)
}

// fit prunes a resource as the API server would, and says what is still wrong
// with it: if it is private, with none of its values.
func fit(resource, written tree, private bool) (unknown, problems []string, err error) {
	if schemaSteps(resource, written, maxSchemaSteps) > maxSchemaSteps {
		return nil, nil, fmt.Errorf("checking the resource and filling in its defaults takes more than the limit of %d steps", maxSchemaSteps)
	}
	props, shape, err := readSchema(written)
	if err != nil {
		return nil, nil, err
	}
	validator, _, err := validation.NewSchemaValidator(props)
	if err != nil {
		return nil, nil, err
	}
	unknown = prune(resource, shape, private)
	defaulted := runtime.DeepCopyJSON(resource)
	defaulting.Default(defaulted, shape)
	for _, problem := range validation.ValidateCustomResource(nil, defaulted, validator) {
		if private {
			problems = append(problems, problem.Field+": "+problem.Type.String())
		} else {
			problems = append(problems, problem.Error())
		}
	}
	slices.Sort(problems)
	return unknown, problems, nil
}

func readSchema(written tree) (*apiextensions.JSONSchemaProps, *structural.Structural, error) {
	var external apiextensionsv1.JSONSchemaProps
	if err := decode(written, &external); err != nil {
		return nil, nil, err
	}
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&external, &props, nil); err != nil {
		return nil, nil, err
	}
	shape, err := structural.NewStructural(&props)
	return &props, shape, err
}

// prune takes the unknown fields out of a resource, and returns their paths.
func prune(resource tree, shape *structural.Structural, private bool) []string {
	unknown := pruning.PruneWithOptions(resource, shape, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	if private {
		for i, path := range unknown {
			unknown[i] = upToValue(path)
		}
	}
	return unknown
}

// maxSchemaSteps bounds the check of one resource. A schema of 1 KiB can multiply
// its defaults ten times at each level, or find thousands of faults in each value.
const maxSchemaSteps = 500_000

// schemaSteps counts the work of defaulting and validating value. It stops once that is above limit.
func schemaSteps(value any, schema tree, limit int) int {
	properties := at(schema, "properties")
	steps := 1 + len(properties) + len(list(schema, "required")) + len(list(schema, "enum"))
	add := func(value any, schema tree) {
		if steps <= limit {
			steps += schemaSteps(value, schema, limit-steps)
		}
	}
	for _, alternative := range each(schema, "allOf", "anyOf", "oneOf") {
		add(value, alternative)
	}
	if negated := at(schema, "not"); negated != nil {
		add(value, negated)
	}
	switch v := value.(type) {
	case nil:
		if fallback := schema["default"]; fallback != nil {
			add(fallback, schema)
		}
	case []any:
		for _, item := range v {
			add(item, at(schema, "items"))
		}
	case tree:
		for key := range properties {
			if property := at(properties, key); v[key] != nil || property["default"] != nil {
				add(v[key], property)
			}
		}
		for key, item := range v {
			if properties[key] == nil {
				add(item, at(schema, "additionalProperties"))
			}
		}
	}
	return steps
}
