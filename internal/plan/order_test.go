package plan

import (
	"testing"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

func TestApprovalGoesByTheChannelsOrderWhereEdgesAreIgnored(t *testing.T) {
	for name, c := range map[string]struct{ installed, approved, want string }{
		"a rebuild is a step on":          {"1.0.1", "1.0.1-1", "a:1.0.1-1 from own, ApprovalRequired"},
		"what it replaced is no way back": {"1.0.1-1", "1.0.1", "a:1.0.1-1 from own, ApprovalRequired"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t)
			s.publish("own", c.installed)
			s.expect("a:" + c.installed + " from own")
			s.publish("own", "1.0.1", "1.0.1-1 <1.0.1", "1.0.2 <1.0.1-1")
			s.edit(func(spec *v1alpha1.OperatorSpec) { spec.Upgrade.Edges = v1alpha1.Ignore })
			s.approve(c.approved, "")
			s.expect(c.want)
		})
	}
}
