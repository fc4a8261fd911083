package plan

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// indexOf takes Operators as "NAME [auto] [deleted] [new] [>NEEDED]...". All but new ones are installed.
func indexOf(lines ...string) Index {
	var operators []*v1alpha1.Operator
	for _, line := range lines {
		words := strings.Fields(line)
		op := &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: words[0], Generation: 1}}
		op.Spec.PackageName, op.Status.InstalledVersion = words[0], "1.0.0"
		for _, word := range words[1:] {
			switch word {
			case "auto":
				op.Labels = map[string]string{v1alpha1.DependencyLabel: "true"}
			case "deleted":
				op.DeletionTimestamp = &metav1.Time{}
			case "new":
				op.Status.InstalledVersion = ""
			default:
				op.Status.Dependencies = append(op.Status.Dependencies, v1alpha1.Dependency{Name: word[1:]})
			}
		}
		operators = append(operators, op)
	}
	return NewIndex(operators, nil)
}

func TestWhoNeedsAnOperator(t *testing.T) {
	for _, c := range []struct {
		operators []string
		blockers  string
		unneeded  bool
	}{
		{[]string{"a"}, "", false},
		{[]string{"a auto"}, "", true},
		{[]string{"a auto", "c >a", "b >a"}, "b c", false},
		{[]string{"a auto", "b new >a"}, "", false},
		{[]string{"a auto", "b auto >a"}, "b", true},
		{[]string{"a auto", "b auto >a", "c >b"}, "b", false},
		{[]string{"a deleted >b", "b >a"}, "b", false},
		{[]string{"a deleted >b", "b deleted >a"}, "", false},
		{[]string{"a deleted >b", "b auto >a"}, "", false},
		{[]string{"a deleted >b", "b auto >a", "c >b"}, "b", false},
	} {
		index := indexOf(c.operators...)
		assert.Equal(t, c.blockers, strings.Join(index.Blockers(index.Operator("a")), " "), c.operators)
		assert.Equal(t, c.unneeded, index.Unneeded(index.Operator("a")), c.operators)
	}
}

func TestPackageStaysWithTheOperatorThatHasBegun(t *testing.T) {
	s := newFixture(t)
	s.publish("main", "1.0.0")
	rival := &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: "rival"}, Spec: s.op.Spec, Status: v1alpha1.OperatorStatus{InstalledVersion: "1.0.0"}}
	s.world.Index = NewIndex([]*v1alpha1.Operator{s.op, rival}, nil)
	s.expect("nothing, PackageTaken")
}

func TestDependentHoldsAnUpgradeBack(t *testing.T) {
	dependent := func(s *fixture) {
		op := &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: "b", UID: "b"}, Spec: v1alpha1.OperatorSpec{PackageName: "b"}}
		op.Status.Dependencies = []v1alpha1.Dependency{{Name: "a", Package: "a"}}
		bd := &v1alpha1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Name: "b", OwnerReferences: []metav1.OwnerReference{OwnerReference(op)}}}
		bd.Spec.Bundle = &v1alpha1.BundleFacts{Package: "b", Name: "b.v1", Version: "1.0.0", Properties: []v1alpha1.Property{
			{Type: "olm.package.required", Value: `{"packageName": "a", "versionRange": "1.0.0"}`},
		}}
		s.world.Index = NewIndex([]*v1alpha1.Operator{op}, []*v1alpha1.BundleDeployment{bd})
	}
	_, d := after(t, []event{dependent, gainsTwo})
	assert.Equal(t, "1.0.0 final held:RequiredByDependents", summary(d))
	_, d = after(t, []event{dependent, gainsTwo, version("2.0.0")})
	assert.Equal(t, "1.0.0 RequiredByDependents held:RequiredByDependents", summary(d))
}

func TestCanAdopt(t *testing.T) {
	for name, c := range map[string]struct {
		change event
		want   bool
	}{
		"an orphan":               {func(*fixture) {}, true},
		"with other settings":     {withAccount, true},
		"paused by hand":          {func(s *fixture) { s.bd.Spec.Paused = true }, true},
		"a person's own":          {func(s *fixture) { s.bd.Annotations = nil }, false},
		"edited by hand":          {func(s *fixture) { s.bd.Spec.Source.Image.Ref = "registry.example/mine" }, false},
		"another's":               {func(s *fixture) { s.bd.OwnerReferences = []metav1.OwnerReference{{Controller: new(true)}} }, false},
		"being deleted":           {func(s *fixture) { s.bd.DeletionTimestamp = &metav1.Time{} }, false},
		"its Operator is deleted": {func(s *fixture) { s.op.DeletionTimestamp = &metav1.Time{} }, false},
		"another package":         {func(s *fixture) { s.op.Spec.PackageName = "z" }, false},
		"another namespace":       {func(s *fixture) { s.op.Spec.Install.Namespace = "other" }, false},
		"the package is taken": {func(s *fixture) {
			s.op.Name = "second"
			s.world.Index = indexOf("a")
		}, false},
	} {
		s, _ := after(t, nil)
		s.bd.OwnerReferences = nil
		c.change(s)
		assert.Equal(t, c.want, s.world.Index.CanAdopt(s.op, s.bd), name)
	}
}
