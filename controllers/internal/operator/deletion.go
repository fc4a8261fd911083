package operator

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/finalizer"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/release"
)

// finalize takes a deleted Operator one step on. It is done if there is no status to write.
func (r *Reconciler) finalize(ctx context.Context, facts *Facts) (done bool, err error) {
	op := facts.Operator
	r.Trigger.Subscribe(op.Name, plan.PackageTopic(op.Spec.PackageName))
	if !controllerutil.ContainsFinalizer(op, v1alpha1.UninstallFinalizer) {
		return true, nil
	}
	crd, err := finalizer.ReadCRD(ctx, r.APIReader, "Operator")
	switch {
	case err != nil:
		return true, err
	case finalizer.DeletedWithCRD(op, crd):
		log.FromContext(ctx).Info("Its CRD was deleted, so what it installed is left running")
		return true, r.removeFinalizer(ctx, op)
	case facts.ReadErr != nil:
		return true, facts.ReadErr
	case controllerutil.ContainsFinalizer(op, metav1.FinalizerOrphanDependents):
		return true, r.removeFinalizer(ctx, op)
	case facts.BundleDeployment != nil && release.CheckFormat(facts.BundleDeployment) != nil:
		return r.pursue(ctx, facts) // The deletion waits for a release that can read the inventory.
	case plan.Uninstalling(op):
		return r.uninstall(ctx, facts)
	}
	// Status says that removal has begun before it does. A BundleDeployment that
	// is missing is then known to have finished, and not to have been lost.
	lost := facts.BundleDeployment == nil && !facts.Foreign && op.Status.InstalledVersion != ""
	if facts.Blockers = r.index.Blockers(op); len(facts.Blockers) == 0 && !lost {
		facts.Uninstalling = true
		return false, nil
	}
	return r.pursue(ctx, facts)
}

func (r *Reconciler) uninstall(ctx context.Context, facts *Facts) (done bool, err error) {
	op, child := facts.Operator, facts.BundleDeployment
	facts.Uninstalling = true
	if child == nil {
		if len(op.Finalizers) > 1 && op.Status.InstalledVersion != "" {
			return false, nil // The Operator will outlive our finalizer, so status must say that nothing is installed.
		}
		return true, r.removeFinalizer(ctx, op)
	}
	spec := child.Spec
	spec.Uninstall = op.Spec.Uninstall
	if err := r.editChild(ctx, facts, spec, map[string]string{v1alpha1.DismissedAnnotation: "true"}); err != nil || child.DeletionTimestamp != nil {
		return false, err
	}
	err = r.Client.Delete(ctx, facts.BundleDeployment, client.Preconditions{UID: &child.UID})
	return false, fault.API(client.IgnoreNotFound(err), "deleting BundleDeployment %s", child.Name)
}

func (r *Reconciler) removeFinalizer(ctx context.Context, op *v1alpha1.Operator) error {
	r.unclaim(op)
	return finalizer.Remove(ctx, r.Client, op)
}
