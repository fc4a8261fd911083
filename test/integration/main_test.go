// Package integration tests the controllers from outside, one file a behaviour.
package integration

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

var env *harness.Env

func TestMain(m *testing.M) { os.Exit(harness.Main(m, &env)) }

// chain is bundles of one package, each of which replaces the one before.
func chain(pkg string, versions ...string) []fixture.Bundle {
	bundles := make([]fixture.Bundle, len(versions))
	for i, version := range versions {
		bundles[i] = fixture.Bundle{Package: pkg, Version: version, Extra: map[string]string{}}
		if i > 0 {
			bundles[i].Replaces = versions[i-1]
		}
	}
	return bundles
}

// install makes a Catalog of the bundles, and returns an Operator that is pinned to the first and Ready.
func install(t *testing.T, bundles []fixture.Bundle, edits ...func(*v1alpha1.OperatorSpec)) *v1alpha1.Operator {
	t.Helper()
	env.Catalog(t, bundles[0].Package, bundles...)
	op := harness.NewOperator(bundles[0].Package, bundles[0].Version)
	for _, edit := range edits {
		edit(&op.Spec)
	}
	env.Create(t, op)
	env.AwaitReady(t, op, bundles[0].Version)
	return op
}

func setVersion(t *testing.T, op *v1alpha1.Operator, version string) {
	t.Helper()
	env.Edit(t, op, func() { op.Spec.Version = version })
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// within names an object in a package's default namespace.
func within(pkg, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: pkg + "-system", Name: name}
}

func workload(pkg string) *appsv1.Deployment { return &appsv1.Deployment{ObjectMeta: within(pkg, pkg)} }

func widgetCRD(pkg string) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("widgets." + pkg + ".example.com")}
}

func childOf(op *v1alpha1.Operator) *v1alpha1.BundleDeployment {
	return &v1alpha1.BundleDeployment{ObjectMeta: named(op.Name)}
}

func widget(pkg, version, name string, spec map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": pkg + ".example.com/" + version, "kind": "Widget",
		"metadata": map[string]any{"namespace": "default", "name": name}, "spec": spec,
	}}
}

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(text), obj))
	return obj
}

func configMapFile(name, value string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {key: " + value + "}}"
}

// awaitImage waits until a package's Deployment is at a version, whatever its health.
func awaitImage(t *testing.T, pkg, version string) *appsv1.Deployment {
	t.Helper()
	d := workload(pkg)
	env.Await(t, d, func() bool { return imageOf(d) == "registry.example/"+pkg+":"+version })
	return d
}

func imageOf(d *appsv1.Deployment) string { return d.Spec.Template.Spec.Containers[0].Image }

// report has the stand-in report all of a Deployment's pods in a state. With "", the pod template decides again.
func report(t *testing.T, pkg, state string) {
	t.Helper()
	d := workload(pkg)
	env.Edit(t, d, func() {
		d.Annotations[controlplane.StateAnnotation] = state
		if state == "" {
			delete(d.Annotations, controlplane.StateAnnotation)
		}
	})
}

func message(op *v1alpha1.Operator, conditionType string) string {
	return harness.Condition(op.Status.Conditions, conditionType).Message
}

// storedBundles returns the Secrets that hold an owner's bundles.
func storedBundles(t *testing.T, owner string) []corev1.Secret {
	t.Helper()
	return slices.DeleteFunc(storedSecrets(t, owner), func(secret corev1.Secret) bool { return secret.Type != "waybill.dev/bundle" })
}

// storedSecrets returns those that hold an owner's bundles and manifests.
func storedSecrets(t *testing.T, owner string) (found []corev1.Secret) {
	t.Helper()
	var secrets corev1.SecretList
	require.NoError(t, env.Client.List(t.Context(), &secrets, client.InNamespace(harness.Namespace)))
	for _, secret := range secrets.Items {
		if secret.Annotations["store.waybill.dev/owner"] == owner {
			found = append(found, secret)
		}
	}
	return found
}

func contains(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}
