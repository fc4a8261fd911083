package simulation

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// step lets one thing happen. Most are reconciles, so that something gets done between two mishaps.
func (w *world) step() {
	w.now = w.now.Add(time.Second)
	switch n := w.random.IntN(100); {
	case n < 26:
		w.reconcileOperator(w.drawFaults())
	case n < 64:
		w.reconcileBundleDeployment(w.drawFaults())
	case n < 76:
		w.podsSettle()
	case n < 84:
		w.someoneEdits()
	case n < 92:
		w.catalogChanges()
	default:
		w.clusterChanges()
	}
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) drawFaults() faults {
	f := w.faults
	f.slowJob, f.lostWrite, f.lostStatus, f.staleCache = w.oneIn(8), w.oneIn(12), w.oneIn(12), w.oneIn(8)
	return f
}

func (w *world) podsSettle() {
	switch {
	case w.workload == nil:
	case !w.doomed[major(w.workload.Version)]:
		w.pods = ready
	case w.pods != failed:
		w.pods, w.failedAt = failed, w.now
	}
}

func (w *world) edit(what string, change func(*v1alpha1.OperatorSpec)) {
	before := w.op.Spec.DeepCopy()
	change(&w.op.Spec)
	if equality.Semantic.DeepEqual(before, &w.op.Spec) {
		return
	}
	w.op.Generation++
	w.log("edit %d: %s", w.op.Generation, what)
	if w.bd != nil && (before.Version != w.op.Spec.Version || before.Upgrade.ApprovedVersion != w.op.Spec.Upgrade.ApprovedVersion) {
		w.ghost.passable[major(w.bd.Spec.Bundle.Version)] = true
	}
}

func (w *world) retry() {
	w.log("a retry is asked for")
	w.op.Annotations = map[string]string{v1alpha1.RetryAnnotation: fmt.Sprint(w.now.Unix(), w.op.Generation)}
}

func (w *world) someoneEdits() {
	some := version(1 + w.random.IntN(w.published+1))
	switch w.random.IntN(9) {
	case 0:
		w.edit("version "+some, func(spec *v1alpha1.OperatorSpec) { spec.Version = some })
	case 1:
		w.edit("version up to "+some, func(spec *v1alpha1.OperatorSpec) { spec.Version = "<=" + some })
	case 2:
		w.edit("any version, no approval", func(spec *v1alpha1.OperatorSpec) {
			spec.Version, spec.Upgrade.Approval, spec.Upgrade.ApprovedVersion = "", "", ""
		})
	case 3:
		w.edit("approved up to "+some, func(spec *v1alpha1.OperatorSpec) {
			spec.Upgrade.Approval, spec.Upgrade.ApprovedVersion = v1alpha1.ApprovalManual, some
		})
	case 4:
		replicas := w.random.Int32N(3)
		w.edit(fmt.Sprint("replicas ", replicas), func(spec *v1alpha1.OperatorSpec) { spec.Install.Workloads = &v1alpha1.Workloads{Replicas: &replicas} })
	case 5:
		w.edit("paused", func(spec *v1alpha1.OperatorSpec) { spec.Paused = true })
	case 6:
		w.edit("adopt is toggled", func(spec *v1alpha1.OperatorSpec) { spec.Install.Adopt = !spec.Install.Adopt })
	case 7:
		w.retry()
	}
	if w.oneIn(2) {
		w.edit("not paused", func(spec *v1alpha1.OperatorSpec) { spec.Paused = false })
	}
}

func (w *world) catalogChanges() {
	switch n := w.random.IntN(10); {
	case n < 3 && w.published < newest:
		w.published++
		w.doomed[w.published], w.refused[w.published] = w.oneIn(2), w.oneIn(5)
		if w.published > 2 && w.oneIn(3) {
			w.skips |= 1 << w.published
		}
		w.log("%d is published: doomed %t, refused %t, skips %t", w.published, w.doomed[w.published], w.refused[w.published], w.hasEdge(w.published-2, w.published))
	case n == 3:
		w.catalog = loading
		w.log("the controller restarts")
	case n == 4:
		w.catalog, w.faults.registryDown = unreachable, true
		w.log("the controller restarts with the registry down")
	case n == 5:
		w.catalog = deleted
		w.log("the Catalog is deleted")
	default:
		w.catalog, w.faults.registryDown = loaded, false
		w.log("the Catalog is loaded")
	}
}

func (w *world) clusterChanges() {
	some := 1 + w.random.IntN(w.published)
	switch w.random.IntN(8) {
	case 0:
		w.now = w.now.Add(11 * time.Minute)
		w.log("11 minutes pass")
	case 1:
		w.doomed[some] = true
		w.log("the pods of %d fail from now on", some)
	case 2, 3:
		w.doomed[some], w.refused[some] = false, false
		w.log("%d is mended", some)
	case 4:
		w.workload, w.pods = nil, starting
		w.log("the Deployment is deleted")
	case 5:
		w.faults.watchFails = true
		w.log("the watch fails")
	case 6:
		w.faults.noWayBack = w.oneIn(3)
	}
	if w.faults.watchFails && w.oneIn(2) {
		w.faults.watchFails = false
		w.log("the watch works")
	}
}
