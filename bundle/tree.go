package bundle

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/waybill-dev/waybill/internal/yamldoc"
)

// tree is a JSON object. Manifests stay in this form, so that what is applied
// is what the vendor wrote, with no field that a Go type would add.
type tree = map[string]any

// at returns the mapping at a path, or nil.
func at(t tree, path ...string) tree {
	for _, key := range path {
		t, _ = t[key].(tree)
	}
	return t
}

// ensure returns the mapping at a path, which it creates if need be.
func ensure(t tree, path ...string) tree {
	for _, key := range path {
		next, ok := t[key].(tree)
		if !ok {
			next = tree{}
			t[key] = next
		}
		t = next
	}
	return t
}

// each returns the mappings in the lists under the keys.
func each(t tree, keys ...string) []tree {
	var found []tree
	for _, key := range keys {
		for _, item := range list(t, key) {
			if mapping, ok := item.(tree); ok {
				found = append(found, mapping)
			}
		}
	}
	return found
}

func list(t tree, key string) []any {
	items, _ := t[key].([]any)
	return items
}

func text(t tree, key string) string {
	s, _ := spelling(t[key])
	return s
}

// spelling returns a single value as it was written.
func spelling(value any) (string, bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case yamldoc.Scalar:
		return v.Text, true
	case bool, int64, float64, json.Number:
		return fmt.Sprint(v), true
	}
	return "", false
}

// setDefault sets a key that has no value.
func setDefault(t tree, key string, value any) {
	if t[key] == nil {
		t[key] = value
	}
}

// keep leaves in the list under key the mappings that wanted accepts.
func keep(t tree, key string, wanted func(tree) bool) {
	var kept []any
	for _, item := range each(t, key) {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	t[key] = kept
	if kept == nil {
		delete(t, key)
	}
}

// put adds item to the list under key, in place of one of the same name.
func put(t tree, key string, item tree) { putBy(t, key, item, "name") }

// putBy adds item to the list under key, in place of one that has the same values in the fields.
func putBy(t tree, key string, item tree, fields ...string) {
	items := list(t, key)
	for i, existing := range items {
		mapping, _ := existing.(tree)
		if !slices.ContainsFunc(fields, func(field string) bool { return mapping[field] != item[field] }) {
			items[i] = item
			return
		}
	}
	t[key] = append(items, item)
}

// decode fills a Go value from a tree.
func decode(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
