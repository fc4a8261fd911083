// Package crds changes and removes CustomResourceDefinitions without losing the
// data in their resources.
//
// Check judges a new definition by the resources that exist, with the libraries
// that the API server itself uses. Write does so again, and applies it.
// Migrate moves resources between stored versions. Detach and Purge serve an uninstall.
package crds

import (
	"context"
	"fmt"
	"iter"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

const (
	// pageSize is how many resources are in memory at a time.
	pageSize     = 100
	fieldManager = v1alpha1.StorageFieldManager
)

// Client reads and writes straight through to the API server. It is safe for
// concurrent use.
type Client struct {
	definitions apiextensionsclient.CustomResourceDefinitionInterface
	resources   dynamic.Interface
	metadata    metadata.Interface
	discovery   rest.Interface
}

// New returns a Client. It makes no request.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	// Reading deprecated versions is this package's job.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	extensions, err := apiextensionsclient.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for CRDs: %w", err)
	}
	resources, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for custom resources: %w", err)
	}
	metadataClient, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for metadata: %w", err)
	}
	return &Client{
		metadata:    metadataClient,
		definitions: extensions.CustomResourceDefinitions(),
		resources:   resources,
		discovery:   extensions.RESTClient(),
	}, nil
}

// get returns the CRD of that name, and whether there is one.
func (c *Client) get(ctx context.Context, name string) (definition, bool, error) {
	crd, err := c.definitions.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return definition{}, false, nil
	}
	return definition{crd}, err == nil, err
}

// update changes a CRD's spec, provided that it is still the one in live.
func (c *Client) update(ctx context.Context, live definition, edit func(*apiextensionsv1.CustomResourceDefinitionSpec)) (definition, error) {
	return c.whileUnchanged(ctx, live, func(crd *apiextensionsv1.CustomResourceDefinition) (*apiextensionsv1.CustomResourceDefinition, error) {
		edit(&crd.Spec)
		return c.definitions.Update(ctx, crd, metav1.UpdateOptions{FieldManager: fieldManager})
	})
}

// whileUnchanged calls write on a copy of live, whose resourceVersion is the
// lock. It tries again where only the metadata or status had moved on.
func (c *Client) whileUnchanged(
	ctx context.Context, live definition,
	write func(*apiextensionsv1.CustomResourceDefinition) (*apiextensionsv1.CustomResourceDefinition, error),
) (definition, error) {
	current := live
	for range 5 {
		written, err := write(current.DeepCopy())
		if !apierrors.IsConflict(err) {
			return definition{written}, err
		}
		var found bool
		if current, found, err = c.get(ctx, live.Name); err != nil {
			return definition{}, err
		}
		if !found || current.UID != live.UID || current.Generation != live.Generation {
			break
		}
	}
	return definition{}, fault.ErrOvertaken
}

// pages yields the resources of crd as version shows them, in the server's
// stable order. An error ends the sequence.
func (c *Client) pages(ctx context.Context, crd definition, version string) iter.Seq2[*unstructured.UnstructuredList, error] {
	return func(yield func(*unstructured.UnstructuredList, error) bool) {
		if !crd.established() {
			return
		}
		options := metav1.ListOptions{Limit: pageSize}
		for {
			page, err := c.resources.Resource(crd.resource(version)).List(ctx, options)
			if token := fault.Status(err).Continue; apierrors.IsResourceExpired(err) && token != "" {
				// The snapshot is compacted. Going on in a newer one misses no
				// resource that was there at the start.
				options.Continue = token
				continue
			}
			if !yield(page, err) || err != nil || page.GetContinue() == "" {
				return
			}
			options.Continue = page.GetContinue()
		}
	}
}

// each calls visit with every resource of crd, until one call fails.
func (c *Client) each(ctx context.Context, crd definition, version string, visit func(*unstructured.Unstructured) error) error {
	for page, err := range c.pages(ctx, crd, version) {
		if err != nil {
			return err
		}
		for i := range page.Items {
			if err := visit(&page.Items[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// empty reports whether crd is known to have no resources.
func (c *Client) empty(ctx context.Context, crd definition) (bool, error) {
	version := crd.readable()
	if version == "" || !crd.established() {
		return !crd.established(), nil
	}
	page, err := c.resources.Resource(crd.resource(version)).List(ctx, metav1.ListOptions{Limit: 1})
	if conversionFailed(err) {
		return false, nil // There was something to convert.
	}
	return err == nil && len(page.Items) == 0, err
}

func nameOf(resource *unstructured.Unstructured) string {
	if resource.GetNamespace() == "" {
		return resource.GetName()
	}
	return resource.GetNamespace() + "/" + resource.GetName()
}
