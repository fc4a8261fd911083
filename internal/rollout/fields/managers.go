package fields

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// entry is one of an object's managedFields.
type entry struct {
	metav1.ManagedFieldsEntry
	set *fieldpath.Set
}

// foreign reports whether someone other than Waybill wrote the entry's fields, and not as status.
func (e entry) foreign() bool {
	return !strings.HasPrefix(e.Manager, v1alpha1.FieldManagerPrefix) && e.Manager != v1alpha1.StorageFieldManager && e.Subresource != "status"
}

// Compare reads who manages the fields of current.
func Compare(current, wanted *unstructured.Unstructured, manager string) (*Comparison, error) {
	c := &Comparison{current: current, Wanted: wanted, manager: manager, ours: fieldpath.NewSet(), managed: fieldpath.NewSet()}
	for _, managed := range current.GetManagedFields() {
		set := fieldpath.NewSet()
		if managed.FieldsV1 != nil {
			if err := set.FromJSON(bytes.NewReader(managed.FieldsV1.GetRawBytes())); err != nil {
				return nil, fmt.Errorf("reading the fields that %q manages: %w", managed.Manager, err)
			}
		}
		c.managed = c.managed.Union(set)
		if managed.Manager == manager && managed.Operation == metav1.ManagedFieldsOperationApply {
			c.ours = set
		} else {
			c.others = append(c.others, entry{managed, set})
		}
	}
	return c, nil
}

// managersOf names the others who manage path, or something under it.
func (c *Comparison) managersOf(path fieldpath.Path) (names []string) {
	for _, other := range c.others {
		if other.foreign() && manages(other.set, path) {
			names = append(names, other.Manager)
		}
	}
	return names
}

// take makes a path the manager's alone, so that its next apply removes it.
func (c *Comparison) take(path fieldpath.Path) {
	taken := fieldpath.NewSet(path)
	for i := range c.others {
		c.others[i].set = c.others[i].set.RecursiveDifference(taken)
	}
	c.ours, c.reassigned = c.ours.Union(taken), true
}

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// HandOver returns the JSON patch that stores who manages what now, locked on a
// resource version. It is nil if nothing was reassigned since the last call.
func (c *Comparison) HandOver(resourceVersion string) ([]byte, error) {
	if !c.reassigned {
		return nil, nil
	}
	c.reassigned = false
	own := entry{set: c.ours, ManagedFieldsEntry: metav1.ManagedFieldsEntry{
		Manager: c.manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: c.Wanted.GetAPIVersion(), FieldsType: "FieldsV1",
	}}
	var entries []metav1.ManagedFieldsEntry
	for _, e := range append(slices.Clone(c.others), own) {
		if e.set.Empty() && e.Manager != c.manager {
			continue
		}
		encoded, err := e.set.ToJSON()
		if err != nil {
			return nil, err
		}
		e.FieldsV1 = metav1.NewFieldsV1(string(encoded))
		entries = append(entries, e.ManagedFieldsEntry)
	}
	return json.Marshal([]operation{{"add", "/metadata/managedFields", entries}, {"replace", "/metadata/resourceVersion", resourceVersion}})
}
