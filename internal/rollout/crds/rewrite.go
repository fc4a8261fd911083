package crds

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/util/retry"

	"github.com/waybill-dev/waybill/internal/fault"
)

// progress is how far a migration has come. It is only a cache: without it the
// migration starts over, which does no harm.
type progress struct {
	// uid and generation are the CRD's. The generation also tells of a storage
	// version that changed and changed back.
	uid        types.UID
	generation int64

	pager pager
	// pending are the resources that have been listed and not yet rewritten.
	pending []*metav1.ObjectMeta
	// latest is the rewritten resource with the highest resourceVersion, and
	// checkpoint is what latest was at the last check. If etcd is restored to a
	// time before they were rewritten, their resourceVersions go back.
	latest, checkpoint *metav1.ObjectMeta
}

func newProgress(live definition) *progress {
	return &progress{uid: live.UID, generation: live.Generation, pager: newPager(live, live.readable(), metadataOnly)}
}

// resume returns the progress that an earlier call left for live, or nil if
// there is none that still holds. The caller has it to itself.
func (c *Client) resume(ctx context.Context, live definition) (*progress, error) {
	saved, _ := c.migrations.LoadAndDelete(live.Name)
	p, found := saved.(*progress)
	if !found || p.uid != live.UID || p.generation != live.Generation {
		return nil, nil
	}
	probe := p.pager
	probe.limit = 1
	_, err := c.fetchPage(ctx, probe)
	if apierrors.IsResourceExpired(err) {
		return nil, nil
	}
	if err != nil && (fault.Status(err).Code == 0 || webhookFailed(err)) {
		// Any other error may be about the token, and would then come back for ever.
		c.migrations.Store(live.Name, p)
	}
	return p, err
}

// rewriteAll rewrites the resources that remain, and notes each in p.
func (c *Client) rewriteAll(ctx context.Context, live definition, p *progress) error {
	g := &guard{check: func(ctx context.Context) error { return c.checkProgress(ctx, live, p) }}
	for len(p.pending) > 0 || !p.pager.done {
		if len(p.pending) == 0 {
			if err := c.listPending(ctx, p); err != nil {
				return err
			}
			continue
		}
		resource := p.pending[0]
		err := g.write(ctx, func(ctx context.Context) error { return c.rewrite(ctx, live, resource, p) })
		if err := writeError(live, resource, err); err != nil {
			return err
		}
		p.pending = p.pending[1:]
	}
	return c.checkProgress(ctx, live, p)
}

func (c *Client) listPending(ctx context.Context, p *progress) error {
	after := p.pager
	next, err := c.nextPage(ctx, &after)
	if err != nil {
		return err
	}
	err = next.eachMetadata(func(resource *metav1.ObjectMeta) error {
		p.pending = append(p.pending, identity(resource))
		return nil
	})
	if err == nil {
		p.pager = after
	}
	return err
}

// rewrite has the API server store a resource again. An empty patch cannot undo
// another's write, and through status it passes by most admission webhooks.
func (c *Client) rewrite(ctx context.Context, live definition, resource *metav1.ObjectMeta, p *progress) error {
	client := c.metadata.Resource(p.pager.resource).Namespace(resource.Namespace)
	patch := func(subresources ...string) error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			written, err := client.Patch(ctx, resource.Name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{FieldManager: fieldManager}, subresources...)
			if err == nil && (p.latest == nil || older(p.latest, written)) {
				p.latest = identity(written)
			}
			return err
		})
	}
	if subresources := live.version(p.pager.resource.Version).Subresources; subresources != nil && subresources.Status != nil {
		// Not found may also mean that the subresource has just gone.
		if err := patch("status"); !apierrors.IsNotFound(err) {
			return err
		}
	}
	return patch()
}

// checkProgress returns fault.ErrConflict if the CRD has changed, or if etcd
// has lost rewrites. In the second case it clears p, so that no call resumes it.
func (c *Client) checkProgress(ctx context.Context, live definition, p *progress) error {
	if err := c.checkUnchanged(ctx, live); err != nil {
		return err
	}
	for _, written := range []*metav1.ObjectMeta{p.checkpoint, p.latest} {
		if written == nil {
			continue
		}
		current, err := c.getMetadata(ctx, p.pager.resource, written)
		if gone(written, err) {
			continue
		}
		if err != nil {
			return err
		}
		if older(current, written) {
			*p = progress{}
			return fault.ErrConflict
		}
	}
	p.checkpoint = p.latest
	return nil
}

func identity(resource metav1.Object) *metav1.ObjectMeta {
	return &metav1.ObjectMeta{Namespace: resource.GetNamespace(), Name: resource.GetName(), ResourceVersion: resource.GetResourceVersion()}
}

// older reports whether a was written before b.
func older(a, b metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order < 0
}
