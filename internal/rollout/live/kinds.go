package live

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind says how the cluster serves a kind in one version.
type Kind struct {
	Resource   schema.GroupVersionResource
	Namespaced bool
	// Provider is the CRD or APIService that serves the kind.
	Provider *Object
}

// discovered is one API version's resources, good while its APIService is unchanged.
type discovered struct {
	mu         sync.Mutex // It is held over the request, so that workers share one.
	apiService *Object
	resources  []metav1.APIResource
}

// Kind returns how the cluster serves gvk, or nil if it does not.
func (c *Cluster) Kind(ctx context.Context, gvk schema.GroupVersionKind) (*Kind, error) {
	crd, err := c.Definition(ctx, gvk.GroupKind())
	if err != nil {
		return nil, err
	}
	if crd.serves(gvk.Version) {
		return &Kind{gvk.GroupVersion().WithResource(crd.Definition.Plural), crd.Definition.Namespaced, crd}, nil
	}
	apiServices, err := c.watch(ctx, APIService.WithVersion("v1"))
	if err != nil {
		return nil, err
	}
	c.mu.RLock()
	apiService := apiServices.objects[Key{GroupKind: APIService, Name: gvk.Version + "." + gvk.Group}]
	c.mu.RUnlock()
	if apiService == nil || apiService.fromCRDs || apiService.Health.State != Available {
		return nil, nil
	}
	resources, err := c.discover(ctx, gvk.GroupVersion(), apiService)
	for _, resource := range resources {
		if resource.Kind == gvk.Kind && !strings.Contains(resource.Name, "/") {
			return &Kind{gvk.GroupVersion().WithResource(resource.Name), resource.Namespaced, apiService}, nil
		}
	}
	return nil, err
}

// AnyVersion returns the resource of gvk or, if its CRD no longer serves that
// version, of one that it does serve.
func (c *Cluster) AnyVersion(ctx context.Context, gvk schema.GroupVersionKind) (resource schema.GroupVersionResource, served bool, err error) {
	switch gvk.GroupKind() {
	case CRD: // Kind itself is built on these two.
		return schema.GroupVersionResource{Group: CRD.Group, Version: "v1", Resource: "customresourcedefinitions"}, true, nil
	case APIService:
		return schema.GroupVersionResource{Group: APIService.Group, Version: "v1", Resource: "apiservices"}, true, nil
	case terminatingNamespace:
		return schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, true, nil
	}
	crd, err := c.Definition(ctx, gvk.GroupKind())
	if err != nil {
		return resource, false, err
	}
	if crd != nil && len(crd.Definition.Served) > 0 && !crd.serves(gvk.Version) {
		gvk.Version = crd.Definition.Served[0]
	}
	kind, err := c.Kind(ctx, gvk)
	if kind == nil {
		return resource, false, err
	}
	return kind.Resource, true, nil
}

// Definition returns the CRD of a kind, or nil if it has none.
func (c *Cluster) Definition(ctx context.Context, kind schema.GroupKind) (*Object, error) {
	if _, err := c.watch(ctx, CRD.WithVersion("v1")); err != nil {
		return nil, err
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.definitions[kind], nil
}

// CustomKinds returns the kind of every CRD, in its storage version.
func (c *Cluster) CustomKinds(ctx context.Context) ([]schema.GroupVersionKind, error) {
	if _, err := c.currentWatch(ctx, CRD.WithVersion("v1")); err != nil {
		return nil, err
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	kinds := make([]schema.GroupVersionKind, 0, len(c.definitions))
	for kind, crd := range c.definitions {
		kinds = append(kinds, kind.WithVersion(crd.Definition.Storage))
	}
	return kinds, nil
}

func (o *Object) serves(version string) bool {
	return o != nil && o.Definition != nil && slices.Contains(o.Definition.Served, version)
}

func (c *Cluster) discover(ctx context.Context, gv schema.GroupVersion, apiService *Object) ([]metav1.APIResource, error) {
	c.mu.Lock()
	known := c.discovered[gv]
	if known == nil {
		known = &discovered{}
		c.discovered[gv] = known
	}
	c.mu.Unlock()

	known.mu.Lock()
	defer known.mu.Unlock()
	if known.apiService != apiService {
		list, err := c.discovery.ServerResourcesForGroupVersionWithContext(ctx, gv.String())
		if err != nil {
			return nil, fmt.Errorf("discovering %s: %w", gv, err)
		}
		known.apiService, known.resources = apiService, list.APIResources
	}
	return known.resources, nil
}

// versionLifetime is how long the server's version is believed.
const versionLifetime = time.Minute

// Version returns the API server's version, as it spells it.
func (c *Cluster) Version(ctx context.Context) (string, error) {
	c.versionMu.Lock()
	defer c.versionMu.Unlock()
	if time.Since(c.versionRead) > versionLifetime {
		info, err := c.discovery.ServerVersionWithContext(ctx)
		if err != nil {
			return "", fmt.Errorf("reading the cluster's version: %w", err)
		}
		c.version, c.versionRead = info.GitVersion, time.Now()
	}
	return c.version, nil
}
