package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/resolver"
)

// recordCheck is how soon an Operator that a record keeps from starting notices that the objects have gone.
const recordCheck = 10 * time.Second

// findRecord notes where an Operator with nothing installed stands: at the version
// that the cluster's objects recorded when its BundleDeployment was made.
func (p *planner) findRecord() error {
	switch {
	case p.installed != nil:
		return nil
	case p.bd != nil:
		p.record = release.ParseRecord(p.bd.Annotations[v1alpha1.ResumedAnnotation])
	case p.Recorded != nil:
		records, err := p.Recorded(p.op)
		if err != nil {
			return &resolver.Failure{Reason: v1alpha1.ReasonAPIError, Waiting: true, Message: err.Error()}
		}
		p.record = p.newest(records)
	}
	if p.record == nil {
		return nil
	}
	p.resumed = restored(&p.record.BundleFacts, v1alpha1.BundleSource{})
	if p.resumed == nil {
		return nil
	}
	if p.origin == nil {
		p.origin = p.record.Origin.DeepCopy()
	}
	if p.origin == nil {
		// The selector was not recorded, so only one that a person has written counts as an edit.
		p.origin = &v1alpha1.Origin{Catalog: p.resumed.Catalog, Selector: metav1.FormatLabelSelector(nil)}
	}
	return nil
}

// newest returns the record of the newest bundle, or nil if there is none. The edges of the
// catalogs that the records name decide. Where those are gone, any selected one may be their successor.
func (p *planner) newest(records []*release.Record) *release.Record {
	if len(records) == 0 {
		return nil
	}
	var catalogs []string
	var known []*catalog.Bundle
	bundles := map[*release.Record]*catalog.Bundle{}
	for _, record := range records {
		if b := restored(&record.BundleFacts, v1alpha1.BundleSource{}); b != nil {
			bundles[record] = b.Bundle
			known = append(known, b.Bundle)
		}
		if len(p.channelsIn(record.Catalog)) > 0 && !slices.Contains(catalogs, record.Catalog) {
			catalogs = append(catalogs, record.Catalog)
		}
	}
	if len(catalogs) == 0 {
		for _, c := range p.request.Catalogs {
			catalogs = append(catalogs, c.Name)
		}
	}
	order := catalog.OrderOf(p.channelsIn(catalogs...), known...)
	if len(known) > 0 {
		last := slices.MaxFunc(known, order.Compare)
		records = slices.DeleteFunc(slices.Clone(records), func(r *release.Record) bool { return bundles[r] == nil || order.Compare(bundles[r], last) < 0 })
	}
	return slices.MaxFunc(records, func(a, b *release.Record) int { return strings.Compare(a.String(), b.String()) })
}

// base is the bundle that the data last saw, or nil for a first install.
func (p *planner) base() *placement {
	if p.installed != nil {
		return p.installed
	}
	return p.resumed
}

// resume plans from the recorded version. That is installed first where the
// catalog still has it. Otherwise the first hop is one that an edge leads to.
// A spec that ignores edges and excludes that version jumps from it at once.
func (p *planner) resume(ctx context.Context) (*resolver.Plan, error) {
	version := p.resumed.Bundle.Version
	if p.request.IgnoreEdges && !p.request.Version.Contains(version) {
		return p.routeFrom(ctx, p.resumed)
	}
	route, err := p.routeThroughRecord(ctx)
	note := fmt.Sprintf("The cluster has objects of %s %s, so that is where it starts.", p.op.Spec.PackageName, version)
	if failure, ok := errors.AsType[*resolver.Failure](err); ok && !failure.Waiting {
		failure.Message = fmt.Sprintf("%s\n%s\nTo start elsewhere, set upgrade.edges: Ignore and a version other than %s.", note, failure.Message, version)
	}
	if err == nil && len(route.Path) > 1 {
		route.Notes = append(route.Notes, note)
	}
	return route, err
}

func (p *planner) routeThroughRecord(ctx context.Context) (*resolver.Plan, error) {
	request := p.request
	request.Version = resolver.Only(p.resumed.Bundle.Version)
	request.Channel = ""
	first, err := resolver.Resolve(ctx, request)
	failure, _ := errors.AsType[*resolver.Failure](err)
	if err != nil && (failure == nil || failure.Reason != v1alpha1.ReasonVersionNotFound) {
		return nil, err
	}
	if err != nil {
		route, err := p.routeFrom(ctx, p.resumed)
		if err == nil && len(route.Path) == 0 {
			return nil, &resolver.Failure{Reason: v1alpha1.ReasonNoUpgradePath, Message: "No catalog has that version, or an edge from it that the spec allows."}
		}
		return route, err
	}
	start := first.Target
	start.Channel = p.resumed.Channel
	route, err := p.routeFrom(ctx, p.placed(start))
	if err != nil {
		return nil, err
	}
	route.Path, route.Needs = append([]resolver.Choice{start}, route.Path...), first.Needs
	return route, nil
}
