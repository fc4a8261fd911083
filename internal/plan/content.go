package plan

import (
	"errors"
	"regexp"

	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/resolver"
)

// digestInRef matches the end of a reference that names its own content.
var digestInRef = regexp.MustCompile(`@(sha256:[0-9a-f]{64})$`)

// DigestOf returns the digest of what a chosen bundle holds now.
func (w *World) DigestOf(choice resolver.Choice) (string, error) {
	if match := digestInRef.FindStringSubmatch(choice.Bundle.Image); match != nil {
		return match[1], nil
	}
	return w.Digest(w.SourceOf(choice))
}

// lookUp is DigestOf, but a hop that was given its content keeps it until other
// content is approved. It is "" where p.lookupErr says why not.
func (p *planner) lookUp(choice resolver.Choice) string {
	if given := p.rolling; given.is(choice) && given.Catalog == choice.Catalog && given.pinned && !p.approvesOtherThan(given) {
		return given.digest
	}
	digest, err := p.DigestOf(choice)
	if err == nil {
		return digest
	}
	if !errors.Is(p.lookupErr, background.ErrRunning) {
		p.lookupErr = err
	}
	return ""
}

func (p *planner) approvesOtherThan(b *placement) bool {
	return p.approvedDigest() != "" && p.approvedDigest() != b.digest
}

// tagHasMoved reports whether taking the installed bundle from target, which has
// the same reference, would change its content. Nothing is fetched again while the
// catalog is the same. Where the registry cannot tell, the installed content is
// kept under the new name, unless that would end a hold.
func (p *planner) tagHasMoved(target resolver.Choice) bool {
	if target.Catalog == p.installed.Catalog || p.installed.digest == "" {
		return false
	}
	digest := p.lookUp(target)
	if digest == "" {
		return held(p.op)
	}
	return digest != p.installed.digest
}

// replacedBy returns the bundle of a hop's own version that is on the cluster, or
// nil. One that never became healthy counts only where its content was approved.
func (p *planner) replacedBy(hop resolver.Choice) *placement {
	if p.base().hasVersionOf(hop) {
		return p.base()
	}
	if applied := p.applied(); NeedsApproval(p.op) && applied.hasVersionOf(hop) {
		return applied
	}
	if p.replacesApprovedHop(hop) {
		return p.rolling
	}
	return nil
}

// replacesApprovedHop reports whether a hop has the version of one that was approved
// and has started. After a rollback, only the BundleDeployment's spec remembers that one.
func (p *planner) replacesApprovedHop(hop resolver.Choice) bool {
	return NeedsApproval(p.op) && p.rolling.hasVersionOf(hop) && p.started()
}

// hasInstalledContent reports whether a hop changes nothing but a reference.
func (p *planner) hasInstalledContent(hop *placement) bool {
	return p.base().hasVersionOf(hop.Choice) && hop.digest != "" && hop.digest == p.base().digest
}

// nextHop returns the first hop of a route, or nil. It is p.rolling itself if that
// has started: its spec stays as it is, since another would fetch its tag again.
// Where a decision rests on a hop's content, the hop is pinned to that content.
func (p *planner) nextHop(route *resolver.Plan) *placement {
	if len(route.Path) == 0 {
		return nil
	}
	hop := route.Path[0]
	underWay := p.rolling.is(hop) && p.started()
	if underWay && !p.approvesOtherThan(p.rolling) {
		return p.rolling
	}
	next := p.placed(hop)
	if p.replacedBy(hop) != nil || p.digestIsFor(hop) {
		next.pin(p.lookUp(hop))
	}
	if next.digest == "" && p.resumed.hasVersionOf(hop) {
		next.pin(p.resumed.digest) // The registry cannot tell, and that content may still be stored.
	}
	if underWay && next.digest != p.approvedDigest() {
		return p.rolling
	}
	return next
}
