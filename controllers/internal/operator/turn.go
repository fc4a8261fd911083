package operator

import (
	"context"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// turns keeps two Operators that decide at once from both taking changed defaults.
type turns struct {
	sync.Mutex
	// last names the Operator that last tried to. The cache may not show its write yet.
	last string
}

// writeChildInTurn is writeChild for a decision that found the turn free. It looks again, with no other writer at work.
func (r *Reconciler) writeChildInTurn(ctx context.Context, facts *Facts) error {
	op := facts.Operator
	r.turns.Lock()
	defer r.turns.Unlock()
	if last := r.turns.last; last != "" && last != op.Name {
		current := &v1alpha1.BundleDeployment{}
		if err := r.APIReader.Get(ctx, client.ObjectKey{Name: last}, current); client.IgnoreNotFound(err) != nil {
			log.FromContext(ctx).Error(err, "Cannot tell whether it is this Operator's turn")
			return fault.ErrConflict // Nothing is wrong with this Operator, so its status stays.
		}
		if cached := r.index.BundleDeployments.Get(last); cached != nil && cached.Generation < current.Generation {
			return fault.ErrConflict
		}
	}
	if facts.world.TurnHold(op, facts.BundleDeployment).Reason != "" {
		return fault.ErrConflict
	}
	log.FromContext(ctx).Info("Passing on changed defaults")
	r.turns.last = op.Name
	return r.writeChild(ctx, facts)
}
