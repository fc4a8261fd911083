package fields

import (
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/shorthash"
)

// An apply sets each of these as one value, though platforms add to them.
const pullSecrets = "imagePullSecrets"

var webhookSelectors = []string{"namespaceSelector", "objectSelector"}

func isMerged(path fieldpath.Path) bool {
	name := node{path: path}.name()
	return len(path) == 1 && name == pullSecrets || len(path) == 3 && slices.Contains(webhookSelectors, name)
}

func hasMergedFields(u *unstructured.Unstructured) bool {
	return slices.Contains([]string{
		"ServiceAccount", "MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io",
	}, u.GroupVersionKind().GroupKind().String())
}

// Merge keeps what others have added to a ServiceAccount's pull secrets, and to a
// webhook's selectors. It returns the value of OwnItemsAnnotation, by which a later
// call tells the items of an earlier release from theirs, or "" if none is needed.
func (c *Comparison) Merge() string {
	if !hasMergedFields(c.Wanted) {
		return ""
	}
	c.Wanted = c.Wanted.DeepCopy()
	m := &merging{Comparison: c, own: []string{}}
	m.recorded = json.Unmarshal([]byte(c.current.GetAnnotations()[v1alpha1.OwnItemsAnnotation]), &m.ownBefore) == nil

	secrets := m.merge(fieldpath.MakePathOrDie(pullSecrets), listOf(c.Wanted.Object[pullSecrets]), listOf(c.current.Object[pullSecrets]))
	delete(c.Wanted.Object, pullSecrets)
	if secrets != nil {
		c.Wanted.Object[pullSecrets] = secrets
	}
	for _, item := range listOf(c.Wanted.Object["webhooks"]) {
		webhook, _ := item.(map[string]any)
		for _, name := range webhookSelectors {
			m.mergeSelector(webhook, name)
		}
	}
	if !m.needed {
		return ""
	}
	slices.Sort(m.own)
	record, _ := json.Marshal(m.own) // They are strings.
	return string(record)
}

type merging struct {
	*Comparison
	// These are hashes of items.
	own, ownBefore []string
	// recorded is set if the object says which items were ours.
	recorded bool
	// needed is set once the apply has any item.
	needed bool
}

func (m *merging) mergeSelector(webhook map[string]any, name string) {
	path := fieldpath.MakePathOrDie("webhooks", fieldpath.KeyByFields("name", webhook["name"]), name)
	merged := m.merge(path, selectorItems(webhook[name]), selectorItems(valueAt(m.current.Object, path)))
	if merged == nil {
		delete(webhook, name)
		return
	}
	var expressions []any
	labels, selector := map[string]any{}, map[string]any{}
	for _, item := range merged {
		fields, _ := item.(map[string]any)
		if key, _ := fields["key"].(string); fields["operator"] == nil {
			labels[key] = fields["value"]
			selector["matchLabels"] = labels
		} else {
			expressions = append(expressions, item)
		}
	}
	if len(expressions) > 0 {
		selector["matchExpressions"] = expressions
	}
	webhook[name] = selector
}

// selectorItems returns a selector's expressions, and each label as an item with no operator.
func selectorItems(selector any) []any {
	fields, _ := selector.(map[string]any)
	labels, _ := fields["matchLabels"].(map[string]any)
	items := slices.Clone(listOf(fields["matchExpressions"]))
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		items = append(items, map[string]any{"key": key, "value": labels[key]})
	}
	return items
}

// merge returns what to apply at path. It is nil where all that is there is others',
// and empty where all must go: someone else may manage the same value.
func (m *merging) merge(path fieldpath.Path, wanted, current []any) []any {
	hash := func(item any) string {
		data, _ := json.Marshal(asStored(item)) // It was decoded from JSON.
		return shorthash.Of(append([]byte(path.String()), data...))
	}
	var wantedHashes []string
	for _, item := range wanted {
		wantedHashes = append(wantedHashes, hash(item))
	}
	m.own = append(m.own, wantedHashes...)

	kept := slices.DeleteFunc(slices.Clone(current), func(item any) bool {
		wasOurs := slices.Contains(m.ownBefore, hash(item)) || !m.recorded && m.ours.Has(path)
		changed := slices.ContainsFunc(wanted, func(ours any) bool { return sameRequirement(ours, item) })
		return (wasOurs || changed) && !slices.Contains(wantedHashes, hash(item))
	})
	switch {
	case len(wanted) == 0 && len(kept) == len(current) && (len(current) == 0 || !m.ours.Has(path)):
		return nil
	case !slices.ContainsFunc(kept, func(item any) bool { return !slices.Contains(wantedHashes, hash(item)) }):
		kept = append([]any{}, wanted...)
	default:
		for i, item := range wanted {
			if !slices.ContainsFunc(kept, func(have any) bool { return hash(have) == wantedHashes[i] }) {
				kept = append(kept, item)
			}
		}
	}
	m.needed = m.needed || len(kept) > 0
	m.copied = true
	return kept
}

// asStored returns an item without the empty fields that the server leaves out.
func asStored(item any) map[string]any {
	fields, _ := item.(map[string]any)
	fields = maps.Clone(fields)
	maps.DeleteFunc(fields, func(_ string, value any) bool {
		items, isList := value.([]any)
		return value == nil || value == "" || isList && len(items) == 0
	})
	return fields
}

// sameRequirement reports whether two items of a selector both say which values a label may have.
func sameRequirement(a, b any) bool {
	first, _ := a.(map[string]any)
	second, _ := b.(map[string]any)
	operator := first["operator"]
	return first["key"] != nil && first["key"] == second["key"] && operator == second["operator"] && (operator == nil || operator == "In")
}

func listOf(value any) []any {
	items, _ := value.([]any)
	return items
}
