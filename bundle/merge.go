package bundle

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sort"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/waybill-dev/waybill/internal/yamldoc"
)

// maxCopied bounds what the copy operations of one JSON patch add, since each can double an object.
const maxCopied = 1 << 20

// merge returns what a parsed patch makes of m. dropped says what the patch asks
// for and the result lacks. The libraries' errors quote the patch, so none is passed on.
func merge(m *manifest, patch any) (next *manifest, dropped, err error) {
	result, err := mergeTree(m, patch)
	if err != nil {
		return nil, nil, err
	}
	next = newManifest(m.file, result)
	next.private = true
	if identify(next.Unstructured) != identify(m.Unstructured) || next.GetAPIVersion() != m.GetAPIVersion() {
		return nil, nil, errors.New("a patch cannot change apiVersion, kind, name or namespace")
	}
	if field := foreignField(next); field != "" {
		dropped = fmt.Errorf("a patch cannot set %s, which the cluster fills in", field)
	}
	changes, err := next.normalize()
	if err != nil {
		return nil, nil, err
	}
	if len(changes.unknown) > 0 {
		unknown := paths(changes.unknown)
		for i, path := range unknown {
			unknown[i] = upToValue(path)
		}
		return nil, nil, fmt.Errorf("there is no such field: %s", some(unknown))
	}
	if len(changes.blank) > 0 {
		dropped = noSuchBlankField(changes.blank[0])
	}
	return next, dropped, nil
}

// foreignField returns a field of m that normalize removes, or "".
func foreignField(m *manifest) string {
	t := m.tree()
	switch {
	case !isEmpty(t["status"]):
		return "status"
	case m.kind() == kindClusterRole && t["aggregationRule"] != nil && !isEmpty(t["rules"]):
		return "the rules of an aggregated ClusterRole"
	}
	for _, key := range serverMetadata {
		if !isEmpty(at(t, "metadata")[key]) {
			return "metadata." + key
		}
	}
	return ""
}

// noSuchBlankField names a key with no value only if it looks like a field. In
// {value: open,sesame} it is the rest of a value.
func noSuchBlankField(field unknownField) error {
	if meant := field.meant(); meant != "" {
		return fmt.Errorf("there is no such field: %s (is %s meant?)", field.path(), meant)
	}
	return fmt.Errorf("there is no such field as a key with no value under %s: correct it, or put quotes around the value that it is part of",
		cmp.Or(field.parent, "the top level"))
}

func mergeTree(m *manifest, patch any) (tree, error) {
	mapping, merges := patch.(tree)
	if goType := builtInTypes()[m.GroupVersionKind()]; merges && goType != nil {
		return mergeStrategic(m.DeepCopy().Object, mapping, goType)
	}
	object, err := json.Marshal(m.tree())
	if err != nil {
		return nil, err
	}
	change, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	if merges {
		// A custom resource has no merge keys, so lists are replaced, as kubectl does.
		object, err = jsonpatch.MergePatch(object, change)
	} else {
		object, err = applyOperations(object, change)
	}
	if err != nil {
		return nil, err
	}
	documents, err := yamldoc.Read(bytes.NewReader(object))
	if err != nil {
		return nil, err
	}
	if len(documents) == 1 {
		if result, ok := documents[0].(tree); ok {
			return result, nil
		}
	}
	return nil, errors.New("the result is not an object")
}

var errUnmergeable = errors.New("it cannot be merged: check that its lists, mappings and $ directives fit those of the object")

func mergeStrategic(object, patch tree, goType reflect.Type) (result tree, err error) {
	// The library panics on some malformed patches, such as one whose merge keys are mappings.
	defer func() {
		if recover() != nil {
			result, err = nil, errUnmergeable
		}
	}()
	result, err = strategicpatch.StrategicMergeMapPatch(object, patch, reflect.New(goType).Interface())
	if err != nil {
		return nil, errUnmergeable
	}
	return result, nil
}

// applyOperations makes a JSON patch. If that fails, it names the first operation that does.
func applyOperations(object, patch []byte) ([]byte, error) {
	var operations []json.RawMessage
	if err := json.Unmarshal(patch, &operations); err != nil {
		return nil, err
	}
	var decoded jsonpatch.Patch
	for i, operation := range operations {
		one, err := jsonpatch.DecodePatch([]byte("[" + string(operation) + "]"))
		if err != nil {
			return nil, fmt.Errorf("operation %d needs an op (add, remove, replace, move, copy or test), a path, and the value or from that the op takes", i+1)
		}
		decoded = append(decoded, one...)
	}
	options := jsonpatch.NewApplyOptions()
	options.AccumulatedCopySizeLimit = maxCopied
	result, err := decoded.ApplyWithOptions(object, options)
	if err == nil {
		return result, nil
	}
	failed := sort.Search(len(decoded)-1, func(i int) bool {
		_, err := decoded[:i+1].ApplyWithOptions(object, options)
		return err != nil
	})
	path, _ := decoded[failed].Path() // It has been decoded.
	return nil, fmt.Errorf("operation %d (%s %s) fails: %s", failed+1, decoded[failed].Kind(), upToValue(path), operationFailure(path, err))
}

func operationFailure(path string, err error) string {
	_, tooLarge := errors.AsType[*jsonpatch.AccumulatedCopySizeError](err)
	switch {
	case tooLarge:
		return fmt.Sprintf("its copies exceed the limit of %d MiB", maxCopied>>20)
	case errors.Is(err, jsonpatch.ErrTestFailed):
		return "the object has another value there"
	case !strings.HasPrefix(path, "/"):
		return "a path begins with /"
	}
	return "the object has no such path"
}
