// Package crds changes and removes CustomResourceDefinitions without losing the
// data in their resources.
//
// Check tests a new definition against the resources that exist, with the libraries
// that the API server itself uses. Write does so again, and applies it.
// Migrate moves resources between stored versions. Detach and Purge serve an uninstall.
package crds

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

const fieldManager = v1alpha1.StorageFieldManager

// Client reads and writes straight through to the API server. It is safe for
// concurrent use. Every call ends with its context, and may be made again.
type Client struct {
	definitions apiextensionsclient.CustomResourceDefinitionInterface
	metadata    metadata.Interface
	rest        rest.Interface

	// decodedBytes counts the JSON of the resources that are being checked.
	decodedBytes *semaphore.Weighted
	// migrations holds the *progress of each interrupted migration, by the CRD's name.
	migrations sync.Map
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
	metadataClient, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making a client for custom resources: %w", err)
	}
	return &Client{
		definitions:  extensions.CustomResourceDefinitions(),
		metadata:     metadataClient,
		rest:         extensions.RESTClient(),
		decodedBytes: semaphore.NewWeighted(maxDecodedBytes),
	}, nil
}

// get returns the CRD of that name, and whether there is one.
func (c *Client) get(ctx context.Context, name string) (definition, bool, error) {
	var live definition
	err := retryLost(ctx, func(ctx context.Context) (err error) {
		live.CustomResourceDefinition, err = c.definitions.Get(ctx, name, metav1.GetOptions{})
		return err
	})
	if apierrors.IsNotFound(err) {
		return definition{}, false, nil
	}
	return live, err == nil, err
}

// getMetadata reads the metadata of an object afresh.
func (c *Client) getMetadata(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) (*metav1.ObjectMeta, error) {
	var current *metav1.PartialObjectMetadata
	err := retryLost(ctx, func(ctx context.Context) (err error) {
		current, err = c.metadata.Resource(resource).Namespace(object.GetNamespace()).Get(ctx, object.GetName(), metav1.GetOptions{})
		return err
	})
	if err != nil {
		return nil, err
	}
	return &current.ObjectMeta, nil
}

// checkUnchanged returns fault.ErrConflict unless the CRD still has the spec that it has in live.
func (c *Client) checkUnchanged(ctx context.Context, live definition) error {
	current, err := c.getMetadata(ctx, apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"), live)
	if apierrors.IsNotFound(err) || err == nil && !live.sameSpec(current) {
		return fault.ErrConflict
	}
	return err
}

// updateSpec edits a CRD's spec, provided that it is still the one in live.
func (c *Client) updateSpec(ctx context.Context, live definition, edit func(*apiextensionsv1.CustomResourceDefinitionSpec)) (definition, error) {
	return c.writeIfUnchanged(ctx, live, func(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) (*apiextensionsv1.CustomResourceDefinition, error) {
		edit(&crd.Spec)
		return c.definitions.Update(ctx, crd, metav1.UpdateOptions{FieldManager: fieldManager})
	})
}

// writeIfUnchanged calls write on a copy of live, whose UID and resourceVersion
// are the preconditions. It tries again where only the metadata or status has changed.
func (c *Client) writeIfUnchanged(
	ctx context.Context, live definition,
	write func(context.Context, *apiextensionsv1.CustomResourceDefinition) (*apiextensionsv1.CustomResourceDefinition, error),
) (definition, error) {
	current := live
	for range 5 {
		var written definition
		err := retryLost(ctx, func(ctx context.Context) (err error) {
			written.CustomResourceDefinition, err = write(ctx, current.DeepCopy())
			return err
		})
		if !apierrors.IsConflict(err) {
			return written, err
		}
		var found bool
		if current, found, err = c.get(ctx, live.Name); err != nil {
			return definition{}, err
		}
		if !found || !live.sameSpec(current) {
			break
		}
	}
	return definition{}, fault.ErrConflict
}
