package bundle

import (
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// trimResources takes out of the resources of other people's CRDs the fields that those
// lack. kubectl and OLM let the server drop them, but server-side apply refuses the whole object.
func (r *renderer) trimResources() error {
	if r.Definition == nil {
		return nil
	}
	defined := definedKinds(r.all(kindCRD))
	shapes := map[schema.GroupVersionKind]*structural.Structural{}
	for _, m := range r.all() {
		if m.Phase != PhaseResources || defined[m.kind()] != nil {
			continue
		}
		gvk := m.GroupVersionKind()
		if _, known := shapes[gvk]; !known {
			shapes[gvk] = shapeOf(r.Definition(m.kind()), gvk.Version)
		}
		if err := r.trim(m, shapes[gvk]); err != nil {
			return err
		}
	}
	return nil
}

func (r *renderer) trim(m *manifest, shape *structural.Structural) error {
	if shape == nil {
		return nil
	}
	unknown := prune(m.tree(), shape, m.private)
	if len(unknown) == 0 {
		return nil
	}
	r.warn(m.sayf("left out fields that the cluster's schema lacks: %s", some(unknown)))
	before := r.unpatched[identify(m.Unstructured)]
	if before == nil {
		return nil
	}
	return r.refuse(checkPatchedFields(m, unknown, prune(before.DeepCopy().Object, shape, true)))
}

// shapeOf returns the schema that a CRD, which may be nil, prunes a version by. It is nil if there is none.
func shapeOf(crd *unstructured.Unstructured, version string) *structural.Structural {
	if crd == nil {
		return nil
	}
	spec := at(crd.Object, "spec")
	written := at(servedVersion(spec, version), "schema", "openAPIV3Schema")
	if written == nil || spec["preserveUnknownFields"] == true {
		return nil
	}
	_, shape, _ := readSchema(written) // The API server cannot prune by one that has an error.
	return shape
}

// Fits reports whether a resource has no field that its CRD lacks.
func Fits(resource Object, crd *unstructured.Unstructured) bool {
	shape := shapeOf(crd, resource.GroupVersionKind().Version)
	return shape == nil || len(prune(resource.DeepCopy().Object, shape, false)) == 0
}
