package bundledeployment

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/conditions"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
)

// change edits a BundleDeployment, or what a reconcile finds. Status is worked out after each.
type change = func(*v1alpha1.BundleDeployment, *release.Facts)

func asksFor(ref string) change {
	return func(bd *v1alpha1.BundleDeployment, _ *release.Facts) {
		bd.Generation++
		bd.Spec.Source.Image = &v1alpha1.ImageSource{Ref: ref}
		bd.Status.Request = &v1alpha1.Request{State: v1alpha1.RequestLoading, Progress: v1alpha1.Progress{Hash: release.SpecHash(&bd.Spec)}}
	}
}

func refused(bd *v1alpha1.BundleDeployment, _ *release.Facts) {
	r := bd.Status.Request
	r.State, r.Reason, r.Message = v1alpha1.RequestRefused, "Bad", "it is bad"
}

func recorded(bd *v1alpha1.BundleDeployment, f *release.Facts) {
	bd.Status.Inventory = &v1alpha1.Inventory{}
	release.Done(bd, f, release.Prepare, release.Result{Release: &v1alpha1.Release{Hash: release.SpecHash(&bd.Spec), Version: bd.Spec.Source.Image.Ref}})
	f.Objects, f.Results = &release.Objects{Unapplied: 1}, nil
}

func completed(bd *v1alpha1.BundleDeployment, f *release.Facts) {
	release.Done(bd, f, release.Complete, release.Result{})
	f.Objects = &release.Objects{Running: true}
}

func rolloutIs(state v1alpha1.RolloutState) change {
	return func(bd *v1alpha1.BundleDeployment, _ *release.Facts) {
		r := bd.Status.Rollout
		r.State, r.Reason, r.Message = state, "Crashed", "it crashed"
	}
}

func finds(objects release.Objects) change {
	return func(_ *v1alpha1.BundleDeployment, f *release.Facts) { f.Objects = &objects }
}

func ends(action release.Action, result release.Result) change {
	return func(_ *v1alpha1.BundleDeployment, f *release.Facts) {
		f.Results = map[release.Action]release.Result{action: result}
	}
}

func paused(bd *v1alpha1.BundleDeployment, f *release.Facts) {
	bd.Generation++
	bd.Spec.Paused, f.Mode = true, release.Paused
}

func uninstalling(_ *v1alpha1.BundleDeployment, f *release.Facts) {
	f.Mode, f.Objects = release.Uninstalling, nil
}

// row has Installed with its generation, Healthy, the reason of Ready, and the reasons of the conditions that come and go.
func row(status *v1alpha1.BundleDeploymentStatus) string {
	var parts []string
	for _, c := range status.Conditions {
		switch c.Type {
		case v1alpha1.ConditionInstalled:
			parts = append(parts, fmt.Sprint(c.Status, "@", c.ObservedGeneration))
		case v1alpha1.ConditionHealthy:
			parts = append(parts, string(c.Status))
		case v1alpha1.ConditionReady:
			parts = append(parts, fmt.Sprint(c.Status, " ", c.Reason))
		default:
			parts = append(parts, c.Type+" "+c.Reason)
		}
	}
	return strings.Join(parts, " | ")
}

func TestStatus(t *testing.T) {
	var (
		down       = fault.Transient("Down", "it is down")
		running    = release.Result{Err: background.ErrRunning}
		unreadable = finds(release.Objects{Err: down})
		crashing   = finds(release.Objects{Running: true, Unhealthy: []release.Unhealthy{{UnhealthyObject: v1alpha1.UnhealthyObject{Kind: "Job", Name: "a", Message: "no pods"}}}})
		objecting  = finds(release.Objects{NotUpgradeable: "busy"})
		unrepaired = ends(release.Apply, release.Result{Err: down})
		waiting    = ends(release.Uninstall, release.Result{Waiting: "3 are left"})

		first     = func(more ...change) []change { return append([]change{asksFor("A")}, more...) }
		installed = func(more ...change) []change { return append(first(recorded, completed), more...) }
		upgrading = func(more ...change) []change { return append(installed(asksFor("B"), recorded), more...) }
	)
	for name, c := range map[string]struct {
		changes []change
		// says is part of the message of Ready.
		want, says string
	}{
		"loading":         {first(), "False@1 | False | False Fetching", "fetching A"},
		"refused":         {first(refused), "False@1 | False | False Bad | Stalled Bad", "it is bad"},
		"nothing applied": {first(recorded), "False@1 | False | False RollingOut", "rolling out A"},
		"pods start":      {first(recorded, crashing), "False@1 | False | False RollingOut", "rolling out A: Job a: no pods"},
		"not yet pruned":  {first(recorded, finds(release.Objects{Running: true})), "False@1 | True | False RollingOut", ""},

		"installed":                   {installed(), "True@1 | True | True Ready", "A is installed"},
		"pods fail later":             {installed(crashing), "True@1 | False | False Unhealthy", "no pods"},
		"objects cannot be read":      {installed(unreadable), "True@1 | Unknown | Unknown APIError", "it is down"},
		"the operator objects":        {installed(objecting), "True@1 | True | True Ready | UpgradeHeld NotUpgradeable", ""},
		"its objection is unreadable": {installed(objecting, unreadable), "True@1 | Unknown | Unknown APIError | UpgradeHeld NotUpgradeable", ""},
		"its objection ends":          {installed(objecting, finds(release.Objects{})), "True@1 | True | True Ready", ""},
		"contested":                   {installed(finds(release.Objects{Contested: "x"})), "True@1 | True | True Ready | Drifted Contested", ""},
		"a repair fails":              {installed(unrepaired), "True@1 | True | True Ready | Drifted Down", ""},
		"it is tried again":           {installed(unrepaired, ends(release.Apply, running)), "True@1 | True | True Ready | Drifted Down", ""},
		"it succeeds":                 {installed(unrepaired, ends(release.Apply, release.Result{})), "True@1 | True | True Ready", ""},
		"drift while paused":          {installed(paused, finds(release.Objects{Drifted: []string{"x"}})), "True@2 | True | True Ready | Drifted Paused", ""},

		"an upgrade loads":      {installed(asksFor("B")), "True@1 | True | False Fetching", "fetching B"},
		"an upgrade is refused": {installed(asksFor("B"), refused), "True@1 | True | False Bad | Stalled Bad", ""},
		"upgrading":             {upgrading(), "True@1 | True | False RollingOut", "rolling out B"},
		"an apply is retried":   {upgrading(unrepaired), "True@1 | True | False RollingOut", "rolling out B: it is down"},
		"paused":                {upgrading(paused), "True@1 | True | False Paused", ""},
		"upgraded":              {upgrading(completed), "True@2 | True | True Ready", "B is installed"},
		"failed":                {upgrading(rolloutIs(v1alpha1.RolloutFailed)), "True@1 | True | False Crashed | Stalled Crashed", "it crashed"},
		"failed, and another":   {upgrading(rolloutIs(v1alpha1.RolloutFailed), asksFor("C")), "True@1 | True | False Fetching", ""},
		"failed, and refused":   {upgrading(rolloutIs(v1alpha1.RolloutFailed), asksFor("C"), refused), "True@1 | True | False Bad | Stalled Bad", "it is bad\nThe rollout before it: it crashed"},
		"rolling back":          {upgrading(rolloutIs(v1alpha1.RolloutRollingBack)), "True@1 | True | False Crashed | Stalled Crashed", "rolling back to A"},
		"the rollback fails":    {upgrading(rolloutIs(v1alpha1.RolloutRollbackFailed)), "True@1 | True | False RollbackFailed | Stalled RollbackFailed", "the rollback to A failed"},

		"uninstalling":         {upgrading(rolloutIs(v1alpha1.RolloutFailed), uninstalling, waiting), "True@1 | Unknown | False Uninstalling", "3 are left"},
		"a purge looks afresh": {installed(uninstalling, waiting, ends(release.Uninstall, running)), "True@1 | Unknown | False Uninstalling", "3 are left"},
	} {
		bd, f := &v1alpha1.BundleDeployment{}, &release.Facts{Now: time.Unix(1e9, 0), Mode: release.Running}
		for _, change := range c.changes {
			change(bd, f)
			release.Assess(bd, &release.Facts{}) // With no mode, it only sums up.
			bd.Status = Status(bd, f)
		}
		assert.Equal(t, c.want, row(&bd.Status), name)
		assert.Contains(t, conditions.Find(bd.Status.Conditions, v1alpha1.ConditionReady).Message, c.says, name)
		assert.Equal(t, bd.Generation, bd.Status.ObservedGeneration, name)

		bd.Status.Conditions = append(bd.Status.Conditions, metav1.Condition{Type: "SomeoneElses"})
		f.Now = f.Now.Add(time.Hour)
		assert.Equal(t, bd.Status, Status(bd, f), "%s: the same facts give the same status", name)
	}
}
