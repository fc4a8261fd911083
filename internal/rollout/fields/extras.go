package fields

import (
	"encoding/json"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Extra is a field or an item that the object has, that is not wanted, and that an apply would leave.
type Extra struct {
	node
	// Managers are those who added it. There is none for what the server defaulted, assigned or admitted.
	Managers []string
}

// isContent reports whether a top-level field is a part of what an object asks for.
func isContent(name string) bool {
	return !slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, name)
}

// Extras returns the outermost of them, in a stable order.
func (c *Comparison) Extras() (extras []Extra) {
	c.walk(c.root(), func(n node) bool {
		if n.current == nil || len(n.path) == 1 && !isContent(n.name()) {
			return false
		}
		if managers := c.managersOf(n.path); n.wanted == nil && (len(managers) > 0 || !manages(c.ours, n.path)) {
			extras = append(extras, Extra{n, managers})
		}
		return n.wanted != nil
	})
	return extras
}

// In reports whether another version of the object has e, with the same value.
func (e Extra) In(object *unstructured.Unstructured) bool {
	return reflect.DeepEqual(e.current, valueAt(object.Object, e.path))
}

// Drop has the next apply remove extras. The server then gives a field its default afresh.
func (c *Comparison) Drop(extras []Extra) {
	for _, extra := range extras {
		c.take(extra.path)
	}
}

// Removal returns the JSON patch that takes extras, none of which is an item of a list, out of the object.
func Removal(extras []Extra) ([]byte, error) {
	var patch []operation
	for _, extra := range extras {
		patch = append(patch, operation{Op: "remove", Path: extra.currentPointer})
	}
	return json.Marshal(patch)
}

// Replacement returns the JSON patch that gives the object the wanted content, with kept and nothing else.
func (c *Comparison) Replacement(kept []Extra) ([]byte, error) {
	var patch []operation
	children, _ := c.children(c.root())
	for _, n := range children {
		switch {
		case !isContent(n.name()):
		case n.wanted != nil:
			patch = append(patch, operation{"add", n.wantedPointer, n.wanted})
		case n.current != nil:
			patch = append(patch, operation{Op: "remove", Path: n.currentPointer})
		}
	}
	for _, extra := range slices.Concat(c.generated(), kept) {
		patch = append(patch, operation{"add", extra.wantedPointer, extra.current})
	}
	return json.Marshal(patch)
}

// generated is what the server or its admission gave the object when it was created, and insists on since.
func (c *Comparison) generated() []Extra {
	return slices.DeleteFunc(c.Extras(), func(e Extra) bool {
		switch c.Wanted.GroupVersionKind().GroupKind().String() {
		case "Job.batch":
			return e.wantedPointer != "/spec/selector" && !within(e.wantedPointer, podLabels) && !within(podLabels, e.wantedPointer)
		case "Service":
			return e.wantedPointer != "/spec/loadBalancerClass" || valueAt(c.Wanted.Object, serviceType) != string(corev1.ServiceTypeLoadBalancer)
		}
		return true
	})
}

const podLabels = "/spec/template/metadata/labels"

// Conflicting returns the extras that cannot stay beside the wanted content.
// accepts asks the server about that content with some of them.
func Conflicting(extras []Extra, accepts func([]Extra) (bool, error)) ([]Extra, error) {
	var kept, refused []Extra
	var sift func(group []Extra) error
	sift = func(group []Extra) error {
		ok, err := accepts(slices.Concat(kept, group))
		switch {
		case err != nil:
			return err
		case ok:
			kept = append(kept, group...)
		case len(group) == 1:
			refused = append(refused, group...)
		default:
			if err := sift(group[:len(group)/2]); err != nil {
				return err
			}
			return sift(group[len(group)/2:])
		}
		return nil
	}
	// One may have been refused for want of another, as a mount is without its volume.
	for len(extras) > 0 {
		refused = nil
		if err := sift(extras); err != nil {
			return nil, err
		}
		if len(refused) == len(extras) {
			break
		}
		extras = refused
	}
	return refused, nil
}
