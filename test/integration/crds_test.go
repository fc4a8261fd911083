package integration

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

// crdFile is a package's Widget CRD. Each version is "name: {properties of spec}", with a * after the name of the one stored.
func crdFile(pkg string, versions ...string) string {
	for i, version := range versions {
		name, properties, _ := strings.Cut(version, ": ")
		name, stored := strings.CutSuffix(name, "*")
		versions[i] = fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: %s}}}}}", name, stored, properties)
	}
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.%[1]s.example.com}
spec: {group: %[1]s.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [%[2]s]}
`, pkg, strings.Join(versions, ", "))
}

const sized = "{size: {type: integer}}"

func requireSpec(t *testing.T, obj *unstructured.Unstructured, spec map[string]any) {
	t.Helper()
	require.True(t, env.Exists(t, obj), obj.GetName())
	require.Equal(t, spec, obj.Object["spec"])
}

func TestHarmfulCRDChangeIsRefusedBriefly(t *testing.T) {
	t.Parallel()
	bundles := chain("unsafe", "1.0.0", "2.0.0")
	bundles[1].Extra[fixture.CRDPath] = crdFile("unsafe", "v1*: "+sized)
	op := install(t, bundles)
	for i := range 500 {
		require.NoError(t, env.Client.Create(t.Context(), widget("unsafe", "v1", fmt.Sprintf("w%03d", i), map[string]any{"colour": "grün"})))
	}

	setVersion(t, op, "2.0.0")
	findings := env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonUnsafeCRDChange)
	env.AwaitRow(t, op, "True@2 2.0.0 | True@1 1.0.0 | False | True@2 | Failed")
	for _, part := range []string{"497 more", "colour", "default/w000", "crdSafety"} {
		assert.Contains(t, findings, part)
	}
	assert.True(t, utf8.ValidString(findings))
	awaitImage(t, "unsafe", "1.0.0")
	requireSpec(t, widget("unsafe", "v1", "w499", nil), map[string]any{"colour": "grün"})

	env.Edit(t, op, func() { op.Spec.Upgrade.CRDSafety = v1alpha1.Ignore })
	env.AwaitReady(t, op, "2.0.0")
}

func TestHarmlessCRDChangeGoesAhead(t *testing.T) {
	t.Parallel()
	bundles := chain("harmless", "1.0.0", "2.0.0")
	bundles[0].Extra[fixture.CRDPath] = crdFile("harmless", "v1*: {colour: {type: string, enum: [red]}, unused: {type: string}}")
	bundles[1].Extra[fixture.CRDPath] = crdFile("harmless", "v1*: {colour: {type: string, description: Its colour., enum: [red, blue]}}")
	op := install(t, bundles)
	env.Create(t, widget("harmless", "v1", "w", map[string]any{"colour": "red"}))
	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")
	requireSpec(t, widget("harmless", "v1", "w", nil), map[string]any{"colour": "red"})
}

func TestStoredVersionsAreMigrated(t *testing.T) {
	t.Parallel()
	bundles := chain("moves", "1.0.0", "2.0.0", "3.0.0")
	bundles[1].Extra[fixture.CRDPath] = crdFile("moves", "v1: "+sized, "v2*: "+sized)
	bundles[2].Extra[fixture.CRDPath] = crdFile("moves", "v1: "+sized, "v3*: "+sized)
	op := install(t, bundles)
	env.Create(t, widget("moves", "v1", "w", map[string]any{"size": int64(3)}))

	crd := widgetCRD("moves")
	for i, storage := range []string{"v2", "v3"} { // The second drops the version that holds the data.
		setVersion(t, op, bundles[i+1].Version)
		env.AwaitReady(t, op, bundles[i+1].Version)
		env.Await(t, crd, func() bool { return strings.Join(crd.Status.StoredVersions, ",") == storage })
		requireSpec(t, widget("moves", "v1", "w", nil), map[string]any{"size": int64(3)})
	}
}

func TestOptionalKindIsAppliedWhenItsCRDAppears(t *testing.T) {
	const monitor = "{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: m, namespace: optional-system}, spec: {}}"
	bundles := chain("optional", "1.0.0")
	bundles[0].Extra["manifests/monitor.yaml"] = monitor
	op := install(t, bundles, func(spec *v1alpha1.OperatorSpec) {
		spec.Install.Patches = []v1alpha1.Patch{{Target: v1alpha1.PatchTarget{Kind: "Deployment", Name: "typo"}, Patch: "spec: {replicas: 2}", Optional: true}}
	})
	require.Len(t, op.Status.Warnings, 2)
	assert.Contains(t, strings.Join(op.Status.Warnings, "\n"), "ServiceMonitor")

	crd := parse(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: servicemonitors.monitoring.coreos.com},
  spec: {group: monitoring.coreos.com, scope: Namespaced, names: {kind: ServiceMonitor, plural: servicemonitors},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	env.Create(t, crd)
	env.Await(t, parse(t, monitor), func() bool { return true })
	env.Await(t, op, func() bool { return len(op.Status.Warnings) == 1 })
	assert.Contains(t, op.Status.Warnings[0], "typo")

	env.Delete(t, crd)
	env.Await(t, op, func() bool { return len(op.Status.Warnings) == 2 })
	env.AwaitRow(t, op, "True@1 1.0.0 | True@1 1.0.0 | True | - | Current")
	assert.Empty(t, harness.Condition(op.Status.Conditions, "Drifted").Type)
}

func namedCRD(group, kind, shortNames string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[3]ss.%[1]s}, spec: {
  group: %[1]s, scope: Namespaced, names: {kind: %[2]s, plural: %[3]ss, shortNames: [%[4]s]},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, group, kind, strings.ToLower(kind), shortNames)
}

func TestRetiredCRDGivesUpAShortNameAndNoOtherDoes(t *testing.T) {
	t.Parallel()
	const group = "short.example.com"
	bundles := chain("short", "1.0.0", "2.0.0")
	bundles[0].Extra["manifests/named.yaml"] = namedCRD(group, "Old", "sn, kept")
	bundles[1].Extra["manifests/named.yaml"] = namedCRD(group, "New", "sn")
	op := install(t, bundles, purging, func(spec *v1alpha1.OperatorSpec) { spec.Upgrade.OnFailure = v1alpha1.FailureRollback })
	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")
	old := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("olds." + group)}
	require.True(t, env.Exists(t, old))
	assert.Equal(t, []string{"kept"}, old.Status.AcceptedNames.ShortNames)

	rival := alone("short-rival", v1alpha1.Source{HTTP: &v1alpha1.HTTPSource{URL: serve(t, namedCRD(group, "Rival", "kept"))}})
	env.Create(t, rival)
	refusal := env.AwaitReason(t, rival, "Stalled", v1alpha1.ReasonCollision)
	assert.True(t, contains(refusal, "rivals."+group, "olds."+group, "kept"), refusal)
	assert.False(t, env.Exists(t, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("rivals." + group)}))

	env.Delete(t, op)
	assert.False(t, env.Exists(t, old), "it is still ours to purge")
}

func TestInstallNamesWhatItsCRDWaitsFor(t *testing.T) {
	t.Parallel()
	const pkg = "lingering"
	op := install(t, chain(pkg, "1.0.0"))
	w := widget(pkg, "v1", "w", nil)
	w.SetFinalizers([]string{"example.com/cleanup"})
	env.Create(t, w)
	env.Delete(t, op)
	require.NoError(t, env.Client.Delete(t.Context(), widgetCRD(pkg)))

	op = harness.NewOperator(pkg, "")
	env.Create(t, op)
	env.Await(t, op, func() bool {
		return contains(message(op, "Ready"), "being deleted", "default/w", "example.com/cleanup")
	})
	awaitImage(t, pkg, "1.0.0") // It is what would finalize them.
	env.Edit(t, w, func() { w.SetFinalizers(nil) })
	env.AwaitReady(t, op, "1.0.0")
}
