package integration

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

func webhook(csv *operatorsv1alpha1.ClusterServiceVersion, kind operatorsv1alpha1.WebhookAdmissionType, path string) operatorsv1alpha1.WebhookDescription {
	pkg := csv.Spec.DisplayName
	return operatorsv1alpha1.WebhookDescription{
		Type: kind, GenerateName: path + "." + pkg + ".example.com", DeploymentName: pkg, ContainerPort: 443, WebhookPath: new("/" + path),
		AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
	}
}

func withAdmission(csv *operatorsv1alpha1.ClusterServiceVersion) {
	hook := webhook(csv, operatorsv1alpha1.ValidatingAdmissionWebhook, "validate")
	hook.Rules = []registrationv1.RuleWithOperations{{
		Operations: []registrationv1.OperationType{registrationv1.Create},
		Rule:       registrationv1.Rule{APIGroups: []string{csv.Spec.DisplayName + ".example.com"}, APIVersions: []string{"v1"}, Resources: []string{"widgets"}},
	}}
	csv.Spec.WebhookDefinitions = append(csv.Spec.WebhookDefinitions, hook)
}

// converting is a bundle with both webhooks. Its Widget stores spec.size in v1, and calls it spec.length in v2.
func converting(pkg string) []fixture.Bundle {
	bundles := chain(pkg, "1.0.0")
	bundles[0].Extra[fixture.CRDPath] = crdFile(pkg, "v1*: "+sized, "v2: {length: {type: integer}}")
	bundles[0].Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) {
		withAdmission(csv)
		hook := webhook(csv, operatorsv1alpha1.ConversionWebhook, "convert")
		hook.ConversionCRDs = []string{"widgets." + pkg + ".example.com"}
		csv.Spec.WebhookDefinitions = append(csv.Spec.WebhookDefinitions, hook)
	}
	return bundles
}

// operatorPod serves a package's webhooks with the certificate that it read at its last start.
type operatorPod struct {
	secret      *corev1.Secret
	certificate atomic.Pointer[tls.Certificate]
}

func startOperatorPod(t *testing.T, pkg string) *operatorPod {
	t.Helper()
	var secrets corev1.SecretList
	var services corev1.ServiceList
	require.NoError(t, errors.Join(
		env.Client.List(t.Context(), &secrets, client.InNamespace(pkg+"-system")),
		env.Client.List(t.Context(), &services, client.InNamespace(pkg+"-system")),
	))
	require.Len(t, secrets.Items, 1)
	pod := &operatorPod{secret: &secrets.Items[0]}
	pod.restart(t)

	mux := http.NewServeMux()
	mux.HandleFunc("/validate", validate)
	mux.HandleFunc("/convert", convert)
	server := httptest.NewUnstartedServer(mux)
	server.Config.SetKeepAlivesEnabled(false) // Every call checks the certificate anew.
	server.TLS = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pod.certificate.Load(), nil }}
	server.StartTLS()
	t.Cleanup(server.Close)
	t.Cleanup(env.Route(pkg+"-system", services.Items[0].Name, server.Listener.Addr().String()))
	return pod
}

func (p *operatorPod) restart(t *testing.T) {
	t.Helper()
	require.True(t, env.Exists(t, p.secret))
	certificate, err := tls.X509KeyPair(p.secret.Data["tls.crt"], p.secret.Data["tls.key"])
	require.NoError(t, err)
	p.certificate.Store(&certificate)
}

func validate(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	_ = json.NewDecoder(r.Body).Decode(&review)
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: review.Request.Name != "bad", Result: &metav1.Status{Message: "the operator says no"}}
	_ = json.NewEncoder(w).Encode(review)
}

func convert(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	_ = json.NewDecoder(r.Body).Decode(&review)
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		var obj map[string]any
		_ = json.Unmarshal(raw.Raw, &obj)
		from, to := "size", "length"
		obj["apiVersion"] = review.Request.DesiredAPIVersion
		if strings.HasSuffix(review.Request.DesiredAPIVersion, "/v1") {
			from, to = to, from
		}
		if spec, ok := obj["spec"].(map[string]any); ok {
			obj["spec"] = map[string]any{to: spec[from]}
		}
		raw.Raw, _ = json.Marshal(obj)
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, raw)
	}
	_ = json.NewEncoder(w).Encode(review)
}

// callWebhooks makes the API server call both. The Widget "w" must exist.
func callWebhooks(ctx context.Context, pkg string) error {
	if err := env.Client.Create(ctx, widget(pkg, "v1", "bad", nil), client.DryRunAll); err == nil || !strings.Contains(err.Error(), "the operator says no") {
		return fmt.Errorf("admission gave %w", err)
	}
	w := widget(pkg, "v2", "w", nil)
	if err := env.Client.Get(ctx, client.ObjectKeyFromObject(w), w); err != nil || fmt.Sprint(w.Object["spec"]) != "map[length:3]" {
		return fmt.Errorf("conversion gave %v and %w", w.Object["spec"], err)
	}
	return nil
}

func admissionOf(t *testing.T, owner string) (found []registrationv1.ValidatingWebhookConfiguration) {
	t.Helper()
	var list registrationv1.ValidatingWebhookConfigurationList
	require.NoError(t, env.Client.List(t.Context(), &list))
	for _, item := range list.Items {
		if item.Annotations[live.OwnerAnnotation(owner)] != "" {
			found = append(found, item)
		}
	}
	return found
}

func TestWebhooksAreTrustedThroughARotation(t *testing.T) {
	// The API server checks certificates by the real time, so the first is issued long ago.
	clock := clocktesting.NewFakeClock(time.Now().AddDate(0, -11, 0))
	env.Restart(t, harness.Controller{Clock: clock}, nil)
	op := install(t, converting("rotates"))
	pod := startOperatorPod(t, "rotates")
	env.Create(t, widget("rotates", "v1", "w", map[string]any{"size": int64(3)}))
	harness.Eventually(t, func(ctx context.Context) error { return callWebhooks(ctx, "rotates") })
	env.Edit(t, op, func() { op.Spec.Paused = true })
	env.AwaitReady(t, op, "1.0.0")
	old := pod.secret.DeepCopy()

	clock.SetTime(time.Now().Add(-48 * time.Hour))
	crd := widgetCRD("rotates")
	env.Await(t, pod.secret, func() bool { return !bytes.Equal(pod.secret.Data["ca.crt"], old.Data["ca.crt"]) })
	env.Await(t, crd, func() bool {
		trusted := pod.secret.Data["ca.crt"]
		return bytes.Equal(crd.Spec.Conversion.Webhook.ClientConfig.CABundle, trusted) && bytes.Equal(admissionOf(t, "rotates")[0].Webhooks[0].ClientConfig.CABundle, trusted)
	})
	require.Equal(t, old.Data["tls.crt"], pod.secret.Data["tls.crt"], "trust comes before the new certificate")
	require.NoError(t, callWebhooks(t.Context(), "rotates"))

	d := workload("rotates")
	env.Await(t, pod.secret, func() bool {
		clock.Step(time.Minute)
		return !bytes.Equal(pod.secret.Data["tls.crt"], old.Data["tls.crt"])
	})
	env.Await(t, d, func() bool {
		return d.Spec.Template.Annotations[v1alpha1.ServingAnnotation] == pod.secret.Annotations[v1alpha1.ServingAnnotation]
	})
	require.NoError(t, callWebhooks(t.Context(), "rotates"), "a pod that has not restarted is still trusted")
	pod.restart(t)
	require.NoError(t, callWebhooks(t.Context(), "rotates"))
	env.Await(t, op, func() bool { return message(op, "Drifted") == "" && strings.HasSuffix(harness.Row(op), "Current") })
}

func TestDeletedCertificateIsIssuedAgain(t *testing.T) {
	t.Parallel()
	install(t, converting("reissued"))
	pod := startOperatorPod(t, "reissued")
	env.Create(t, widget("reissued", "v1", "w", map[string]any{"size": int64(3)}))
	old := pod.secret.UID
	require.NoError(t, env.Client.Delete(t.Context(), pod.secret))
	env.Await(t, pod.secret, func() bool { return pod.secret.UID != old })
	pod.restart(t)
	harness.Eventually(t, func(ctx context.Context) error { return callWebhooks(ctx, "reissued") })
}

func TestKeptCRDPointsAtNoMissingService(t *testing.T) {
	t.Parallel()
	op := install(t, converting("detached"))
	startOperatorPod(t, "detached")
	env.Create(t, widget("detached", "v2", "w", map[string]any{"length": int64(3)}))

	env.Delete(t, op)
	crd := widgetCRD("detached")
	require.True(t, env.Exists(t, crd))
	assert.Equal(t, apiextensionsv1.NoneConverter, crd.Spec.Conversion.Strategy)
	assert.Empty(t, admissionOf(t, "detached"))
	requireSpec(t, widget("detached", "v1", "w", nil), map[string]any{"size": int64(3)})

	op = harness.NewOperator("detached", "")
	env.Create(t, op)
	env.AwaitReady(t, op, "1.0.0")
	startOperatorPod(t, "detached")
	harness.Eventually(t, func(ctx context.Context) error { return callWebhooks(ctx, "detached") })
}

func TestNoWebhookBeforeReadyReplicas(t *testing.T) {
	t.Parallel()
	bundles := converting("gated")
	bundles[0].State = controlplane.StateStuck
	env.Catalog(t, "gated", bundles...)
	op := harness.NewOperator("gated", "")
	env.Create(t, op)
	env.Await(t, op, func() bool { return contains(message(op, "Ready"), "Deployment gated-system/gated") })
	assert.Empty(t, admissionOf(t, "gated"))
	crd := widgetCRD("gated")
	require.True(t, env.Exists(t, crd))
	assert.NotEmpty(t, crd.Spec.Conversion.Webhook.ClientConfig.CABundle, "a conversion webhook goes with its CRD")

	env.Edit(t, op, func() { op.Spec.Install.Workloads = &v1alpha1.Workloads{Replicas: new(int32(0))} })
	d := workload("gated")
	env.Await(t, d, func() bool { return *d.Spec.Replicas == 0 })
	report(t, "gated", controlplane.StateReady)
	env.Await(t, op, func() bool { return contains(message(op, "Ready"), "ready replica") })
	assert.Empty(t, admissionOf(t, "gated"))

	env.Edit(t, op, func() { op.Spec.Install.Workloads = nil })
	env.AwaitReady(t, op, "1.0.0")
	assert.Len(t, admissionOf(t, "gated"), 1)
}

func TestSelectorSwitchesOnlyWhenItIsSafe(t *testing.T) {
	t.Parallel()
	for pkg, release := range map[string]func(t *testing.T, pod *corev1.Pod){
		"new-pods-ready": func(t *testing.T, _ *corev1.Pod) { report(t, "new-pods-ready", controlplane.StateReady) },
		"old-pods-gone":  func(t *testing.T, pod *corev1.Pod) { env.EditStatus(t, pod, func() { pod.Status.Conditions = nil }) },
	} {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			bundles := chain(pkg, "1.0.0", "2.0.0")
			bundles[1].State = controlplane.StateStuck
			for i, b := range bundles {
				b.Extra["manifests/svc.yaml"] = "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [{port: 80}], selector: {v: v" + b.Version + "}}}"
				bundles[i].Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) {
					csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Spec.Template.Labels["v"] = "v" + b.Version
				}
			}
			op := install(t, bundles)
			pod := &corev1.Pod{ObjectMeta: within(pkg, "old"), Spec: corev1.PodSpec{ServiceAccountName: pkg, Containers: []corev1.Container{{Name: "c", Image: "i"}}}}
			pod.Labels = map[string]string{"v": "v1.0.0"}
			env.Create(t, pod)
			env.EditStatus(t, pod, func() {
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			})

			setVersion(t, op, "2.0.0")
			env.AwaitReason(t, op, "Healthy", v1alpha1.ReasonUnhealthy)
			service := &corev1.Service{ObjectMeta: within(pkg, "s")}
			require.True(t, env.Exists(t, service))
			assert.Equal(t, "v1.0.0", service.Spec.Selector["v"])
			release(t, pod)
			env.Await(t, service, func() bool { return service.Spec.Selector["v"] == "v2.0.0" })
		})
	}
}

func TestDroppedWebhookDoesNotBlockTheUpgrade(t *testing.T) {
	t.Parallel()
	bundles := chain("unhooked", "1.0.0", "2.0.0")
	bundles[0].Edit = withAdmission
	bundles[1].Extra["manifests/widget.yaml"] = "{apiVersion: unhooked.example.com/v1, kind: Widget, metadata: {name: shipped}, spec: {size: 1}}"
	op := install(t, bundles)
	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")
	assert.Empty(t, admissionOf(t, "unhooked"))
}

func TestNoAPIServiceBeforeReadyReplicas(t *testing.T) {
	env.Catalog(t, "aggregated", fixture.Bundle{Package: "aggregated", Version: "1.0.0", NoCRD: true, State: controlplane.StateStuck,
		Edit: func(csv *operatorsv1alpha1.ClusterServiceVersion) {
			csv.Spec.APIServiceDefinitions.Owned = []operatorsv1alpha1.APIServiceDescription{
				{Group: "aggregated.example.com", Version: "v1", Kind: "Gadget", Name: "gadgets", DeploymentName: "aggregated"},
			}
		}})
	op := harness.NewOperator("aggregated", "")
	env.Create(t, op)
	env.Await(t, op, func() bool { return contains(message(op, "Ready"), "Deployment aggregated-system/aggregated") })
	apiService := parse(t, "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.aggregated.example.com}}")
	assert.False(t, env.Exists(t, apiService))

	// Nothing answers behind it here, and status says so.
	report(t, "aggregated", controlplane.StateReady)
	env.Await(t, op, func() bool { return contains(message(op, "Healthy"), "APIService v1.aggregated.example.com") })
	env.Delete(t, op)
	assert.False(t, env.Exists(t, apiService))
}

func TestConversionMovesToARenamedDeploymentOnceThatIsReady(t *testing.T) {
	t.Parallel()
	const pkg = "moved"
	bundles := append(converting(pkg), converting(pkg)...)
	next := &bundles[1]
	next.Version, next.Replaces, next.State = "2.0.0", "1.0.0", controlplane.StateStuck
	next.Extra[fixture.CRDPath] = crdFile(pkg, "v1*: {size: {type: integer}, added: {type: string}}", "v2: {length: {type: integer}}")
	next.Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) {
		bundles[0].Edit(csv)
		renamed := &csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0]
		renamed.Name, renamed.Spec.Selector.MatchLabels["app"], renamed.Spec.Template.Labels["app"] = "renamed", "renamed", "renamed"
		for i := range csv.Spec.WebhookDefinitions {
			csv.Spec.WebhookDefinitions[i].DeploymentName = "renamed"
		}
	}
	op := install(t, bundles)
	startOperatorPod(t, pkg)
	env.Create(t, widget(pkg, "v1", "w", map[string]any{"size": int64(3)}))
	setVersion(t, op, "2.0.0")
	env.Await(t, op, func() bool { return contains(message(op, "Ready"), "Deployment moved-system/renamed") })

	crd := widgetCRD(pkg)
	require.True(t, env.Exists(t, crd))
	assert.Contains(t, crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties, "added", "the new pods have their schema")
	assert.Equal(t, "moved-service", crd.Spec.Conversion.Webhook.ClientConfig.Service.Name)
	require.NoError(t, callWebhooks(t.Context(), pkg), "the old pods are still called, and trusted")

	d := workload(pkg)
	d.Name = "renamed"
	env.Edit(t, d, func() { d.Annotations[controlplane.StateAnnotation] = controlplane.StateReady })
	env.AwaitReady(t, op, "2.0.0")
	secret := &corev1.Secret{ObjectMeta: within(pkg, "renamed-service-cert")}
	require.True(t, env.Exists(t, crd) && env.Exists(t, secret))
	assert.Equal(t, "renamed-service", crd.Spec.Conversion.Webhook.ClientConfig.Service.Name)
	assert.Equal(t, secret.Data["ca.crt"], crd.Spec.Conversion.Webhook.ClientConfig.CABundle)
	assert.Equal(t, secret.Data["ca.crt"], admissionOf(t, pkg)[0].Webhooks[0].ClientConfig.CABundle)
}
