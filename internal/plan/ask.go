package plan

import (
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
)

// askCatalogs puts off the first verdict on a spec, where that may only be ahead
// of the last poll. The decision acts as it would have, and its failure stays on
// record, so a catalog that is lost meanwhile does not make the Operator Ready.
func (p *planner) askCatalogs(d *Decision) {
	if !p.awaitsVerdict() || !p.missesContent(d) {
		return
	}
	for _, c := range p.request.Catalogs {
		if p.catalog(c.Name).Stale {
			d.Ask = append(d.Ask, c.Name)
		}
	}
	if len(d.Ask) == 0 {
		return
	}
	p.subscribe(AnyPoll)
	slices.Sort(d.Ask)
	d.Resolution, d.Final = p.lastResolution(), false
	d.Resolution.Status, d.Resolution.Reason = metav1.ConditionUnknown, v1alpha1.ReasonLoading
	d.Resolution.Message = "Waiting for these catalogs to be asked for new content: " + strings.Join(d.Ask, ", ") + "."
}

// awaitsVerdict reports whether status has yet to say how the current spec stands.
func (p *planner) awaitsVerdict() bool {
	if p.op.Status.ObservedGeneration != p.op.Generation {
		return true
	}
	return p.last.Resolved == metav1.ConditionUnknown && !p.last.Wait.Stalled && !hasConverged(p.op)
}

// missesContent reports whether the spec asks for something that newer content may have.
func (p *planner) missesContent(d *Decision) bool {
	r := &d.Resolution
	if r.Status == metav1.ConditionFalse {
		return r.Reason != v1alpha1.ReasonInvalidSpec && r.Reason != v1alpha1.ReasonPackageTaken
	}
	// An approval beyond the target is no failure, but a pipeline would take Ready for the end of its upgrade.
	approved, err := semver.ParseTolerant(p.op.Spec.Upgrade.ApprovedVersion)
	if err != nil || !d.Resolved() || !p.request.Version.Contains(approved) {
		return false
	}
	target, err := semver.Parse(r.Version)
	if err != nil {
		return false
	}
	// A rebuild such as 1.0.1-1 may replace the target, though its number is lower.
	rebuild := approved.FinalizeVersion() == target.FinalizeVersion() && !p.base().hasVersion(approved) &&
		p.listed(r.Catalog, p.op.Spec.PackageName, approved.String()) == nil
	return catalog.Compare(approved, target) > 0 || rebuild
}
