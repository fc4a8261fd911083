package crds

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Unfinalize takes the selected finalizers off those resources of a CRD that are being
// deleted, and returns them as they were, as "namespace/name (finalizer x)".
//
// With a namespace, it looks only there, and only while that is terminating. The
// namespace controller cannot delete what it cannot convert, so where the CRD has a conversion
// webhook, the resources are deleted here, in the version that they are stored in.
func (c *Client) Unfinalize(ctx context.Context, name, namespace string, selected func(finalizer string) bool) (changed []string, err error) {
	live, found, err := c.get(ctx, name)
	if !found || live.readable() == "" {
		return nil, err
	}
	visit := func(version string, resource *metav1.ObjectMeta) error {
		undeleted := resource.DeletionTimestamp == nil && namespace != "" && live.converts()
		if !undeleted && (resource.DeletionTimestamp == nil || !slices.ContainsFunc(resource.Finalizers, selected)) {
			return nil
		}
		if namespace != "" {
			// Asked after the list, since the namespace may have gone and been made again.
			current, err := c.getMetadata(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), &metav1.ObjectMeta{Name: namespace})
			if err != nil || current.DeletionTimestamp == nil {
				return client.IgnoreNotFound(err)
			}
		}
		if undeleted {
			resources := c.metadata.Resource(live.resource(version)).Namespace(namespace)
			err := resources.Delete(ctx, resource.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &resource.UID}})
			if err != nil {
				return err
			}
			if resource, err = c.getMetadata(ctx, live.resource(version), resource); err != nil {
				return err
			}
		}
		if resource.DeletionTimestamp == nil || !slices.ContainsFunc(resource.Finalizers, selected) {
			return nil
		}
		err := c.setFinalizers(ctx, live, version, resource, slices.DeleteFunc(slices.Clone(resource.Finalizers), selected))
		if err == nil {
			changed = append(changed, blocker(resource))
		}
		return err
	}
	for _, version := range append([]string{live.readable()}, live.outdated()...) {
		if !live.serves(version) {
			continue
		}
		err = c.eachMetadataIn(ctx, live, version, namespace, func(resource *metav1.ObjectMeta) error {
			return writeError(live, resource, visit(version, resource))
		})
		if !conversionFailed(err) {
			break
		}
	}
	return changed, err
}

func (c *Client) setFinalizers(ctx context.Context, live definition, version string, resource *metav1.ObjectMeta, finalizers []string) error {
	type metadata struct {
		ResourceVersion string   `json:"resourceVersion"`
		Finalizers      []string `json:"finalizers"`
	}
	patch, err := json.Marshal(map[string]metadata{"metadata": {resource.ResourceVersion, finalizers}})
	if err != nil {
		return err
	}
	resources := c.metadata.Resource(live.resource(version)).Namespace(resource.Namespace)
	_, err = resources.Patch(ctx, resource.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}

// Remaining counts the resources of a CRD that is being deleted. It deletes nothing.
func (c *Client) Remaining(ctx context.Context, name string) (Remaining, error) {
	live, found, err := c.get(ctx, name)
	if !found || live.readable() == "" {
		return Remaining{}, err
	}
	return c.count(ctx, live, func(*metav1.ObjectMeta) error { return nil })
}
