// Package fields compares an object in the cluster with the one that is wanted,
// field by field, and by who manages each. It needs no schema: the object's
// managedFields say which lists have keys.
//
// An apply removes only what its manager had applied before. So whatever else
// must go is first handed to that manager, and the apply then makes the whole change at once.
package fields

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Comparison is an object as it is, and as one manager wants it.
type Comparison struct {
	current *unstructured.Unstructured
	// Wanted is what to apply. Methods replace it, and never edit it in place.
	Wanted *unstructured.Unstructured

	manager string
	// ours is what the manager has applied, and others are the remaining entries of managedFields.
	ours   *fieldpath.Set
	others []entry
	// managed is what anyone managed when the object was read.
	managed *fieldpath.Set
	// reassigned is set once ours and others differ from the object's managedFields.
	reassigned bool
	// copied is set once Wanted holds a value that was taken from the object.
	copied         bool
	leavesReplicas bool
}

// Current returns the object as it was read.
func (c *Comparison) Current() *unstructured.Unstructured { return c.current }

// DependsOnCurrent reports whether Wanted may be applied only to the version of the object that was compared.
func (c *Comparison) DependsOnCurrent() bool { return c.copied }

// node is one place in both objects. A value is nil where that object lacks the place.
type node struct {
	path            fieldpath.Path
	current, wanted any
	// These are JSON pointers. An item that is not wanted has the one that appends it.
	currentPointer, wantedPointer string
}

func (c *Comparison) root() node { return node{current: c.current.Object, wanted: c.Wanted.Object} }

// name is that of a map's field, or "" for a list's item.
func (n node) name() string {
	if last := n.path[len(n.path)-1]; last.FieldName != nil {
		return *last.FieldName
	}
	return ""
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// children returns the fields of a wanted map, or the items of a wanted list that has keys.
func (c *Comparison) children(n node) (_ []node, granular bool) {
	switch wanted := n.wanted.(type) {
	case map[string]any:
		current, _ := n.current.(map[string]any)
		names := slices.AppendSeq(slices.Collect(maps.Keys(wanted)), maps.Keys(current))
		slices.Sort(names)
		var children []node
		for _, name := range slices.Compact(names) {
			step := "/" + pointerEscapes.Replace(name)
			children = append(children, node{
				path: extend(n.path, fieldpath.FieldNameElement(name)), current: current[name], wanted: wanted[name],
				currentPointer: n.currentPointer + step, wantedPointer: n.wantedPointer + step,
			})
		}
		return children, true
	case []any:
		return c.items(n, wanted)
	}
	return nil, false
}

// items pairs the items of two lists. The wanted ones come first, in their order.
func (c *Comparison) items(n node, wanted []any) (_ []node, granular bool) {
	known := below(c.managed, n.path)
	elements := slices.AppendSeq(slices.Collect(known.Members.All()), known.Children.All())
	if len(elements) == 0 {
		return nil, false
	}
	children := make([]node, len(wanted))
	for i, item := range wanted {
		children[i] = node{path: extend(n.path, fieldpath.IndexElement(i)), wanted: item, wantedPointer: n.wantedPointer + "/" + strconv.Itoa(i)}
	}
	current, _ := n.current.([]any)
	for i, item := range current {
		at := slices.IndexFunc(elements, func(element fieldpath.PathElement) bool { return identifies(element, item) })
		if at < 0 {
			continue // Admission has added it, and nobody manages it.
		}
		child := node{path: extend(n.path, elements[at]), current: item, currentPointer: n.currentPointer + "/" + strconv.Itoa(i)}
		if j := slices.IndexFunc(wanted, func(item any) bool { return identifies(elements[at], item) }); j >= 0 {
			child.wanted, child.wantedPointer = wanted[j], children[j].wantedPointer
			children[j] = child
		} else {
			child.wantedPointer = n.wantedPointer + "/-"
			children = append(children, child)
		}
	}
	return children, true
}

// identifies reports whether element is the key of a list's item.
func identifies(element fieldpath.PathElement, item any) bool {
	if element.Value != nil {
		return value.Equals(*element.Value, value.NewValueInterface(item))
	}
	fields, isMap := item.(map[string]any)
	if element.Key == nil || !isMap {
		return false
	}
	for _, key := range *element.Key {
		have, set := fields[key.Name]
		if !set && key.Name == "protocol" {
			have = "TCP" // No other key of a built-in kind has a default.
		}
		if !value.Equals(key.Value, value.NewValueInterface(have)) {
			return false
		}
	}
	return true
}

// walk calls visit for n, and for its children wherever visit returns true.
func (c *Comparison) walk(n node, visit func(node) bool) {
	children, _ := c.children(n)
	for _, child := range children {
		if visit(child) {
			c.walk(child, visit)
		}
	}
}

// Changes reports whether applying Wanted would set a value that the manager
// does not manage now, and names those who wrote such values. A removal leaves no name.
func (c *Comparison) Changes() (changes bool, writers []string) {
	c.walk(c.root(), func(n node) bool {
		if n.wanted == nil || c.ours.Has(n.path) && below(c.ours, n.path).Empty() {
			return false
		}
		if _, granular := c.children(n); granular && (n.current != nil || manages(c.ours, n.path)) {
			return true
		}
		if !reflect.DeepEqual(n.current, n.wanted) {
			changes = true
			writers = append(writers, c.managersOf(n.path)...)
		}
		return false
	})
	slices.Sort(writers)
	return changes, slices.Compact(writers)
}

func extend(path fieldpath.Path, element fieldpath.PathElement) fieldpath.Path {
	return append(path.Copy(), element)
}

// below returns the part of set that lies under path.
func below(set *fieldpath.Set, path fieldpath.Path) *fieldpath.Set {
	for _, element := range path {
		set = set.WithPrefix(element)
	}
	return set
}

// manages reports whether set has path, or something under it.
func manages(set *fieldpath.Set, path fieldpath.Path) bool {
	return set.Has(path) || !below(set, path).Empty()
}

// valueAt returns nil if object has no such place.
func valueAt(object any, path fieldpath.Path) any {
	for _, element := range path {
		if element.FieldName != nil {
			fields, _ := object.(map[string]any)
			object = fields[*element.FieldName]
			continue
		}
		items, _ := object.([]any)
		i := slices.IndexFunc(items, func(item any) bool { return identifies(element, item) })
		if i < 0 {
			return nil
		}
		object = items[i]
	}
	return object
}
