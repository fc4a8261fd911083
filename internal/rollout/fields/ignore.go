package fields

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Ignore leaves what others have written at or under JSON pointers into Wanted.
// It returns the pointers at which it has given something up.
//
// Nobody manages a field that was removed, so that looks like one which the wanted
// content adds. It counts as removed under the pointers for which wasApplied holds.
func (c *Comparison) Ignore(pointers []string, wasApplied func(pointer string) bool) (ignored []string) {
	if len(pointers) == 0 {
		return nil
	}
	i := &ignoring{Comparison: c, pointers: pointers, wasApplied: wasApplied}
	content, _ := i.rewrite(c.root()).(map[string]any)
	c.Wanted = &unstructured.Unstructured{Object: content}
	slices.Sort(i.ignored)
	return slices.Compact(i.ignored)
}

type ignoring struct {
	*Comparison
	pointers   []string
	wasApplied func(string) bool
	ignored    []string
}

// within reports whether pointer is outer, or lies under it.
func within(pointer, outer string) bool {
	return pointer == outer || strings.HasPrefix(pointer, outer+"/")
}

// rewrite returns what to apply at n, or nil for nothing.
func (i *ignoring) rewrite(n node) any {
	var outer, inner []string
	for _, pointer := range i.pointers {
		if within(n.wantedPointer, pointer) {
			outer = append(outer, pointer)
		} else if within(pointer, n.wantedPointer) {
			inner = append(inner, pointer)
		}
	}
	if n.wanted == nil || len(outer)+len(inner) == 0 || i.indispensable(n) {
		return n.wanted
	}
	children, granular := i.children(n)
	_, isMap := n.wanted.(map[string]any)
	oneValue := !granular || i.managed.Has(n.path) && below(i.managed, n.path).Empty()
	holdsMarks := within("/metadata/labels", n.wantedPointer) || within("/metadata/annotations", n.wantedPointer)
	switch {
	case holdsMarks:
	case len(n.path) > 0 && n.name() == "" && n.current == nil:
		// An item with another key is another item.
		return i.leaveOut(n, append(outer, slices.DeleteFunc(inner, func(pointer string) bool { return !i.isKey(n, pointer) })...))
	case len(outer) > 0 && (oneValue || n.current == nil):
		return i.leaveOut(n, outer)
	case oneValue:
		return i.copyInto(n, inner)
	}
	fields, items := map[string]any{}, []any{}
	for _, child := range children {
		if value := i.rewrite(child); value != nil {
			fields[child.name()], items = value, append(items, value)
		}
	}
	switch {
	case len(items) == 0 && len(children) > 0:
		return nil
	case n.current == nil && !holdsMarks:
		return n.wanted // A part of it may not be valid alone.
	case isMap:
		return fields
	}
	return items
}

// indispensable reports whether n is one of Waybill's marks, or the key of an item.
func (i *ignoring) indispensable(n node) bool {
	if len(n.path) < 2 {
		return false
	}
	return hasKeyField(n.path[len(n.path)-2], n.name()) || strings.Contains(n.name(), "waybill.dev/")
}

func hasKeyField(element fieldpath.PathElement, name string) bool {
	if element.Key != nil {
		for _, field := range *element.Key {
			if field.Name == name {
				return true
			}
		}
	}
	return false
}

// isKey reports whether pointer names a key field of the item n.
func (i *ignoring) isKey(n node, pointer string) bool {
	siblings := slices.Collect(below(i.managed, n.path[:len(n.path)-1]).Children.All())
	return len(siblings) > 0 && hasKeyField(siblings[0], strings.TrimPrefix(pointer, n.wantedPointer+"/"))
}

// leaveOut returns nil if someone else has set or removed n.
func (i *ignoring) leaveOut(n node, pointers []string) any {
	if manages(i.ours, n.path) {
		return n.wanted
	}
	for _, pointer := range pointers {
		if len(i.managersOf(n.path)) > 0 || n.current == nil && i.wasApplied(pointer) {
			i.ignored = append(i.ignored, pointer)
			return nil
		}
	}
	return n.wanted
}

// copyInto is for pointers into a list or a map that an apply sets as one value.
func (i *ignoring) copyInto(n node, pointers []string) any {
	wanted := n.wanted
	for _, pointer := range pointers {
		copied := copyAt(wanted, n.current, strings.Split(strings.TrimPrefix(pointer, n.wantedPointer+"/"), "/"))
		if (len(i.managersOf(n.path)) > 0 || i.wasApplied(pointer)) && !reflect.DeepEqual(copied, wanted) {
			wanted, i.ignored, i.copied = copied, append(i.ignored, pointer), true
		}
	}
	return wanted
}

var pointerUnescapes = strings.NewReplacer("~1", "/", "~0", "~")

// copyAt returns wanted with what current has at the steps of a pointer.
func copyAt(wanted, current any, steps []string) any {
	if len(steps) == 0 {
		return current
	}
	switch wanted := wanted.(type) {
	case map[string]any:
		name, fields := pointerUnescapes.Replace(steps[0]), maps.Clone(wanted)
		have, _ := current.(map[string]any)
		fields[name] = copyAt(wanted[name], have[name], steps[1:])
		if fields[name] == nil {
			delete(fields, name)
		}
		return fields
	case []any:
		have, _ := current.([]any)
		index, err := strconv.Atoi(steps[0])
		switch {
		case err != nil || index < 0 || index >= len(wanted):
		case index < len(have):
			return slices.Replace(slices.Clone(wanted), index, index+1, copyAt(wanted[index], have[index], steps[1:]))
		case len(steps) == 1:
			return slices.Delete(slices.Clone(wanted), index, index+1)
		}
	}
	return wanted
}
