package ownerrefs

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/retry"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

const (
	pageSize    = 500
	parallelism = 8
	// pageTimeout ends a list that hangs on a conversion webhook.
	pageTimeout = 10 * time.Second
)

// builtinData are the kinds besides custom ones that can hold data.
var builtinData = []schema.GroupVersionKind{
	live.CRD.WithVersion("v1"), live.Namespace.WithVersion("v1"), live.Secret.WithVersion("v1"), live.ConfigMap.WithVersion("v1"),
	live.PersistentVolume.WithVersion("v1"), live.PersistentVolumeClaim.WithVersion("v1"),
}

// Client reads and edits owner references. It is safe for concurrent use.
type Client struct {
	metadata metadata.Interface
	live     *live.Cluster

	// reading is held by the one read under way.
	reading sync.Mutex
	// waiting joins the callers whose read has not begun yet.
	waiting singleflight.Group
}

// NewClient returns a Client. It makes no request.
func NewClient(client metadata.Interface, cluster *live.Cluster) *Client {
	return &Client{metadata: client, live: cluster}
}

// Read returns a graph that is no older than the call. Kubernetes has no index
// by owner, so it lists the metadata of every kind that can hold data, and of
// the kinds that own those. Callers that wait together share one read.
// One whose context ends gets a graph with unreadable CRDs, and the read goes on for the others.
func (c *Client) Read(ctx context.Context) *Graph {
	shared := c.waiting.DoChan("", func() (any, error) {
		c.reading.Lock()
		defer c.reading.Unlock()
		c.waiting.Forget("")
		return c.read(context.WithoutCancel(ctx)), nil
	})
	select {
	case result := <-shared:
		return result.Val.(*Graph)
	case <-ctx.Done():
		g := NewGraph(nil)
		g.Unreadable = map[schema.GroupKind]error{live.CRD: ctx.Err()}
		return g
	}
}

func (c *Client) read(ctx context.Context) *Graph {
	var mu sync.Mutex
	var all []*Dependent
	unreadable := map[schema.GroupKind]error{}
	listed := sets.New[schema.GroupVersionKind]()
	// An owner reference may name a version that is no longer served, so other kinds are tried in each version named.
	complete := sets.New[schema.GroupKind]()

	kinds, err := c.live.CustomKinds(ctx)
	if err != nil {
		unreadable[live.CRD] = err
	}
	kinds = append(kinds, builtinData...)
	for _, kind := range kinds {
		complete.Insert(kind.GroupKind())
	}
	for ; len(kinds) > 0; kinds = ownerKinds(all, listed, complete) {
		var group errgroup.Group
		group.SetLimit(parallelism)
		for _, kind := range kinds {
			listed.Insert(kind)
			group.Go(func() error {
				found, err := c.listKind(ctx, kind)
				mu.Lock()
				defer mu.Unlock()
				all = append(all, found...)
				if err != nil {
					unreadable[kind.GroupKind()] = err
				}
				return nil
			})
		}
		_ = group.Wait() // Each failure is in unreadable.
	}
	slices.SortFunc(all, func(a, b *Dependent) int { return cmp.Compare(a.UID, b.UID) })
	g := NewGraph(all)
	g.Unreadable = unreadable
	return g
}

// ownerKinds returns the kinds that own one of dependents, and are not listed yet.
func ownerKinds(dependents []*Dependent, listed sets.Set[schema.GroupVersionKind], complete sets.Set[schema.GroupKind]) []schema.GroupVersionKind {
	kinds := sets.New[schema.GroupVersionKind]()
	for _, dependent := range dependents {
		for _, owner := range dependent.Owners {
			kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
			if !listed.Has(kind) && !complete.Has(kind.GroupKind()) {
				kinds.Insert(kind)
			}
		}
	}
	return kinds.UnsortedList()
}

func (c *Client) listKind(ctx context.Context, kind schema.GroupVersionKind) ([]*Dependent, error) {
	crd, err := c.live.Definition(ctx, kind.GroupKind())
	if err != nil {
		return nil, err
	}
	if crd != nil {
		return c.listCustom(ctx, crd)
	}
	resource, served, err := c.live.AnyVersion(ctx, kind)
	if !served {
		return nil, err // The collector takes nothing on account of an owner whose kind is not served.
	}
	found, err := c.list(ctx, kind.GroupKind(), resource)
	if apierrors.IsMethodNotSupported(err) || apierrors.IsNotFound(err) {
		return nil, nil // Nor does it collect a kind that has no list, such as a review or a Binding.
	}
	return found, err
}

// listCustom tries each version that resources are stored in, since one that
// holds them all can be read while the conversion webhook is down.
func (c *Client) listCustom(ctx context.Context, crd *live.Object) (found []*Dependent, err error) {
	d := crd.Definition
	for _, version := range d.Readable() {
		found, err = c.list(ctx, d.Kind, d.Kind.WithVersion(version).GroupVersion().WithResource(d.Plural))
		if err == nil {
			return found, nil
		}
	}
	if !apierrors.IsNotFound(err) {
		return nil, err
	}
	definitions := c.metadata.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
	now, err := definitions.Get(ctx, crd.Key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && now.DeletionTimestamp != nil {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return nil, fault.ErrConflict // Its versions have just changed.
}

func (c *Client) list(ctx context.Context, kind schema.GroupKind, resource schema.GroupVersionResource) ([]*Dependent, error) {
	var found []*Dependent
	options := metav1.ListOptions{Limit: pageSize}
	for {
		pageCtx, cancel := context.WithTimeout(ctx, pageTimeout)
		var page *metav1.PartialObjectMetadataList
		// A read lists every custom kind, so on a poor network one list or another would always fail.
		mayPass := func(err error) bool { return pageCtx.Err() == nil && fault.Status(err).Code/100 != 4 }
		err := retry.OnError(retry.DefaultRetry, mayPass, func() (err error) {
			page, err = c.metadata.Resource(resource).List(pageCtx, options)
			return err
		})
		cancel()
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			if item := &page.Items[i]; len(item.OwnerReferences) > 0 {
				found = append(found, &Dependent{
					Key:      live.Key{GroupKind: kind, Namespace: item.Namespace, Name: item.Name},
					Resource: resource, UID: item.UID, Owners: item.OwnerReferences, Managed: item.Labels[v1alpha1.ManagedLabel] != "",
				})
			}
		}
		if page.Continue == "" {
			return found, nil
		}
		options.Continue = page.Continue
	}
}
