package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

func TestChangeAffects(t *testing.T) {
	// link is on its way to 1.0.0, needs all the others, and waits for the last.
	link := func(name string, needs ...string) *v1alpha1.Operator {
		op := &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.OperatorSpec{PackageName: name}}
		op.Status = v1alpha1.OperatorStatus{ResolvedVersion: "1.0.0", UpgradePath: []string{"1.0.0"}, Decision: &v1alpha1.Decision{}}
		for _, need := range needs {
			op.Status.Dependencies = append(op.Status.Dependencies, v1alpha1.Dependency{Name: need, Package: need, Version: "1.0.0"})
			op.Status.Decision.WaitingFor = []string{need}
		}
		return op
	}
	others := []*v1alpha1.Operator{link("a"), link("c", "a", "b"), link("d", "a", "b", "c"), link("x")}
	affected := func(c Change) (names string) {
		for _, op := range others {
			if c.Affects(op) {
				names += op.Name
			}
		}
		return names
	}
	for name, c := range map[string]struct {
		change func(*v1alpha1.Operator)
		want   string
	}{
		"it is installed":          {func(b *v1alpha1.Operator) { b.Status.InstalledVersion, b.Status.UpgradePath = "1.0.0", nil }, "cx"},
		"it wants another version": {func(b *v1alpha1.Operator) { b.Status.ResolvedVersion = "2.0.0" }, "acdx"},
		"it wants other content":   {func(b *v1alpha1.Operator) { b.Status.ResolvedBundleSource = "other" }, "acdx"},
		"it is edited":             {func(b *v1alpha1.Operator) { b.Generation++ }, "acdx"},
		"it is being deleted":      {func(b *v1alpha1.Operator) { b.DeletionTimestamp = &metav1.Time{} }, "acdx"},
		"it drops a dependency":    {func(b *v1alpha1.Operator) { b.Status.Dependencies = nil }, "acdx"},
		"it is held":               {func(b *v1alpha1.Operator) { b.Status.Decision.Holds = []v1alpha1.Obstacle{{Reason: "Paused"}} }, "acdx"},
		"it stalls": {func(b *v1alpha1.Operator) {
			b.Status.Conditions = []metav1.Condition{{Type: "Stalled", Status: "True"}}
		}, "acdx"},
	} {
		b := link("b", "a")
		c.change(b)
		assert.Equal(t, c.want, affected(OperatorChange(link("b", "a"), b)), name)
	}
	assert.Equal(t, "cx", affected(OperatorChange(nil, link("b", "a"))))
	assert.Equal(t, "acdx", affected(OperatorChange(link("b", "a"), nil)))
}
