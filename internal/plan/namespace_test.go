package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

func installedIn(t *testing.T, namespace string) *fixture {
	s := newFixture(t)
	s.publish("main", "1.0.0")
	s.op.Spec.Install.Namespace = namespace
	s.expect("a:1.0.0 from main")
	return s
}

func TestNamingTheNamespaceInUseIsNoChange(t *testing.T) {
	s := installedIn(t, "")
	spec := s.bd.Spec
	for _, namespace := range []string{"a-system", "", "a-system"} {
		s.edit(func(spec *v1alpha1.OperatorSpec) { spec.Install.Namespace = namespace })
		d := s.decide()
		assert.Equal(t, spec, d.BundleDeployment.Spec, namespace)
		assert.Equal(t, "a-system", d.DefaultNamespace)
	}
	s.bd = nil
	assert.Equal(t, spec, s.decide().BundleDeployment.Spec, "nor for a BundleDeployment that replaces a lost one")

	assert.Empty(t, installedIn(t, "a-system").op.Status.DefaultNamespace, "a namespace that was chosen must stay in the spec")
}

func TestOrphanIsAdoptedInItsOwnNamespace(t *testing.T) {
	for _, c := range []struct {
		was, is string
		adopts  bool
	}{
		{"", "", true}, {"", "a-system", true}, {"", "other", false},
		{"chosen", "chosen", true}, {"chosen", "", false}, {"chosen", "a-system", false},
	} {
		s := installedIn(t, c.was)
		s.bd.OwnerReferences, s.op.Status = nil, v1alpha1.OperatorStatus{}
		s.op.Spec.Install.Namespace = c.is
		assert.Equal(t, c.adopts, s.world.Index.CanAdopt(s.op, s.bd), "%+v", c)
	}
}
