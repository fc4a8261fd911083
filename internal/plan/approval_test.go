package plan

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

func (s *fixture) approve(version, content string) {
	s.edit(func(spec *v1alpha1.OperatorSpec) {
		spec.Upgrade.ApprovedVersion, spec.Upgrade.ApprovedDigest = version, ""
		if content != "" {
			spec.Upgrade.ApprovedDigest = s.digest(content)
		}
	})
}

func (s *fixture) setVersion(version string) {
	s.edit(func(spec *v1alpha1.OperatorSpec) { spec.Version = version })
}

func (s *fixture) repoint() { s.publish("own", "1.0.0 @other") }

func (s *fixture) moveTagAndRename() {
	s.tags["a:1.0.0"] = "other"
	s.rename("own", "renamed")
}

func TestApprovalOfVersions(t *testing.T) {
	for _, c := range []struct {
		name                      string
		installed, approved, spec string
		catalog                   []string
		want                      string
	}{
		{"up to the named one", "1.0.0", "3.0.0", "", []string{"2.0.0 <1.0.0", "3.0.0 <2.0.0", "4.0.0 <3.0.0"}, "a:3.0.0 from own, ApprovalRequired"},
		{"a lower number after it", "1.0.0", "2.0.0", "", []string{"2.0.0 <1.0.0", "1.9.0 <2.0.0", "3.0.0 <1.9.0"}, "a:2.0.0 from own, ApprovalRequired"},
		{"a higher number before it", "1.0.0", "2.0.0", "", []string{"2.5.0 <1.0.0", "2.0.0 <2.5.0", "3.0.0 <2.0.0"}, "a:2.0.0 from own, ApprovalRequired"},
		{"a lower number off the way", "1.0.0", "3.0.0", "", []string{"2.0.0 <1.0.0", "3.0.0"}, "a:1.0.0 from own, ApprovalRequired"},
		{"one that no catalog has", "1.0.0", "9.0.0", "", []string{"2.0.0 <1.0.0"}, "a:1.0.0 from own, ApprovalRequired"},
		{"one beyond the range", "1.0.0", "3.0.0", "<3", []string{"2.0.0 <1.0.0", "3.0.0 <2.0.0"}, "a:2.0.0 from own"},
		{"a pin approves itself", "1.0.0", "1.0.0", "3.0.0", []string{"2.0.0 <1.0.0", "3.0.0 <2.0.0"}, "a:3.0.0 from own"},
		{"a later rebuild", "1.0.0", "1.0.0", "", []string{"1.0.0+2 <1.0.0"}, "a:1.0.0 from own, ApprovalRequired"},
		{"a later rebuild of a pin", "1.0.0", "1.0.0", "1.0.0", []string{"1.0.0+2 <1.0.0"}, "a:1.0.0 from own, ApprovalRequired"},
		{"a rebuild by name", "1.0.0", "1.0.0+2", "", []string{"1.0.0+2 <1.0.0"}, "a:1.0.0+2 from own"},
		{"a first install", "", "1.0.0", "", []string{"1.0.0", "2.0.0 <1.0.0"}, "a:1.0.0 from own, ApprovalRequired"},
		{"a first install, pruned", "", "1.0.0", "", []string{"2.0.0 <1.0.0"}, "nothing, VersionNotFound"},
		{"a first install, pruned, with an older one left", "", "1.5.0", "", []string{"1.0.0"}, "nothing, VersionNotFound"},
		{"a first install, pruned, and pinned", "", "1.0.0", "2.0.0", []string{"2.0.0 <1.0.0"}, "a:2.0.0 from own"},
		{"a first install of a range past it", "", "1.0.0", ">=2", []string{"1.0.0", "2.0.0 <1.0.0"}, "nothing, ApprovalRequired"},
	} {
		for _, approval := range []v1alpha1.ApprovalPolicy{v1alpha1.ApprovalManual, v1alpha1.ApprovalAutomatic} {
			t.Run(c.name+"/"+string(approval), func(t *testing.T) {
				s := newFixture(t)
				bundles := c.catalog
				if c.installed != "" {
					s.publish("own", c.installed)
					s.settle()
					bundles = append([]string{c.installed}, bundles...)
				}
				s.op.Spec.Upgrade.Approval = approval
				s.approve(c.approved, "")
				s.setVersion(c.spec)
				s.publish("own", bundles...)
				s.expect(c.want)
			})
		}
	}
}

func TestApprovalOfContent(t *testing.T) {
	const held = "a:1.0.0 from own, ApprovalRequired"
	tell(t, func(s *fixture) {
		s.op.Spec.Upgrade.Approval = v1alpha1.ApprovalManual
		s.approve("1.0.0", "")
		s.publish("own", "1.0.0")
		s.settle()
	}, []story{
		{"another image", (*fixture).repoint, held},
		{"a moved tag and a new name", (*fixture).moveTagAndRename, held},
		{"a moved tag alone", func(s *fixture) { s.tags["a:1.0.0"] = "other" }, "a:1.0.0 from own"},
		{"a new name alone", func(s *fixture) { s.rename("own", "renamed") }, "a:1.0.0 from renamed"},
		{"the same content elsewhere", func(s *fixture) { s.publish("own", "1.0.0 @elsewhere@"+s.digest("a:1.0.0")) }, "a:1.0.0 from own"},
		{"a pin", func(s *fixture) {
			s.setVersion("1.0.0")
			s.repoint()
		}, held},
		{"no approvedVersion", func(s *fixture) {
			s.approve("", "")
			s.repoint()
		}, held},
		{"a later version waits too", func(s *fixture) { s.publish("own", "1.0.0 @other", "2.0.0 <1.0.0") }, held},
		{"approved", func(s *fixture) {
			s.repoint()
			s.approve("1.0.0", "other")
		}, "other from own"},
		{"approved after a rename", func(s *fixture) {
			s.moveTagAndRename()
			s.approve("1.0.0", "other")
		}, "other from renamed"},
		{"something else is approved", func(s *fixture) {
			s.repoint()
			s.approve("1.0.0", "third")
		}, held},
		{"the tag moves on before the fetch", func(s *fixture) {
			s.moveTagAndRename()
			s.approve("1.0.0", "other")
			s.decide()
			s.tags["a:1.0.0"] = "third"
		}, "other from renamed"},
		{"the approval is withdrawn before the first write", func(s *fixture) {
			s.moveTagAndRename()
			s.approve("1.0.0", "other")
			s.decide()
			s.approve("1.0.0", "")
		}, held},
		{"approved content fails, and its successor is approved", func(s *fixture) {
			s.moveTagAndRename()
			s.approve("1.0.0", "other")
			s.decide()
			s.begin()
			s.fail()
			s.tags["a:1.0.0"] = "third"
			s.approve("1.0.0", "third")
		}, "third from renamed"},
		{"the lookup is slow", func(s *fixture) {
			s.repoint()
			s.tags["other"] = "slow"
		}, "a:1.0.0 from own"},
		{"the registry is down", func(s *fixture) {
			s.repoint()
			s.tags["other"] = "down"
		}, held},
		{"the registry goes down during the hold", func(s *fixture) {
			s.moveTagAndRename()
			s.settle()
			s.tags["a:1.0.0"] = "down"
		}, held},
		{"the registry is down during a rename", func(s *fixture) {
			s.rename("own", "renamed")
			s.tags["a:1.0.0"] = "down"
		}, "a:1.0.0 from renamed"},
		{"a new version must have the approved content", func(s *fixture) {
			s.publish("own", "1.0.0", "2.0.0 <1.0.0", "3.0.0 <2.0.0 @other")
			s.approve("3.0.0", "a:3.0.0")
		}, "a:2.0.0 from own, ApprovalRequired"},
		{"a new pin must have the approved content", func(s *fixture) {
			s.publish("own", "1.0.0", "2.0.0 <1.0.0 @other")
			s.approve("1.0.0", "a:2.0.0")
			s.setVersion("2.0.0")
		}, held},
		{"content that was installed before can be approved again", func(s *fixture) {
			s.approve("1.0.0", "a:1.0.0")
			s.settle()
			s.op.Spec.Upgrade.Approval = v1alpha1.ApprovalAutomatic
			s.approve("", "")
			s.repoint()
			s.expect("other from own")
			s.approve("1.0.0", "a:1.0.0")
			s.publish("own", "1.0.0")
		}, "a:1.0.0 from own"},
		{"a digest that was installed stands in no way", func(s *fixture) {
			s.publish("own", "1.0.0", "2.0.0 <1.0.0", "3.0.0 <2.0.0", "4.0.0 <3.0.0")
			s.approve("2.0.0", "a:2.0.0")
			s.settle()
			s.approve("4.0.0", "a:2.0.0")
		}, "a:4.0.0 from own"},
	})
}

func TestHoldNamesBothDigests(t *testing.T) {
	s := newFixture(t)
	s.approve("1.0.0", "")
	s.publish("own", "1.0.0")
	s.settle()
	s.repoint()
	d := s.settle()
	assert.Contains(t, d.Hold.Message, s.digest("a:1.0.0"))
	assert.Contains(t, d.Hold.Message, s.digest("other"))
	assert.True(t, d.Final)
}

func TestFailedHopIsNotReplacedByOtherContentUnapproved(t *testing.T) {
	s := newFixture(t)
	s.publish("own", "1.0.0")
	s.settle()
	s.approve("2.0.0", "")
	s.publish("own", "1.0.0", "2.0.0 <1.0.0")
	s.decide()
	s.begin()
	s.fail()
	s.publish("own", "1.0.0", "2.0.0 <1.0.0 @other")
	d := s.decide()
	assert.Equal(t, v1alpha1.ReasonApprovalRequired, d.Hold.Reason)
	assert.Equal(t, "a:2.0.0", d.BundleDeployment.Spec.Source.Location())
	s.approve("2.0.0", "other")
	s.expect("other from own")
}

func TestRolledBackHopIsNotReplacedByOtherContentUnapproved(t *testing.T) {
	s := newFixture(t)
	s.publish("own", "1.0.0")
	s.settle()
	s.approve("2.0.0", "")
	s.publish("own", "1.0.0", "2.0.0 <1.0.0")
	s.decide()
	s.begin()
	s.rollBack()
	before := s.bd.Spec.DeepCopy()
	s.publish("own", "1.0.0", "2.0.0 <1.0.0 @other")
	for range 2 {
		d := s.decide()
		assert.Equal(t, v1alpha1.ReasonApprovalRequired, d.Hold.Reason)
		assert.Equal(t, *before, d.BundleDeployment.Spec)
	}
	s.approve("2.0.0", "other")
	s.expect("other from own")
}

func TestHoldSaysThatApprovedVersionIsNotListed(t *testing.T) {
	s := newFixture(t)
	s.publish("own", "1.0.0")
	s.settle()
	s.publish("own", "1.0.0", "2.0.0 <1.0.0")
	s.approve("2.99.0", "")
	assert.Contains(t, s.settle().Hold.Message, "Catalog own has no version 2.99.0")
	s.approve("1.0.0", "")
	s.publish("own", "2.0.0 <1.0.0")
	assert.NotContains(t, s.settle().Hold.Message, "has no version")
}

func TestHoldOffersApproveOnlyWhereThatWorks(t *testing.T) {
	s := newFixture(t)
	s.publish("own", "1.0.0")
	s.setVersion("1.0.0")
	s.approve("", "other")
	assert.NotContains(t, s.expect("nothing, ApprovalRequired").Hold.Message, "waybill approve")
}

func TestOtherContentPassesEveryHold(t *testing.T) {
	for reason, hold := range map[string]func(*fixture){
		"":                    func(*fixture) {},
		v1alpha1.ReasonPaused: func(s *fixture) { s.op.Spec.Paused = true },
		v1alpha1.ReasonOutsideWindow: func(s *fixture) {
			s.op.Spec.Upgrade.Windows = []v1alpha1.Window{{Schedule: "0 4 * * *", Duration: metav1.Duration{Duration: time.Hour}}}
		},
		v1alpha1.ReasonNotUpgradeable: func(s *fixture) {
			s.bd.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionUpgradeHeld, Reason: v1alpha1.ReasonNotUpgradeable}}
		},
	} {
		stories := []story{
			{reason + " another image", (*fixture).repoint, "a:1.0.0 from own, " + reason},
			{reason + " a moved tag and a new name", (*fixture).moveTagAndRename, "a:1.0.0 from own, " + reason},
		}
		if reason == "" {
			stories[0].want, stories[1].want = "other from own", "other from renamed"
		}
		tell(t, func(s *fixture) {
			s.publish("own", "1.0.0")
			s.settle()
			hold(s)
		}, stories)
	}
}

func TestHopThatHasNotStartedIsHeldWithNoCatalog(t *testing.T) {
	const waits = "a:1.0.0 from own, CatalogUnavailable"
	tell(t, func(s *fixture) {
		s.publish("own", "1.0.0")
		s.settle()
		s.op.Spec.Upgrade.Windows = []v1alpha1.Window{{Schedule: "0 12 * * *", Duration: metav1.Duration{Duration: time.Hour}}}
		s.publish("own", "1.0.0", "2.0.0 <1.0.0")
		s.decide()
		s.remove("own")
	}, []story{
		{"nothing holds it", func(*fixture) {}, "a:2.0.0 from own, CatalogUnavailable"},
		{"its window closes", func(s *fixture) { s.world.Now = s.world.Now.Add(2 * time.Hour) }, waits + ", OutsideWindow"},
		{"it now needs approval", func(s *fixture) { s.op.Spec.Upgrade.Approval = v1alpha1.ApprovalManual }, waits + ", ApprovalRequired"},
		{"the spec asks for it no more", func(s *fixture) { s.setVersion("1.0.0") }, waits},
		{"it has started", func(s *fixture) {
			s.begin()
			s.world.Now = s.world.Now.Add(2 * time.Hour)
		}, "a:2.0.0 from own, CatalogUnavailable"},
	})
}

func TestMovedTagIsNotFetchedAgain(t *testing.T) {
	setting := func(spec *v1alpha1.OperatorSpec) { spec.Install.ServiceAccountName = "another" }
	tell(t, func(s *fixture) {
		s.publish("own", "1.0.0")
		s.settle()
		s.tags["a:1.0.0"] = "other"
	}, []story{
		{"a setting is edited", func(s *fixture) { s.edit(setting) }, "a:1.0.0 from own"},
		{"the BundleDeployment is lost", func(s *fixture) { s.bd = nil }, "a:1.0.0 from own"},
		{"a setting is edited before its successor has fetched", func(s *fixture) {
			s.bd = nil
			s.decide()
			s.edit(setting)
		}, "a:1.0.0 from own"},
		{"its successor begins with a hop that is taken back", func(s *fixture) {
			s.bd = nil
			s.publish("own", "1.0.0", "2.0.0 <1.0.0")
			s.decide()
			s.setVersion("1.0.0")
		}, "a:1.0.0 from own"},
		{"the Catalog is renamed in mid-rollout", func(s *fixture) {
			s.approve("2.0.0", "")
			s.publish("own", "1.0.0", "2.0.0 <1.0.0")
			s.decide()
			s.begin()
			s.tags["a:2.0.0"] = "other"
			s.rename("own", "renamed")
		}, "a:2.0.0 from own, ApprovalRequired"},
	})
}
