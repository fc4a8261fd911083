package operator

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
)

// inUseCheck is how often a dependency that nothing needs looks whether its resources have gone.
const inUseCheck = 5 * time.Second

// deleteUnneeded deletes a dependency that nothing needs, unless it is still in use. It notes which in facts.
func (r *Reconciler) deleteUnneeded(ctx context.Context, facts *Facts) error {
	op := facts.Operator
	// Those that need it are unneeded too, and it stays for as long as they do.
	for _, user := range append([]*v1alpha1.Operator{op}, r.index.Dependents(op.Name)...) {
		if why := r.inUse(ctx, user); why != "" {
			facts.Unneeded = "nothing needs this dependency any more. It keeps running while " + why + ". Delete it to uninstall it now"
			r.Trigger.EnqueueAt(op.Name, release.Earliest(facts.Decision.Revisit, facts.Now.Add(inUseCheck)))
			return nil
		}
	}
	log.FromContext(ctx).Info("Deleting a dependency that nothing needs")
	facts.deleted = true
	unchanged := client.Preconditions{UID: &op.UID, ResourceVersion: &op.ResourceVersion}
	return fault.API(client.IgnoreNotFound(r.Client.Delete(ctx, op, unchanged)), "removing the dependency")
}

// inUse says why op's workloads may still have work, or is "". What cannot be read counts as in use.
func (r *Reconciler) inUse(ctx context.Context, op *v1alpha1.Operator) string {
	bd := r.index.BundleDeployment(op)
	if bd == nil || bd.Status.Inventory == nil {
		if op.Status.InstalledVersion == "" {
			return ""
		}
		return "BundleDeployment " + op.Name + " has not reported"
	}
	why, err := r.Engine.InUse(ctx, op.Name, bd.Status.Inventory)
	if err != nil {
		return fmt.Sprintf("its resources cannot be counted (%v)", err)
	}
	return why
}
