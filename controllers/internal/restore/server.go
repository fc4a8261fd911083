package restore

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CheckWatchCache returns an error if the API server lists a change of the kind that etcd does not have.
//
// A server that was not restarted after a restore goes on listing what was lost,
// and a controller would roll that out. Only a get of one object goes to etcd.
func CheckWatchCache(ctx context.Context, uncached client.Reader, kind schema.GroupVersionKind) error {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := uncached.List(ctx, list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}); err != nil || len(list.Items) == 0 {
		return client.IgnoreNotFound(err)
	}
	latest := &list.Items[0]
	for i := range list.Items {
		if older(latest, &list.Items[i]) {
			latest = &list.Items[i]
		}
	}
	stored := &metav1.PartialObjectMetadata{}
	stored.SetGroupVersionKind(kind)
	err := uncached.Get(ctx, client.ObjectKeyFromObject(latest), stored)
	if apierrors.IsNotFound(err) || err == nil && older(stored, latest) {
		return fmt.Errorf("the API server lists a state of %s %s that etcd does not have. If etcd has been restored, restart the API servers", kind.Kind, latest.Name)
	}
	return err
}
