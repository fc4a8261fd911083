package controllers

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/bundledeployment"
	"github.com/waybill-dev/waybill/controllers/internal/finalizer"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
)

// releaseLeftovers lets go of the Operators and BundleDeployments that a removal
// of Waybill left while no controller ran, and reports whether a CRD is being deleted.
//
// The reconcilers would do the same, but they cannot start once one of the CRDs
// has gone, and a new Operator must not find its name taken meanwhile.
func releaseLeftovers(ctx context.Context, uncached client.Client) (deleting bool, err error) {
	crds := map[string]*metav1.ObjectMeta{}
	for _, kind := range kinds {
		if crds[kind], err = finalizer.ReadCRD(ctx, uncached, kind); err != nil {
			return deleting, err
		}
		deleting = deleting || crds[kind] != nil && crds[kind].DeletionTimestamp != nil
	}
	operators, err := listMetadata(ctx, uncached, "Operator")
	if err != nil {
		return deleting, err
	}
	var errs []error
	staying := sets.New[types.UID]()
	for i := range operators {
		op := &operators[i]
		if crds["Operator"] != nil && finalizer.DeletedWithCRD(op, crds["Operator"]) {
			errs = append(errs, finalizer.Remove(ctx, uncached, op))
		} else {
			staying.Insert(op.UID)
		}
	}
	deployments, err := listMetadata(ctx, uncached, "BundleDeployment")
	for _, deployment := range deployments {
		owner := release.OperatorReference(&deployment)
		if deployment.DeletionTimestamp != nil || owner != nil && !staying.Has(owner.UID) {
			errs = append(errs, bundledeployment.AbandonIfDue(ctx, uncached, deployment.Name))
		}
	}
	return deleting, errors.Join(append(errs, err)...)
}

// listMetadata finds nothing of a kind whose CRD is gone.
func listMetadata(ctx context.Context, uncached client.Reader, kind string) ([]metav1.PartialObjectMetadata, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
	if err := uncached.List(ctx, list); err != nil {
		return nil, fault.API(client.IgnoreNotFound(err), "listing %ss", kind)
	}
	return list.Items, nil
}
