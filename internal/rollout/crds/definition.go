package crds

import (
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// definition answers questions about the versions of a CRD.
type definition struct {
	*apiextensionsv1.CustomResourceDefinition
}

// sameSpec reports whether other is the same CRD, with no change to its spec in between.
func (d definition) sameSpec(other metav1.Object) bool {
	return d.UID == other.GetUID() && d.Generation == other.GetGeneration()
}

// version returns the version of that name, or nil.
func (d definition) version(name string) *apiextensionsv1.CustomResourceDefinitionVersion {
	for i := range d.Spec.Versions {
		if d.Spec.Versions[i].Name == name {
			return &d.Spec.Versions[i]
		}
	}
	return nil
}

func (d definition) has(version string) bool { return d.version(version) != nil }

func (d definition) serves(version string) bool {
	return d.has(version) && d.version(version).Served
}

// stores reports whether resources may be stored in version.
func (d definition) stores(version string) bool {
	return slices.Contains(d.Status.StoredVersions, version)
}

// storage is the version in which resources are written from now on.
func (d definition) storage() string {
	name, _ := apihelpers.GetCRDStorageVersion(d.CustomResourceDefinition)
	return name
}

// outdated lists the other versions in which resources may be stored.
func (d definition) outdated() []string {
	return slices.DeleteFunc(slices.Clone(d.Status.StoredVersions), func(v string) bool { return v == d.storage() })
}

// readable is the served version that needs least conversion, or "" if none is served.
func (d definition) readable() string {
	candidates := append([]string{d.storage()}, d.Status.StoredVersions...)
	for _, version := range d.Spec.Versions {
		candidates = append(candidates, version.Name)
	}
	if i := slices.IndexFunc(candidates, d.serves); i >= 0 {
		return candidates[i]
	}
	return ""
}

// converts reports whether a webhook converts between versions. Without one, the
// API server changes apiVersion and prunes the fields that the other version lacks.
func (d definition) converts() bool {
	return d.Spec.Conversion != nil && d.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

// established is false for a CRD that was never served, and so has no resources.
func (d definition) established() bool {
	return apihelpers.IsCRDConditionTrue(d.CustomResourceDefinition, apiextensionsv1.Established) ||
		apihelpers.IsCRDConditionTrue(d.CustomResourceDefinition, apiextensionsv1.NamesAccepted)
}

func (d definition) resource(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: d.Spec.Group, Version: version, Resource: d.Spec.Names.Plural}
}

// schema returns a version's schema, without the parts that only document it.
func (d definition) schema(version string) versionSchema {
	s := versionSchema{crd: d.Name, version: version, keepsUnknown: d.Spec.PreserveUnknownFields}
	if v := d.version(version); v != nil && v.Schema != nil && v.Schema.OpenAPIV3Schema != nil {
		s.props = v.Schema.OpenAPIV3Schema.DeepCopy()
		stripDocumentation(s.props)
	}
	return s
}

func stripDocumentation(props *apiextensionsv1.JSONSchemaProps) {
	if props == nil {
		return
	}
	props.Description, props.Title, props.Example, props.ExternalDocs = "", "", nil, nil
	for name, property := range props.Properties {
		stripDocumentation(&property)
		props.Properties[name] = property
	}
	if props.Items != nil {
		stripDocumentation(props.Items.Schema)
	}
	if props.AdditionalProperties != nil {
		stripDocumentation(props.AdditionalProperties.Schema)
	}
}
