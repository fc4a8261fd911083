package fields

import (
	"encoding/json"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// additions are the outermost places that only others have written, labels and
// annotations among them, and the replicas that LeaveReplicas has left.
func (c *Comparison) additions() (added []node) {
	c.walk(c.root(), func(n node) bool {
		switch {
		case n.current == nil:
			return false
		case n.wantedPointer == "/metadata":
			return true
		case len(n.path) == 1 && !isContent(n.name()):
			return false
		case len(n.path) == 2 && within(n.wantedPointer, "/metadata") && n.name() != "labels" && n.name() != "annotations":
			return false
		}
		theirs := len(c.managersOf(n.path)) > 0 && !manages(c.ours, n.path)
		if n.wanted == nil && (theirs || c.leavesReplicas && n.path.Equals(replicas)) {
			added = append(added, n)
		}
		return n.wanted != nil
	})
	return added
}

// Successor returns what to create in the object's place: Wanted, with what others have added, if anything.
func (c *Comparison) Successor() (_ *unstructured.Unstructured, added bool, _ error) {
	var operations []operation
	for _, n := range c.additions() {
		operations = append(operations, operation{"add", n.wantedPointer, n.current})
	}
	if len(operations) == 0 {
		return c.Wanted, false, nil
	}
	encoded, _ := json.Marshal(operations) // They were decoded from JSON.
	patch, err := jsonpatch.DecodePatch(encoded)
	if err != nil {
		return nil, false, err
	}
	data, err := c.Wanted.MarshalJSON()
	if err != nil {
		return nil, false, err
	}
	if data, err = patch.Apply(data); err != nil {
		return nil, false, err
	}
	successor := &unstructured.Unstructured{}
	return successor, true, successor.UnmarshalJSON(data)
}

// GiveBack returns the JSON patch by which others manage their additions again, in the successor as it was created.
func (c *Comparison) GiveBack(created *unstructured.Unstructured) ([]byte, error) {
	next, err := Compare(created, c.Wanted, c.manager)
	if err != nil {
		return nil, err
	}
	added := fieldpath.NewSet()
	for _, n := range c.additions() {
		added.Insert(n.path)
	}
	next.ours, next.reassigned = next.ours.RecursiveDifference(added), true
	for _, other := range c.others {
		other.set = other.set.Difference(other.set.RecursiveDifference(added))
		i := slices.IndexFunc(next.others, func(e entry) bool {
			return e.Manager == other.Manager && e.Operation == other.Operation && e.Subresource == other.Subresource && e.APIVersion == other.APIVersion
		})
		if i >= 0 {
			next.others[i].set = next.others[i].set.Union(other.set)
		} else {
			next.others = append(next.others, other)
		}
	}
	return next.HandOver(created.GetResourceVersion())
}
