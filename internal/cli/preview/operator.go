package preview

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/resolver"
)

// Of previews op, which may differ from the one in the cluster, or not be there.
func (p *Previewer) Of(ctx context.Context, op *v1alpha1.Operator) (*Preview, error) {
	decision, err := p.decide(ctx, op)
	if err != nil {
		return nil, err
	}
	return p.follow(ctx, op, decision, "")
}

// Approving previews op with an exact version approved, or given "" its target,
// as far as that version. It fails for one that is not on the path.
func (p *Previewer) Approving(ctx context.Context, op *v1alpha1.Operator, version string) (*Preview, error) {
	decision, err := p.decide(ctx, op)
	if err != nil {
		return nil, err
	}
	if !decision.Resolved() || version == "" && len(decision.Path) == 0 {
		return p.follow(ctx, op, decision, "")
	}
	named := version != ""
	version = cmp.Or(version, decision.Resolution.Version)
	op = op.DeepCopy()
	op.Spec.Upgrade.ApprovedVersion, op.Spec.Upgrade.ApprovedDigest = version, ""
	approved, err := p.decide(ctx, op)
	if err != nil {
		return nil, err
	}
	last := indexOfVersion(approved.Path, version)
	if last < 0 && version != op.Status.InstalledVersion {
		return nil, fmt.Errorf("%s is not on the way to what the spec of %s allows, so nothing was approved. The path is: %s",
			version, op.Name, cmp.Or(strings.Join(decision.Resolution.Path, " -> "), "empty"))
	}
	if last < 0 {
		approved.Path = nil
		return p.follow(ctx, op, approved, "")
	}
	// With its version approved, the first hop waits only for its content, and the spec has room for one digest.
	if last > 0 && approved.Hold.Reason == v1alpha1.ReasonApprovalRequired {
		if named {
			return nil, fmt.Errorf("other content under %s comes before %s, so nothing was approved. Approve that version first", approved.Path[0].Bundle.Version, version)
		}
		last = 0
	}
	return p.approvingContent(ctx, op, approved.Path[last])
}

// approvingContent previews op with what a hop now holds approved, as far as that hop.
func (p *Previewer) approvingContent(ctx context.Context, op *v1alpha1.Operator, hop resolver.Choice) (*Preview, error) {
	version := hop.Bundle.Version.String()
	digest, lookupErr := p.world.DigestOf(hop)
	op.Spec.Upgrade.ApprovedVersion, op.Spec.Upgrade.ApprovedDigest = version, digest
	decision, err := p.decide(ctx, op)
	if err != nil {
		return nil, err
	}
	decision.Path = decision.Path[:indexOfVersion(decision.Path, version)+1]
	preview, err := p.follow(ctx, op, decision, digest)
	if err != nil {
		return nil, err
	}
	if lookupErr != nil && !preview.Blocked() && !preview.Incomplete() {
		preview.Unchecked = lookupErr.Error()
	}
	preview.Approves, preview.ApprovesDigest = version, digest
	return preview, nil
}

// indexOfVersion finds the hop of that version or else its first rebuild. It is -1 if there is neither.
func indexOfVersion(path []resolver.Choice, version string) int {
	if i := slices.IndexFunc(path, func(hop resolver.Choice) bool { return hop.Bundle.Version.String() == version }); i >= 0 {
		return i
	}
	return slices.IndexFunc(path, func(hop resolver.Choice) bool { return strings.HasPrefix(hop.Bundle.Version.String(), version+"+") })
}

// decide decides afresh: while a catalog is loading, Decide would repeat a status that is current.
func (p *Previewer) decide(ctx context.Context, op *v1alpha1.Operator) (*plan.Decision, error) {
	op = op.DeepCopy()
	op.Status.ObservedGeneration = -1
	bd := p.world.Index.BundleDeployment(op)
	decision, err := plan.Decide(ctx, p.world, op, bd)
	if err != nil || len(decision.Ask) == 0 {
		return decision, err
	}
	p.poll(ctx, decision.Ask)
	return plan.Decide(ctx, p.world, op, bd)
}

// follow previews the rollouts that a decision leads to. lastDigest, if set, is the content of the last.
func (p *Previewer) follow(ctx context.Context, op *v1alpha1.Operator, decision *plan.Decision, lastDigest string) (preview *Preview, err error) {
	r := decision.Resolution
	preview = &Preview{
		Operator: op.Name, Package: op.Spec.PackageName, Installed: op.Status.InstalledVersion,
		Path: []string{}, Dependencies: []Dependency{}, Steps: []Step{},
	}
	switch {
	case r.Reason == v1alpha1.ReasonLoading:
		preview.Unchecked = cmp.Or(strings.Join(p.unread, "\n"), r.Message)
		return preview, nil
	case !decision.Resolved():
		preview.Failure = r.Message
		return preview, nil
	}
	preview.Resolved, preview.Catalog, preview.Path = r.Version, r.Catalog, append(preview.Path, r.Path[:len(decision.Path)]...)
	preview.Held, preview.Deprecated, preview.Notes = plan.UpgradeHeld(&decision.Record).Message, r.Deprecation, decision.Notes
	for _, dependency := range decision.Dependencies {
		if p.world.Index.Operator(dependency.Name) != nil {
			preview.Dependencies = append(preview.Dependencies, Dependency{dependency, p.proposed[dependency.Name]})
		}
	}

	w := &walk{Previewer: p, bd: p.world.Index.BundleDeployment(op)}
	if w.bd == nil && p.world.Index.BundleDeployments.Get(op.Name) != nil {
		preview.Stalled = plan.Taken(op)
		return preview, nil
	}
	if len(decision.Path) == 0 {
		if err := w.stay(ctx, preview, decision.BundleDeployment); err != nil || w.lost {
			return preview, err
		}
		return preview, w.passOnDefaults(ctx, preview, op, decision.BundleDeployment)
	}
	if preview.Stalled, err = p.stalledWait(ctx, op, decision); err != nil {
		return nil, err
	}
	wanted := decision.Next
	for i, hop := range decision.Path {
		if err := p.addDependencies(ctx, preview, op, p.world.NeedsAt(ctx, op, hop)); err != nil {
			return nil, err
		}
		if i > 0 {
			wanted = p.world.BundleDeploymentAt(op, hop)
		}
		if i > 0 && i == len(decision.Path)-1 {
			wanted.Spec.Bundle.Digest = lastDigest
		}
		if err := w.step(ctx, preview, wanted); err != nil || w.lost {
			return preview, err
		}
	}
	if lastDigest != "" {
		return preview, nil // An approval is of the hops alone.
	}
	return preview, w.passOnDefaults(ctx, preview, op, wanted)
}

// stalledWait says what the next hop would wait for in vain, once no hold of the spec's is in its way.
func (p *Previewer) stalledWait(ctx context.Context, op *v1alpha1.Operator, decision *plan.Decision) (_ string, err error) {
	if decision.Hold.Reason != "" {
		free := op.DeepCopy()
		free.Spec.Paused, free.Spec.Upgrade.Windows = false, nil
		free.Spec.Upgrade.ApprovedVersion, free.Spec.Upgrade.ApprovedDigest = decision.Next.Spec.Bundle.Version, decision.Next.Spec.Bundle.Digest
		if decision, err = p.decide(ctx, free); err != nil {
			return "", err
		}
	}
	if !decision.Wait.Stalled {
		return "", nil
	}
	return decision.Wait.Message, nil
}

func (p *Previewer) addDependencies(ctx context.Context, preview *Preview, op *v1alpha1.Operator, needs []resolver.Need) error {
	withheld := plan.Withheld(op, needs)
	if preview.Stalled == "" {
		preview.Stalled = withheld.Message
	}
	for _, need := range needs {
		if withheld.Stalled && need.Operator == "" {
			continue
		}
		if slices.ContainsFunc(preview.Dependencies, func(d Dependency) bool { return d.Package == need.Bundle.Package }) {
			continue
		}
		missing := p.world.NewDependency(op, need)
		preview.Dependencies = append(preview.Dependencies, Dependency{
			v1alpha1.Dependency{Name: cmp.Or(need.Operator, missing.Name), Package: need.Bundle.Package, Version: need.Bundle.Version.String()},
			need.Operator == "" || p.proposed[need.Operator],
		})
		if need.Operator != "" {
			continue
		}
		if err := p.install(ctx, preview, missing, need.Choice); err != nil {
			return err
		}
	}
	return nil
}

// install adds the rollouts of a new dependency. Over kept data, it starts at the
// version that the cluster records, and takes each hop to the chosen bundle.
func (p *Previewer) install(ctx context.Context, preview *Preview, dependency *v1alpha1.Operator, chosen resolver.Choice) error {
	hops := []resolver.Choice{chosen}
	if records, err := p.world.Recorded(dependency); err == nil && len(records) > 0 {
		dependency.Generation = 1 // As it is once created, which marks it as unedited.
		decision, err := p.decide(ctx, dependency)
		if err != nil {
			return err
		}
		if !decision.Resolved() {
			why := fmt.Sprintf("it needs Operator %s, which would not start: %s", dependency.Name, decision.Resolution.Message)
			preview.Stalled = cmp.Or(preview.Stalled, why)
			return nil
		}
		hops = decision.Path
		if last := indexOfVersion(hops, chosen.Bundle.Version.String()); last >= 0 {
			hops = hops[:last+1]
		}
	}
	w := &walk{Previewer: p}
	for _, hop := range hops {
		if err := w.step(ctx, preview, p.world.BundleDeploymentAt(dependency, hop)); err != nil || w.lost {
			return err
		}
	}
	return nil
}
