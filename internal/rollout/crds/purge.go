package crds

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/waybill-dev/waybill/internal/fault"
)

// Purge deletes every resource of a CRD, and returns those that have not gone
// yet. It does not wait. A CRD that serves no version has none to be seen; they
// go when it is deleted. confirm is called before each page of deletions, and
// its error ends the purge. So does the end of ctx, before the next deletion.
func (c *Client) Purge(ctx context.Context, name string, confirm func(context.Context) error) (Remaining, error) {
	live, found, err := c.get(ctx, name)
	if !found || live.readable() == "" {
		return Remaining{}, err
	}
	version := live.readable()
	if err := c.deleteAll(ctx, live, version, confirm); err != nil {
		return Remaining{}, err
	}
	remaining := Remaining{resources: c.metadata.Resource(live.resource(version))}
	for page, err := range c.pages(ctx, live, version) {
		if err != nil {
			return Remaining{}, err
		}
		remaining.resourceVersion = cmp.Or(remaining.resourceVersion, page.GetResourceVersion())
		for i := range page.Items {
			if page.Items[i].GetDeletionTimestamp() == nil {
				// It is new, and no event would come to end a wait for it.
				return Remaining{}, fault.ErrOvertaken
			}
			if remaining.Count++; len(remaining.Examples) < maxExamples {
				remaining.Examples = append(remaining.Examples, blocker(&page.Items[i]))
			}
		}
	}
	return remaining, nil
}

// deleteAll goes on past a refusal, which the deletion of another resource may
// lift, and returns the first.
func (c *Client) deleteAll(ctx context.Context, live definition, version string, confirm func(context.Context) error) error {
	var refusal error
	deletions := 0
	err := c.each(ctx, live, version, func(resource *unstructured.Unstructured) error {
		if resource.GetDeletionTimestamp() != nil {
			return nil
		}
		if deletions%pageSize == 0 {
			if err := confirm(ctx); err != nil {
				return err
			}
		}
		deletions++
		err := c.resources.Resource(live.resource(version)).Namespace(resource.GetNamespace()).Delete(ctx, resource.GetName(), metav1.DeleteOptions{})
		if refused(err) {
			refusal = cmp.Or(refusal, writeError(live, resource, err))
			return nil
		}
		return writeError(live, resource, err)
	})
	return cmp.Or(err, refusal)
}

func blocker(resource *unstructured.Unstructured) string {
	finalizers := resource.GetFinalizers()
	if len(finalizers) == 0 {
		return nameOf(resource)
	}
	return fmt.Sprintf("%s (finalizer %s)", nameOf(resource), excerpt(strings.Join(finalizers, ", ")))
}
