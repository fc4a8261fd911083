package fields

import (
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

var (
	replicas = fieldpath.MakePathOrDie("spec", "replicas")
	selector = fieldpath.MakePathOrDie("spec", "selector")
)

// Scaled reports whether a controller has set a workload's replicas. kubectl is a
// person, and whoever set the selector too has written the whole object.
func (c *Comparison) Scaled() bool {
	return slices.ContainsFunc(c.others, func(other entry) bool {
		return other.foreign() && other.set.Has(replicas) && !other.set.Has(selector) && !strings.HasPrefix(other.Manager, "kubectl")
	})
}

// LeaveReplicas has the next apply leave a workload's replicas as they are.
func (c *Comparison) LeaveReplicas() {
	c.Wanted, c.leavesReplicas = c.Wanted.DeepCopy(), true
	spec, _ := c.Wanted.Object["spec"].(map[string]any)
	delete(spec, "replicas")
	// An apply that leaves out a field which only it manages resets that field.
	if c.ours.Has(replicas) && len(c.managersOf(replicas)) == 0 {
		c.ours, c.reassigned = c.ours.Difference(fieldpath.NewSet(replicas)), true
	}
}
