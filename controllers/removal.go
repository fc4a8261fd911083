package controllers

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// readCRD returns the metadata of one of Waybill's own CRDs, or nil if it is gone.
//
// The API server marks a CRD as deleted before it deletes the resources. So an
// uncached read, made after a resource's deletion was seen, cannot miss the mark.
func readCRD(ctx context.Context, uncached client.Reader, kind string) (*metav1.ObjectMeta, error) {
	name := strings.ToLower(kind) + "s." + v1alpha1.GroupVersion.Group
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(live.CRD.WithVersion("v1"))
	switch err := uncached.Get(ctx, client.ObjectKey{Name: name}, crd); {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fault.API(err, "reading the CRD %s", name)
	}
	return &crd.ObjectMeta, nil
}

// deletedWithCRD reports whether obj's deletion may be part of removing Waybill,
// and so is no request to uninstall. crd is that of obj's kind, or nil.
func deletedWithCRD(obj metav1.Object, crd *metav1.ObjectMeta) bool {
	deleted := obj.GetDeletionTimestamp()
	switch {
	case deleted == nil:
		return false
	case crd == nil || crd.DeletionTimestamp != nil:
		return true
	}
	// When someone takes the finalizer off a CRD whose deletion hangs, its
	// resources stay in etcd, and reappear as deleted under the next CRD of that name.
	created := obj.GetCreationTimestamp()
	return created.Before(&crd.CreationTimestamp) && !crd.CreationTimestamp.Before(deleted)
}

// releaseLeftovers lets go of the Operators and BundleDeployments that a removal
// of Waybill left while no controller ran, and reports whether a CRD is being deleted.
//
// The reconcilers would do the same, but they cannot start once one of the CRDs
// has gone, and a new Operator must not find its name taken meanwhile.
func releaseLeftovers(ctx context.Context, uncached client.Client) (deleting bool, err error) {
	crds := map[string]*metav1.ObjectMeta{}
	for _, kind := range kinds {
		if crds[kind], err = readCRD(ctx, uncached, kind); err != nil {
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
		if crds["Operator"] != nil && deletedWithCRD(op, crds["Operator"]) {
			errs = append(errs, setFinalizer(ctx, uncached, op, false))
		} else {
			staying.Insert(op.UID)
		}
	}
	deployments, err := listMetadata(ctx, uncached, "BundleDeployment")
	for _, deployment := range deployments {
		owner := operatorReference(&deployment)
		if deployment.DeletionTimestamp != nil || owner != nil && !staying.Has(owner.UID) {
			errs = append(errs, releaseDeployment(ctx, uncached, deployment.Name))
		}
	}
	return deleting, errors.Join(append(errs, err)...)
}

// releaseDeployment abandons a BundleDeployment, if that is its fate.
func releaseDeployment(ctx context.Context, uncached client.Client, name string) error {
	deployment := &v1alpha1.BundleDeployment{}
	if err := uncached.Get(ctx, client.ObjectKey{Name: name}, deployment); err != nil {
		return fault.API(client.IgnoreNotFound(err), "reading BundleDeployment %s", name)
	}
	fate, err := readFate(ctx, uncached, deployment, nil)
	if err != nil || fate != abandon {
		return err
	}
	return abandonDeployment(ctx, uncached, deployment)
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
