package dashboard

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/cli/cluster"
	"github.com/waybill-dev/waybill/internal/cli/report"
	"github.com/waybill-dev/waybill/internal/printable"
)

// maxEvents is how many of an Operator's latest events are shown.
const maxEvents = 30

// overview is the data of the front page.
type overview struct {
	Operators []report.Operator
	Catalogs  []report.Catalog
	// CatalogsError says why Catalogs cannot be read.
	CatalogsError string
}

// detail is the data of an Operator's page, and its JSON.
type detail struct {
	report.Operator
	Description string         `json:"description,omitempty"`
	NeededBy    []string       `json:"neededBy,omitempty"`
	Graph       graph          `json:"graph"`
	Events      []report.Event `json:"events"`
	// EventsError and UnhealthyError say why that part cannot be read.
	EventsError    string `json:"eventsError,omitempty"`
	UnhealthyError string `json:"unhealthyError,omitempty"`
}

func newOverview(s cluster.Snapshot) overview {
	return overview{
		Operators:     report.OnOperators(s.Operators.Items, s.BundleDeployments.Items),
		Catalogs:      report.OnCatalogs(s.Catalogs.Items),
		CatalogsError: partError(s, s.Catalogs.Err),
	}
}

// Count returns the number of Operators of a tone.
func (o overview) Count(of string) int {
	n := 0
	for _, op := range o.Operators {
		if tone(op.State) == of {
			n++
		}
	}
	return n
}

// Headline is the one sentence to take from the page.
func (o overview) Headline() string {
	total := plural(len(o.Operators), "Operator")
	switch bad, busy := o.Count("bad"), o.Count("busy"); {
	case len(o.Operators) == 0:
		return "No Operators yet"
	case bad == 1:
		return "1 of " + total + " needs attention"
	case bad > 0:
		return fmt.Sprintf("%d of %s need attention", bad, total)
	case busy > 0:
		return fmt.Sprintf("%d of %s in progress", busy, total)
	}
	return total + " ready"
}

// tone groups the states, for colours and filters.
func tone(state report.State) string {
	switch {
	case state.NeedsAttention():
		return "bad"
	case state == report.Held:
		return "held"
	case state == report.Ready:
		return "good"
	}
	return "busy"
}

func (d *Dashboard) newDetail(s cluster.Snapshot, op *v1alpha1.Operator) detail {
	bd := s.BundleDeployments.Named(op.Name)
	about := []types.UID{op.UID}
	if bd != nil {
		about = append(about, bd.UID)
	}
	events := report.OnEvents(s.Events.Items, about...)
	v := detail{
		Operator:       report.OnOperator(op, bd),
		Events:         events[:min(len(events), maxEvents)],
		EventsError:    partError(s, s.Events.Err),
		UnhealthyError: partError(s, s.BundleDeployments.Err),
	}
	for _, other := range s.Operators.Items {
		if slices.ContainsFunc(other.Status.Dependencies, func(d v1alpha1.Dependency) bool { return d.Name == op.Name }) {
			v.NeededBy = append(v.NeededBy, other.Name)
		}
	}

	pkg, note := d.findPackage(s, v.Operator)
	if pkg != nil {
		v.Description = printable.Line(pkg.Description)
	}
	v.Graph = newGraph(v.Operator, pkg)
	v.Graph.Note = printable.Line(note)
	return v
}

// findPackage returns the Operator's package in its catalog, or nil, and what a reader should know of that.
func (d *Dashboard) findPackage(s cluster.Snapshot, o report.Operator) (*catalog.Package, string) {
	const fallback = "Only the versions in the Operator's status are drawn"
	name := cmp.Or(o.ResolvedCatalog, o.InstalledCatalog)
	c := s.Catalogs.Named(name)
	switch {
	case name == "":
		return nil, ""
	case c == nil && s.Catalogs.Err != nil:
		return nil, fmt.Sprintf("%s: %v.", fallback, s.Catalogs.Err)
	case c == nil:
		return nil, fmt.Sprintf("%s: Catalog %s is gone.", fallback, name)
	}
	read, done := d.catalogs.get(c)
	switch pkg := read.Index.Package(o.Package); {
	case !done:
		return nil, fmt.Sprintf("Reading Catalog %s…", name)
	case read.Err != nil:
		return nil, fmt.Sprintf("%s: %v", fallback, read.Err)
	case pkg == nil:
		return nil, fmt.Sprintf("%s: Catalog %s no longer has the package.", fallback, name)
	default:
		return pkg, read.Warning
	}
}

// partError words the failure to read one kind, unless the whole connection is lost, which is said once.
func partError(s cluster.Snapshot, err error) string {
	if err == nil || s.Operators.Err != nil {
		return ""
	}
	return printable.Line(err.Error())
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
