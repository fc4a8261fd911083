package faults

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/test/harness"
)

func TestStopAtEachWrite(t *testing.T) {
	stopAtEach(t, wholeLife, ``)
}

func TestStopAtEachWriteThatOnlyAPurgeMakes(t *testing.T) {
	stopAtEach(t, purged, `^DELETE .*/widgets`)
}

func TestStopBetweenTheChunksOfALargeBundle(t *testing.T) {
	stopAtEach(t, largeBundle, `^POST .*/secrets$`)
	require.Contains(t, largeBundle.undisturbed[0].writes, write{"POST /api/v1/namespaces/" + harness.Namespace + "/secrets", 2})
}

// stopAtEach has two Operators for each write of an undisturbed stage that matches
// the pattern. For one the controller dies before it, for the other just after.
// The next controller has a cold cache, and nothing gets in its way.
func stopAtEach(t *testing.T, s *story, pattern string) {
	t.Helper()
	s.record(t)
	wanted := regexp.MustCompile(pattern)
	var pools []*stopPool
	var size int
	for _, outcome := range s.undisturbed {
		pool := newStopPool(outcome.writes, func(at stop) bool { return wanted.MatchString(at.request) })
		pools = append(pools, pool)
		size = max(size, pool.size())
	}
	require.NotZero(t, size, "no write matches")

	f := newFleet(t, s, size)
	for _, pool := range pools {
		stopInNextStage(t, f, pool, func() {})
		f.converge(t)
	}
}

func TestDeletedAfterAnInstallWasCutShort(t *testing.T) {
	changeOfMind(t, []stage{install}, stage{name: "uninstall", ask: uninstall.ask, lacks: uninstall.lacks})
}

func TestRevertedAfterAnUpgradeWasCutShort(t *testing.T) {
	changeOfMind(t, []stage{install, upgrade}, stage{
		name: "revert", ask: editSpec(`{"version":"1.0.0","upgrade":{"edges":"Ignore"}}`),
		row: "True@3 1.0.0 | True@3 1.0.0 | True | - | Current",
		has: install.has, lacks: []string{"ConfigMap only-in-2", "stored 2.0.0"},
	})
}

// changeOfMind stops the last of the stages after each write that makes or
// removes something, and asks for another stage while no controller runs. The
// next one never takes that work up again, and must still leave nothing of it.
func changeOfMind(t *testing.T, stages []stage, instead stage) {
	t.Helper()
	wholeLife.record(t)
	pool := newStopPool(wholeLife.undisturbed[len(stages)-1].writes, func(at stop) bool {
		return at.landed && !strings.HasSuffix(at.request, "/status")
	})
	f := launch(t, &story{bundles: wholeLife.bundles, stages: append(stages, instead)}, pool.size())
	for range stages[1:] {
		f.advance(t, f.members...)
		f.await(t, f.arrived)
	}
	stopInNextStage(t, f, pool, func() { f.advance(t, f.members...) })
	f.await(t, f.arrived)
	f.awaitObjects(t, func(_ *member, objects map[string]string) error { return instead.check(objects) })
}

// stopInNextStage takes each member to a stop of the pool, or to the end of the
// stage. It then replaces the controller, and calls down while there is none.
func stopInNextStage(t *testing.T, f *fleet, pool *stopPool, down func()) {
	t.Helper()
	for _, m := range f.members {
		m.fault = ""
	}
	journal := newJournal(t, pool)
	env.Restart(t, harness.Controller{Transport: journal.transport}, nil)
	f.advance(t, f.members...)
	stage := f.stages[f.members[0].stage]
	f.await(t, func(ctx context.Context, m *member) error {
		if _, stopped := journal.stopOf(m.pkg); stopped {
			return nil
		}
		return f.arrived(ctx, m)
	})
	require.NoError(t, env.StopController())

	for _, m := range f.members {
		if at, stopped := journal.stopOf(m.pkg); stopped {
			m.fault = at.String()
		}
	}
	left := pool.left()
	for _, at := range left {
		require.False(t, stage.needs(at.write), "no Operator %s in its %s", at, stage.name)
	}
	t.Logf("%s: %d stops were made. No Operator came to these: %v", stage.name, len(pool.taken), left)
	down()
	env.RunController(harness.Controller{})
}
