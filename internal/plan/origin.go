package plan

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/shorthash"
	"github.com/waybill-dev/waybill/resolver"
)

// recordedOrigin returns the catalog that the Operator follows, or nil if it has
// not begun. Where status has none, it is that of the current bundle.
func (p *planner) recordedOrigin() *v1alpha1.Origin {
	origin := p.op.Status.Origin.DeepCopy()
	if origin == nil {
		current := p.current()
		if current == nil || current.Catalog == "" {
			return nil
		}
		origin = &v1alpha1.Origin{Catalog: current.Catalog}
		if !p.foundByAnotherSelector() {
			origin.Selector = p.selector()
		}
	}
	if c := p.catalog(origin.Catalog); c != nil {
		origin.SourceHash = sourceHash(c.Spec.Source)
	}
	return origin
}

func (p *planner) selector() string { return metav1.FormatLabelSelector(p.op.Spec.CatalogSelector) }

// foundByAnotherSelector reports whether the BundleDeployment shows that the
// selector has been edited. Its hash covers the channel too, so it shows that only
// if no channel that is known accounts for the difference.
func (p *planner) foundByAnotherSelector() bool {
	if p.bd == nil || p.bd.Annotations[v1alpha1.ScopeAnnotation] == "" {
		return false
	}
	channels := []string{"", p.op.Spec.Channel, p.current().Channel}
	for _, c := range p.Catalogs {
		if pkg := c.Index.Package(p.op.Spec.PackageName); pkg != nil {
			for _, channel := range pkg.Channels {
				channels = append(channels, channel.Name)
			}
		} else if c.Loading && p.op.Spec.Channel != "" {
			return false
		}
	}
	return !slices.ContainsFunc(channels, func(channel string) bool {
		return hashScope(channel, p.op.Spec.CatalogSelector) == p.bd.Annotations[v1alpha1.ScopeAnnotation]
	})
}

// sourceHash leaves out how a source is reached. It is a hash, since a URL may hold a credential.
func sourceHash(source v1alpha1.Source) string {
	place := v1alpha1.Source{ConfigMaps: source.ConfigMaps}
	if source.Image != nil {
		place.Image = &v1alpha1.ImageSource{Ref: source.Image.Ref}
	}
	if source.HTTP != nil {
		place.HTTP = &v1alpha1.HTTPSource{URL: source.HTTP.URL}
	}
	data, _ := json.Marshal(place) // It was decoded from JSON.
	return shorthash.Of(data)
}

// keepToOrigin names the only catalog that the package may come from, or is ""
// where any may serve: after an edit of the selector that
// leaves the Operator without its own. Otherwise the Operator waits for its own.
func (p *planner) keepToOrigin() (string, error) {
	edited := p.origin.Selector != p.selector()
	names := []string{p.origin.Catalog}
	if edited && p.installed != nil {
		names = slices.Insert(names, 0, p.installed.Catalog)
	}
	for _, name := range append(names, p.renamed()...) {
		if c := p.selected(name); c != nil && c.MayHave(p.op.Spec.PackageName) {
			p.follow(name)
			return name, nil
		}
	}
	if edited {
		return "", nil
	}
	return "", p.originLost()
}

// renamed returns, in order, the names of the catalogs that have the origin's source.
func (p *planner) renamed() []string {
	var names []string
	for _, c := range p.Catalogs {
		if sourceHash(c.Spec.Source) == p.origin.SourceHash {
			names = append(names, c.Name)
		}
	}
	slices.Sort(names)
	return names
}

// selected returns the named catalog if the selector matches it, or else nil.
func (p *planner) selected(name string) *resolver.Catalog {
	if i := slices.IndexFunc(p.request.Catalogs, func(c resolver.Catalog) bool { return c.Name == name }); i >= 0 {
		return &p.request.Catalogs[i]
	}
	return nil
}

// follow makes a catalog the origin, if it is selected and known to have the
// package. That uses up an edit of the selector.
func (p *planner) follow(name string) {
	if c := p.selected(name); c != nil && !c.Loading && c.Index.Package(p.op.Spec.PackageName) != nil {
		p.origin = &v1alpha1.Origin{Catalog: name, SourceHash: sourceHash(p.catalog(name).Spec.Source), Selector: p.selector()}
	}
}

func (p *planner) originLost() error {
	name, what := p.origin.Catalog, "no longer has the package"
	switch {
	case p.catalog(name) == nil:
		what = "no longer exists"
	case p.selected(name) == nil:
		what = "is no longer selected"
	}
	return &resolver.Failure{Reason: v1alpha1.ReasonCatalogUnavailable, Waiting: true, Message: fmt.Sprintf(
		"%s came from catalog %s, which %s. It stays as it is, and no other catalog takes that one's place.\n"+
			"Restore Catalog %s, or edit spec.catalogSelector to choose another.", p.op.Spec.PackageName, name, what, name)}
}

// installedChannel names the channel that the installed bundle came from, or is ""
// where that is not known. A named channel that lists the bundle takes over from
// the recorded one. Where none was recorded, the default channel does.
func (p *planner) installedChannel() string {
	if p.installed == nil {
		return ""
	}
	var pkg *catalog.Package
	if c := p.catalog(p.installed.Catalog); c != nil {
		pkg = c.Index.Package(p.op.Spec.PackageName)
	}
	lists := func(name string) bool {
		channel := pkg.Channel(name)
		return channel != nil && slices.ContainsFunc(channel.Entries, func(e catalog.Entry) bool { return e.Bundle.Name == p.installed.Bundle.Name })
	}
	status := &p.op.Status
	switch {
	case pkg != nil && lists(p.op.Spec.Channel):
		return p.op.Spec.Channel
	case status.InstalledChannel != "" && status.InstalledBundleName == p.installed.Bundle.Name && status.InstalledCatalog == p.installed.Catalog:
		return status.InstalledChannel
	case p.installed.Channel == "" && pkg != nil && lists(pkg.DefaultChannel):
		return pkg.DefaultChannel
	}
	return p.installed.Channel
}
