package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// betweenPolls has 1.0.0 installed from a catalog that is not asked again.
func betweenPolls(t *testing.T) *fixture {
	s := newFixture(t)
	s.publish("main", "1.0.0", "1.5.0 <1.0.0 +absent")
	s.publish("unselected")
	s.selectOnly("main")
	s.expect("a:1.0.0 from main")
	s.world.catalog("main").Stale, s.world.catalog("unselected").Stale = true, true
	return s
}

func TestCatalogIsAskedBeforeAVerdict(t *testing.T) {
	type spec = v1alpha1.OperatorSpec
	for name, c := range map[string]struct {
		edit    func(*spec)
		asks    bool
		verdict string
	}{
		"a version":          {func(s *spec) { s.Version = "2.0.0" }, true, v1alpha1.ReasonVersionNotFound},
		"a channel":          {func(s *spec) { s.Channel = "fast" }, true, v1alpha1.ReasonChannelNotFound},
		"a dependency":       {func(s *spec) { s.Version = "1.5.0" }, true, v1alpha1.ReasonDependencyUnsatisfiable},
		"an approval":        {func(s *spec) { s.Upgrade.ApprovedVersion = "v2.0.0" }, true, v1alpha1.ReasonResolved},
		"a rebuild":          {func(s *spec) { s.Upgrade.ApprovedVersion = "1.0.0-1" }, true, v1alpha1.ReasonResolved},
		"an old approval":    {func(s *spec) { s.Upgrade.ApprovedVersion = "0.9.0" }, false, v1alpha1.ReasonResolved},
		"what it has":        {func(s *spec) { s.Version = "1.x" }, false, v1alpha1.ReasonResolved},
		"what none can have": {func(s *spec) { s.Version = "latest" }, false, v1alpha1.ReasonInvalidSpec},
	} {
		t.Run(name, func(t *testing.T) {
			s := betweenPolls(t)
			s.edit(c.edit)
			for i := 0; c.asks && i < 2; i++ {
				d := s.decide()
				assert.Equal(t, []string{"main"}, d.Ask)
				assert.Equal(t, metav1.ConditionUnknown, d.Resolution.Status)
				assert.False(t, d.Final || d.Wait.Stalled)
			}
			s.world.catalog("main").Stale = !c.asks
			assert.Equal(t, c.verdict, s.decide().Resolution.Reason)

			s.world.catalog("main").Stale = true // As after a restart.
			assert.Equal(t, c.verdict, s.decide().Resolution.Reason, "a verdict stands")
		})
	}
}

func TestFirstInstallAsksTheCatalog(t *testing.T) {
	for _, bundles := range [][]string{nil, {"1.0.0"}} {
		s := newFixture(t)
		s.publish("main", bundles...)
		s.world.catalog("main").Stale = true
		s.op.Spec.Upgrade.ApprovedVersion = "2.0.0"
		s.expect("nothing, Loading")
		s.publish("main", "1.0.0", "2.0.0 <1.0.0")
		s.expect("a:2.0.0 from main")
	}
}

func TestNothingImprovesWhileTheCatalogIsAsked(t *testing.T) {
	s := betweenPolls(t)
	s.edit(func(spec *v1alpha1.OperatorSpec) {
		spec.Channel, spec.Install.Workloads = "absent", &v1alpha1.Workloads{Replicas: new(int32(2))}
	})
	assert.Nil(t, s.decide().BundleDeployment.Spec.Install.Workloads, "the spec may be wrong")

	s.world.catalog("main").Index = nil
	d := s.decide()
	assert.True(t, d.Wait.Stalled)
	assert.Equal(t, v1alpha1.ReasonChannelNotFound, d.Wait.Reason)
}
