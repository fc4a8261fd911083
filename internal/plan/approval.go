package plan

import (
	"context"
	"fmt"

	"github.com/waybill-dev/waybill/api/v1alpha1"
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
	named := p.approved
	if !named.Exact() {
		named = p.request.Version
	}
	return p.approvedDigest() != "" && named.Exact() && named.Contains(hop.Bundle.Version)
}

// unapproved holds a hop until its version is approved, and its content too where
// that version has had other content, or the spec names some.
func (p *planner) unapproved(ctx context.Context, hop *placement) Obstacle {
	if !NeedsApproval(p.op) && p.op.Spec.Upgrade.ApprovedDigest == "" {
		return Obstacle{}
	}
	replaced := p.replacedBy(hop.Choice)
	differs := replaced != nil && (hop.digest == "" || hop.digest != replaced.digest)
	if (differs || p.digestIsFor(hop.Choice)) && (hop.digest == "" || hop.digest != p.approvedDigest()) {
		return Obstacle{Reason: v1alpha1.ReasonApprovalRequired, Message: p.describeContent(hop, replaced)}
	}
	if p.base().hasVersionOf(hop.Choice) || p.versionApproved(ctx, hop.Choice) {
		return Obstacle{}
	}
	return Obstacle{Reason: v1alpha1.ReasonApprovalRequired, Message: fmt.Sprintf(
		"%s waits for approval: set spec.upgrade.approvedVersion to it or to a version that it leads to, or run `waybill approve %s`", hop.Bundle.Version, p.op.Name)}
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
	return fmt.Sprintf("%s waits for approval of other content: catalog %s has %s for it, and %s. "+
		"Set spec.upgrade.approvedDigest to the first, or run `waybill approve %s`", version, hop.Catalog, hop.digest, instead, p.op.Name)
}

// versionApproved reports whether a hop is on the way to a bundle that a person
// has named. An approval ends where it is met, so it does not cover a later rebuild.
func (p *planner) versionApproved(ctx context.Context, hop resolver.Choice) bool {
	pending := func(named resolver.Range) bool {
		return named.Exact() && (p.base() == nil || !named.Contains(p.base().Bundle.Version))
	}
	switch {
	case !NeedsApproval(p.op), p.base() == nil && !p.approved.Exact(), pending(p.request.Version):
		return true
	case !pending(p.approved):
		return false
	case p.approved.Contains(hop.Bundle.Version):
		return true
	}
	onward := p.request
	onward.Installed, onward.Version = &hop, p.approved
	return resolver.Leads(ctx, onward)
}
