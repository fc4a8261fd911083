package rollout

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// entry is an inventory's record of one object.
type entry = v1alpha1.InventoryObject

func locate(en *entry) live.Versioned {
	gvk := schema.FromAPIVersionAndKind(en.APIVersion, en.Kind)
	return live.Versioned{Key: live.Key{GroupKind: gvk.GroupKind(), Namespace: en.Namespace, Name: en.Name}, Version: gvk.Version}
}

func newEntry(at live.Versioned) entry {
	apiVersion, kind := at.WithVersion(at.Version).ToAPIVersionAndKind()
	return entry{APIVersion: apiVersion, Kind: kind, Namespace: at.Namespace, Name: at.Name}
}

func byKey(inventory *v1alpha1.Inventory) map[live.Key]*entry {
	entries := make(map[live.Key]*entry, len(inventory.Objects))
	for i := range inventory.Objects {
		entries[locate(&inventory.Objects[i]).Key] = &inventory.Objects[i]
	}
	return entries
}

// covers reports whether en allows o to be written.
func covers(en *entry, o *object) bool {
	return en != nil && (en.Content == o.content || en.Frozen)
}

// Differences names the objects that the inventory wants otherwise than m has them, or is "".
func (m *Manifest) Differences(inventory *v1alpha1.Inventory) string {
	entries := byKey(inventory)
	var differing []string
	for _, o := range m.objects {
		if !covers(entries[o.key], o) {
			differing = append(differing, o.key.String())
		}
		delete(entries, o.key)
	}
	for key, en := range entries {
		if !leftover(en) {
			differing = append(differing, key.String())
		}
	}
	slices.Sort(differing)
	return list(differing)
}

// Inventory returns one that wants m's objects and no others.
func (m *Manifest) Inventory() *v1alpha1.Inventory {
	inventory := &v1alpha1.Inventory{Format: release.InventoryFormat}
	m.Record(inventory)
	return inventory
}

// Record makes the inventory want the manifest's objects, and keeps the others
// listed for Prune. It must be stored before Apply. Frozen CRDs stay frozen.
func (m *Manifest) Record(inventory *v1alpha1.Inventory) {
	previous := byKey(inventory)
	objects := make([]entry, 0, len(m.objects))
	for _, o := range m.objects {
		en := newEntry(live.Versioned{Key: o.key, Version: o.version})
		en.Content, en.Certificate = o.content, o.Certificate
		old := previous[o.key]
		en.Existed = old != nil && live.IsWorkload(o.key.GroupKind) && !old.Completed && jobSetback(old) == "" && !leftover(old) && (old.Existed || old.Fields != "")
		if old != nil && old.Certificate != "" {
			en.Certificate = old.Certificate // Until it is written, it calls the Service that has that one.
		}
		if old != nil && !leftover(old) {
			en.Ignored = old.Ignored
		}
		if covers(old, o) && jobSetback(old) == "" {
			en.Run = old.Run
			en.Fields, en.Frozen, en.Completed, en.Certificate = old.Fields, old.Frozen, old.Completed, old.Certificate
			en.Yielded = old.Yielded
		}
		objects = append(objects, en)
		delete(previous, o.key)
	}
	for _, old := range inventory.Objects {
		if previous[locate(&old).Key] != nil {
			old.Content, old.Frozen = "", false
			objects = append(objects, old)
		}
	}
	inventory.Objects, inventory.Awaited = objects, m.Awaited
}

// strays returns the objects that the owner applied and that the inventory
// lacks: retired ReplicaSets, and what a BundleDeployment had listed that was
// deleted and made again.
func (e *Engine) strays(ctx context.Context, owner string, inventory *v1alpha1.Inventory) []live.Versioned {
	_, _ = e.live.Get(ctx, live.Key{GroupKind: live.ReplicaSet}, "v1") // No entry starts this watch. If it fails, a later pass finds them.
	known := byKey(inventory)
	return slices.DeleteFunc(e.live.OwnedBy(owner), func(at live.Versioned) bool { return known[at.Key] != nil })
}

// listStrays puts them on the inventory as leftovers.
func (e *Engine) listStrays(ctx context.Context, owner string, inventory *v1alpha1.Inventory) {
	for _, at := range e.strays(ctx, owner, inventory) {
		inventory.Objects = append(inventory.Objects, newEntry(at))
	}
}

// FreezeCRDs has the CRDs that exist left as they are, as a rollback does.
func FreezeCRDs(inventory *v1alpha1.Inventory) {
	for i := range inventory.Objects {
		if en := &inventory.Objects[i]; locate(en).GroupKind == live.CRD {
			en.Frozen = true
		}
	}
}

// InventoryForRollout returns a copy of bd's inventory, or an empty one, with no CRD frozen.
func InventoryForRollout(bd *v1alpha1.BundleDeployment) *v1alpha1.Inventory {
	inventory := cmp.Or(bd.Status.Inventory.DeepCopy(), &v1alpha1.Inventory{Format: release.InventoryFormat})
	for i := range inventory.Objects {
		if en := &inventory.Objects[i]; en.Frozen {
			en.Frozen, en.Fields = false, "" // It does not hold the content that the entry names.
		}
	}
	return inventory
}

// Occupied returns the namespace of the workloads that owner already has, or "".
func (e *Engine) Occupied(ctx context.Context, owner string) string {
	_, _ = e.live.Get(ctx, live.Key{GroupKind: live.Deployment}, "v1") // It starts the watch. If that fails, so does the check of the release.
	for _, at := range e.live.OwnedBy(owner) {
		if at.GroupKind == live.Deployment {
			return at.Namespace
		}
	}
	return ""
}
