// Package finalizer holds an Operator or a BundleDeployment until it has been
// uninstalled, and tells a deletion that asks for that from the removal of Waybill.
package finalizer

import (
	"context"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/conditions"
	"github.com/waybill-dev/waybill/internal/fault"
)

// Add touches metadata alone. Sending the spec back could respell it, which is a new generation.
func Add(ctx context.Context, c client.Client, obj client.Object) error {
	if controllerutil.ContainsFinalizer(obj, v1alpha1.UninstallFinalizer) {
		return nil
	}
	patch := conditions.LockedPatch(obj)
	controllerutil.AddFinalizer(obj, v1alpha1.UninstallFinalizer)
	return fault.API(c.Patch(ctx, obj, patch), "adding the finalizer")
}

// Remove succeeds for an object that is gone.
func Remove(ctx context.Context, c client.Client, obj client.Object) error {
	if !controllerutil.ContainsFinalizer(obj, v1alpha1.UninstallFinalizer) {
		return nil
	}
	patch := conditions.LockedPatch(obj)
	controllerutil.RemoveFinalizer(obj, v1alpha1.UninstallFinalizer)
	return fault.API(client.IgnoreNotFound(c.Patch(ctx, obj, patch)), "removing the finalizer")
}

// ReadCRD returns the metadata of one of Waybill's own CRDs, or nil if it is gone.
//
// The API server marks a CRD as deleted before it deletes the resources. So an
// uncached read, made after a resource's deletion was seen, cannot miss the mark.
func ReadCRD(ctx context.Context, uncached client.Reader, kind string) (*metav1.ObjectMeta, error) {
	name := strings.ToLower(kind) + "s." + v1alpha1.GroupVersion.Group
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	switch err := uncached.Get(ctx, client.ObjectKey{Name: name}, crd); {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fault.API(err, "reading the CRD %s", name)
	}
	return &crd.ObjectMeta, nil
}

// DeletedWithCRD reports whether obj's deletion may be part of removing Waybill,
// and so is no request to uninstall. crd is that of obj's kind, or nil.
func DeletedWithCRD(obj metav1.Object, crd *metav1.ObjectMeta) bool {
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
