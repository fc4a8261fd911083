package simulation

import (
	"crypto/sha256"
	"fmt"
	"maps"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/controllers/internal/bundledeployment"
	"github.com/waybill-dev/waybill/controllers/internal/operator"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/test/harness"
)

var (
	errLost    = fault.Transient(v1alpha1.ReasonAPIError, "the request was lost")
	errWebhook = fault.Transient(v1alpha1.ReasonAPIError, `failed calling webhook "own"`)
)

func digestOf(source v1alpha1.BundleSource) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(source.Location())))
}

// reconcileOperator stands for the Operator's reconciler.
func (w *world) reconcileOperator(f faults) {
	if !f.staleCache {
		w.cached = w.bd
	}
	var bundleDeployments []*v1alpha1.BundleDeployment
	if w.cached != nil {
		bundleDeployments = append(bundleDeployments, w.cached)
	}
	world := plan.World{
		Now: w.now, Index: plan.NewIndex([]*v1alpha1.Operator{w.op}, bundleDeployments),
		Digest: func(source v1alpha1.BundleSource) (string, error) { return digestOf(source), nil },
	}
	if w.catalog != deleted {
		c := plan.Catalog{Catalog: &v1alpha1.Catalog{ObjectMeta: metav1.ObjectMeta{Name: "main"}}, Loading: w.catalog == loading}
		c.Spec.Source.Image = &v1alpha1.ImageSource{Ref: "registry.example/main"}
		if w.catalog == loaded {
			c.Index = w.index()
		}
		world.Catalogs = []plan.Catalog{c}
	}
	decision, err := plan.Decide(w.t.Context(), world, w.op, w.cached)
	require.NoError(w.t, err)

	facts := &operator.Facts{Operator: w.op, Now: w.now, Decision: decision, BundleDeployment: w.cached}
	if edited := w.edited(decision.BundleDeployment); edited != nil {
		switch {
		case w.cached != w.bd:
			return // The write is locked on what was read.
		case f.lostWrite:
			facts.WriteErr = errLost
		default:
			w.checkSpec(edited)
			w.bd, w.cached, facts.BundleDeployment = edited, edited, edited
			w.log("the BundleDeployment is told %s, at generation %d", edited.Spec.Bundle.Version, edited.Generation)
		}
	}
	if !f.lostStatus {
		before := w.op
		w.op = before.DeepCopy()
		w.op.Status = operator.Status(facts)
		if !equality.Semantic.DeepEqual(before.Status, w.op.Status) {
			w.log("Operator: %s, held: %q, stale: %t", harness.Condition(w.op.Status.Conditions, "Ready").Reason,
				harness.Condition(w.op.Status.Conditions, "UpgradeHeld").Reason, w.cached != w.bd)
		}
		w.checkOperator(before)
	}
}

// edited returns the BundleDeployment as the API server would store it after a write of wanted, or nil if none is needed.
func (w *world) edited(wanted *v1alpha1.BundleDeployment) *v1alpha1.BundleDeployment {
	if wanted == nil {
		return nil
	}
	edited := w.cached.DeepCopy()
	if edited == nil {
		edited = wanted.DeepCopy()
		edited.Generation, edited.Status.ObservedGeneration = 1, -1
		return edited
	}
	maps.Copy(edited.Annotations, wanted.Annotations)
	if !equality.Semantic.DeepEqual(edited.Spec, wanted.Spec) {
		edited.Spec = *wanted.Spec.DeepCopy()
		edited.Generation++
	}
	if equality.Semantic.DeepEqual(edited, w.cached) {
		return nil
	}
	return edited
}

// reconcileBundleDeployment stands for the BundleDeployment's reconciler.
func (w *world) reconcileBundleDeployment(f faults) {
	if w.bd == nil {
		return
	}
	bd := w.bd.DeepCopy()
	facts := &release.Facts{Now: w.now, Mode: release.ModeOf(bd, release.Relatives{Operator: w.op}), Objects: w.observe(bd, f)}
	if w.lifted {
		facts.Obstruction.Lifted = []string{"own"}
	}
	release.Accept(bd, facts)
	for action := release.Next(bd, facts); action != ""; action = release.Next(bd, facts) {
		result := w.do(action, bd, f)
		if action == release.Apply {
			facts.Objects = w.observe(bd, f)
		}
		if action == release.LiftWebhooks {
			w.lifted = w.pods != ready && release.LiftingOf(bd, facts).Wants("own", w.lifted)
		}
		release.Done(bd, facts, action, result)
	}
	w.check(!w.lifted || w.pods != ready || facts.Recorded(), "a webhook is lifted only while it has no ready pod")
	release.Assess(bd, facts)
	bd.Status = bundledeployment.Status(bd, facts)
	if f.lostStatus {
		return
	}
	before := w.bd
	if !equality.Semantic.DeepEqual(bd.Status, before.Status) {
		w.bd = bd
		w.log("BundleDeployment: %+v, installed %s, %s", release.StateOf(bd, facts), release.Name(bd.Status.Installed), harness.Condition(bd.Status.Conditions, "Ready").Reason)
	}
	w.checkBundleDeployment(before, f) // A status that stays as it was can be wrong too.
}

// observe reads an inventory whose first entry is the Deployment. A second is a leftover.
func (w *world) observe(bd *v1alpha1.BundleDeployment, f faults) *release.Objects {
	current := release.Current(bd)
	if current == nil {
		return nil
	}
	if f.watchFails {
		return &release.Objects{Err: errLost}
	}
	entries := bd.Status.Inventory.Objects
	objects := &release.Objects{Running: w.workload != nil, Leftovers: len(entries) > 1}
	inSync := entries[0].Fields != "" && release.Same(w.workload, current)
	if entries[0].Fields == "" {
		objects.Unapplied = 1
	} else if !inSync {
		objects.Drifted, objects.Running = []string{"Deployment a"}, true
	}
	if w.pods != ready && (objects.Running || entries[0].Existed) {
		object := v1alpha1.UnhealthyObject{Kind: "Deployment", Name: "a", Message: "it is not available"}
		objects.Unhealthy = []release.Unhealthy{{UnhealthyObject: object, Failed: inSync && w.pods == failed, FailedAt: w.failedAt}}
	}
	return objects
}

func (w *world) do(action release.Action, bd *v1alpha1.BundleDeployment, f faults) release.Result {
	record := func(r *v1alpha1.Release) release.Result {
		if bd.Status.Inventory == nil {
			bd.Status.Inventory = &v1alpha1.Inventory{Format: release.InventoryFormat}
		}
		entries := bd.Status.Inventory.Objects
		existed := len(entries) > 0 && (entries[0].Existed || entries[0].Fields != "")
		bd.Status.Inventory.Objects = []v1alpha1.InventoryObject{{Content: r.Hash, Existed: existed}, {Name: "leftover"}}
		return release.Result{Release: r}
	}
	isJob, isWrite := action == release.Prepare || action == release.Apply || action == release.RollBack, action == release.Apply || action == release.Prune
	switch {
	case isJob && f.slowJob:
		return release.Result{Err: background.ErrRunning}
	case isWrite && f.lostWrite, action == release.Prepare && f.watchFails:
		return release.Result{Err: errLost}
	case isWrite && w.guarded && bd.Status.Installed != nil && w.pods != ready && !w.lifted:
		return release.Result{Err: errWebhook}
	case action == release.Prepare && f.registryDown:
		return release.Result{Err: fault.Transient(v1alpha1.ReasonFetchFailed, "the registry is down")}
	case action == release.Prepare && w.refused[major(bd.Spec.Bundle.Version)]:
		return release.Result{Err: fault.Blocked(v1alpha1.ReasonUnsafeCRDChange, "resources would lose a field")}
	case action == release.Prepare:
		return record(release.New(bd, &bundle.Bundle{}, digestOf(bd.Spec.Source), "a-system"))
	case action == release.RollBack && f.noWayBack:
		return release.Result{Err: fault.Permanent(v1alpha1.ReasonRollbackRefused, "the storage version has moved on")}
	case action == release.RollBack:
		return record(bd.Status.Installed)
	case action == release.Apply:
		w.checkApply(release.Current(bd))
		if !release.Same(w.workload, release.Current(bd)) {
			w.workload, w.pods = release.Current(bd), starting
		}
		bd.Status.Inventory.Objects[0].Fields = "applied"
	case action == release.Prune:
		w.check(w.pods == ready, "nothing is pruned before the new pods work")
		bd.Status.Inventory.Objects = bd.Status.Inventory.Objects[:1]
	}
	return release.Result{}
}
