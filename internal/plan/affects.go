package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// Change is a change of an Operator or of its BundleDeployment, as other Operators see it.
//
// In a chain of dependencies every Operator reads every other, so deciding again
// at each step of each install would take time quadratic in the chain's length.
// Most of those steps are routine: they go as the others' statuses already expect.
// Skipping a decision on the word of a stale status is safe, since the newer
// status brings a decision of its own.
type Change struct {
	Name   string
	Topics []Topic
	// Dependencies are those that the Operator had or has.
	Dependencies []v1alpha1.Dependency
	// MovesTurn is set where it concerns every Operator that has read TurnTopic.
	MovesTurn bool

	// routine is set for a step towards, or at, the only version that it has or wants.
	routine bool
	// version is that one, or "" before it has any.
	version string
}

// OperatorChange describes an update. before is nil for a creation, and after for a deletion.
func OperatorChange(before, after *v1alpha1.Operator) Change {
	c := Change{MovesTurn: operatorMovesTurn(before, after)}
	var versions []string
	c.routine = after != nil && (before == nil || onlyProgressed(before, after))
	for _, op := range []*v1alpha1.Operator{before, after} {
		if op == nil {
			continue
		}
		status := &op.Status
		c.Name, c.Topics = op.Name, []Topic{PackageTopic(op.Spec.PackageName)}
		c.Dependencies = append(c.Dependencies, status.Dependencies...)
		versions = append(append(versions, status.InstalledVersion, status.ResolvedVersion), status.UpgradePath...)
		if op.DeletionTimestamp != nil || len(LastDecision(op).Holds) > 0 || meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled) {
			c.routine = false
		}
	}
	c.setVersion(versions)
	return c
}

func onlyProgressed(before, after *v1alpha1.Operator) bool {
	was, is := &before.Status, &after.Status
	return before.Generation == after.Generation && maps.Equal(before.Labels, after.Labels) &&
		(len(was.Dependencies) == 0 || slices.Equal(was.Dependencies, is.Dependencies)) &&
		(was.ResolvedVersion == "" || was.ResolvedBundleSource == is.ResolvedBundleSource && was.ResolvedCatalog == is.ResolvedCatalog)
}

// BundleDeploymentChange is like OperatorChange.
func BundleDeploymentChange(before, after *v1alpha1.BundleDeployment) Change {
	c := Change{MovesTurn: bundleDeploymentMovesTurn(before, after)}
	var versions []string
	c.routine = after != nil && (before == nil || before.Generation == after.Generation && equality.Semantic.DeepEqual(before.OwnerReferences, after.OwnerReferences))
	for _, bd := range []*v1alpha1.BundleDeployment{before, after} {
		if bd == nil {
			continue
		}
		c.Name, c.Topics = bd.Name, append(c.Topics, bundleDeploymentTopics(bd)...)
		for _, b := range []*placement{installedOn(bd), appliedOn(bd), requestedOf(bd)} {
			if b != nil {
				versions = append(versions, b.Bundle.Version.String())
			}
		}
	}
	c.setVersion(versions)
	return c
}

func (c *Change) setVersion(versions []string) {
	for _, version := range versions {
		if c.version == "" {
			c.version = version
		} else if version != "" && version != c.version {
			c.routine = false
		}
	}
}

// Affects reports whether op, which has read one of the topics or is one of the dependencies, must decide again.
func (c Change) Affects(op *v1alpha1.Operator) bool {
	if !c.routine || op.DeletionTimestamp != nil {
		return true
	}
	status, last := &op.Status, LastDecision(op)
	needs := slices.IndexFunc(status.Dependencies, func(d v1alpha1.Dependency) bool { return d.Name == c.Name })
	neededAt := slices.IndexFunc(c.Dependencies, func(d v1alpha1.Dependency) bool { return d.Name == op.Name })
	switch {
	case needs >= 0 && neededAt < 0:
		need := status.Dependencies[needs]
		waitsForOthers := len(last.WaitingFor) > 0 && !slices.Contains(last.WaitingFor, need.Package)
		return !waitsForOthers || c.version != "" && c.version != need.Version
	case neededAt >= 0 && needs < 0:
		return status.ResolvedVersion != c.Dependencies[neededAt].Version || len(status.UpgradePath) > 1 || len(last.Holds) > 0
	}
	return true
}
