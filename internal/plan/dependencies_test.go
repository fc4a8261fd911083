package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// An earlier release had no limit on rules, and may have installed a dependency for such a one.
func TestDependencyOfARuleThatIsNotEvaluatedStays(t *testing.T) {
	s := newFixture(t)
	s.publish("own", "1.0.0")
	s.settle()
	rule := strings.Repeat("true && ", 5000) + "true"
	stored := []v1alpha1.Property{{Type: "olm.constraint", Value: fmt.Sprintf(`{"cel":{"rule":%q}}`, rule)}}
	s.bd.Status.Installed.Spec.Bundle.Properties = stored
	s.bd.Status.ObservedGeneration = s.bd.Generation
	s.op.Status.Dependencies = []v1alpha1.Dependency{{Name: "b", Package: "b", Version: "1.0.0"}}

	d := s.decide()
	assert.Contains(t, d.Resolution.Message, "is not evaluated")
	assert.Equal(t, s.op.Status.Dependencies, d.Dependencies)
}
