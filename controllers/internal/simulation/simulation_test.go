// Package simulation drives plan, release and the two status functions with no
// cluster, through random histories, and checks after every step that status tells the truth.
package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/harness"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first history")
	histories = flag.Uint64("histories", 500, "how many histories to run")
)

const stepsEach = 200

func TestStatusContract(t *testing.T) {
	seen, indexes := map[string]int{}, indexCache{}
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		w := newWorld(t, rand.New(rand.NewPCG(seed, 0)), indexes)
		for range stepsEach {
			w.step()
			w.note(seen)
		}
		w.mend()
		if len(w.broken) > 0 {
			t.Fatalf("-seed=%d -histories=1 breaks: %s\n%s", seed, w.broken[0], strings.Join(w.trace[max(0, len(w.trace)-45):], "\n"))
		}
	}
	if *histories < 500 {
		return
	}
	// A simulation that never gets somewhere checks nothing there.
	for _, state := range []string{
		"request Loading", "request Refused", "request beside a rollout",
		"rollout Progressing", "rollout Paused", "rollout Failed", "rollout RollingBack", "rollout RolledBack", "rollout RollbackFailed",
		"step Apply", "step BecomeHealthy", "step Prune", "webhook lifted",
		"Ready", "ApprovalRequired", "Paused", "VersionNotFound", "CatalogUnavailable", "DeadlineExceeded", "WorkloadFailed", "RollbackRefused",
	} {
		assert.Positive(t, seen[state], state)
	}
}

// note counts the states that have been reached.
func (w *world) note(seen map[string]int) {
	for _, c := range w.op.Status.Conditions {
		seen[c.Reason]++
	}
	if w.lifted {
		seen["webhook lifted"]++
	}
	if w.bd == nil {
		return
	}
	request, rollout := w.bd.Status.Request, w.bd.Status.Rollout
	if request != nil {
		seen["request "+string(request.State)]++
	}
	if rollout != nil {
		seen["rollout "+string(rollout.State)]++
		seen["step "+string(rollout.Step)]++
	}
	if request != nil && rollout != nil {
		seen["request beside a rollout"]++
	}
}

// mend ends all trouble. The Operator must then reach the newest version, and come to rest there.
func (w *world) mend() {
	w.catalog, w.faults = loaded, faults{}
	w.doomed, w.refused = map[int]bool{}, map[int]bool{}
	w.edit("all is mended", func(spec *v1alpha1.OperatorSpec) {
		spec.Version, spec.Paused, spec.Upgrade = "", false, v1alpha1.OperatorSpec{}.Upgrade
	})
	w.retry()
	for range 8 * newest {
		w.reconcileOperator(faults{})
		w.reconcileBundleDeployment(faults{})
		w.podsSettle()
	}
	w.check(meta.IsStatusConditionTrue(w.op.Status.Conditions, v1alpha1.ConditionReady) && w.op.Status.InstalledVersion == version(w.published),
		fmt.Sprintf("it reaches %s once all is mended: %s", version(w.published), harness.Describe(w.op)))

	op, bd := w.op.DeepCopy(), w.bd.DeepCopy()
	for _, w.catalog = range []catalogState{loading, loaded} {
		w.reconcileOperator(faults{})
		w.reconcileBundleDeployment(faults{})
		w.check(equality.Semantic.DeepEqual(op, w.op) && equality.Semantic.DeepEqual(bd, w.bd), "a restart that finds all well writes nothing")
	}
}
