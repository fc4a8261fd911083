package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/source/fetch"
	"github.com/waybill-dev/waybill/resolver"
)

func TestOperatorKeepsToItsCatalog(t *testing.T) {
	const waits, moves = "a:1.0.0 from own, CatalogUnavailable", "fork:2 from stranger"
	stories := []story{
		{"it is deleted", func(s *fixture) { s.remove("own") }, waits},
		{"it loses the package", func(s *fixture) { s.publish("own") }, waits},
		{"it is relabelled", func(s *fixture) { s.world.catalog("own").Labels = map[string]string{"retired": ""} }, waits},
		{"the version is edited", func(s *fixture) {
			s.remove("own")
			s.edit(func(spec *v1alpha1.OperatorSpec) { spec.Version = "2.0.0" })
		}, waits},
		{"the channel is edited", func(s *fixture) {
			s.remove("own")
			s.edit(func(spec *v1alpha1.OperatorSpec) { spec.Channel = "stable" })
		}, waits},
		{"the BundleDeployment is lost too", func(s *fixture) {
			s.remove("own")
			s.bd = nil
		}, waits},
		{"it comes back", func(s *fixture) {
			s.remove("own")
			s.settle()
			s.publish("own", "1.0.0", "1.1.0 <1.0.0")
		}, "a:1.1.0 from own"},
		{"the selector is edited", func(s *fixture) {
			s.remove("own")
			s.settle()
			s.selectOnly("own", "stranger")
		}, moves},
		{"the selector leaves it out", func(s *fixture) { s.selectOnly("stranger") }, moves},
		{"the selector was edited while it had the package", func(s *fixture) {
			s.selectOnly("own", "stranger")
			s.settle()
			s.remove("own")
		}, waits},
		{"an edit serves for one move", func(s *fixture) {
			s.selectOnly("stranger", "third")
			s.settle()
			s.publish("third", "3.0.0 <2.0.0")
			s.remove("stranger")
		}, moves + ", CatalogUnavailable"},
		{"it is renamed", func(s *fixture) {
			s.settle()
			s.publish("own", "1.0.0", "1.1.0 <1.0.0")
			s.rename("own", "renamed")
		}, "a:1.1.0 from renamed"},
	}
	install := func(s *fixture) {
		s.op.Spec.CatalogSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "retired", Operator: metav1.LabelSelectorOpDoesNotExist}}}
		s.publish("own", "1.0.0")
		s.settle()
		s.publish("stranger", "1.0.0", "2.0.0 <1.0.0 @fork:2") // It lists the very same image.
	}
	t.Run("installed now", func(t *testing.T) { tell(t, install, stories) })
	t.Run("installed by the first release", func(t *testing.T) {
		tell(t, func(s *fixture) {
			install(s)
			s.asReleased()
		}, stories)
	})
}

func TestFirstInstallKeepsToItsCatalog(t *testing.T) {
	tell(t, func(s *fixture) {
		s.publish("own", "1.0.0")
		s.decide()
		s.begin()
		s.publish("stranger", "1.0.0 @fork:1", "2.0.0 <1.0.0 @fork:2").Spec.Priority = 9
	}, []story{
		{"it is deleted", func(s *fixture) { s.remove("own") }, "a:1.0.0 from own, CatalogUnavailable"},
		{"it is deleted after a failure", func(s *fixture) {
			s.fail()
			s.remove("own")
		}, "a:1.0.0 from own, CatalogUnavailable"},
		{"it is outranked after a failure", func(s *fixture) { s.fail() }, "a:1.0.0 from own"},
		{"the selector is edited", func(s *fixture) { s.selectOnly("stranger") }, "fork:2 from stranger"},
	})
}

func TestLostCatalogLeavesTheResolutionUntouched(t *testing.T) {
	s := newFixture(t)
	s.op.Spec.Upgrade.ApprovedVersion = "1.0.0"
	s.publish("own", "1.0.0", "2.0.0 <1.0.0")
	s.settle()
	s.remove("own")
	d := s.expect("a:1.0.0 from own, CatalogUnavailable, ApprovalRequired")
	assert.Equal(t, metav1.ConditionUnknown, d.Resolution.Status)
	assert.Equal(t, "2.0.0", d.Resolution.Version)
	assert.Contains(t, d.Resolution.Message, "catalog own, which no longer exists")
	assert.True(t, d.Final)
}

func TestOperatorKeepsToItsChannel(t *testing.T) {
	newDefault := func(s *fixture) {
		s.publish("own", "2.0.0 #v2", "1.0.0 #stable #alpha", "1.1.0 <1.0.0", "1.2.0-rc <1.0.0 #alpha")
	}
	tell(t, func(s *fixture) {
		s.publish("own", "1.0.0 #stable #alpha")
		s.settle()
	}, []story{
		{"recorded", newDefault, "a:1.1.0 from own"},
		{"the BundleDeployment is lost", func(s *fixture) {
			s.bd = nil
			newDefault(s)
		}, "a:1.1.0 from own"},
		{"the status is lost", func(s *fixture) {
			s.op.Status = v1alpha1.OperatorStatus{}
			newDefault(s)
		}, "a:1.1.0 from own"},
		{"learned while it was the default", func(s *fixture) {
			s.asReleased()
			s.settle()
			newDefault(s)
		}, "a:1.1.0 from own"},
		{"never learned", func(s *fixture) {
			s.asReleased()
			newDefault(s)
		}, "a:1.0.0 from own"},
		{"named for a while", func(s *fixture) {
			s.edit(func(spec *v1alpha1.OperatorSpec) { spec.Channel = "alpha" })
			s.settle()
			s.edit(func(spec *v1alpha1.OperatorSpec) { spec.Channel = "" })
			newDefault(s)
		}, "a:1.2.0-rc from own"},
	})
}

func TestPinChoosesNoChannelByItsName(t *testing.T) {
	s := newFixture(t)
	s.publish("own", "2.0.0 #v2", "1.0.0 #alpha #stable")
	s.setVersion("1.0.0")
	s.settle()
	s.publish("own", "2.0.0 #v2", "1.0.0 #alpha #stable", "1.1.0-rc <1.0.0 #alpha")
	s.setVersion("")
	s.expect("a:1.0.0 from own")
}

func TestPlainHTTPIsForTheCatalogsHost(t *testing.T) {
	image := func(ref string) v1alpha1.Source {
		return v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: ref, Insecure: true}}
	}
	file := func(url string) v1alpha1.Source {
		return v1alpha1.Source{HTTP: &v1alpha1.HTTPSource{URL: url, Insecure: true}}
	}
	for _, c := range []struct {
		name    string
		catalog v1alpha1.Source
		bundle  string
		mirrors fetch.Mirrors
		want    bool
	}{
		{"the same host", image("one.example:5000/catalog"), "ONE.example:5000/a:1", nil, true},
		{"another host", image("one.example/catalog"), "two.example/a:1", nil, false},
		{"another port", image("one.example:5000/catalog"), "one.example:5001/a:1", nil, false},
		{"no host", image("one.example/catalog"), "one/a:1", nil, false},
		{"not insecure", v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: "one.example/catalog"}}, "one.example/a:1", nil, false},
		{"mirrored to the catalog's host", image("one.example/catalog"), "two.example/a:1", fetch.Mirrors{"two.example": "one.example/two"}, true},
		{"mirrored away from it", image("one.example/catalog"), "one.example/a:1", fetch.Mirrors{"one.example/a": "two.example/a"}, false},
		{"the catalog alone is mirrored", image("one.example/catalog"), "one.example/a:1", fetch.Mirrors{"one.example/catalog": "two.example/c"}, false},
		{"a file on the same host", file("http://one.example:80/catalog.json"), "one.example/a:1", nil, true},
		{"a file on another", file("http://one.example/catalog.json"), "two.example/a:1", nil, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newFixture(t)
			s.publish("own", "1.0.0 @"+c.bundle).Spec.Source = c.catalog
			s.world.Mirror = c.mirrors.Rewrite
			source := s.world.SourceOf(resolver.Choice{Bundle: s.world.listed("own", "a", "1.0.0"), Catalog: "own"})
			assert.Equal(t, c.want, source.Image.Insecure)
		})
	}
}
