package crds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/internal/fault"
)

// Purge deletes every resource of a CRD, and returns those that have not gone
// yet. It does not wait. A CRD that serves no version has none to be seen; they
// go when it is deleted.
//
// confirm says whether the purge is still wanted. It is called before the first
// deletion, and again after a hundred deletions or a second. Its error ends the
// purge. So does the end of ctx, before the next deletion.
func (c *Client) Purge(ctx context.Context, name string, confirm func(context.Context) error) (Remaining, error) {
	live, found, err := c.get(ctx, name)
	if !found || live.readable() == "" {
		return Remaining{}, err
	}
	// While a purge waits for finalizers, counting is all there is to do.
	if remaining, err := c.countRemaining(ctx, live); !errors.Is(err, fault.ErrConflict) {
		return remaining, err
	}
	if err := c.deleteAll(ctx, live, &guard{check: confirm}); err != nil {
		return Remaining{}, err
	}
	return c.countRemaining(ctx, live)
}

// deleteAll goes on past a refusal, which the deletion of another resource may
// lift, and returns the first.
func (c *Client) deleteAll(ctx context.Context, live definition, g *guard) error {
	var refusal error
	err := c.eachMetadata(ctx, live, live.readable(), func(resource *metav1.ObjectMeta) error {
		if resource.DeletionTimestamp != nil {
			return nil
		}
		err := c.delete(ctx, live, resource, g)
		if !refused(err) {
			return writeError(live, resource, err)
		}
		if refusal == nil {
			refusal = writeError(live, resource, err)
		}
		return nil
	})
	return cmp.Or(err, refusal)
}

// delete deletes a resource as it was listed. If it has been edited since, the
// purge is confirmed first. Another resource of the same name is left alone.
func (c *Client) delete(ctx context.Context, live definition, resource *metav1.ObjectMeta, g *guard) error {
	client := c.metadata.Resource(live.resource(live.readable())).Namespace(resource.Namespace)
	deleteIf := func(preconditions metav1.Preconditions) error {
		return g.write(ctx, func(ctx context.Context) error {
			return client.Delete(ctx, resource.Name, metav1.DeleteOptions{Preconditions: &preconditions})
		})
	}
	err := deleteIf(metav1.Preconditions{UID: &resource.UID, ResourceVersion: &resource.ResourceVersion})
	if !apierrors.IsConflict(err) {
		return err
	}
	// An operator may write status so often that no resourceVersion would ever hold.
	g.expire()
	err = deleteIf(metav1.Preconditions{UID: &resource.UID})
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// countRemaining returns fault.ErrConflict at the first resource that is not being deleted.
func (c *Client) countRemaining(ctx context.Context, live definition) (Remaining, error) {
	return c.count(ctx, live, func(resource *metav1.ObjectMeta) error {
		if resource.DeletionTimestamp == nil {
			return fault.ErrConflict // No event would come to end a wait for it.
		}
		return nil
	})
}

// count ends with the first error that check has for a resource.
func (c *Client) count(ctx context.Context, live definition, check func(*metav1.ObjectMeta) error) (Remaining, error) {
	version := live.readable()
	remaining := Remaining{resources: c.metadata.Resource(live.resource(version))}
	for page, err := range c.pages(ctx, newPager(live, version, metadataOnly)) {
		if err != nil {
			return Remaining{}, err
		}
		remaining.resourceVersion = cmp.Or(remaining.resourceVersion, page.ResourceVersion)
		err := page.eachMetadata(func(resource *metav1.ObjectMeta) error {
			remaining.add(resource)
			return check(resource)
		})
		if err != nil {
			return Remaining{}, err
		}
	}
	return remaining, nil
}

func (r *Remaining) add(resource *metav1.ObjectMeta) {
	r.Count++
	if len(r.Examples) < maxExamples {
		r.Examples = append(r.Examples, blocker(resource))
	}
}

func blocker(resource *metav1.ObjectMeta) string {
	finalizers := resource.GetFinalizers()
	if len(finalizers) == 0 {
		return nameOf(resource)
	}
	return fmt.Sprintf("%s (finalizer %s)", nameOf(resource), excerpt(strings.Join(finalizers, ", ")))
}
