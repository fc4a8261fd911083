package operator

import (
	"cmp"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/release"
)

// change alters the facts between two reconciles.
type change func(*Facts)

func edit(f *Facts) { f.Operator.Generation++ }

func unresolved(status metav1.ConditionStatus, reason string) change {
	return func(f *Facts) {
		r := &f.Decision.Resolution
		r.Status, r.Reason, f.Decision.Final = status, reason, false
		if status == metav1.ConditionFalse {
			r.Version = ""
		}
	}
}

func resolves(version string) change {
	return func(f *Facts) {
		f.Decision.Resolution = plan.Resolution{Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonResolved, Version: version}
	}
}

// asks gives the BundleDeployment a spec that it has not seen yet.
func asks(version string) change {
	return func(f *Facts) {
		bd := cmp.Or(f.BundleDeployment, &v1alpha1.BundleDeployment{})
		bd.Generation++
		bd.Spec.Bundle, bd.Spec.Install.Namespace = &v1alpha1.BundleFacts{Version: version}, fmt.Sprint(bd.Generation)
		f.BundleDeployment, f.Decision.BundleDeployment, f.Decision.Final = bd, bd, false
	}
}

func childReports(conditionType string, status metav1.ConditionStatus, reason string) change {
	return func(f *Facts) {
		bd := f.BundleDeployment
		bd.Status.ObservedGeneration = bd.Generation
		meta.SetStatusCondition(&bd.Status.Conditions, metav1.Condition{Type: conditionType, Status: status, Reason: reason})
	}
}

func installs(f *Facts) {
	bd := f.BundleDeployment
	bd.Status.Installed = &v1alpha1.Release{Hash: release.SpecHash(&bd.Spec), Version: bd.Spec.Bundle.Version}
	bd.Status.Inventory = &v1alpha1.Inventory{}
	childReports(v1alpha1.ConditionHealthy, metav1.ConditionTrue, v1alpha1.ReasonHealthy)(f)
}

func final(f *Facts)    { f.Decision.Final = true }
func notFinal(f *Facts) { f.Decision.Final = false }

func held(f *Facts) {
	f.Decision.Hold = v1alpha1.Obstacle{Reason: v1alpha1.ReasonApprovalRequired}
	f.Decision.Record.Holds = []v1alpha1.Obstacle{f.Decision.Hold}
}

// unreadable has the decision know nothing of the BundleDeployment, or of a hold that came from it.
func unreadable(f *Facts) {
	f.BundleDeployment, f.ReadErr = nil, errors.New("no answer")
	f.Decision.Hold, f.Decision.Record.Holds = v1alpha1.Obstacle{}, nil
}

func uninstalling(f *Facts) {
	f.Operator.DeletionTimestamp, f.Decision, f.Uninstalling = &metav1.Time{}, nil, true
}

// row is "Resolved | Installed | Healthy | Ready and its reason | Stalled | UpgradeHeld".
func row(status v1alpha1.OperatorStatus) string {
	at := func(conditionType string) string {
		if c := meta.FindStatusCondition(status.Conditions, conditionType); c != nil {
			return fmt.Sprintf("%s@%d", c.Status, c.ObservedGeneration)
		}
		return "-"
	}
	healthy, ready := meta.FindStatusCondition(status.Conditions, "Healthy"), meta.FindStatusCondition(status.Conditions, "Ready")
	return fmt.Sprintf("%s %s | %s %s | %s | %s %s | %s | %s", at("Resolved"), cmp.Or(status.ResolvedVersion, "-"),
		at("Installed"), cmp.Or(status.InstalledVersion, "-"), healthy.Status, ready.Status, ready.Reason, at("Stalled"), at("UpgradeHeld"))
}

func TestStatus(t *testing.T) {
	type reconcile = []change
	type history = []reconcile
	a := reconcile{resolves("A"), asks("A"), installs, final}
	toB := reconcile{edit, resolves("B"), asks("B")}
	b := reconcile{installs, final}
	fails := childReports("Stalled", "True", "WorkloadFailed")
	noChild := func(f *Facts) { f.BundleDeployment = nil }
	for name, c := range map[string]struct {
		history history
		want    string
	}{
		"no catalog has loaded":         {history{{unresolved("Unknown", "Loading")}}, "Unknown@1 - | False@1 - | False | False Loading | - | -"},
		"no such package":               {history{{unresolved("False", "PackageNotFound")}}, "False@1 - | False@1 - | False | False PackageNotFound | True@1 | -"},
		"A is rolling out":              {history{{resolves("A"), asks("A")}}, "True@1 A | False@1 - | False | False RollingOut | - | -"},
		"A is healthy":                  {history{a}, "True@1 A | True@1 A | True | True Ready | - | -"},
		"no such version":               {history{a, {edit, unresolved("False", "VersionNotFound")}}, "False@2 - | True@1 A | True | False VersionNotFound | True@2 | -"},
		"settings are rolling out":      {history{a, {edit, asks("A"), final}}, "True@2 A | True@1 A | Unknown | False RollingOut | - | -"},
		"B is rolling out":              {history{a, toB}, "True@2 B | True@1 A | Unknown | False RollingOut | - | -"},
		"the hop to B is done":          {history{a, {edit, resolves("C"), asks("B")}, {installs}}, "True@2 C | True@1 B | True | False RollingOut | - | -"},
		"B has failed":                  {history{a, toB, {fails}}, "True@2 B | True@1 A | True | False WorkloadFailed | True@2 | -"},
		"the failure is of a past spec": {history{a, toB, {fails}, {edit, resolves("C"), asks("C")}}, "True@3 C | True@1 A | Unknown | False RollingOut | - | -"},
		"B is healthy":                  {history{a, toB, b}, "True@2 B | True@2 B | True | True Ready | - | -"},
		"the catalog gains C":           {history{a, toB, b, {resolves("C"), asks("C")}}, "True@2 C | True@2 B | Unknown | False RollingOut | - | -"},
		"C is held":                     {history{a, toB, b, {resolves("C"), held}}, "True@2 C | True@2 B | True | True Ready | - | True@2"},
		"C is held, B is ruled out":     {history{a, toB, b, {edit, resolves("C"), held, notFinal}}, "True@3 C | True@2 B | True | False ApprovalRequired | - | True@3"},
		"the catalog is down":           {history{a, toB, b, {unresolved("Unknown", "CatalogUnavailable"), final}}, "Unknown@2 B | True@2 B | True | True Ready | - | -"},
		"B's pods fail later": {
			history{a, toB, b, {childReports("Healthy", "False", "Unhealthy"), childReports("Ready", "False", "Unhealthy")}},
			"True@2 B | True@2 B | False | False Unhealthy | - | -",
		},
		"the child is unreadable":    {history{a, {unreadable}}, "True@1 A | True@1 A | Unknown | Unknown APIError | - | -"},
		"held, and it is unreadable": {history{a, {resolves("B"), held}, {unreadable}}, "True@1 B | True@1 A | Unknown | Unknown APIError | - | True@1"},
		"the child was deleted":      {history{a, {noChild}}, "True@1 A | True@1 A | Unknown | False RollingOut | - | -"},
		"the child is another's":     {history{{resolves("A"), func(f *Facts) { f.Foreign = true }}}, "True@1 A | False@1 - | False | False BundleDeploymentTaken | True@1 | -"},
		"a write is forbidden":       {history{a, {edit, func(f *Facts) { f.WriteErr = fault.Blocked("PermissionDenied", "no") }}}, "True@2 A | True@1 A | True | False PermissionDenied | True@2 | -"},
		"a failure outlives a catalog": {
			history{a, {unresolved("Unknown", "CatalogUnavailable"), func(f *Facts) { f.Decision.Wait = v1alpha1.Obstacle{Reason: "ChannelNotFound", Stalled: true} }}},
			"Unknown@1 A | True@1 A | True | False ChannelNotFound | True@1 | -",
		},
		"its deletion waits":           {history{a, {func(f *Facts) { f.Blockers = []string{"other"} }}}, "True@1 A | True@1 A | True | False RequiredByDependents | - | -"},
		"uninstalling":                 {history{a, {uninstalling}}, "True@1 A | True@1 A | True | False Uninstalling | - | -"},
		"uninstalling, and unreadable": {history{a, {unreadable, uninstalling}, {}}, "True@1 A | True@1 A | Unknown | False Uninstalling | - | -"},
		"uninstalled":                  {history{a, {uninstalling}, {noChild}}, "True@1 A | False@1 - | False | False Uninstalling | - | -"},
	} {
		t.Run(name, func(t *testing.T) {
			op := &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Generation: 1}}
			op.Status.Conditions = []metav1.Condition{{Type: "Theirs"}}
			f := &Facts{Operator: op, Now: time.Unix(1, 0), Decision: &plan.Decision{}}
			for _, changes := range c.history {
				for _, change := range changes {
					change(f)
				}
				op.Status = Status(f)
			}
			assert.Equal(t, c.want, row(op.Status))
			assert.NotNil(t, meta.FindStatusCondition(op.Status.Conditions, "Theirs"))
			f.Now = f.Now.Add(time.Hour)
			assert.Equal(t, op.Status, Status(f), "the same facts give the same status")
		})
	}
}
