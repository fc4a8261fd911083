package controllers

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// fate is what a reconcile is to do with a BundleDeployment.
type fate int

const (
	run fate = iota
	uninstall
	// abandon lets it go and leaves its objects, for another of its name to take up.
	abandon
	// leaveAlone only reports, because a later release wrote it.
	leaveAlone
)

// fateOf uninstalls only where someone has asked for that: by deleting the
// Operator, or a BundleDeployment that has none. op is the Operator of deployment's
// owner reference by name, or nil. withCRD is set if deployment is deleted because its CRD is.
func fateOf(deployment *v1alpha1.BundleDeployment, op *v1alpha1.Operator, withCRD bool) fate {
	deleting := deployment.DeletionTimestamp != nil
	hasOwner := operatorReference(deployment) != nil
	ownerExists := op != nil && metav1.IsControlledBy(deployment, op)
	switch {
	case deleting && (withCRD || !controllerutil.ContainsFinalizer(deployment, v1alpha1.UninstallFinalizer)):
		return abandon
	case checkFormat(deployment) != nil:
		return leaveAlone
	case deleting && (!hasOwner || deployment.Annotations[v1alpha1.DismissedAnnotation] != ""):
		return uninstall
	case hasOwner && !ownerExists:
		// The garbage collector would delete it, but cannot while the Operator CRD
		// is gone. Until then it is in the way of a new Operator of its name.
		return abandon
	case !deleting:
		return run
	case op.DeletionTimestamp != nil && controllerutil.ContainsFinalizer(op, v1alpha1.UninstallFinalizer):
		return run // Its Operator has yet to dismiss it.
	}
	return abandon
}

// operatorReference returns the reference to the Operator that made deployment, or nil.
func operatorReference(deployment metav1.Object) *metav1.OwnerReference {
	owner := metav1.GetControllerOf(deployment)
	if owner == nil || schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind) != v1alpha1.GroupVersion.WithKind("Operator") {
		return nil
	}
	return owner
}

// cachedOwner returns the Operator that deployment names as its owner, if the cache has one.
func (r *deploymentReconciler) cachedOwner(deployment *v1alpha1.BundleDeployment) *v1alpha1.Operator {
	if owner := operatorReference(deployment); owner != nil {
		return r.operators.roster.Operator(owner.Name)
	}
	return nil
}

// readFate trusts cached, which may be nil, only to say that all goes on as it
// is. Anything that lets go or uninstalls rests on reads from the API server.
func readFate(ctx context.Context, uncached client.Reader, deployment *v1alpha1.BundleDeployment, cached *v1alpha1.Operator) (fate, error) {
	deleting := deployment.DeletionTimestamp != nil
	if !deleting {
		if found := fateOf(deployment, cached, false); found != abandon {
			return found, nil
		}
	}
	var op *v1alpha1.Operator
	if owner := operatorReference(deployment); owner != nil {
		op = &v1alpha1.Operator{}
		if err := uncached.Get(ctx, client.ObjectKey{Name: owner.Name}, op); apierrors.IsNotFound(err) {
			op = nil
		} else if err != nil {
			return run, fault.API(err, "reading Operator %s", owner.Name)
		}
	}
	if !deleting {
		return fateOf(deployment, op, false), nil
	}
	crd, err := readCRD(ctx, uncached, "BundleDeployment")
	if err != nil {
		return run, err
	}
	return fateOf(deployment, op, deletedWithCRD(deployment, crd)), nil
}

// abandonDeployment makes deployment go with no uninstall. The finalizer goes
// first, so that a deletion is never seen that could be taken for a request to uninstall.
func abandonDeployment(ctx context.Context, c client.Client, deployment *v1alpha1.BundleDeployment) error {
	if controllerutil.ContainsFinalizer(deployment, v1alpha1.UninstallFinalizer) {
		log.FromContext(ctx).Info("Letting the BundleDeployment go, and leaving its objects running", "bundleDeployment", deployment.Name)
	}
	if err := setFinalizer(ctx, c, deployment, false); err != nil || deployment.DeletionTimestamp != nil {
		return err
	}
	unchanged := client.Preconditions{UID: &deployment.UID, ResourceVersion: &deployment.ResourceVersion}
	return fault.API(client.IgnoreNotFound(c.Delete(ctx, deployment, unchanged)), "deleting BundleDeployment %s", deployment.Name)
}
