package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
	"github.com/waybill-dev/waybill/test/poll"
)

// editDeployment has a bundle's Deployment changed.
func editDeployment(b *fixture.Bundle, edit func(*appsv1.DeploymentSpec)) {
	b.Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) {
		edit(&csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Spec)
	}
}

func patchAs(t *testing.T, manager string, obj client.Object, patch string) {
	t.Helper()
	require.NoError(t, env.Client.Patch(t.Context(), obj, client.RawPatch(types.JSONPatchType, []byte(patch)), client.FieldOwner(manager)))
}

func upgradeTo(t *testing.T, op *v1alpha1.Operator, version string) {
	t.Helper()
	setVersion(t, op, version)
	env.AwaitReady(t, op, version)
}

func repairsOf(ctx context.Context, op *v1alpha1.Operator) (messages []string, _ error) {
	var events corev1.EventList
	err := env.Client.List(ctx, &events, client.MatchingFields{"involvedObject.name": op.Name, "reason": v1alpha1.ReasonDriftRepaired})
	for _, event := range events.Items {
		messages = append(messages, event.Message)
	}
	return messages, err
}

// awaitRepairs waits until op's Events tell of these repairs, and no others.
func awaitRepairs(t *testing.T, op *v1alpha1.Operator, want ...string) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		got, err := repairsOf(ctx, op)
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("the repairs are %q", got)
		}
		return err
	})
}

func containerNames(d *appsv1.Deployment) (names []string) {
	for _, container := range d.Spec.Template.Spec.Containers {
		names = append(names, container.Name)
	}
	return names
}

func TestStrategyChangesWhoeverSetTheOldOne(t *testing.T) {
	t.Parallel()
	for pkg, edit := range map[string]string{
		"strategy-default": "[]",
		"strategy-edited":  `[{"op":"replace","path":"/spec/strategy/rollingUpdate/maxSurge","value":3},{"op":"add","path":"/spec/minReadySeconds","value":7}]`,
	} {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			bundles := chain(pkg, "1.0.0", "2.0.0")
			editDeployment(&bundles[1], func(spec *appsv1.DeploymentSpec) { spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType })
			op, before := install(t, bundles), workload(pkg)
			patchAs(t, "kubectl-edit", before, edit)

			upgradeTo(t, op, "2.0.0")
			after := awaitImage(t, pkg, "2.0.0")
			assert.Equal(t, appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}, after.Spec.Strategy)
			assert.Equal(t, before.Spec.MinReadySeconds, after.Spec.MinReadySeconds)
			assert.Equal(t, before.UID, after.UID)
			assert.Equal(t, before.Generation+1, after.Generation)
		})
	}
}

func TestChangedPortIsRepairedAndTold(t *testing.T) {
	t.Parallel()
	bundles := chain("renumbered", "1.0.0", "2.0.0")
	for i, b := range bundles {
		b.Extra["manifests/s.yaml"] = fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [{name: web, port: 80, targetPort: 800%d}]}}", i)
	}
	op, s := install(t, bundles), &corev1.Service{ObjectMeta: within("renumbered", "s")}
	ports := func() (ports []string) {
		for _, port := range s.Spec.Ports {
			ports = append(ports, fmt.Sprint(port.Name, " ", port.Port, " ", port.TargetPort.IntVal))
		}
		return slices.Sorted(slices.Values(ports))
	}
	const renumber = `[{"op":"replace","path":"/spec/ports/0/port","value":81}]`
	patchAs(t, "platform", s, `[{"op":"add","path":"/spec/ports/-","value":{"name":"extra","port":90}}]`)
	patchAs(t, "kubectl-edit", s, renumber)
	env.Await(t, s, func() bool { return slices.Equal(ports(), []string{"extra 90 90", "web 80 8000"}) })
	awaitRepairs(t, op, "Service renumbered-system/s was changed by kubectl-edit, and has been restored")

	// While paused, it is the upgrade that meets the change.
	env.Edit(t, op, func() { op.Spec.Paused = true })
	child := childOf(op)
	env.Await(t, child, func() bool { return child.Spec.Paused && child.Status.ObservedGeneration == child.Generation })
	env.Edit(t, s, func() {
		s.Spec.Ports[slices.IndexFunc(s.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == "web" })].Port = 81
	})
	env.Edit(t, op, func() { op.Spec.Paused, op.Spec.Version = false, "2.0.0" })
	env.AwaitReady(t, op, "2.0.0")
	require.True(t, env.Exists(t, s))
	assert.Equal(t, []string{"extra 90 90", "web 80 8001"}, ports())
}

func TestAdoptedDeploymentLosesWhatItsInstallerSet(t *testing.T) {
	t.Parallel()
	for pkg, installer := range map[string]string{"adopt-kubectl": "kubectl-client-side-apply", "adopt-untracked": ""} {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			d, labels := workload(pkg), map[string]string{"app": pkg}
			d.Spec = appsv1.DeploymentSpec{
				Selector: &metav1.LabelSelector{MatchLabels: labels}, Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
					Containers: []corev1.Container{{Name: "manager", Image: "old", Args: []string{"--old"}}, {Name: "sidecar", Image: "old"}},
				}},
			}
			env.Create(t, &corev1.Namespace{ObjectMeta: named(d.Namespace)})
			require.NoError(t, env.Client.Create(t.Context(), d, client.FieldOwner(installer)))
			want := []string{"manager"}
			if installer == "" {
				patchAs(t, "", d, `[{"op":"replace","path":"/metadata/managedFields","value":[{}]}]`)
			} else {
				patchAs(t, "mesh", d, `[{"op":"add","path":"/spec/template/spec/containers/-","value":{"name":"mesh","image":"mesh"}}]`)
				want = append(want, "mesh")
			}

			install(t, chain(pkg, "1.0.0"), func(spec *v1alpha1.OperatorSpec) { spec.Install.Adopt = true })
			after := awaitImage(t, pkg, "1.0.0")
			assert.Equal(t, want, containerNames(after))
			assert.Empty(t, after.Spec.Template.Spec.Containers[0].Args)
			assert.Equal(t, appsv1.RollingUpdateDeploymentStrategyType, after.Spec.Strategy.Type)
			assert.Equal(t, d.UID, after.UID)
		})
	}
}

func TestAddedContainerStaysAndIsNamed(t *testing.T) {
	t.Parallel()
	op, d := install(t, chain("meshed", "1.0.0", "2.0.0")), workload("meshed")
	patchAs(t, "mesh", d, `[{"op":"add","path":"/spec/template/spec/containers/-","value":{"name":"proxy","image":"proxy"}}]`)
	isNamed := func() bool {
		return contains(strings.Join(op.Status.Warnings, "\n"), "Deployment meshed-system/meshed", "proxy", "mesh added")
	}
	env.Await(t, op, isNamed)
	upgradeTo(t, op, "2.0.0")
	assert.True(t, isNamed())
	assert.Equal(t, []string{"manager", "proxy"}, containerNames(awaitImage(t, "meshed", "2.0.0")))

	patchAs(t, "mesh", d, `[{"op":"remove","path":"/spec/template/spec/containers/1"}]`)
	env.Await(t, op, func() bool { return len(op.Status.Warnings) == 0 })
}

func TestAdmissionAtCreationSurvivesAnUpgrade(t *testing.T) {
	t.Parallel()
	bundles := chain("admitted", "1.0.0", "2.0.0")
	op, d := install(t, bundles), workload("admitted")
	// What a mutating webhook adds has no manager.
	patchAs(t, "admission", d, `[{"op":"add","path":"/spec/template/spec/priorityClassName","value":"high"}]`)
	env.Edit(t, d, func() {
		d.ManagedFields = slices.DeleteFunc(d.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == "admission" })
	})
	upgradeTo(t, op, "2.0.0")
	assert.Equal(t, "high", awaitImage(t, "admitted", "2.0.0").Spec.Template.Spec.PriorityClassName)
}

func TestReplicasThatAnAutoscalerIsToSetStay(t *testing.T) {
	t.Parallel()
	bundles := chain("autoscaled", "1.0.0", "2.0.0", "3.0.0")
	editDeployment(&bundles[0], func(spec *appsv1.DeploymentSpec) { spec.Replicas = new(int32(3)) })
	for i := range bundles[1:] {
		editDeployment(&bundles[i+1], func(spec *appsv1.DeploymentSpec) { spec.Replicas = nil })
		bundles[i+1].Extra["manifests/hpa.yaml"] = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h},
  spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: autoscaled}}}`
	}
	op := install(t, bundles)
	upgradeTo(t, op, "3.0.0")
	assert.EqualValues(t, 3, *awaitImage(t, "autoscaled", "3.0.0").Spec.Replicas)
}

func TestIgnoredFieldIsLeftUntilItsRuleGoes(t *testing.T) {
	t.Parallel()
	bundles := chain("ignoring", "1.0.0", "2.0.0")
	for i := range bundles {
		editDeployment(&bundles[i], func(spec *appsv1.DeploymentSpec) {
			spec.Template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi")}
		})
	}
	op := install(t, bundles, func(spec *v1alpha1.OperatorSpec) {
		spec.Install.IgnoreDrift = []v1alpha1.IgnoredFields{
			{Target: v1alpha1.PatchTarget{Kind: "Deployment"}, Paths: []string{"/spec/template/spec/containers/0/resources"}},
			{Target: v1alpha1.PatchTarget{Kind: "Deployment", Name: "typo"}, Paths: []string{"/spec"}},
		}
	})
	assert.Equal(t, []string{"install.ignoreDrift: entry 1 has no effect, since the release has no Deployment named typo"}, op.Status.Warnings)
	d := workload("ignoring")
	limits := func() string {
		limits := d.Spec.Template.Spec.Containers[0].Resources.Limits
		return fmt.Sprint(limits.Cpu(), " ", limits.Memory())
	}
	patchAs(t, "sizer", d, `[{"op":"replace","path":"/spec/template/spec/containers/0/resources/limits","value":{"memory":"2Gi"}},
		{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"theirs"}]`)
	d = awaitImage(t, "ignoring", "1.0.0")
	assert.Equal(t, "0 2Gi", limits())
	upgradeTo(t, op, "2.0.0")
	d = awaitImage(t, "ignoring", "2.0.0")
	assert.Equal(t, "0 2Gi", limits())

	env.Edit(t, op, func() { op.Spec.Install.IgnoreDrift = nil })
	env.Await(t, d, func() bool { return limits() == "1 1Gi" })
	env.AwaitReady(t, op, "2.0.0")
}

// enforce keeps making a change to obj for as long as the test runs, as a platform's controller does.
func enforce(t *testing.T, obj client.Object, change func() (changed bool)) {
	ended := make(chan struct{})
	t.Cleanup(func() { <-ended })
	go func() {
		defer close(ended)
		_ = poll.Until(t.Context(), time.Hour, func(ctx context.Context) error {
			if env.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj) == nil && change() {
				_ = env.Client.Update(ctx, obj, client.FieldOwner("platform")) // It comes round again.
			}
			return errors.New("it never ends")
		})
	}()
}

func TestNothingIsWrittenAtRestBesideEnforcers(t *testing.T) {
	const pkg = "enforced"
	var writes atomic.Int64
	env.Restart(t, harness.Controller{Transport: func(next http.RoundTripper) http.RoundTripper {
		return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method != http.MethodGet && r.URL.Query().Get("fieldManager") == v1alpha1.FieldManagerPrefix+pkg {
				writes.Add(1)
			}
			return next.RoundTrip(r)
		})
	}}, nil)
	bundles := chain(pkg, "1.0.0", "2.0.0")
	for _, b := range bundles {
		b.Extra["manifests/account.yaml"] = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}, imagePullSecrets: [{name: v" + b.Version + "}], secrets: [{name: ours}]}"
		b.Extra["manifests/probe.yaml"] = configMapFile("probe", "ours")
		b.Extra["manifests/webhook.yaml"] = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: enforced},
  webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1"},
    namespaceSelector: {matchExpressions: [{key: v` + b.Version + `, operator: Exists}]}}]}`
	}
	op := install(t, bundles)

	theirSecret, theirRequirement := corev1.LocalObjectReference{Name: "theirs"}, metav1.LabelSelectorRequirement{Key: "theirs", Operator: metav1.LabelSelectorOpDoesNotExist}
	account, webhooks, d := &corev1.ServiceAccount{ObjectMeta: within(pkg, "a")}, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: named(pkg)}, workload(pkg)
	enforcedAccount, enforcedWebhooks, enforcedDeployment := account.DeepCopy(), webhooks.DeepCopy(), d.DeepCopy()
	var enforcements, rounds atomic.Int64
	due := func(is bool) bool {
		rounds.Add(1)
		if is {
			enforcements.Add(1)
		}
		return is
	}
	enforce(t, enforcedAccount, func() bool {
		lacks := !slices.Contains(enforcedAccount.ImagePullSecrets, theirSecret)
		enforcedAccount.ImagePullSecrets = append(enforcedAccount.ImagePullSecrets, theirSecret)
		enforcedAccount.Secrets = append(enforcedAccount.Secrets, corev1.ObjectReference{Name: "theirs"})
		return due(lacks)
	})
	enforce(t, enforcedWebhooks, func() bool {
		selector := enforcedWebhooks.Webhooks[0].NamespaceSelector
		lacks := !slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return r.Key == "theirs" })
		selector.MatchExpressions = append(selector.MatchExpressions, theirRequirement)
		return due(lacks)
	})
	enforce(t, enforcedDeployment, func() bool {
		differs := *enforcedDeployment.Spec.Replicas != 2
		enforcedDeployment.Spec.Replicas = new(int32(2))
		return due(differs)
	})
	env.Await(t, account, func() bool { return len(account.ImagePullSecrets) == 2 })
	env.Await(t, webhooks, func() bool { return len(webhooks.Webhooks[0].NamespaceSelector.MatchExpressions) == 2 })
	env.Await(t, d, func() bool { return *d.Spec.Replicas == 2 })
	enforced := enforcements.Load()

	upgradeTo(t, op, "2.0.0")
	require.True(t, env.Exists(t, account) && env.Exists(t, webhooks) && env.Exists(t, d))
	assert.ElementsMatch(t, []corev1.LocalObjectReference{theirSecret, {Name: "v2.0.0"}}, account.ImagePullSecrets)
	assert.Len(t, account.Secrets, 2)
	assert.ElementsMatch(t, []metav1.LabelSelectorRequirement{theirRequirement, {Key: "v2.0.0", Operator: metav1.LabelSelectorOpExists}}, webhooks.Webhooks[0].NamespaceSelector.MatchExpressions)
	assert.EqualValues(t, 2, *d.Spec.Replicas)

	// A repair shows that a reconcile has looked at everything, after the enforcers have too.
	before, probe, round := writes.Load(), &corev1.ConfigMap{ObjectMeta: within(pkg, "probe")}, rounds.Load()
	env.Await(t, probe, func() bool { return rounds.Load() > round+9 })
	env.Delete(t, probe)
	awaitRepairs(t, op, "ConfigMap enforced-system/probe was deleted, and has been created again")
	assert.Equal(t, before+1, writes.Load())
	assert.Equal(t, enforced, enforcements.Load(), "an enforcer had to make its change again")
}
