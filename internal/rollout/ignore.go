package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/fields"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// ignoredPointers returns the paths of an object that install.ignoreDrift names.
func ignoredPointers(rules []v1alpha1.IgnoredFields, key live.Key) (pointers []string) {
	for _, rule := range rules {
		if targets(rule, key) {
			pointers = append(pointers, rule.Paths...)
		}
	}
	return pointers
}

func targets(rule v1alpha1.IgnoredFields, key live.Key) bool {
	return rule.Target.Kind == key.Kind && cmp.Or(rule.Target.Name, key.Name) == key.Name
}

// withoutIgnored returns o, marked, as far as install.ignoreDrift lets it be applied.
func (p *preflight) withoutIgnored(ctx context.Context, o *object) (*unstructured.Unstructured, error) {
	body, pointers := marked(p.Owner, o), ignoredPointers(p.spec.Install.IgnoreDrift, o.key)
	if len(pointers) == 0 {
		return body, nil
	}
	current, err := p.readWhole(ctx, o)
	if current == nil {
		return body, fault.API(err, "reading %s", o.key)
	}
	c, err := fields.Compare(current, body, live.FieldManager(p.Owner))
	if err != nil {
		return nil, err
	}
	c.Ignore(pointers, func(pointer string) bool {
		return p.entries[o.key] != nil && slices.Contains(p.entries[o.key].Ignored, pointer)
	})
	return c.Wanted, nil
}

// withVersionsLeft returns the write of a CRD with the versions that it will have, some of which may be
// left to others. Those are what its resources must be checked against. body is fitted to current.
func (w *write) withVersionsLeft(body, current *unstructured.Unstructured) *write {
	if len(w.ignored) == 0 {
		return w
	}
	versions, applied, _ := unstructured.NestedFieldNoCopy(body.Object, "spec", "versions")
	if !applied {
		versions, _, _ = unstructured.NestedFieldNoCopy(current.Object, "spec", "versions")
	}
	crd, fitted := *w.object, *w
	crd.Unstructured, fitted.object = w.DeepCopy(), &crd
	_ = unstructured.SetNestedField(crd.Object.Object, versions, "spec", "versions") // A CRD has a spec.
	return &fitted
}

// Reclaim has the objects applied again in which a path was left to others that rules no longer name.
func Reclaim(inventory *v1alpha1.Inventory, rules []v1alpha1.IgnoredFields) {
	for i := range inventory.Objects {
		en := &inventory.Objects[i]
		pointers := ignoredPointers(rules, locate(en).Key)
		// One that a rollout has yet to write must not become a repair, which passes the rollout's gates.
		applied := !leftover(en) && en.Fields != ""
		if applied && slices.ContainsFunc(en.Ignored, func(pointer string) bool { return !slices.Contains(pointers, pointer) }) {
			en.Fields = reclaimed
		}
	}
}

// reclaimed is the hash of no set of fields, so the object counts as drifted.
const reclaimed = "reclaimed"

// UnusedIgnoreRules describes the rules that name none of the inventory's objects.
func UnusedIgnoreRules(inventory *v1alpha1.Inventory, rules []v1alpha1.IgnoredFields) (messages []string) {
	for i, rule := range rules {
		if !slices.ContainsFunc(inventory.Objects, func(en entry) bool { return !leftover(&en) && targets(rule, locate(&en).Key) }) {
			messages = append(messages, fmt.Sprintf("entry %d has no effect, since the release has no %s named %s", i, rule.Target.Kind, cmp.Or(rule.Target.Name, "anything")))
		}
	}
	return messages
}
