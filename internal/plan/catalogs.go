package plan

import (
	"maps"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/resolver"
)

// Catalog is a Catalog and what has been loaded of it.
type Catalog struct {
	*v1alpha1.Catalog
	// Index is the last good content, or nil.
	Index *catalog.Index
	// Loading is set until the first try of the current source has ended.
	Loading bool
	// Stale is set if its source has not been asked since the Operator's spec was last edited.
	Stale bool
}

// olmNameLabel is where selectors written for OLM v1 look for a catalog's name.
const olmNameLabel = "olm.operatorframework.io/metadata.name"

func (w *World) selectCatalogs(selector *metav1.LabelSelector) ([]resolver.Catalog, error) {
	matcher := labels.Everything()
	if selector != nil {
		var err error
		if matcher, err = metav1.LabelSelectorAsSelector(selector); err != nil {
			return nil, err
		}
	}
	var selected []resolver.Catalog
	for _, c := range w.Catalogs {
		set := labels.Set{}
		maps.Copy(set, c.Labels)
		set[corev1.LabelMetadataName], set[olmNameLabel] = c.Name, c.Name
		if matcher.Matches(set) {
			selected = append(selected, resolver.Catalog{Name: c.Name, Priority: c.Spec.Priority, Index: c.Index, Loading: c.Loading})
		}
	}
	return selected, nil
}

func (w *World) catalog(name string) *Catalog {
	for i := range w.Catalogs {
		if w.Catalogs[i].Name == name {
			return &w.Catalogs[i]
		}
	}
	return nil
}

// listed returns a catalog's entry for one version of a package, or nil.
func (w *World) listed(catalogName, pkg, version string) *catalog.Bundle {
	c := w.catalog(catalogName)
	if c == nil || c.Index == nil || c.Index.Package(pkg) == nil {
		return nil
	}
	for _, b := range c.Index.Package(pkg).Bundles {
		if b.Version.String() == version {
			return b
		}
	}
	return nil
}

// channelsIn returns the channels that the named catalogs have for the Operator's package.
func (p *planner) channelsIn(names ...string) []*catalog.Channel {
	var channels []*catalog.Channel
	for _, name := range names {
		if c := p.catalog(name); c != nil && c.Index != nil && c.Index.Package(p.op.Spec.PackageName) != nil {
			channels = append(channels, c.Index.Package(p.op.Spec.PackageName).Channels...)
		}
	}
	return channels
}

// SourceOf says where a chosen bundle is fetched from.
func (w *World) SourceOf(choice resolver.Choice) v1alpha1.BundleSource {
	b := choice.Bundle
	if b.Image == "" {
		return v1alpha1.BundleSource{Catalog: &v1alpha1.CatalogSource{Name: choice.Catalog, Package: b.Package, Bundle: b.Name}}
	}
	return w.withAccess(v1alpha1.BundleSource{Source: v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: b.Image}}}, choice.Catalog)
}

// withAccess gives a bundle's image the access that its catalog now has. Plain
// HTTP was allowed for the catalog's host, and so goes to no other.
func (w *World) withAccess(source v1alpha1.BundleSource, catalogName string) v1alpha1.BundleSource {
	c := w.catalog(catalogName)
	if c == nil || source.Image == nil {
		return source
	}
	image := v1alpha1.ImageSource{Ref: source.Image.Ref}
	if from := c.Spec.Source.Image; from != nil {
		image.PullSecret = from.PullSecret
		image.Insecure = from.Insecure && sameHost(w.registryOf(from.Ref), w.registryOf(image.Ref))
	} else if from := c.Spec.Source.HTTP; from != nil && from.Insecure {
		address, err := url.Parse(from.URL)
		image.Insecure = err == nil && sameHost(address.Host, w.registryOf(image.Ref))
	}
	source.Image = &image
	return source
}

// registryOf returns the host that an image is pulled from, or "" for a bad reference.
func (w *World) registryOf(ref string) string {
	if w.Mirror != nil {
		ref = w.Mirror(ref)
	}
	parsed, err := name.ParseReference(ref)
	if err != nil {
		return ""
	}
	return parsed.Context().RegistryStr()
}

// sameHost counts the port too, since logins are kept by host and port.
func sameHost(a, b string) bool {
	return a != "" && strings.EqualFold(strings.TrimSuffix(a, ":80"), strings.TrimSuffix(b, ":80"))
}
