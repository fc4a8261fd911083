package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/resolver"
)

// NeedsApproval reports whether op's upgrades wait for a person.
func NeedsApproval(op *v1alpha1.Operator) bool {
	return op.Spec.Upgrade.Approval == v1alpha1.ApprovalManual || op.Spec.Upgrade.ApprovedVersion != ""
}

func parseApproved(text string) (resolver.Range, error) {
	approved, err := resolver.ParseRange(text)
	if text != "" && (err != nil || !approved.Exact()) {
		return approved, fmt.Errorf("%q is not a version such as 1.2.3", text)
	}
	return approved, nil
}

// mustStartAtApproved reports whether a first install has no other way to begin
// than with approvedVersion. One that has begun with it needs no catalog entry.
func (p *planner) mustStartAtApproved() bool {
	begun := p.rolling != nil && p.approved.Contains(p.rolling.Bundle.Version)
	return p.approved.Exact() && !p.request.Version.Exact() && !begun
}

// spentDigest is the last approvedDigest whose content was installed. It may stay
// in the spec, where it must not stand in the way of the next approvedVersion.
func (p *planner) spentDigest() string {
	if approved := p.op.Spec.Upgrade.ApprovedDigest; approved != "" && p.installed != nil && p.installed.digest == approved {
		return approved
	}
	return p.op.Status.SpentDigest
}

// approvedDigest is the spec's, or "" if that is spent.
func (p *planner) approvedDigest() string {
	if approved := p.op.Spec.Upgrade.ApprovedDigest; approved != p.spentDigest() {
		return approved
	}
	return ""
}

// digestIsFor reports whether approvedDigest says which content a new version must have.
func (p *planner) digestIsFor(hop resolver.Choice) bool {
	names := func(r resolver.Range) bool { return r.Exact() && r.Contains(hop.Bundle.Version) }
	return p.approvedDigest() != "" && (names(p.approved) || names(p.request.Version))
}

// unapproved holds a hop until its version is approved, and its content too where
// that version has had other content, or the spec names some.
func (p *planner) unapproved(ctx context.Context, hop *placement) v1alpha1.Obstacle {
	if !NeedsApproval(p.op) && p.op.Spec.Upgrade.ApprovedDigest == "" {
		return v1alpha1.Obstacle{}
	}
	replaced := p.replacedBy(hop.Choice)
	differs := replaced != nil && (hop.digest == "" || hop.digest != replaced.digest)
	named := hop.digest != "" && hop.digest == p.op.Spec.Upgrade.ApprovedDigest // Even a spent digest approves its own content.
	if (differs || p.digestIsFor(hop.Choice)) && !named {
		return v1alpha1.Obstacle{Reason: v1alpha1.ReasonApprovalRequired, Message: p.describeContent(hop, replaced)}
	}
	if p.base().hasVersionOf(hop.Choice) || p.versionApproved(ctx, hop.Choice) {
		return v1alpha1.Obstacle{}
	}
	return v1alpha1.Obstacle{Reason: v1alpha1.ReasonApprovalRequired, Message: p.describeVersion(hop)}
}

func (p *planner) describeVersion(hop *placement) string {
	message := fmt.Sprintf("%s waits for approval: set spec.upgrade.approvedVersion to it or to a version that it leads to, or run `waybill approve %s`",
		hop.Bundle.Version, p.op.Name)
	c := p.catalog(hop.Catalog)
	if c == nil || !p.pending(p.approved) {
		return message
	}
	pkg := c.Index.Package(p.op.Spec.PackageName)
	if pkg == nil || slices.ContainsFunc(pkg.Bundles, func(b *catalog.Bundle) bool { return p.approved.Contains(b.Version) }) {
		return message
	}
	return fmt.Sprintf("%s. Catalog %s has no version %s, so that approves nothing", message, hop.Catalog, p.approved)
}

func (p *planner) describeContent(hop, replaced *placement) string {
	version := hop.Bundle.Version
	if hop.digest == "" && p.lookupErr == nil {
		return fmt.Sprintf("%s waits for approval of its content, whose digest is not known", version)
	}
	if hop.digest == "" {
		return fmt.Sprintf("%s waits for approval of its content, whose digest cannot be looked up: %v", version, p.lookupErr)
	}
	instead := "spec.upgrade.approvedDigest is " + p.approvedDigest()
	if replaced != nil && replaced.digest != "" && replaced.digest != hop.digest {
		instead = "the cluster has " + replaced.digest
	}
	remedy := "Set spec.upgrade.approvedDigest to the first"
	if NeedsApproval(p.op) {
		remedy += fmt.Sprintf(", or run `waybill approve %s`", p.op.Name)
	}
	return fmt.Sprintf("%s waits for approval of other content: catalog %s has %s for it, and %s. %s", version, hop.Catalog, hop.digest, instead, remedy)
}

// pending reports whether a range names one version, and that is not the one that the data last saw.
func (p *planner) pending(named resolver.Range) bool {
	return named.Exact() && (p.base() == nil || !named.Contains(p.base().Bundle.Version))
}

// versionApproved reports whether a hop is on the way to a bundle that a person
// has named. An approval ends where it is met, so it does not cover a later rebuild.
func (p *planner) versionApproved(ctx context.Context, hop resolver.Choice) bool {
	switch {
	case !NeedsApproval(p.op), p.base() == nil && !p.approved.Exact(), p.pending(p.request.Version):
		return true
	case !p.pending(p.approved):
		return false
	case p.approved.Contains(hop.Bundle.Version):
		return true
	}
	onward := p.request
	onward.Installed, onward.Version = &hop, p.approved
	return resolver.Leads(ctx, onward)
}
