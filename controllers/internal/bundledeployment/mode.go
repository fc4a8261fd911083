package bundledeployment

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/finalizer"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
)

// observeMode returns bd's mode and, where it may only report, the reason for that.
//
// The cache is trusted only to say that all goes on as it is. Anything that lets
// go or uninstalls rests on reads from the API server.
func (r *Reconciler) observeMode(ctx context.Context, bd *v1alpha1.BundleDeployment) (mode release.Mode, blocker, err error) {
	var all v1alpha1.BundleDeploymentList
	owner := release.Installation(bd)
	if err := r.cache.List(ctx, &all, client.MatchingFields{byInstallation: owner}, client.UnsafeDisableDeepCopy); err != nil {
		return "", nil, err
	}
	rivals := slices.DeleteFunc(all.Items, func(other v1alpha1.BundleDeployment) bool { return other.Name == bd.Name })
	if bd.DeletionTimestamp == nil {
		mode, err = readMode(ctx, r.cache, bd, rivals)
	}
	if bd.DeletionTimestamp != nil || mode == release.Abandoned {
		mode, err = readMode(ctx, r.APIReader, bd, rivals)
	}
	switch {
	case err != nil, mode == release.Abandoned:
		return mode, nil, err
	case mode == release.LaterFormat:
		return mode, release.CheckFormat(bd), nil
	case mode == release.Standby:
		return mode, fault.Permanent(v1alpha1.ReasonCollision, "BundleDeployment %s has the installation %s. Delete it to have this one take over, or delete this one",
			release.Holder(bd, rivals), owner), nil
	}
	return mode, r.Engine.CheckMarks(ctx, owner, bd.Status.Inventory), nil
}

func readMode(ctx context.Context, reader client.Reader, bd *v1alpha1.BundleDeployment, rivals []v1alpha1.BundleDeployment) (release.Mode, error) {
	relatives := release.Relatives{Rivals: rivals}
	if owner := release.OperatorReference(bd); owner != nil {
		op := &v1alpha1.Operator{}
		switch err := reader.Get(ctx, client.ObjectKey{Name: owner.Name}, op); {
		case err == nil:
			relatives.Operator = op
		case !apierrors.IsNotFound(err):
			return "", fault.API(err, "reading Operator %s", owner.Name)
		}
	}
	if bd.DeletionTimestamp != nil {
		crd, err := finalizer.ReadCRD(ctx, reader, "BundleDeployment")
		if err != nil {
			return "", err
		}
		relatives.DeletedWithCRD = finalizer.DeletedWithCRD(bd, crd)
	}
	return release.ModeOf(bd, relatives), nil
}

// AbandonIfDue lets the named BundleDeployment go, if that is its mode. It needs no cache.
func AbandonIfDue(ctx context.Context, uncached client.Client, name string) error {
	bd := &v1alpha1.BundleDeployment{}
	if err := uncached.Get(ctx, client.ObjectKey{Name: name}, bd); err != nil {
		return fault.API(client.IgnoreNotFound(err), "reading BundleDeployment %s", name)
	}
	mode, err := readMode(ctx, uncached, bd, nil)
	if err != nil || mode != release.Abandoned {
		return err
	}
	return abandon(ctx, uncached, bd)
}

// abandon makes bd go with no uninstall. The finalizer goes first, so that a
// deletion is never seen that could be taken for a request to uninstall.
func abandon(ctx context.Context, c client.Client, bd *v1alpha1.BundleDeployment) error {
	if controllerutil.ContainsFinalizer(bd, v1alpha1.UninstallFinalizer) {
		log.FromContext(ctx).Info("Letting the BundleDeployment go, and leaving its objects running", "bundleDeployment", bd.Name)
		if err := rollout.Abandon(ctx, c, bd); err != nil { // That must not keep Waybill from being removed.
			log.FromContext(ctx).Error(err, "A Job keeps its finalizer, or a webhook stays lifted", "bundleDeployment", bd.Name)
		}
	}
	if err := finalizer.Remove(ctx, c, bd); err != nil || bd.DeletionTimestamp != nil {
		return err
	}
	unchanged := client.Preconditions{UID: &bd.UID, ResourceVersion: &bd.ResourceVersion}
	return fault.API(client.IgnoreNotFound(c.Delete(ctx, bd, unchanged)), "deleting BundleDeployment %s", bd.Name)
}
