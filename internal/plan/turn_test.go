package plan

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/release"
)

// fleet is three Operators, which decide in order. The defaults set only a priority class, which begins as "old".
type fleet struct {
	t        *testing.T
	a, b, c  *fixture
	defaults Defaults
	now      time.Time
}

func newFleet(t *testing.T) *fleet {
	f := &fleet{t: t, a: newFixture(t), b: newFixture(t), c: newFixture(t)}
	f.now = f.a.world.Now
	f.set("old")
	for i, s := range f.all() {
		s.op.Name, s.world.Defaults = "abc"[i:i+1], f.defaults
		s.publish("main", "1.0.0")
		s.settle()
		s.setHealthy(metav1.ConditionTrue)
	}
	return f
}

func (f *fleet) all() []*fixture { return []*fixture{f.a, f.b, f.c} }

func (f *fleet) set(class string) {
	if f.defaults.Latest != nil {
		f.defaults.Earlier = append(f.defaults.Earlier, f.defaults.Latest)
	}
	f.defaults.Latest, f.defaults.Problem = &v1alpha1.Workloads{PriorityClassName: class}, ""
}

func (s *fixture) setHealthy(status metav1.ConditionStatus) {
	meta.SetStatusCondition(&s.bd.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionHealthy, Status: status})
}

// atMidnight gives a window that opens twelve hours after a fixture's start.
func atMidnight(spec *v1alpha1.OperatorSpec) {
	spec.Upgrade.Windows = []v1alpha1.Window{{Schedule: "0 0 * * *", Duration: metav1.Duration{Duration: time.Hour}}}
}

func paused(spec *v1alpha1.OperatorSpec) { spec.Paused = true }

// decide shows s the others as Operators of other packages.
func (f *fleet) decide(s *fixture) *Decision {
	var operators []*v1alpha1.Operator
	var bundleDeployments []*v1alpha1.BundleDeployment
	for _, other := range f.all() {
		op := other.op.DeepCopy()
		if other != s {
			op.Spec.PackageName = "other"
		}
		operators = append(operators, op)
		if other.bd != nil {
			bundleDeployments = append(bundleDeployments, other.bd)
		}
	}
	s.world.Index, s.world.Defaults, s.world.Now = NewIndex(operators, bundleDeployments), f.defaults, f.now
	return s.decide()
}

// round lets each decide, twice, and returns for each the class that its BundleDeployment is given, and what it waits for.
func (f *fleet) round() string {
	words := make([]string, 3)
	for range 2 {
		for i, s := range f.all() {
			d := f.decide(s)
			class := "nothing"
			if s.bd != nil {
				class = cmp.Or(cmp.Or(s.bd.Spec.Install.Workloads, &v1alpha1.Workloads{}).PriorityClassName, "none")
			}
			words[i] = strings.TrimSpace(class + " " + d.Record.Defaults.Hold.Reason)
		}
	}
	return strings.Join(words, ", ")
}

func (f *fleet) succeed(s *fixture) {
	s.begin()
	s.finish()
	f.round()
}

// change gives the first Operator that may have them the class "new".
func (f *fleet) change() {
	f.set("new")
	f.round()
}

// failOnA changes the defaults, and has that rollout fail.
func (f *fleet) failOnA() {
	f.change()
	f.a.begin()
	f.a.fail()
	f.a.setHealthy(metav1.ConditionFalse)
	f.round()
}

// closeOnA has the change reach a in its window, which closes after then.
func (f *fleet) closeOnA(then func()) {
	f.a.edit(atMidnight)
	f.now = f.now.Add(12 * time.Hour)
	f.change()
	then()
	require.False(f.t, f.decide(f.a).Revisit.After(f.now.Add(windowCheck)))
	f.now = f.now.Add(2 * time.Hour)
	f.round()
	f.a.bd.Status.Request, f.a.bd.Status.ObservedGeneration = nil, f.a.bd.Generation
}

func (s *fixture) startAfresh() { s.bd, s.op.Status = nil, v1alpha1.OperatorStatus{} }

func TestTurns(t *testing.T) {
	const (
		onA     = "new, old AwaitingTurn, old AwaitingTurn"
		onB     = "new, new, old AwaitingTurn"
		stopped = "new, old DefaultsFailed, old DefaultsFailed"
	)
	for _, c := range []struct {
		name string
		then func(*fleet)
		want string
	}{
		{"at rest", func(*fleet) {}, "old, old, old"},
		{"one at a time", (*fleet).change, onA},
		{"the next after a success", func(f *fleet) { f.change(); f.succeed(f.a) }, onB},
		{"the last", func(f *fleet) { f.change(); f.succeed(f.a); f.succeed(f.b) }, "new, new, new"},
		{"deleted", func(f *fleet) { f.set("") }, "none, old AwaitingTurn, old AwaitingTurn"},
		{"overtaken by another change", func(f *fleet) { f.change(); f.a.begin(); f.set("newer") }, "newer, old AwaitingTurn, old AwaitingTurn"},

		{"a failure stops it", (*fleet).failOnA, stopped},
		{"so does a refusal", func(f *fleet) { f.change(); f.a.refuse() }, stopped},
		{"and a rollback", func(f *fleet) { f.failOnA(); f.a.rollBack() }, stopped},
		{"a pause does not mend a failure", func(f *fleet) { f.failOnA(); f.a.edit(paused) }, stopped},
		{"nor does losing the BundleDeployment", func(f *fleet) { f.failOnA(); f.a.bd = nil; f.decide(f.b) }, onA},
		{"it recovers", func(f *fleet) { f.failOnA(); f.a.finish() }, onB},
		{"it is uninstalled", func(f *fleet) {
			f.failOnA()
			f.a.op.DeletionTimestamp, f.a.op.Status.Uninstalling = &metav1.Time{}, true
		}, onB},
		{"its own setting mends it", func(f *fleet) {
			f.failOnA()
			f.a.edit(atMidnight)
			f.a.op.Spec.Install.Workloads = workloads(f.t, "priorityClassName: own")
			require.False(f.t, f.decide(f.b).NeedsTurn)
			f.round()
			f.succeed(f.a)
		}, "own, new, old AwaitingTurn"},
		{"a mended ConfigMap is tried where it failed", func(f *fleet) { f.failOnA(); f.set("newer"); f.decide(f.b) }, "newer, old AwaitingTurn, old AwaitingTurn"},
		{"unless that one cannot have it now", func(f *fleet) { f.failOnA(); f.a.edit(atMidnight); f.set("newer") }, "new OutsideWindow, newer, old AwaitingTurn"},
		{"two that failed do not wait for each other", func(f *fleet) {
			f.failOnA()
			f.a.edit(atMidnight)
			f.set("newer")
			f.round()
			f.b.refuse()
			f.now = f.now.Add(12 * time.Hour)
			f.set("newest")
		}, "newest, newer AwaitingTurn, old AwaitingTurn"},
		{"taking it back needs no window", func(f *fleet) { f.failOnA(); f.a.edit(atMidnight); f.set("old") }, "old, old, old"},
		{"a later failure is not the defaults'", func(f *fleet) {
			f.change()
			f.succeed(f.a)
			f.a.publish("main", "1.0.0", "2.0.0 <1.0.0")
			f.round()
			f.a.refuse()
			f.succeed(f.b)
		}, "new, new, new"},

		{"paused", func(f *fleet) { f.a.edit(paused); f.change() }, "old Paused, new, old AwaitingTurn"},
		{"paused in its turn", func(f *fleet) { f.change(); f.a.edit(paused) }, onB},
		{"outside its window", func(f *fleet) { f.a.edit(atMidnight); f.change() }, "old OutsideWindow, new, old AwaitingTurn"},
		{"its window opens", func(f *fleet) { f.a.edit(atMidnight); f.set("new"); f.now = f.decide(f.a).Revisit }, onA},
		{"its window closes before it has begun", func(f *fleet) { f.closeOnA(func() {}) }, "old OutsideWindow, new, old AwaitingTurn"},
		{"its window closes after it has begun", func(f *fleet) { f.closeOnA(f.a.begin) }, onA},
		{"its window closes on a refusal", func(f *fleet) { f.closeOnA(f.a.refuse) }, "old OutsideWindow, old DefaultsFailed, old DefaultsFailed"},
		{"and opens again", func(f *fleet) { f.closeOnA(f.a.refuse); f.now = f.decide(f.a).Revisit; f.decide(f.b) }, onA},
		{"and the ConfigMap is mended", func(f *fleet) { f.closeOnA(f.a.refuse); f.set("newer") }, "old OutsideWindow, newer, old AwaitingTurn"},
		{"and it overrides the change", func(f *fleet) {
			f.closeOnA(f.a.refuse)
			f.a.op.Spec.Install.Workloads = workloads(f.t, "priorityClassName: old")
		}, "old, new, old AwaitingTurn"},
		{"down already", func(f *fleet) { f.a.setHealthy(metav1.ConditionFalse); f.failOnA() }, onB},
		{"its health is unknown", func(f *fleet) { f.a.setHealthy(metav1.ConditionUnknown); f.change() }, "old AwaitingTurn, new, old AwaitingTurn"},
		{"its spec is wrong", func(f *fleet) { f.a.op.Spec.Version = "9"; f.change() }, "old AwaitingTurn, new, old AwaitingTurn"},
		{"its upgrade comes first", func(f *fleet) { f.a.publish("main", "1.0.0", "2.0.0 <1.0.0"); f.change() }, "old AwaitingTurn, new, old AwaitingTurn"},
		{"an upgrade that was rolled back is not tried again", func(f *fleet) {
			f.a.publish("main", "1.0.0", "2.0.0 <1.0.0")
			f.round()
			f.a.begin()
			f.a.rollBack()
			f.a.setHealthy(metav1.ConditionFalse)
			f.change()
		}, "old AwaitingTurn, new, old AwaitingTurn"},
		{"a held upgrade is not in the way", func(f *fleet) {
			f.a.op.Spec.Upgrade.ApprovedVersion = "1.0.0"
			f.a.publish("main", "1.0.0", "2.0.0 <1.0.0")
			f.change()
		}, onA},
		{"its catalog is down", func(f *fleet) { f.a.world.catalog("main").Index = nil; f.change() }, onA},
		{"it overrides the change", func(f *fleet) {
			f.a.op.Spec.Install.Workloads = workloads(f.t, "priorityClassName: old")
			f.change()
		}, "old, new, old AwaitingTurn"},

		{"an edit while it waits brings nothing along", func(f *fleet) { f.change(); f.b.op.Spec.Install.Workloads = workloads(f.t, "replicas: 2") }, onA},
		{"nor does a new BundleDeployment", func(f *fleet) { f.change(); f.b.bd = nil }, onA},
		{"a first install does not wait", func(f *fleet) { f.change(); f.b.bd, f.b.op.Status = nil, v1alpha1.OperatorStatus{} }, onB},
		{"a first install is spared what has failed", func(f *fleet) { f.failOnA(); f.b.startAfresh() }, stopped},
		{"and what failed before that", func(f *fleet) { f.failOnA(); f.set("newer"); f.round(); f.a.refuse(); f.b.startAfresh() }, "newer, old DefaultsFailed, old DefaultsFailed"},
		{"until that recovers", func(f *fleet) { f.failOnA(); f.b.startAfresh(); f.round(); f.a.finish() }, "new, new, new"},
		{"one that is stuck does not wait", func(f *fleet) {
			f.b.bd, f.b.op.Status = nil, v1alpha1.OperatorStatus{}
			f.b.edit(atMidnight)
			f.round()
			f.b.begin()
			f.change()
		}, onB},

		{"bad content", func(f *fleet) { f.defaults.Problem = "is bad" }, "old, old, old"},
		{"bad content amid a change", func(f *fleet) { f.change(); f.defaults.Problem = "is bad"; f.succeed(f.a) }, "new, old InvalidDefaults, old InvalidDefaults"},
		{"a first install gets the last good", func(f *fleet) { f.defaults.Problem = "is bad"; f.c.bd, f.c.op.Status = nil, v1alpha1.OperatorStatus{} }, "old, old, old"},
		{"nothing can be read", func(f *fleet) {
			f.defaults = Defaults{Problem: "cannot be read", Unknown: true}
			f.b.bd = nil
			f.c.bd, f.c.op.Status = nil, v1alpha1.OperatorStatus{}
		}, "old, nothing, nothing"},
		{"lost with Waybill's namespace", func(f *fleet) { f.defaults = Defaults{} }, "old, old, old"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFleet(t)
			c.then(f)
			assert.Equal(t, c.want, f.round())
		})
	}
}

// Whatever happens in whatever order, a turn begins only while no other is under way or
// has failed with the same defaults, and all have the latest once everything is mended.
func TestRandomTurns(t *testing.T) {
	for seed := range uint64(100) {
		f, random := newFleet(t), rand.New(rand.NewPCG(seed, 0))
		advance := func(s *fixture, end func()) {
			s.bd.Status.ObservedGeneration = s.bd.Generation
			if !s.op.Spec.Paused && !release.SettledOn(&s.bd.Status, release.SpecHash(&s.bd.Spec)) {
				s.begin()
				end()
			}
		}
		for range 80 {
			s := f.all()[random.IntN(3)]
			switch random.IntN(12) {
			case 0:
				f.set(fmt.Sprint("class", random.IntN(3)))
			case 1:
				advance(s, s.fail)
			case 2, 3:
				advance(s, s.finish)
			case 4:
				s.op.Spec.Paused = random.IntN(3) == 0
			case 5:
				s.edit(atMidnight)
				f.now = f.now.Add(12 * time.Hour)
			default:
				if !f.decide(s).NeedsTurn {
					continue
				}
				require.False(t, s.op.Spec.Paused, "seed %d", seed)
				for _, other := range f.all() {
					same := other.bd.Spec.Install.Workloads.PriorityClassName == f.defaults.Latest.PriorityClassName
					settled := release.SettledOn(&other.bd.Status, release.SpecHash(&other.bd.Spec))
					failed := release.Failed(other.bd)
					require.True(t, other == s || settled || failed && !same || !failed && other.op.Spec.Paused, "seed %d", seed)
				}
			}
		}
		for _, s := range f.all() {
			s.op.Spec.Paused, s.op.Spec.Upgrade.Windows = false, nil
		}
		for range 5 {
			f.round()
			for _, s := range f.all() {
				advance(s, s.finish)
			}
		}
		require.Equal(t, fmt.Sprintf("%s, %[1]s, %[1]s", f.defaults.Latest.PriorityClassName), f.round(), "seed %d", seed)
	}
}

func TestWaitingForATurnLeavesTheOperatorConverged(t *testing.T) {
	f := newFleet(t)
	f.failOnA()
	d := f.decide(f.b)
	assert.True(t, d.Final && release.SettledOn(&f.b.bd.Status, release.SpecHash(&d.BundleDeployment.Spec)))
	assert.Contains(t, UpgradeHeld(&d.Record).Message, "failed on Operator a")
	assert.False(t, held(f.b.op), "its upgrades and dependents go on")
	assert.Contains(t, f.decide(f.a).DefaultsWarning, "has failed here")
}

func TestOnlyTheEndOfAStateWakesThoseWhoWait(t *testing.T) {
	f := newFleet(t)
	atRest := f.a.bd.DeepCopy()
	f.change()
	assert.False(t, BundleDeploymentChange(atRest, f.a.bd).MovesTurn)
	for _, step := range []struct {
		do    func()
		wakes bool
	}{{f.a.begin, false}, {f.a.fail, true}, {f.a.fail, false}, {f.a.finish, true}} {
		before := f.a.bd.DeepCopy()
		step.do()
		assert.Equal(t, step.wakes, BundleDeploymentChange(before, f.a.bd).MovesTurn)
	}
	assert.True(t, OperatorChange(f.a.op, nil).MovesTurn)
	assert.False(t, OperatorChange(f.b.op, nil).MovesTurn)
}
