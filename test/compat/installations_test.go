package compat

import (
	"testing"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
)

// An installation is one package, in a state that the release can leave it in.
// Its versions are 1.0.0, which is installed first, 2.0.0 and 3.0.0.
type installation struct {
	pkg string
	// bundle changes each of the versions, and spec the Operator. Either may be nil.
	bundle func(*fixture.Bundle)
	spec   func(*v1alpha1.OperatorSpec)
	// upgrading is set if the release is then asked for 2.0.0.
	upgrading bool

	// row is the status that the release leaves, with reason on condition.
	row, condition, reason string

	// goOn is what must take it to the version ends under today's binary.
	goOn func(*testing.T, *cluster, *v1alpha1.Operator)
	ends string
}

const (
	settledRow = "True@1 1.0.0 | True@1 1.0.0 | True | - | Current"
	failedRow  = "True@2 2.0.0 | True@1 1.0.0 | False | True@2 | Failed"
	// provider is the package that the installation named dependent needs.
	provider = "provider"
)

var installations = []installation{
	{
		pkg: "settled",
		spec: func(spec *v1alpha1.OperatorSpec) {
			spec.Install.WatchNamespaces = []string{"default"}
			spec.Install.Workloads = &v1alpha1.Workloads{Env: []corev1.EnvVar{{Name: "LEVEL", Value: "debug"}}}
			spec.Install.Patches = []v1alpha1.Patch{{
				Target: v1alpha1.PatchTarget{Kind: "Deployment"},
				Patch:  "{spec: {template: {metadata: {labels: {team: a}}}}}",
			}}
		},
		row: settledRow, condition: v1alpha1.ConditionReady, reason: v1alpha1.ReasonReady,
		goOn: editing(func(spec *v1alpha1.OperatorSpec) { spec.Version = "2.0.0" }), ends: "2.0.0",
	},
	{
		pkg: "held",
		spec: func(spec *v1alpha1.OperatorSpec) {
			spec.Version = ""
			spec.Upgrade.Approval = v1alpha1.ApprovalManual
			spec.Upgrade.ApprovedVersion = "1.0.0"
		},
		row: "True@1 3.0.0 | True@1 1.0.0 | True | - | Current", condition: v1alpha1.ConditionUpgradeHeld, reason: v1alpha1.ReasonApprovalRequired,
		goOn: editing(func(spec *v1alpha1.OperatorSpec) { spec.Upgrade.ApprovedVersion = "3.0.0" }), ends: "3.0.0",
	},
	{
		pkg: "rolling", bundle: secondVersionIs(controlplane.StateStuck), upgrading: true,
		row: "True@2 2.0.0 | True@1 1.0.0 | False | - | InProgress", condition: v1alpha1.ConditionHealthy, reason: v1alpha1.ReasonUnhealthy,
		goOn: podsBecomeReady, ends: "2.0.0",
	},
	{
		pkg: "failed", bundle: secondVersionIs(controlplane.StateFailing), upgrading: true,
		row: failedRow, condition: v1alpha1.ConditionStalled, reason: v1alpha1.ReasonWorkloadFailed,
		goOn: podsBecomeReady, ends: "2.0.0",
	},
	{
		pkg: "rolled-back", bundle: secondVersionIs(controlplane.StateFailing), upgrading: true,
		spec: func(spec *v1alpha1.OperatorSpec) { spec.Upgrade.OnFailure = v1alpha1.FailureRollback },
		row:  failedRow, condition: v1alpha1.ConditionStalled, reason: v1alpha1.ReasonRolledBack,
		goOn: editing(func(spec *v1alpha1.OperatorSpec) { spec.Version = "3.0.0" }), ends: "3.0.0",
	},
	{
		pkg: "webhook", bundle: addWebhook,
		row: settledRow, condition: v1alpha1.ConditionReady, reason: v1alpha1.ReasonReady,
		goOn: editing(func(spec *v1alpha1.OperatorSpec) { spec.Version = "2.0.0" }), ends: "2.0.0",
	},
	{
		pkg: "own-namespace", bundle: firstVersionWatchesItsOwn,
		row: settledRow, condition: v1alpha1.ConditionReady, reason: v1alpha1.ReasonReady,
		goOn: editing(func(spec *v1alpha1.OperatorSpec) { spec.Version = "2.0.0" }), ends: "2.0.0",
	},
	{
		pkg: "own-namespace-lost", bundle: firstVersionWatchesItsOwn,
		row: settledRow, condition: v1alpha1.ConditionReady, reason: v1alpha1.ReasonReady,
		goOn: editing(func(spec *v1alpha1.OperatorSpec) { spec.Version = "2.0.0" }), ends: "2.0.0",
	},
	{
		pkg: "unmatched-patch",
		spec: func(spec *v1alpha1.OperatorSpec) {
			spec.Install.Patches = []v1alpha1.Patch{{Target: v1alpha1.PatchTarget{Kind: "Deployment", Name: "typo"}, Patch: "{spec: {replicas: 2}}"}}
		},
		row: settledRow, condition: v1alpha1.ConditionReady, reason: v1alpha1.ReasonReady,
		goOn: editing(func(spec *v1alpha1.OperatorSpec) {
			spec.Version = "2.0.0"
			spec.Install.Patches = nil
		}),
		ends: "2.0.0",
	},
	{
		pkg: "dependent", bundle: func(b *fixture.Bundle) { b.Requires = map[string]string{provider: ">=1.0.0"} },
		row: settledRow, condition: v1alpha1.ConditionReady, reason: v1alpha1.ReasonReady,
		goOn: editing(func(spec *v1alpha1.OperatorSpec) { spec.Version = "2.0.0" }), ends: "2.0.0",
	},
}

func (in installation) bundles() []fixture.Bundle {
	bundles := []fixture.Bundle{
		{Package: in.pkg, Version: "1.0.0"},
		{Package: in.pkg, Version: "2.0.0", Replaces: "1.0.0"},
		{Package: in.pkg, Version: "3.0.0", Replaces: "2.0.0", SkipRange: "<3.0.0"},
	}
	if in.bundle != nil {
		for i := range bundles {
			in.bundle(&bundles[i])
		}
	}
	return bundles
}

func secondVersionIs(state string) func(*fixture.Bundle) {
	return func(b *fixture.Bundle) {
		if b.Version == "2.0.0" {
			b.State = state
		}
	}
}

func firstVersionWatchesItsOwn(b *fixture.Bundle) {
	if b.Version == "1.0.0" {
		b.Edit = fixture.Supporting(operatorsv1alpha1.InstallModeTypeOwnNamespace)
	}
}

// addWebhook guards updates only, as nothing serves it.
func addWebhook(b *fixture.Bundle) {
	b.Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) {
		csv.Spec.WebhookDefinitions = []operatorsv1alpha1.WebhookDescription{{
			Type: operatorsv1alpha1.ValidatingAdmissionWebhook, GenerateName: "widgets." + b.Group(),
			DeploymentName: b.Package, ContainerPort: 9443,
			AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{b.Group()}, APIVersions: []string{"v1"}, Resources: []string{"widgets"}},
			}},
		}}
	}
}

func editing(change func(*v1alpha1.OperatorSpec)) func(*testing.T, *cluster, *v1alpha1.Operator) {
	return func(t *testing.T, c *cluster, op *v1alpha1.Operator) {
		t.Helper()
		c.Edit(t, op, func() { change(&op.Spec) })
	}
}

func podsBecomeReady(t *testing.T, c *cluster, op *v1alpha1.Operator) {
	t.Helper()
	d := workload(op.Name)
	c.Edit(t, d, func() { d.Annotations[controlplane.StateAnnotation] = controlplane.StateReady })
}
