package rollout

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// keyFields are where a Secret or a ConfigMap has its keys.
var keyFields = []string{"data", "binaryData", "stringData"}

// yieldKeys edits body so that applying it changes no value that someone else
// wrote into current, and returns the keys of body that it gave up. A key for
// which overwrite holds is not given up, unless its value is only a placeholder.
func yieldKeys(body, current *unstructured.Unstructured, overwrite func(key string) bool) (yielded []string) {
	foreign, applied := live.KeyWriters(current.GetManagedFields())
	wanted, present := valuesOf(body), valuesOf(current)
	if len(current.GetManagedFields()) == 0 {
		foreign = slices.Sorted(maps.Keys(present))
	}
	for _, key := range foreign {
		want, shipped := wanted[key]
		have, exists := present[key]
		if !exists || shipped && (want == have || !placeholder.MatchString(want) && overwrite(key)) {
			continue
		}
		if shipped {
			yielded = append(yielded, key)
		}
		for _, field := range keyFields {
			unstructured.RemoveNestedField(body.Object, field, key)
			// Leaving out a key that we manage would remove it.
			if value, found, _ := unstructured.NestedString(current.Object, field, key); found && applied.Has(key) {
				_ = unstructured.SetNestedField(body.Object, value, field, key)
			}
		}
	}
	return yielded
}

// valuesOf returns the keys of a Secret or a ConfigMap with their values, decoded.
func valuesOf(u *unstructured.Unstructured) map[string]string {
	values := map[string]string{}
	for _, field := range keyFields {
		encoded := field == "binaryData" || field == "data" && u.GetKind() == live.Secret.Kind
		keys, _ := u.Object[field].(map[string]any)
		for key, value := range keys {
			text, _ := value.(string)
			if decoded, err := base64.StdEncoding.DecodeString(text); encoded && err == nil {
				text = string(decoded)
			}
			values[key] = text
		}
	}
	return values
}

// placeholder matches a value that is there to be replaced.
var placeholder = regexp.MustCompile(`(?i)^\s*(|\{\}|\[\]|null|<[^<>]*>|todo|placeholder|(change|replace)[-_ ]?(me|it))\s*$`)

// KeptObject is a Secret or a ConfigMap that holds what others wrote.
type KeptObject struct {
	live.Key
	Message string
}

// Kept names the Secrets and ConfigMaps that are not as the owner's release
// would have them, because of what others wrote there. It costs no request.
func (e *Engine) Kept(ctx context.Context, owner string, inventory *v1alpha1.Inventory) []KeptObject {
	var kept []KeptObject
	for i := range inventory.Objects {
		en := &inventory.Objects[i]
		at := locate(en)
		if !live.HasKeys(at.GroupKind) {
			continue
		}
		switch o, _ := e.live.Get(ctx, at.Key, at.Version); {
		case remembered(owner, o):
			kept = append(kept, KeptObject{at.Key, fmt.Sprintf("%s is not deleted, since others wrote to it (keys: %s). Delete it when nothing needs it",
				at.Key, list(o.ForeignKeys))})
		case o != nil && en.Content != "" && len(en.Yielded) > 0:
			kept = append(kept, KeptObject{at.Key, fmt.Sprintf("%s has values that others wrote in place of the bundle's (keys: %s). Remove a key to get the bundle's value",
				at.Key, list(en.Yielded))})
		}
	}
	return kept
}
