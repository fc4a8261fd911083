package bundle_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
)

func TestScopeStays(t *testing.T) {
	const all, own = v1alpha1.WatchAllNamespaces, v1alpha1.WatchOwnNamespace
	for name, row := range map[string]struct {
		scope, unsupported v1alpha1.WatchScope
		watch              []string
		targets, refusal   string
	}{
		"a first install":          {targets: ""},
		"one that cannot have all": {unsupported: all, targets: "ops"},
		"all has become possible":  {scope: own, targets: "ops"},
		"all is no longer":         {scope: all, unsupported: all, refusal: "set watchNamespaces to [ops]"},
		"its own is no longer":     {scope: own, unsupported: own, refusal: "runs in the install mode OwnNamespace, which does not change by itself"},
		"the spec narrows it":      {scope: all, unsupported: all, watch: []string{"ops"}, targets: "ops"},
	} {
		csv := edit(sampleCSV, "type: "+string(row.unsupported)+", supported: true", "type: "+string(row.unsupported)+", supported: false")
		r, err := tryRender(operator(csv), bundle.Options{WatchNamespaces: row.watch, Rendering: v1alpha1.Rendering{Scope: row.scope}})
		if row.refusal != "" {
			assert.ErrorContains(t, err, row.refusal, name)
			continue
		}
		require.NoError(t, err, name)
		assert.Equal(t, row.targets, as[appsv1.Deployment](t, only(t, r, "Deployment")).Spec.Template.Annotations["olm.targetNamespaces"], name)
	}
}

func TestNativeAPIs(t *testing.T) {
	b, err := bundle.Load(operator(sampleCSV+`  nativeAPIs:
  - {group: "", version: v1, kind: Pod}
  - {group: kiln.example.com, version: v1, kind: Firing}
  - {group: route.openshift.io, version: v1, kind: Route}
  - {group: route.openshift.io, version: v1, kind: Route}
  - {group: batch, version: v1beta1, kind: CronJob}
  - noise
`, sampleCRD))
	require.NoError(t, err)
	assert.Equal(t, []schema.GroupVersionKind{
		{Group: "route.openshift.io", Version: "v1", Kind: "Route"}, {Group: "batch", Version: "v1beta1", Kind: "CronJob"},
	}, b.NativeAPIs())
}

func TestMaxOpenShiftVersionIsAWarning(t *testing.T) {
	annotated := operator(edit(sampleCSV, "createdAt: 2024-05-01", `olm.properties: '[{"type": "olm.maxOpenShiftVersion", "value": 4.10}]'`))
	declared := with(operator(sampleCSV), "metadata/properties.yaml", "properties: [{type: olm.maxOpenShiftVersion, value: 4.10}]")
	for _, r := range []*bundle.Rendered{render(t, annotated, fresh()), render(t, declared, fresh())} {
		require.Len(t, r.Warnings, 1)
		assert.Contains(t, r.Warnings[0], "up to OpenShift 4.10 (olm.maxOpenShiftVersion)")
	}

	listed := fresh()
	listed.Properties = []v1alpha1.Property{{Type: "olm.label", Value: `{"label":"a"}`}, {Type: "olm.maxOpenShiftVersion", Value: `"4.8"`}}
	for _, r := range []*bundle.Rendered{render(t, annotated, listed), render(t, operator(sampleCSV), listed)} {
		require.Len(t, r.Warnings, 1)
		assert.Contains(t, r.Warnings[0], "up to OpenShift 4.8 (")
	}
}

func TestObjectsThatAskForTheServiceCA(t *testing.T) {
	const inject = "annotations: {service.beta.openshift.io/inject-cabundle: 'true'}"
	service := func(name string) string {
		return "{kind: Service, metadata: {name: " + name + ", annotations: {service.beta.openshift.io/serving-cert-secret-name: " + name + "-tls}}}"
	}
	configMap := "{kind: ConfigMap, metadata: {name: ca, " + inject + "}}"
	webhooks := "{kind: ValidatingWebhookConfiguration, metadata: {name: w, " + inject + "}, webhooks: [" +
		"{name: b.example.com, clientConfig: {service: {name: b}}}, {name: a.example.com, clientConfig: {service: {name: a}}}]}"

	r := render(t, plain(configMap, webhooks, service("a"), service("b"), service("c")), fresh())
	assert.Equal(t, "a-tls,b-tls,c-tls", only(t, r, "ConfigMap").Certificate)
	assert.Equal(t, "a-tls,b-tls", only(t, r, "ValidatingWebhookConfiguration").Certificate)
	assert.NotContains(t, strings.Join(r.Warnings, ""), "service CA")

	r = render(t, plain(configMap), fresh())
	require.Len(t, r.Certificates, 1)
	assert.Equal(t, r.Certificates[0].Secret, only(t, r, "ConfigMap").Certificate)

	onOpenShift := fresh()
	onOpenShift.Scope = serving("ServiceCA")
	for _, options := range []bundle.Options{onOpenShift, {}} {
		left := only(t, render(t, plain(configMap, service("a")), options), "ConfigMap")
		assert.Empty(t, left.Certificate)
		assert.Nil(t, left.Object["data"])
	}
}

func TestResourcesLoseWhatTheClustersSchemaLacks(t *testing.T) {
	crd := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(edit(sampleCRD, "{type: object}", `{type: object, properties: {spec: {type: object, properties: {
      steps: {type: array, items: {type: object, properties: {heat: {type: integer}}}},
      notes: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}`)), crd))
	files := plain("{apiVersion: kiln.example.com/v1, kind: Firing, metadata: {name: f}, spec: {glaze: a, steps: [{heat: 1, hold: 2}], notes: {any: b}}}")
	options := bundle.Options{Definition: func(schema.GroupKind) *unstructured.Unstructured { return crd }}

	r := render(t, files, options)
	assert.Equal(t, map[string]any{"steps": []any{map[string]any{"heat": int64(1)}}, "notes": map[string]any{"any": "b"}}, r.Objects[0].Object["spec"])
	assert.Equal(t, []string{"manifests/a.yaml: Firing f: left out fields that the cluster's schema lacks: spec.glaze, spec.steps[0].hold"}, r.Warnings)
	assert.True(t, bundle.Fits(r.Objects[0], crd))
	assert.False(t, bundle.Fits(render(t, files, bundle.Options{}).Objects[0], crd))

	for text, lacking := range map[string]string{
		"spec: {notes: {more: c}}":                            "",
		"spec: {glaze: null}":                                 "",
		"[{op: add, path: /spec/steps/0, value: {heat: 0}}]":  "",
		"spec: {nots: {more: c, most: d}}":                    "spec.nots",
		"spec: {glaze: b}":                                    "spec.glaze",
		"[{op: replace, path: /spec/steps/0/hold, value: 3}]": "spec.steps[0].hold",
		"[{op: add, path: /spec/steps/-, value: {hold: 2}}]":  "spec.steps[1].hold",
	} {
		options.Patches, options.Accepted = []v1alpha1.Patch{patch("Firing", "", text)}, false
		_, err := tryRender(files, options)
		if lacking == "" {
			assert.NoError(t, err, text)
			continue
		}
		message := "install.patches do not apply to Firing f: there is no such field: " + lacking
		assert.EqualError(t, err, message, text)
		options.Accepted = true
		assert.Contains(t, render(t, files, options).Warnings, message, "where the schema has lost the field since")
	}
}
