package bundle

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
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
	if err := r.refuse(r.checkPatchedFields(m, m.tree(), shape)); err != nil {
		return err
	}
	if unknown := prune(m.tree(), shape, m.private); len(unknown) > 0 {
		r.warn(m.sayf("left out fields that the cluster's schema lacks: %s", some(unknown)))
	}
	return nil
}

// checkPatchedFields fails if pruning takes a value out of whole, which is m as it was patched, that the bundle did not put there.
func (r *renderer) checkPatchedFields(m *manifest, whole tree, shape *structural.Structural) error {
	before := r.unpatched[identify(m.Unstructured)]
	if before == nil {
		return nil
	}
	shipped := map[string]int{}
	for _, lost := range lossesOf(before.tree(), shape) {
		shipped[lost.content]++
	}
	var asked []string
	for _, lost := range lossesOf(whole, shape) {
		shipped[lost.content]--
		if shipped[lost.content] < 0 {
			asked = append(asked, upToValue(lost.field))
		}
	}
	if len(asked) > 0 {
		return fmt.Errorf("%spatches do not apply to %s %s: there is no such field: %s", settingsPrefix, m.GetKind(), m.GetName(), some(slices.Compact(asked)))
	}
	return nil
}

// loss is one value that pruning takes away.
type loss struct {
	// field is the path of the unknown field that it is in.
	field string
	// content is its own path and the value. It has no list indexes, since a patch may move an item.
	content string
}

func lossesOf(resource tree, shape *structural.Structural) (losses []loss) {
	var visit func(whole, kept any, known bool, field, path string)
	visit = func(whole, kept any, known bool, field, path string) {
		inner := func(step string) string {
			if known {
				return field + step
			}
			return field
		}
		fields, _ := whole.(tree)
		keptFields, _ := kept.(tree)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			keptField, stays := keptFields[key]
			visit(fields[key], keptField, stays, inner("."+key), path+"."+key)
		}
		items, _ := whole.([]any)
		keptItems, _ := kept.([]any)
		for i, item := range items {
			var keptItem any
			if known {
				keptItem = keptItems[i]
			}
			visit(item, keptItem, known, inner(fmt.Sprintf("[%d]", i)), path)
		}
		if !known && len(fields)+len(items) == 0 {
			losses = append(losses, loss{field: strings.TrimPrefix(field, "."), content: fmt.Sprint(path, "=", whole)})
		}
	}
	pruned := runtime.DeepCopyJSON(resource)
	prune(pruned, shape, false)
	visit(resource, pruned, true, "", "")
	return losses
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
