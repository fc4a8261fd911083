package live

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// HasPods reports whether the kind is a workload, or makes workloads.
func HasPods(kind schema.GroupKind) bool {
	return IsWorkload(kind) || kind == schema.GroupKind{Group: "batch", Kind: "CronJob"}
}

// AddedContainer is one that someone else has put into a workload's pods.
type AddedContainer struct{ Name, Manager string }

// addedContainers reads them from a workload's managedFields, in order.
func addedContainers(managers []metav1.ManagedFieldsEntry) (added []AddedContainer) {
	var applied []string
	for _, entry := range managers {
		if !ours(entry) && (manages(entry, "containers") || manages(entry, "initContainers")) {
			for _, name := range containersOf(entry) {
				added = append(added, AddedContainer{name, entry.Manager})
			}
		}
	}
	for _, entry := range managers {
		if len(added) > 0 && ours(entry) {
			applied = append(applied, containersOf(entry)...)
		}
	}
	added = slices.DeleteFunc(added, func(c AddedContainer) bool { return slices.Contains(applied, c.Name) })
	slices.SortStableFunc(added, func(a, b AddedContainer) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(added, func(a, b AddedContainer) bool { return a.Name == b.Name })
}

// containersOf names the containers that an entry has made, and not merely changed.
func containersOf(entry metav1.ManagedFieldsEntry) (names []string) {
	type containers map[string]struct {
		Name *struct{} `json:"f:name"`
	}
	type workload struct {
		Spec struct {
			JobTemplate *workload `json:"f:jobTemplate"`
			Template    struct {
				Spec struct {
					Containers     containers `json:"f:containers"`
					InitContainers containers `json:"f:initContainers"`
				} `json:"f:spec"`
			} `json:"f:template"`
		} `json:"f:spec"`
	}
	var fields workload
	if entry.FieldsV1 != nil {
		_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) // The server has validated it.
	}
	if fields.Spec.JobTemplate != nil {
		fields = *fields.Spec.JobTemplate
	}
	pod := fields.Spec.Template.Spec
	for _, list := range []containers{pod.Containers, pod.InitContainers} {
		for element, container := range list {
			var key struct{ Name string }
			if container.Name != nil && json.Unmarshal([]byte(strings.TrimPrefix(element, "k:")), &key) == nil {
				names = append(names, key.Name)
			}
		}
	}
	return names
}
