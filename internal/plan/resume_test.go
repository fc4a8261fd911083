package plan

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/release"
)

// kept is a cluster whose objects record 1.0.0 from the catalog main, with an Operator that knows nothing of that.
func kept(s *fixture) {
	c := s.publish("main", "1.0.0", "2.0.0 <1.0.0", "3.0.0 <2.0.0")
	s.record = release.NewRecord(&v1alpha1.BundleFacts{Package: "a", Name: "a.v1.0.0", Version: "1.0.0", Catalog: "main", Channel: "stable"}, s.digest("a:1.0.0"))
	s.record.Origin = &v1alpha1.Origin{Catalog: "main", SourceHash: sourceHash(c.Spec.Source), Selector: "<none>"}
}

func TestResumeTakesEachHop(t *testing.T) {
	s := newFixture(t)
	kept(s)
	assert.Equal(t, []string{"1.0.0", "2.0.0", "3.0.0"}, s.decide().Resolution.Path)
	s.expect("a:3.0.0 from main")
}

func TestResume(t *testing.T) {
	manual := func(s *fixture) { s.op.Spec.Upgrade.Approval = v1alpha1.ApprovalManual }
	closed := func(s *fixture) {
		s.op.Spec.Upgrade.Windows = []v1alpha1.Window{{Schedule: "0 2 * * *", Duration: metav1.Duration{Duration: time.Hour}, TimeZone: "UTC"}}
	}
	pruned := func(s *fixture) { s.publish("main", "2.0.0 <1.0.0", "3.0.0 <2.0.0") }
	both := func(steps ...func(*fixture)) func(*fixture) {
		return func(s *fixture) {
			for _, step := range steps {
				step(s)
			}
		}
	}
	older := func(s *fixture) {
		s.record.Name, s.record.Version, s.op.Spec.Version = "a.v2.0.0", "2.0.0", "1.0.0"
	}
	stranger := func(s *fixture) {
		s.remove("main")
		s.publish("other", "1.0.0 @theirs:1", "9.0.0 <1.0.0")
	}
	ignoring := func(s *fixture) {
		s.op.Spec.Upgrade.Edges, s.op.Spec.Version = v1alpha1.Ignore, ">=2"
	}
	tell(t, kept, []story{
		{"a jump waits for approval", both(ignoring, manual), "nothing, ApprovalRequired"},
		{"a jump waits for its window", both(ignoring, closed), "nothing, OutsideWindow"},
		{"a jump keeps to the catalog", both(ignoring, stranger), "nothing, CatalogUnavailable"},
		{"a record with no origin keeps to its catalog", both(stranger, func(s *fixture) { s.record.Origin = nil }), "nothing, CatalogUnavailable"},
		{"a record with no channel", func(s *fixture) {
			s.record.Channel = ""
			s.publish("main", "9.0.0 #v9", "1.0.0 #alpha #stable", "1.1.0-rc <1.0.0 #alpha")
		}, "a:1.0.0 from main"},
		{"a rebuild waits for approval", both(manual, func(s *fixture) { s.publish("main", "1.0.0", "1.0.0+2 <1.0.0") }), "a:1.0.0 from main, ApprovalRequired"},
		{"an upgrade waits for approval", manual, "a:1.0.0 from main, ApprovalRequired"},
		{"an approval is of the hops", func(s *fixture) { s.op.Spec.Upgrade.ApprovedVersion = "2.0.0" }, "a:2.0.0 from main, ApprovalRequired"},
		{"an upgrade waits for its window", closed, "a:1.0.0 from main, OutsideWindow"},
		{"the version has been pruned", pruned, "a:3.0.0 from main"},
		{"the hop from a pruned version is held", both(pruned, manual), "nothing, ApprovalRequired"},
		{"no edge leads on from a pruned version", func(s *fixture) { s.publish("main", "3.0.0") }, "nothing, NoUpgradePath"},
		{"the tag has moved", both(manual, func(s *fixture) { s.tags["a:1.0.0"] = "rebuilt" }), "nothing, ApprovalRequired"},
		{"the registry is down", both(manual, func(s *fixture) { s.tags["a:1.0.0"] = "down" }), "a:1.0.0 from main, ApprovalRequired"},
		{"the spec asks for an older version", older, "nothing, NoUpgradePath"},
		{"edges are ignored", both(older, func(s *fixture) { s.op.Spec.Upgrade.Edges = v1alpha1.Ignore }), "a:1.0.0 from main"},
		{"only a stranger has the package", stranger, "nothing, CatalogUnavailable"},
		{"another selector chooses the stranger", both(stranger, func(s *fixture) { s.selectOnly("other") }), "a:9.0.0 from other"},
		{"the catalog has another name", func(s *fixture) { s.rename("main", "renamed") }, "a:3.0.0 from renamed"},
	})
}

func TestResumedDependencyReachesTheVersionThatItWasChosenIn(t *testing.T) {
	s := newFixture(t)
	kept(s)
	s.publish("main", "1.0.0", "2.0.0 <1.0.0", "3.0.0 <2.0.0 ^1.0.0")
	s.op.Labels = map[string]string{v1alpha1.DependencyLabel: "true"}
	s.op.Annotations = map[string]string{v1alpha1.FirstVersionAnnotation: "2.0.0"}
	assert.Equal(t, []string{"1.0.0", "2.0.0", "3.0.0"}, s.decide().Resolution.Path)
	s.begin()
	s.finish()
	assert.Equal(t, []string{"2.0.0", "3.0.0"}, s.decide().Resolution.Path)
}

func TestRecordsThatDisagreeGoByEdges(t *testing.T) {
	for name, c := range map[string]struct {
		catalog         string
		bundles         []string
		retired, record string
	}{
		"by number":            {"main", []string{"1.9.0", "1.10.0"}, "1.9.0", "1.10.0"},
		"a rebuild":            {"main", []string{"1.0.1", "1.0.1-1 <1.0.1"}, "1.0.1", "1.0.1-1"},
		"a prerelease":         {"main", []string{"1.0.1-1", "1.0.1 <1.0.1-1"}, "1.0.1-1", "1.0.1"},
		"the older is pruned":  {"main", []string{"1.0.1-1 <1.0.1"}, "1.0.1", "1.0.1-1"},
		"in a renamed catalog": {"renamed", []string{"1.0.1", "1.0.1-1 <1.0.1"}, "1.0.1", "1.0.1-1"},
		"one names no bundle":  {"main", []string{"1.0.1"}, "latest", "1.0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t)
			source := s.publish("main", c.bundles...).Spec.Source
			s.rename("main", c.catalog)
			recordOf := func(version string) *release.Record {
				r := release.NewRecord(&v1alpha1.BundleFacts{Package: "a", Name: "a.v" + version, Version: version, Catalog: "main"}, s.digest("a:"+version))
				r.Origin = &v1alpha1.Origin{Catalog: "main", SourceHash: sourceHash(source), Selector: "<none>"}
				return r
			}
			s.retired, s.record = recordOf(c.retired), recordOf(c.record)
			assert.Equal(t, []string{c.record}, s.decide().Resolution.Path)
		})
	}
}

func TestResumedDependencyReachesARebuildThatItWasChosenIn(t *testing.T) {
	s := newFixture(t)
	kept(s)
	s.publish("main", "1.0.0", "1.0.0-1 <1.0.0", "3.0.0 <1.0.0-1 ^1.0.0")
	s.op.Labels = map[string]string{v1alpha1.DependencyLabel: "true"}
	s.op.Annotations = map[string]string{v1alpha1.FirstVersionAnnotation: "1.0.0-1"}
	assert.Equal(t, []string{"1.0.0", "1.0.0-1", "3.0.0"}, s.decide().Resolution.Path)
}
