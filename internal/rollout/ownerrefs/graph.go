// Package ownerrefs works out what the garbage collector would take along with
// an object, and takes the owner references off what must stay.
package ownerrefs

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// Dependent is an object that has owner references.
type Dependent struct {
	live.Key
	Resource schema.GroupVersionResource
	UID      types.UID
	Owners   []metav1.OwnerReference
	// Managed is set on an object that Waybill applied.
	Managed bool
}

// Graph is who owns what. It is not changed once it has been read.
type Graph struct {
	byOwner map[types.UID][]*Dependent
	// Unreadable has the error of each kind that the graph lacks.
	Unreadable map[schema.GroupKind]error
}

// NewGraph returns the graph of these dependents.
func NewGraph(dependents []*Dependent) *Graph {
	g := &Graph{byOwner: map[types.UID][]*Dependent{}}
	for _, dependent := range dependents {
		for _, owner := range dependent.Owners {
			g.byOwner[owner.UID] = append(g.byOwner[owner.UID], dependent)
		}
	}
	return g
}

// Endangered returns the data that the garbage collector could delete along with
// the deleted objects, directly or through other dependents. going are the objects
// that may still be collected after the data has lost its references to them.
//
// Another owner is no protection: it may be gone already, or be deleted next.
func (g *Graph) Endangered(deleted []types.UID, isData func(*Dependent, metav1.OwnerReference) bool) (data []*Dependent, going sets.Set[types.UID]) {
	going = sets.New(deleted...)
	isGoing := func(owner metav1.OwnerReference) bool { return going.Has(owner.UID) }
	spared := sets.New[types.UID]()

	for queue := slices.Clone(deleted); len(queue) > 0; queue = queue[1:] {
		for _, dependent := range g.byOwner[queue[0]] {
			if going.Has(dependent.UID) || spared.Has(dependent.UID) {
				continue
			}
			if slices.ContainsFunc(dependent.Owners, func(owner metav1.OwnerReference) bool { return isGoing(owner) && isData(dependent, owner) }) {
				spared.Insert(dependent.UID)
				data = append(data, dependent)
			} else {
				going.Insert(dependent.UID)
				queue = append(queue, dependent.UID)
			}
		}
	}
	return data, going
}
