package crds

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/waybill-dev/waybill/internal/fault"
)

// The API server limits a page only by count. So the count follows the size of
// the resources seen so far, and a page that turns out too large is abandoned.
const (
	firstPageSize   = 10
	maxPageSize     = 100
	targetPageBytes = 1 << 20
	maxPageBytes    = 2 << 20
	// maxDecodedBytes is how much JSON all callers together may hold decoded, in
	// which form it takes up to fifty times the room. A larger resource is decoded alone.
	maxDecodedBytes = 256 << 10
)

// The Accept headers of a list.
const (
	wholeResources = "application/json"
	metadataOnly   = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

var errPageTooLarge = errors.New("the page is too large")

// A page is a part of a list, with its items not yet decoded.
type page struct {
	metav1.ListMeta `json:"metadata"`
	Items           []json.RawMessage `json:"items"`
}

// A pager is a position in the list of one version's resources.
type pager struct {
	resource schema.GroupVersionResource
	// namespace is "" for all.
	namespace string
	accept    string
	limit     int
	token     string
	done      bool
}

func newPager(crd definition, version, accept string) pager {
	return pager{resource: crd.resource(version), accept: accept, limit: firstPageSize, done: !crd.established()}
}

// nextPage reads the page at p, and moves p past it.
func (c *Client) nextPage(ctx context.Context, p *pager) (page, error) {
	for {
		body, err := c.fetchPage(ctx, *p)
		if errors.Is(err, errPageTooLarge) {
			p.limit = max(p.limit/8, 1)
			continue
		}
		if token := fault.Status(err).Continue; apierrors.IsResourceExpired(err) && token != "" {
			// etcd has compacted the snapshot. Going on in a newer one misses no
			// resource that was there at the start.
			p.token = token
			continue
		}
		if err != nil {
			return page{}, err
		}
		var next page
		if err := json.Unmarshal(body, &next); err != nil {
			return page{}, err
		}
		p.token = next.Continue
		p.done = next.Continue == ""
		p.limit = min(max(len(next.Items)*targetPageBytes/len(body), 1), maxPageSize)
		return next, nil
	}
}

func (c *Client) fetchPage(ctx context.Context, p pager) (body []byte, err error) {
	err = retryLost(ctx, func(ctx context.Context) error {
		stream, err := c.rest.Get().AbsPath("/apis", p.resource.Group, p.resource.Version).
			NamespaceIfScoped(p.namespace, p.namespace != "").Resource(p.resource.Resource).
			SetHeader("Accept", p.accept).Param("limit", strconv.Itoa(p.limit)).Param("continue", p.token).Stream(ctx)
		if err != nil {
			return err
		}
		defer stream.Close()
		var reader io.Reader = stream
		if p.limit > 1 {
			reader = io.LimitReader(stream, maxPageBytes+1)
		}
		body, err = io.ReadAll(reader)
		return err
	})
	if p.limit > 1 && len(body) > maxPageBytes {
		return nil, errPageTooLarge
	}
	return body, err
}

// pages yields the rest of a list, in the server's stable order. An error ends the sequence.
func (c *Client) pages(ctx context.Context, p pager) iter.Seq2[page, error] {
	return func(yield func(page, error) bool) {
		for !p.done {
			next, err := c.nextPage(ctx, &p)
			if !yield(next, err) || err != nil {
				return
			}
		}
	}
}

// eachMetadata calls visit with the metadata of each item, until one call fails.
func (p page) eachMetadata(visit func(*metav1.ObjectMeta) error) error {
	for _, item := range p.Items {
		var resource metav1.PartialObjectMetadata
		if err := json.Unmarshal(item, &resource); err != nil {
			return err
		}
		if err := visit(&resource.ObjectMeta); err != nil {
			return err
		}
	}
	return nil
}

// eachMetadata calls visit with the metadata of every resource of crd, until one call fails.
func (c *Client) eachMetadata(ctx context.Context, crd definition, version string, visit func(*metav1.ObjectMeta) error) error {
	return c.eachMetadataIn(ctx, crd, version, metav1.NamespaceAll, visit)
}

func (c *Client) eachMetadataIn(ctx context.Context, crd definition, version, namespace string, visit func(*metav1.ObjectMeta) error) error {
	p := newPager(crd, version, metadataOnly)
	p.namespace = namespace
	for page, err := range c.pages(ctx, p) {
		if err != nil {
			return err
		}
		if err := page.eachMetadata(visit); err != nil {
			return err
		}
	}
	return nil
}

// eachResource calls visit with every resource of crd, until one call fails.
// Other callers may be waiting for visit to return, so it must make no request.
func (c *Client) eachResource(ctx context.Context, crd definition, version string, visit func(*unstructured.Unstructured) error) error {
	for page, err := range c.pages(ctx, newPager(crd, version, wholeResources)) {
		if err != nil {
			return err
		}
		for _, item := range page.Items {
			if err := c.decode(ctx, item, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Client) decode(ctx context.Context, item []byte, visit func(*unstructured.Unstructured) error) error {
	size := int64(min(len(item), maxDecodedBytes))
	if err := c.decodedBytes.Acquire(ctx, size); err != nil {
		return err
	}
	defer c.decodedBytes.Release(size)
	var resource unstructured.Unstructured
	if err := utiljson.Unmarshal(item, &resource.Object); err != nil {
		return err
	}
	return visit(&resource)
}

// empty reports whether crd is known to have no resources.
func (c *Client) empty(ctx context.Context, crd definition) (bool, error) {
	version := crd.readable()
	if version == "" || !crd.established() {
		return !crd.established(), nil
	}
	p := newPager(crd, version, metadataOnly)
	p.limit = 1
	first, err := c.nextPage(ctx, &p)
	if conversionFailed(err) {
		return false, nil // There was something to convert.
	}
	return err == nil && len(first.Items) == 0, err
}

func nameOf(resource metav1.Object) string {
	if resource.GetNamespace() == "" {
		return resource.GetName()
	}
	return resource.GetNamespace() + "/" + resource.GetName()
}
