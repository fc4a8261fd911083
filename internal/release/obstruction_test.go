package release

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
)

func TestLiftingOf(t *testing.T) {
	dead := Result{Err: fault.Transient(v1alpha1.ReasonAPIError, `applying x: failed calling webhook "w": no endpoints`)}
	type results = map[Action]Result
	for name, c := range map[string]struct {
		facts   Facts
		rollout v1alpha1.RolloutState
		// lifts and keeps are for a webhook "w" that is not lifted, and one that is.
		lifts, keeps bool
	}{
		"nothing to do":               {},
		"a repair meets it":           {facts: Facts{Results: results{Apply: dead}}, lifts: true, keeps: true},
		"a dry run meets it":          {facts: Facts{Results: results{Prepare: dead}}, lifts: true, keeps: true},
		"a purge meets it":            {facts: Facts{Results: results{Uninstall: dead}}, lifts: true, keeps: true},
		"a write is under way":        {facts: Facts{Results: results{Apply: {Err: background.ErrRunning}}}, keeps: true},
		"a purge waits":               {facts: Facts{Results: results{Uninstall: {Waiting: "x"}}}, keeps: true},
		"a repair waits for pods":     {facts: Facts{Results: results{Apply: {Waiting: "x"}}}},
		"a rollout waits for pods":    {rollout: v1alpha1.RolloutProgressing, keeps: true},
		"a rollback waits for pods":   {rollout: v1alpha1.RolloutRollingBack, keeps: true},
		"the rollout has failed":      {rollout: v1alpha1.RolloutFailed},
		"it blocks its pods":          {facts: Facts{Obstruction: Obstruction{BlockingPods: []string{"w"}}}, lifts: true, keeps: true},
		"another blocks its pods":     {facts: Facts{Obstruction: Obstruction{BlockingPods: []string{"other"}}}},
		"paused":                      {facts: Facts{Mode: Paused, Results: results{RenewCertificates: dead}}},
		"paused, blocks a namespace":  {facts: Facts{Mode: Paused, Obstruction: Obstruction{BlockingNamespaces: []string{"w"}}}, lifts: true, keeps: true},
		"its own namespace is doomed": {facts: Facts{Obstruction: Obstruction{NamespaceDeleting: true}}, lifts: true, keeps: true},
	} {
		bd := &v1alpha1.BundleDeployment{}
		if c.rollout != "" {
			bd.Status.Rollout = &v1alpha1.Rollout{State: c.rollout}
		}
		l := LiftingOf(bd, &c.facts)
		assert.Equal(t, [2]bool{c.lifts, c.keeps}, [2]bool{l.Wants("w", false), l.Wants("w", true)}, name)
	}
}

func TestPurgeWaitsForAnOperatorThatIsDown(t *testing.T) {
	bd := &v1alpha1.BundleDeployment{Spec: v1alpha1.BundleDeploymentSpec{Uninstall: v1alpha1.UninstallPurge}}
	bd.Status.Inventory = &v1alpha1.Inventory{}
	now := time.Unix(1e9, 0)
	next := func(after time.Duration, down bool) Action {
		now = now.Add(after)
		f := &Facts{Now: now, Mode: Uninstalling, Obstruction: Obstruction{Down: down}}
		Accept(bd, f)
		require.Equal(t, Uninstall, Next(bd, f))
		Done(bd, f, Uninstall, Result{Waiting: "finalizers"})
		return Next(bd, f)
	}
	assert.Empty(t, next(0, false))
	assert.Empty(t, next(time.Hour, true), "the time that it ran does not count")
	assert.Empty(t, next(9*time.Minute, false))
	assert.Empty(t, next(9*time.Minute, true), "nor does an earlier outage")
	assert.Equal(t, now.Add(10*time.Minute+time.Second), NextDeadline(bd, now))
	assert.Equal(t, Unfinalize, next(11*time.Minute, true))
	bd.Spec.Uninstall = v1alpha1.UninstallKeepData
	assert.Empty(t, next(time.Hour, true))
}
