// Package cluster reads Waybill's objects on behalf of a person, once or as they
// change. Its errors name the cause and the remedy: no cluster, no CRDs, no
// permission, or no such Operator.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/resolver"
)

// listTimeout keeps a server that accepts connections and never answers from hanging a command.
const listTimeout = 30 * time.Second

// Client is a connection to one cluster. It knows Waybill's kinds, Events,
// Secrets and ConfigMaps.
type Client struct {
	client.WithWatch
	// Server is the API server's URL.
	Server string
}

// New makes no request: the kinds are known in advance, which saves discovery.
func New(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(v1alpha1.AddToScheme(scheme), corev1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	for _, kind := range []string{"Operator", "BundleDeployment", "Catalog"} {
		mapper.Add(v1alpha1.GroupVersion.WithKind(kind), meta.RESTScopeRoot)
	}
	for _, kind := range []string{"Event", "Secret", "ConfigMap"} {
		mapper.Add(corev1.SchemeGroupVersion.WithKind(kind), meta.RESTScopeNamespace)
	}
	c, err := client.NewWithWatch(config, client.Options{Scheme: scheme, Mapper: mapper, Log: klog.Background()})
	if err != nil {
		return nil, fmt.Errorf("using the kubeconfig: %w", err)
	}
	return &Client{WithWatch: c, Server: config.Host}, nil
}

// Operators returns all Operators, by name.
func (c *Client) Operators(ctx context.Context) ([]*v1alpha1.Operator, error) {
	items, _, err := operators("").list(ctx, c)
	return items, err
}

// BundleDeployments returns all BundleDeployments, by name.
func (c *Client) BundleDeployments(ctx context.Context) ([]*v1alpha1.BundleDeployment, error) {
	items, _, err := bundleDeployments("").list(ctx, c)
	return items, err
}

// Catalogs returns all Catalogs, by name.
func (c *Client) Catalogs(ctx context.Context) ([]*v1alpha1.Catalog, error) {
	items, _, err := catalogs().list(ctx, c)
	return items, err
}

// Operator returns the Operator of that name. If there is none, the error is NoOperator's.
func (c *Client) Operator(ctx context.Context, name string) (*v1alpha1.Operator, error) {
	// A list tells a missing Operator from a missing CRD, which a get answers alike.
	items, _, err := operators(name).list(ctx, c)
	if err != nil {
		return nil, err
	}
	if len(items) == 0 {
		return nil, c.NoOperator(ctx, name)
	}
	return items[0], nil
}

// BundleDeployment returns the one of that name, or nil if there is none.
func (c *Client) BundleDeployment(ctx context.Context, name string) (*v1alpha1.BundleDeployment, error) {
	items, _, err := bundleDeployments(name).list(ctx, c)
	if len(items) == 0 {
		return nil, err
	}
	return items[0], nil
}

// NoOperator is the error for a name that no Operator has. It says which one may have been meant.
func (c *Client) NoOperator(ctx context.Context, name string) error {
	all, _ := c.Operators(ctx) // whoever may not list them gets no hint
	var names []string
	for _, op := range all {
		if op.Spec.PackageName == name {
			return fmt.Errorf("there is no Operator %q; the one for that package is named %q", name, op.Name)
		}
		names = append(names, op.Name)
	}
	if near := nearest(name, names); near != "" {
		return fmt.Errorf("there is no Operator %q; did you mean %q?", name, near)
	}
	return fmt.Errorf("there is no Operator %q; 'waybill status' lists those that exist", name)
}

// nearest returns the name that typed is most likely a slip for, or "".
func nearest(typed string, names []string) string {
	best, limit := "", max(2, len(typed)/4)
	for _, name := range names {
		if d := resolver.EditDistance(strings.ToLower(typed), name); d <= limit {
			best, limit = name, d-1
		}
	}
	return best
}

// explain words the failure of a list or a watch of resource.
func (c *Client) explain(err error, resource string) error {
	switch {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the cluster at %s does not serve %s: Waybill's CRDs are not installed. "+
			"Check the context, or apply what 'waybill manifests' prints", c.Server, resource)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("no permission: %w. Ask for get, list and watch on %s", err, resource)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the cluster at %s does not accept the kubeconfig's credentials: log in again", c.Server)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		cause := strings.TrimPrefix(failure.Err.Error(), "dial tcp ")
		if failure.Timeout() {
			cause = "no answer"
		}
		return fmt.Errorf("cannot reach the cluster at %s (%s): check that it is running, and the context", c.Server, cause)
	}
	return fmt.Errorf("reading %s from %s: %w", resource, c.Server, err)
}
