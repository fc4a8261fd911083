package integration

import (
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/harness"
)

func TestFirstInstallRows(t *testing.T) {
	t.Parallel()
	op := harness.NewOperator("first", "")
	op.Spec.Channel = "Stable"
	env.Create(t, op)
	env.AwaitRow(t, op, "Unknown@1 - | False@1 - | False | - | InProgress")

	env.Catalog(t, "first", chain("other", "1.0.0")...)
	env.AwaitRow(t, op, "False@1 - | False@1 - | False | True@1 | Failed")
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonPackageNotFound)

	bundles := chain("first", "1.0.0")
	env.Publish(t, "first", bundles...)
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonChannelNotFound)

	bundles[0].Channels, bundles[0].State = []string{"Stable"}, controlplane.StateStuck
	published := env.Publish(t, "first", bundles...)
	awaitImage(t, "first", "1.0.0")
	env.AwaitRow(t, op, "True@1 1.0.0 | False@1 - | False | - | InProgress")

	report(t, "first", controlplane.StateReady)
	env.AwaitRow(t, op, "True@1 1.0.0 | True@1 1.0.0 | True | - | Current")
	image := published.Bundles[0].Image
	assert.Equal(t, image, op.Status.ResolvedBundleSource)
	assert.Equal(t, image, op.Status.InstalledBundleSource)
	assert.True(t, strings.HasSuffix(image, "@"+op.Status.InstalledDigest))
	assert.Equal(t, "first", op.Status.ResolvedCatalog)
	assert.Empty(t, op.Status.UpgradePath)
}

func TestVersionInNoCatalogKeepsWhatIsInstalled(t *testing.T) {
	t.Parallel()
	op := install(t, chain("missing", "1.0.0"))
	setVersion(t, op, "9.9.9")
	env.AwaitRow(t, op, "False@2 - | True@1 1.0.0 | False | True@2 | Failed")
	assert.Contains(t, message(op, "Resolved"), "1.0.0")

	setVersion(t, op, "1.0.0")
	env.AwaitRow(t, op, "True@3 1.0.0 | True@3 1.0.0 | True | - | Current")
}

func TestSettingsAreARollout(t *testing.T) {
	t.Parallel()
	op := install(t, chain("settings", "1.0.0"))
	report(t, "settings", controlplane.StateManual)
	env.Edit(t, op, func() {
		op.Spec.Install.Workloads = &v1alpha1.Workloads{Env: []corev1.EnvVar{{Name: "MODE", Value: "loud"}}}
	})
	d := workload("settings")
	env.Await(t, d, func() bool {
		return strings.Contains(d.Spec.Template.Spec.Containers[0].String(), "loud")
	})
	env.AwaitRow(t, op, "True@2 1.0.0 | True@1 1.0.0 | False | - | InProgress")

	report(t, "settings", "")
	env.AwaitRow(t, op, "True@2 1.0.0 | True@2 1.0.0 | True | - | Current")
}

func TestEditedVersionIsInstalledHopByHop(t *testing.T) {
	t.Parallel()
	bundles := chain("hops", "1.0.0", "2.0.0", "3.0.0")
	bundles[1].State, bundles[2].State = controlplane.StateStuck, controlplane.StateStuck
	op := install(t, bundles)

	setVersion(t, op, "3.0.0")
	awaitImage(t, "hops", "2.0.0")
	env.AwaitRow(t, op, "True@2 3.0.0 | True@1 1.0.0 | False | - | InProgress")
	assert.Equal(t, []string{"2.0.0", "3.0.0"}, op.Status.UpgradePath)

	finishRollout(t, "hops")
	awaitImage(t, "hops", "3.0.0")
	env.AwaitRow(t, op, "True@2 3.0.0 | True@1 2.0.0 | False | - | InProgress")
	assert.Equal(t, []string{"3.0.0"}, op.Status.UpgradePath)

	report(t, "hops", controlplane.StateReady)
	env.AwaitRow(t, op, "True@2 3.0.0 | True@2 3.0.0 | True | - | Current")
}

// finishRollout reports the Deployment's current generation as available, and no later one.
func finishRollout(t *testing.T, pkg string) {
	t.Helper()
	report(t, pkg, controlplane.StateManual)
	d := workload(pkg)
	env.EditStatus(t, d, func() {
		s := &d.Status
		s.ObservedGeneration, s.Replicas, s.UpdatedReplicas, s.ReadyReplicas, s.AvailableReplicas = d.Generation, 1, 1, 1, 1
		for i := range s.Conditions {
			s.Conditions[i].Status = corev1.ConditionTrue
			if s.Conditions[i].Type == "Progressing" {
				s.Conditions[i].Reason = "NewReplicaSetAvailable"
			}
		}
	})
}

func TestKubectlWaitReallyWaits(t *testing.T) {
	t.Parallel()
	bundles := chain("waits", "1.0.0", "2.0.0")
	bundles[1].State = controlplane.StateStuck
	op := install(t, bundles)
	kubectlWait := func(timeout string) error {
		return exec.CommandContext(t.Context(), env.Kubectl, "--kubeconfig", env.Kubeconfig, "--cache-dir", t.TempDir(),
			"wait", "operator/waits", "--for=condition=Installed", "--timeout="+timeout).Run()
	}
	require.NoError(t, kubectlWait("0"))

	setVersion(t, op, "2.0.0")
	returned := make(chan error, 1)
	go func() { returned <- kubectlWait("2m") }()
	awaitImage(t, "waits", "2.0.0")
	env.AwaitRow(t, op, "True@2 2.0.0 | True@1 1.0.0 | False | - | InProgress")
	require.Error(t, kubectlWait("0"), "the old bundle must not count for the new generation")
	require.Empty(t, returned)

	report(t, "waits", controlplane.StateReady)
	require.NoError(t, <-returned)
	require.True(t, env.Exists(t, op))
	assert.Equal(t, "2.0.0", op.Status.InstalledVersion)
}

func TestCatalogGainsAVersion(t *testing.T) {
	t.Parallel()
	bundles := chain("gains", "1.0.0", "2.0.0")
	bundles[1].State = controlplane.StateStuck
	op := install(t, bundles[:1], func(spec *v1alpha1.OperatorSpec) { spec.Version = "" })

	env.Publish(t, "gains", bundles...)
	awaitImage(t, "gains", "2.0.0")
	env.AwaitRow(t, op, "True@1 2.0.0 | True@1 1.0.0 | False | - | InProgress")
	report(t, "gains", controlplane.StateReady)
	env.AwaitRow(t, op, "True@1 2.0.0 | True@1 2.0.0 | True | - | Current")
}

func TestPodsFailLater(t *testing.T) {
	t.Parallel()
	op := install(t, chain("afterwards", "1.0.0"))
	report(t, "afterwards", controlplane.StateFailing)
	env.AwaitReason(t, op, "Healthy", v1alpha1.ReasonUnhealthy)
	env.AwaitRow(t, op, "True@1 1.0.0 | True@1 1.0.0 | False | - | InProgress")
	assert.Contains(t, message(op, "Ready"), "Deployment afterwards-system/afterwards")

	report(t, "afterwards", "")
	env.AwaitRow(t, op, "True@1 1.0.0 | True@1 1.0.0 | True | - | Current")
}

func TestInvalidSpecStillGetsStatus(t *testing.T) {
	t.Parallel()
	op := harness.NewOperator("invalid", "")
	op.Spec.Upgrade.Windows = []v1alpha1.Window{{Schedule: "every night", Duration: metav1.Duration{Duration: 1e12}}}
	env.Create(t, op)
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonInvalidSpec), "spec.upgrade.windows")
	env.AwaitRow(t, op, "False@1 - | False@1 - | False | True@1 | Failed")
}

func TestAnotherWritersConditionSurvives(t *testing.T) {
	t.Parallel()
	op := install(t, chain("audited", "1.0.0", "2.0.0"))
	env.EditStatus(t, op, func() {
		meta.SetStatusCondition(&op.Status.Conditions, metav1.Condition{Type: "Audited", Status: metav1.ConditionTrue, Reason: "Passed", Message: "by hand"})
	})
	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")
	assert.Equal(t, "by hand", message(op, "Audited"))
}

func TestCreatedWhileTheControllerIsDown(t *testing.T) {
	env.Catalog(t, "unseen", chain("unseen", "1.0.0")...)
	op := harness.NewOperator("unseen", "")
	env.Restart(t, harness.Controller{}, func() {
		env.Create(t, op)
		assert.Equal(t, "- - | - - | - | - | InProgress", harness.Row(op))
	})
	env.AwaitReady(t, op, "1.0.0")
}

func TestBundleMissingFromTheRegistry(t *testing.T) {
	op := install(t, chain("unpulled", "1.0.0", "2.0.0"))
	undo := env.InterceptRegistry(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, "/manifests/sha256:") {
				http.NotFound(w, r)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	})
	setVersion(t, op, "2.0.0")
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonSourceNotFound), "unpulled")
	env.AwaitRow(t, op, "True@2 2.0.0 | True@1 1.0.0 | False | True@2 | Failed")
	assert.Equal(t, []string{"1.0.0"}, env.InstalledVersions(t, op))

	undo()
	env.AwaitRow(t, op, "True@2 2.0.0 | True@2 2.0.0 | True | - | Current")
}

// refusing is a controller whose requests fail with 503 while refuse says so.
func refusing(refuse func(*http.Request) bool) harness.Controller {
	return harness.Controller{Transport: func(next http.RoundTripper) http.RoundTripper {
		return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if refuse(r) {
				return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody, Request: r}, nil
			}
			return next.RoundTrip(r)
		})
	}}
}

func TestStaleBundleDeploymentIsNotBelieved(t *testing.T) {
	var frozen atomic.Bool
	env.Restart(t, refusing(func(r *http.Request) bool {
		return frozen.Load() && strings.HasSuffix(r.URL.Path, "/bundledeployments/stale/status")
	}), nil)
	op := install(t, chain("stale", "1.0.0"))

	// The edit changes no hash, so only the generation tells that the child has not seen it.
	frozen.Store(true)
	env.Edit(t, op, func() { op.Spec.Upgrade.OnFailure = v1alpha1.FailureRollback })
	env.AwaitRow(t, op, "True@2 1.0.0 | True@1 1.0.0 | False | - | InProgress")
	child := childOf(op)
	require.True(t, env.Exists(t, child))
	require.True(t, meta.IsStatusConditionTrue(child.Status.Conditions, "Ready"))
	require.Equal(t, child.Generation-1, child.Status.ObservedGeneration)
	assert.Equal(t, metav1.ConditionUnknown, harness.Condition(op.Status.Conditions, "Healthy").Status)

	frozen.Store(false)
	env.AwaitRow(t, op, "True@2 1.0.0 | True@2 1.0.0 | True | - | Current")
}

func TestBundleDeploymentCannotBeRead(t *testing.T) {
	var blind atomic.Bool
	env.Restart(t, refusing(func(r *http.Request) bool {
		return blind.Load() && r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/bundledeployments")
	}), nil)
	op := install(t, chain("blind", "1.0.0"))

	blind.Store(true)
	require.NoError(t, env.RestartAPIServer(t.Context())) // This ends the watch that was open.
	env.AwaitRow(t, op, "True@1 1.0.0 | True@1 1.0.0 | Unknown | - | InProgress")
	blind.Store(false)
	env.AwaitRow(t, op, "True@1 1.0.0 | True@1 1.0.0 | True | - | Current")
}
