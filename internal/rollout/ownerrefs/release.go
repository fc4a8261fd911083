package ownerrefs

import (
	"context"
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"
)

// Release takes the references to the owners that are going off a dependent, and changes nothing else.
func (c *Client) Release(ctx context.Context, dependent *Dependent, going sets.Set[types.UID], fieldManager string) error {
	type ownership struct {
		ResourceVersion string                  `json:"resourceVersion"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
	}
	client := c.metadata.Resource(dependent.Resource).Namespace(dependent.Namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		now, err := client.Get(ctx, dependent.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		staying := slices.DeleteFunc(now.OwnerReferences, func(owner metav1.OwnerReference) bool { return going.Has(owner.UID) })
		patch, err := json.Marshal(map[string]ownership{"metadata": {now.ResourceVersion, staying}})
		if err != nil {
			return err
		}
		_, err = client.Patch(ctx, dependent.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		return err
	})
	// A version that is no longer served is "not found" too, but in an answer that the client did not expect.
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		return nil
	}
	return err
}
