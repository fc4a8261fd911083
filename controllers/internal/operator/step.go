package operator

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/release"
)

// step is what a reconcile does with an Operator.
type step string

const (
	doNothing step = "do nothing"
	// followPlan asks package plan, and acts on its decision. A deletion that has to wait does so too.
	followPlan step = "follow the plan"
	adopt      step = "adopt"
	// reportUninstall only writes status.
	reportUninstall step = "report the uninstall"
	uninstall       step = "uninstall"
	removeFinalizer step = "remove the finalizer"
)

func nextStep(f *Facts) step {
	op, child := f.Operator, f.BundleDeployment
	installed := op.Status.InstalledVersion != ""
	switch {
	case f.orphan != nil:
		return adopt
	case op.DeletionTimestamp == nil:
		return followPlan
	case !controllerutil.ContainsFinalizer(op, v1alpha1.UninstallFinalizer):
		return doNothing
	case f.deletedWithCRD:
		return removeFinalizer // What it installed is left running.
	case f.ReadErr != nil && plan.Uninstalling(op):
		return reportUninstall
	case f.ReadErr != nil:
		return followPlan // It can only report that.
	case controllerutil.ContainsFinalizer(op, metav1.FinalizerOrphanDependents):
		return removeFinalizer
	case child != nil && release.CheckFormat(child) != nil:
		return followPlan // The deletion waits for a release that can read the inventory.
	case plan.Uninstalling(op) && child != nil:
		return uninstall
	case plan.Uninstalling(op) && len(op.Finalizers) > 1 && installed:
		return reportUninstall // The Operator will outlive our finalizer, so status must say that nothing is installed.
	case plan.Uninstalling(op):
		return removeFinalizer
	case len(f.Blockers) > 0:
		return followPlan
	case child == nil && !f.Foreign && installed:
		return followPlan // Its BundleDeployment was lost, and only a new one can remove the objects.
	}
	// Status says that removal has begun before it does. A BundleDeployment that
	// is missing is then known to have finished, and not to have been lost.
	return reportUninstall
}
