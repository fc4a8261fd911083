package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

// guarded is a chain whose webhook covers writes of ConfigMaps, and deletions of Widgets. Nothing
// ever answers for it. Each version has other content in the ConfigMap "settings".
func guarded(pkg string, versions ...string) []fixture.Bundle {
	bundles := chain(pkg, versions...)
	for i, b := range bundles {
		b.Extra["manifests/settings.yaml"] = configMapFile("settings", "v"+b.Version)
		bundles[i].Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) {
			hook := b.WidgetWebhook(registrationv1.Delete)
			hook.Rules = append(hook.Rules, registrationv1.RuleWithOperations{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			})
			csv.Spec.WebhookDefinitions = append(csv.Spec.WebhookDefinitions, hook)
		}
	}
	return bundles
}

// atHome keeps a webhook from the namespaces of other tests.
func atHome(spec *v1alpha1.OperatorSpec) {
	spec.Install.WatchNamespaces = []string{spec.PackageName + "-system"}
}

// awaitGuard returns once the API server calls a webhook that does not answer for ConfigMaps in a package's namespace.
func awaitGuard(t *testing.T, pkg, webhook string) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		err := env.Client.Create(ctx, &corev1.ConfigMap{ObjectMeta: within(pkg, "probe")}, client.DryRunAll)
		if err == nil || !contains(err.Error(), "failed calling webhook", webhook) {
			return fmt.Errorf("the webhook is not in force: %w", err)
		}
		return nil
	})
}

func awaitPolicy(t *testing.T, pkg string, policy registrationv1.FailurePolicyType) {
	t.Helper()
	harness.Eventually(t, func(context.Context) error {
		found := admissionOf(t, pkg)
		if len(found) != 1 || *found[0].Webhooks[0].FailurePolicy != policy ||
			(found[0].Annotations[v1alpha1.LiftedAnnotation] != "") != (policy == registrationv1.Ignore) {
			return fmt.Errorf("the configurations are %+v", found)
		}
		return nil
	})
}

func awaitEventOn(t *testing.T, op *v1alpha1.Operator, reason string, parts ...string) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		var events corev1.EventList
		if err := env.Client.List(ctx, &events, client.MatchingFields{"involvedObject.name": op.Name, "reason": reason}); err != nil {
			return err
		}
		if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return contains(e.Message, parts...) }) {
			return fmt.Errorf("no Event %s has %q: %+v", reason, parts, events.Items)
		}
		return nil
	})
}

func awaitSettings(t *testing.T, pkg, version string) *corev1.ConfigMap {
	t.Helper()
	settings := &corev1.ConfigMap{ObjectMeta: within(pkg, "settings")}
	env.Await(t, settings, func() bool { return settings.Data["key"] == "v"+version })
	return settings
}

func TestDeadWebhookIsLiftedForARepairAndAPurge(t *testing.T) {
	t.Parallel()
	const pkg = "lift-repair"
	op := install(t, guarded(pkg, "1.0.0"), atHome, purging)
	awaitGuard(t, pkg, pkg)
	require.NoError(t, env.Client.Delete(t.Context(), awaitSettings(t, pkg, "1.0.0")))
	assert.Contains(t, env.AwaitReason(t, op, "Drifted", v1alpha1.ReasonAPIError), "failed calling webhook")
	assert.Equal(t, registrationv1.Fail, *admissionOf(t, pkg)[0].Webhooks[0].FailurePolicy, "it has a ready pod")

	report(t, pkg, controlplane.StateStuck)
	awaitSettings(t, pkg, "1.0.0")
	awaitEventOn(t, op, v1alpha1.ReasonWebhookLifted, "widgets."+pkg)
	awaitEventOn(t, op, v1alpha1.ReasonWebhookRestored, "widgets."+pkg)
	awaitPolicy(t, pkg, registrationv1.Fail)
	awaitGuard(t, pkg, pkg)

	env.Create(t, localWidget(pkg, "w"))
	env.Delete(t, op)
	assert.False(t, env.Exists(t, widgetCRD(pkg)))
}

func TestDeadWebhookIsLiftedForAnUpgradeAndRestoredAfterARestart(t *testing.T) {
	const pkg = "lift-upgrade"
	op := install(t, guarded(pkg, "1.0.0", "2.0.0"), atHome)
	awaitGuard(t, pkg, pkg)
	report(t, pkg, controlplane.StateStuck)
	setVersion(t, op, "2.0.0")
	awaitImage(t, pkg, "2.0.0")
	awaitSettings(t, pkg, "2.0.0")
	awaitPolicy(t, pkg, registrationv1.Ignore)
	env.Await(t, op, func() bool { return contains(strings.Join(op.Status.Warnings, "\n"), "a webhook is lifted") })

	env.Restart(t, harness.Controller{}, func() { report(t, pkg, "") })
	env.AwaitReady(t, op, "2.0.0")
	awaitPolicy(t, pkg, registrationv1.Fail)
	env.Await(t, op, func() bool { return !contains(strings.Join(op.Status.Warnings, "\n"), "lifted") })
}

func TestDeadWebhookIsLiftedForANewBundleDeployment(t *testing.T) {
	t.Parallel()
	const pkg = "lift-anew"
	op := install(t, guarded(pkg, "1.0.0"), atHome)
	awaitGuard(t, pkg, pkg)
	bd := &v1alpha1.BundleDeployment{ObjectMeta: named(pkg)}
	env.Edit(t, op, func() { op.Spec.Paused = true })
	env.Await(t, bd, func() bool { return bd.Spec.Paused && bd.Status.ObservedGeneration == bd.Generation })
	require.NoError(t, env.Client.Delete(t.Context(), awaitSettings(t, pkg, "1.0.0")))
	report(t, pkg, controlplane.StateStuck)
	first := bd.UID
	require.NoError(t, env.Client.Delete(t.Context(), bd))
	harness.Eventually(t, func(ctx context.Context) error {
		if err := env.Client.Get(ctx, client.ObjectKeyFromObject(bd), bd); err != nil || bd.UID != first {
			return client.IgnoreNotFound(err)
		}
		return errors.New("it has not gone yet")
	})

	env.Edit(t, op, func() { op.Spec.Paused = false })
	awaitSettings(t, pkg, "1.0.0")
	report(t, pkg, "")
	env.AwaitReady(t, op, "1.0.0")
	awaitPolicy(t, pkg, registrationv1.Fail)
}

func TestDeadWebhookIsLiftedForARollback(t *testing.T) {
	t.Parallel()
	const pkg = "lift-rollback"
	bundles := guarded(pkg, "1.0.0", "2.0.0")
	op := install(t, bundles, atHome)
	awaitGuard(t, pkg, pkg)
	report(t, pkg, controlplane.StateFailing)
	setVersion(t, op, "2.0.0")
	awaitImage(t, pkg, "2.0.0")
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonWorkloadFailed)
	awaitPolicy(t, pkg, registrationv1.Fail)
	awaitGuard(t, pkg, pkg)

	env.Edit(t, op, func() {
		op.Spec.Upgrade.OnFailure, op.Spec.Install.Timeout = v1alpha1.FailureRollback, &metav1.Duration{Duration: time.Second}
	})
	awaitSettings(t, pkg, "1.0.0")
	report(t, pkg, "")
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonRolledBack)
	awaitPolicy(t, pkg, registrationv1.Fail)
}

func TestWebhookThatBlocksItsOwnPodsIsLifted(t *testing.T) {
	t.Parallel()
	const pkg = "lift-pods"
	install(t, guarded(pkg, "1.0.0"), atHome)
	report(t, pkg, controlplane.StateManual)
	d := workload(pkg)
	env.EditStatus(t, d, func() {
		d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Conditions: []appsv1.DeploymentCondition{{
			Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Reason: "FailedCreate",
			Message: `Internal error occurred: failed calling webhook "widgets.` + pkg + `.example.com": no endpoints available`,
		}}}
	})
	awaitPolicy(t, pkg, registrationv1.Ignore)
	report(t, pkg, "")
	awaitPolicy(t, pkg, registrationv1.Fail)
}

func TestAnothersDeadWebhookIsNotLifted(t *testing.T) {
	t.Parallel()
	const pkg = "lift-foreign"
	bundles := chain(pkg, "1.0.0")
	bundles[0].Extra["manifests/settings.yaml"], bundles[0].Edit = configMapFile("settings", "v1.0.0"), withAdmission
	op := install(t, bundles)
	theirs := parse(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: lift-theirs}, webhooks: [{
  name: theirs.example.org, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: none}},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: lift-foreign-system}},
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]}]}`)
	env.Create(t, theirs)
	version := theirs.GetResourceVersion()
	awaitGuard(t, pkg, "theirs")
	report(t, pkg, controlplane.StateStuck)
	env.AwaitReason(t, op, "Healthy", v1alpha1.ReasonUnhealthy)
	require.NoError(t, env.Client.Delete(t.Context(), awaitSettings(t, pkg, "1.0.0")))

	assert.Contains(t, env.AwaitReason(t, op, "Drifted", v1alpha1.ReasonAPIError), "theirs.example.org")
	require.True(t, env.Exists(t, theirs))
	assert.Equal(t, version, theirs.GetResourceVersion())
	assert.Equal(t, registrationv1.Fail, *admissionOf(t, pkg)[0].Webhooks[0].FailurePolicy)
}

func TestPurgeGetsPastADeadConverterAndFinalizers(t *testing.T) {
	t.Parallel()
	const pkg = "purge-dead"
	next := converting(pkg)[0]
	next.Version, next.Replaces = "2.0.0", "1.0.0"
	next.Extra[fixture.CRDPath] = crdFile(pkg, "v1: "+sized, "v2*: {length: {type: integer}}")
	op := install(t, append(chain(pkg, "1.0.0"), next), purging)
	w := widget(pkg, "v1", "w", map[string]any{"size": int64(3)})
	w.SetFinalizers([]string{pkg + ".example.com/cleanup", "backup.example.org/hold"})
	env.Create(t, w)
	report(t, pkg, controlplane.StateFailing)
	env.Edit(t, op, func() { op.Spec.Version, op.Spec.Install.Timeout = "2.0.0", &metav1.Duration{Duration: time.Second} })
	awaitImage(t, pkg, "2.0.0")
	account := &corev1.ServiceAccount{ObjectMeta: within(pkg, pkg)}
	env.Edit(t, account, func() { account.Finalizers = []string{pkg + ".example.com/in-use"} })

	require.NoError(t, env.Client.Delete(t.Context(), op))
	w = widget(pkg, "v1", "w", nil)
	env.Await(t, w, func() bool { return slices.Equal(w.GetFinalizers(), []string{"backup.example.org/hold"}) })
	awaitEventOn(t, op, v1alpha1.ReasonFinalizersRemoved, "default/w")
	assert.Equal(t, map[string]any{"size": int64(3)}, w.Object["spec"], "whoever holds it can still read it")

	env.Edit(t, w, func() { w.SetFinalizers(nil) })
	env.Gone(t, op)
	assert.False(t, env.Exists(t, widgetCRD(pkg)) || env.Exists(t, account))
}

// It is serial, because no namespace can be deleted while its APIService does not answer.
func TestOperatorDoesNotBlockTheDeletionOfItsNamespace(t *testing.T) {
	if err := env.StartControllerManager(t.Context()); errors.Is(err, controlplane.ErrNoControllerManager) {
		t.Skip(err)
	} else {
		require.NoError(t, err)
	}
	const pkg = "evicted"
	b := guarded(pkg, "1.0.0")[0]
	withWebhook := b.Edit
	b.Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) {
		withWebhook(csv)
		csv.Spec.APIServiceDefinitions.Owned = []operatorsv1alpha1.APIServiceDescription{
			{Group: "api.evicted.example.com", Version: "v1", Kind: "Gadget", Name: "gadgets", DeploymentName: pkg},
		}
	}
	env.Catalog(t, pkg, b)
	op := harness.NewOperator(pkg, "")
	atHome(&op.Spec)
	env.Create(t, op)
	apiService := parse(t, "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.api.evicted.example.com}}")
	env.Await(t, apiService, func() bool { return true })
	awaitGuard(t, pkg, pkg)
	doomed, elsewhere := localWidget(pkg, "w"), widget(pkg, "v1", "w", nil)
	finalizers := []string{pkg + ".example.com/cleanup"}
	for _, w := range []client.Object{doomed, elsewhere} {
		w.SetFinalizers(finalizers)
		env.Create(t, w)
	}
	require.NoError(t, env.Client.Delete(t.Context(), elsewhere))
	first := apiService.GetUID()

	env.Delete(t, &corev1.Namespace{ObjectMeta: named(pkg + "-system")})
	awaitEventOn(t, op, v1alpha1.ReasonAPIServiceWithdrawn, apiService.GetName())
	env.Await(t, apiService, func() bool { return apiService.GetUID() != first })
	awaitSettings(t, pkg, "1.0.0")
	awaitPolicy(t, pkg, registrationv1.Fail)
	assert.False(t, env.Exists(t, doomed))
	assert.True(t, env.Exists(t, elsewhere), "the operator can finalize this one")

	t.Log("Another namespace waits for it only until install.timeout")
	report(t, pkg, controlplane.StateStuck)
	env.Edit(t, op, func() { op.Spec.Install.Timeout = &metav1.Duration{Duration: time.Second} })
	bystander := &corev1.Namespace{ObjectMeta: named("evicted-bystander")}
	tenants := widget(pkg, "v1", "w", nil)
	tenants.SetNamespace(bystander.Name)
	tenants.SetFinalizers(finalizers)
	env.Create(t, bystander, tenants)
	env.Delete(t, bystander)
	awaitEventOn(t, op, v1alpha1.ReasonFinalizersRemoved, "evicted-bystander/w")
	assert.True(t, env.Exists(t, elsewhere), "no namespace waits for this one")
	env.Delete(t, op)
}
