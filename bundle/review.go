package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// directive is the key by which a strategic merge patch deletes or replaces.
const directive = "$patch"

// review holds what a strategic merge would pass over in silence, or fail for without naming the place.
type review struct {
	// prune takes the missing entries out of the patch.
	prune   bool
	missing []missingEntry
	// problem is the first fault in the patch, or nil.
	problem error
}

// missingEntry is an entry of a list that a patch changes or deletes, and that the object lacks.
type missingEntry struct {
	path string
	// present are the keys of the entries that the list has.
	present []string
}

// reviewMerge holds a strategic merge patch, which may be nil, against the object that it is for.
func reviewMerge(m *manifest, patch tree, prune bool) *review {
	v := &review{prune: prune}
	if goType := builtInTypes()[m.GroupVersionKind()]; goType != nil {
		v.mapping("", patch, m.tree(), goType)
	} else if hasDirective(patch) {
		v.fail(fmt.Errorf("%s works within built-in kinds only: remove a field with null, or an entry of a list with a JSON patch", directive))
	}
	if m.kind() == kindSecret {
		for key, value := range at(patch, "stringData") {
			if value == nil && at(m.tree(), "data")[key] != nil {
				v.fail(errors.New("a null in stringData removes nothing: put it in data"))
			}
		}
	}
	return v
}

func hasDirective(patch tree) bool {
	for key, value := range patch {
		child, _ := value.(tree)
		if key == directive || hasDirective(child) || slices.ContainsFunc(each(patch, key), hasDirective) {
			return true
		}
	}
	return false
}

func (v *review) fail(err error) { v.problem = cmp.Or(v.problem, err) }

func (v *review) mapping(where string, patch, object tree, goType reflect.Type) {
	for goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	if action, set := patch[directive]; set && action != "delete" && action != "replace" {
		v.fail(fmt.Errorf("%s must be delete or replace", strings.TrimPrefix(where+"."+directive, ".")))
	}
	if goType.Kind() == reflect.Map {
		for key, value := range patch {
			// A null deletes its key, and no key has these.
			if value == nil && runsIntoValue(key) {
				v.fail(fmt.Errorf("%s has a key with no value: put a colon and a space between the two", where))
			}
		}
	}
	if goType.Kind() != reflect.Struct || infoOf(goType).custom || patch[directive] != nil {
		return
	}
	info := infoOf(goType)
	for _, key := range slices.Sorted(maps.Keys(patch)) {
		field, known := info.fields[key]
		unknown := unknownField{parent: where, key: key, siblings: info}
		child, isMapping := patch[key].(tree)
		switch {
		case strings.HasPrefix(key, "$") && patch[key] != nil:
			// The library's other directives.
		case !known && isEmpty(patch[key]):
			v.fail(noSuchBlankField(unknown))
		case !known:
			v.fail(fmt.Errorf("there is no such field: %s", upToValue(unknown.path())))
		case isMapping:
			v.mapping(unknown.path(), child, at(object, key), field.goType)
		case field.listKey != "" && list(patch, key) != nil:
			v.list(unknown.path(), patch, object, key, field)
		}
	}
}

// list reviews the list under key, whose entries are merged by the field's listKey.
func (v *review) list(where string, patch, object tree, key string, field fieldInfo) {
	replaces := slices.ContainsFunc(each(patch, key), func(entry tree) bool { return entry[directive] == "replace" })
	if replaces {
		return
	}
	existing := each(object, key)
	var present []string
	for _, entry := range existing {
		present = append(present, text(entry, field.listKey))
	}
	var kept []any
	for i, item := range list(patch, key) {
		entry, _ := item.(tree)
		place := fmt.Sprintf("%s[%d]", where, i)
		id := text(entry, field.listKey)
		var original tree
		if found := slices.Index(present, id); found >= 0 {
			original = existing[found]
		}
		switch {
		case id == "" && len(existing) > 0:
			v.fail(fmt.Errorf("%s needs a %s, by which it is merged", place, field.listKey))
		case id != "" && original != nil && entry[field.listKey] != original[field.listKey]:
			// The library would take 80 and "80" for two entries.
			v.fail(fmt.Errorf("%s.%s must be quoted if it is text, and not if it is a number", place, field.listKey))
		case id != "" && original == nil && changesExisting(key, entry, existing):
			v.missing = append(v.missing, missingEntry{path: upToValue(fmt.Sprintf("%s[%s]", where, id)), present: present})
			if v.prune {
				continue
			}
		default:
			v.mapping(place, entry, original, field.goType.Elem())
		}
		kept = append(kept, item)
	}
	if len(kept) == 0 && len(list(patch, key)) > 0 {
		delete(patch, key)
	} else if len(kept) > 0 {
		patch[key] = kept
	}
}

// changesExisting reports whether a patch's entry makes sense only as a change
// to one that the list has, and not as a new one.
func changesExisting(listName string, entry tree, existing []tree) bool {
	if entry[directive] == "delete" {
		return true
	}
	if listName != "containers" && listName != "initContainers" {
		return false
	}
	image := text(entry, "image")
	// A second container of one image, with nothing to make it do something else, is a misspelt name.
	twin := len(entry) == 2 && slices.ContainsFunc(existing, func(container tree) bool {
		return imageName(text(container, "image")) == imageName(image)
	})
	return image == "" || twin
}
