package operator

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/plan"
)

// catalog returns c as op's decision sees it now.
func (r *Reconciler) catalog(op *v1alpha1.Operator, c *v1alpha1.Catalog) plan.Catalog {
	seen := r.edits.seenAt(op)
	state := r.Catalogs.State(c)
	return plan.Catalog{Catalog: c, Index: state.Index, Loading: state.Loading, Stale: state.Predates(seen)}
}

// followCatalogs has those polled that a decision asks for. The catalogs were read
// before the decision said which topics it reads, so one may have changed with no wake.
func (r *Reconciler) followCatalogs(op *v1alpha1.Operator, read []plan.Catalog, ask []string) {
	for _, was := range read {
		is, asked := r.catalog(op, was.Catalog), slices.Contains(ask, was.Name)
		if is.Index != was.Index || asked && !is.Stale {
			r.Trigger.Enqueue(op.Name)
		} else if asked {
			r.Catalogs.Ask(was.Name, r.edits.seenAt(op))
		}
	}
}

// edits knows when each Operator's spec was first seen. A restart forgets that, at the cost of one more poll.
type edits struct {
	mu     sync.Mutex
	byName map[string]seenSpec
}

type seenSpec struct {
	uid        types.UID
	generation int64
	at         time.Time
}

// seenAt goes by the real clock, as polls do.
func (e *edits) seenAt(op *v1alpha1.Operator) time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	if seen := e.byName[op.Name]; seen.uid == op.UID && seen.generation == op.Generation {
		return seen.at
	}
	if e.byName == nil {
		e.byName = map[string]seenSpec{}
	}
	e.byName[op.Name] = seenSpec{op.UID, op.Generation, time.Now()}
	return e.byName[op.Name].at
}

func (e *edits) forget(name string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.byName, name)
}
