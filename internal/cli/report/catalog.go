package report

import (
	"slices"
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/printable"
)

// Catalog is the report on one.
type Catalog struct {
	Summary `json:",inline"`

	Source   string    `json:"source"`
	Priority int32     `json:"priority"`
	Digest   string    `json:"digest,omitempty"`
	LoadedAt time.Time `json:"loadedAt,omitzero"`
	Packages int32     `json:"packages"`
	Bundles  int32     `json:"bundles"`
	Problems []string  `json:"problems,omitempty"`
}

// OnCatalogs reports on each, the most urgent first and otherwise in the order given.
func OnCatalogs(catalogs []*v1alpha1.Catalog) []Catalog {
	reports := make([]Catalog, len(catalogs))
	for i, c := range catalogs {
		reports[i] = Catalog{
			Summary:  summarize(c, c.Status.ObservedGeneration, c.Status.Conditions),
			Source:   printable.Line(c.Spec.Source.Location()),
			Priority: c.Spec.Priority,
			Digest:   printable.Line(c.Status.Digest),
			Packages: c.Status.Packages,
			Bundles:  c.Status.Bundles,
			Problems: lines(c.Status.Problems),
		}
		if c.Status.LoadedAt != nil {
			reports[i].LoadedAt = c.Status.LoadedAt.UTC()
		}
	}
	slices.SortStableFunc(reports, func(a, b Catalog) int { return a.State.Compare(b.State) })
	return reports
}
