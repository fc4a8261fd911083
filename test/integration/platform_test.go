package integration

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/harness"
)

// addOn is someone else's CRD, whose spec has these fields of text.
func addOn(t *testing.T, group, kind string, fields ...string) *unstructured.Unstructured {
	t.Helper()
	return parse(t, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[3]ss.%[1]s},
  spec: {group: %[1]s, scope: Namespaced, names: {kind: %[2]s, plural: %[3]ss}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%[4]s: {type: string}}}}}}}]}}`,
		group, kind, strings.ToLower(kind), strings.Join(fields, ": {type: string}, ")))
}

func TestNativeAPIIsWaitedFor(t *testing.T) {
	t.Parallel()
	const pkg = "native"
	bundles := chain(pkg, "1.0.0")
	bundles[0].Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) {
		csv.Spec.NativeAPIs = []metav1.GroupVersionKind{
			{Group: "networking.k8s.io", Version: "v1", Kind: "Ingress"}, {Group: "roads.example.com", Version: "v1", Kind: "Route"},
		}
	}
	env.Catalog(t, pkg, bundles...)
	op := harness.NewOperator(pkg, "")
	env.Create(t, op)
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonAPINotServed), "does not serve: Route in roads.example.com/v1. ")
	assert.False(t, env.Exists(t, widgetCRD(pkg)))
	routes := addOn(t, "roads.example.com", "Route", "host")
	env.Create(t, routes)
	env.AwaitReady(t, op, "1.0.0")

	t.Log("The settings of what runs can be changed without it")
	env.Delete(t, routes)
	env.Edit(t, op, func() { op.Spec.Install.Workloads = &v1alpha1.Workloads{Replicas: new(int32(2))} })
	env.AwaitReady(t, op, "1.0.0")
}

func TestFieldThatTheClustersSchemaLacksIsLeftOut(t *testing.T) {
	t.Parallel()
	const pkg, group = "ahead", "ahead.openshift.io"
	bundles := chain(pkg, "1.0.0")
	shipped := map[string]*unstructured.Unstructured{}
	for _, kind := range []string{"Monitor", "Rule"} {
		text := "{apiVersion: " + group + "/v1, kind: " + kind + ", metadata: {name: a, namespace: ahead-system}, spec: {old: a, recent: b, newest: c}}"
		bundles[0].Extra["manifests/"+kind+".yaml"], shipped[kind] = text, parse(t, text)
	}
	awaitSpec := func(kind string, want map[string]any) {
		t.Helper()
		env.Await(t, shipped[kind], func() bool { return assert.ObjectsAreEqual(want, shipped[kind].Object["spec"]) })
	}
	monitors := addOn(t, group, "Monitor", "old", "recent")
	env.Create(t, monitors)
	op := install(t, bundles)
	awaitSpec("Monitor", map[string]any{"old": "a", "recent": "b"})
	awaitWarning(t, op, "Monitor a: left out fields that the cluster's schema lacks: spec.newest")

	env.Create(t, addOn(t, group, "Rule", "old"))
	awaitSpec("Rule", map[string]any{"old": "a"})
	awaitWarning(t, op, "Rule a: left out", "spec.newest, spec.recent")

	// A repair fits the schema as it is then.
	env.Edit(t, monitors, func() { monitors.Object["spec"] = addOn(t, group, "Monitor", "old").Object["spec"] })
	awaitSpec("Monitor", map[string]any{"old": "a"})
	env.Delete(t, shipped["Monitor"])
	awaitSpec("Monitor", map[string]any{"old": "a"})
	env.AwaitReady(t, op, "1.0.0")
}

func TestCABundleFollowsItsCertificates(t *testing.T) {
	const pkg = "trusting"
	clock := clocktesting.NewFakeClock(time.Now())
	env.Restart(t, harness.Controller{Clock: clock}, nil)
	bundles := chain(pkg, "1.0.0", "2.0.0")
	for i, services := range [][]string{{"a"}, {"a", "b"}} {
		bundles[i].Extra["manifests/ca.yaml"] = `{apiVersion: v1, kind: ConfigMap, data: {key: value},
  metadata: {name: ca, annotations: {service.beta.openshift.io/inject-cabundle: "true"}}}`
		for _, name := range services {
			bundles[i].Extra["manifests/"+name+".yaml"] = fmt.Sprintf(`{apiVersion: v1, kind: Service, spec: {ports: [{port: 443}]},
  metadata: {name: %[1]s, annotations: {service.beta.openshift.io/serving-cert-secret-name: %[1]s}}}`, name)
		}
	}
	ca, a, b := &corev1.ConfigMap{ObjectMeta: within(pkg, "ca")}, &corev1.Secret{ObjectMeta: within(pkg, "a")}, &corev1.Secret{ObjectMeta: within(pkg, "b")}
	awaitTrusted := func(secrets ...*corev1.Secret) {
		t.Helper()
		env.Await(t, ca, func() bool {
			var want string
			for _, secret := range secrets {
				require.True(t, env.Exists(t, secret))
				require.Equal(t, secret.Data["ca.crt"], secret.Data["olmCAKey"])
				want += string(secret.Data["ca.crt"])
			}
			return ca.Data["service-ca.crt"] == want && ca.Data["key"] == "value"
		})
	}
	op := install(t, bundles)
	awaitTrusted(a)
	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")
	awaitTrusted(a, b)
	env.Delete(t, ca)
	awaitTrusted(a, b)

	old := b.Data["tls.crt"]
	clock.Step(300 * 24 * time.Hour)
	env.Await(t, b, func() bool {
		clock.Step(time.Minute)
		return !bytes.Equal(b.Data["tls.crt"], old)
	})
	awaitTrusted(a, b)
	env.AwaitReady(t, op, "2.0.0")
	env.Delete(t, op)
	assert.False(t, env.Exists(t, ca))
}
