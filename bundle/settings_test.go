package bundle_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
)

func TestWorkloadSettings(t *testing.T) {
	settings := &v1alpha1.Workloads{
		Env:              []corev1.EnvVar{{Name: "LEVEL", Value: "debug"}},
		Resources:        &corev1.ResourceRequirements{Limits: corev1.ResourceList{"memory": resource.MustParse("1Gi")}},
		Replicas:         new(int32(0)),
		NodeSelector:     map[string]string{"pool": "ops"},
		Tolerations:      []corev1.Toleration{{Key: "ops", Operator: "Exists"}},
		ImagePullSecrets: []corev1.LocalObjectReference{{Name: "pull"}},
	}
	r := render(t, operator(sampleCSV+`                env: [{name: LEVEL, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: RELATED_IMAGE_FLUE, value: registry.example/flue}]
                resources: {requests: {cpu: 1}}
              nodeSelector: {os: linux}
              imagePullSecrets: [{name: pull}]
`, "{kind: CronJob, metadata: {name: sweep}, spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: a, image: registry.example/a}]}}}}}}"),
		bundle.Options{Workloads: settings, Image: func(ref string) string { return edit(ref, "registry.example", "mirror.example") }})

	deployment := as[appsv1.Deployment](t, only(t, r, "Deployment"))
	pod := deployment.Spec.Template.Spec
	assert.Zero(t, *deployment.Spec.Replicas)
	assert.Equal(t, map[string]string{"os": "linux", "pool": "ops"}, pod.NodeSelector)
	assert.Equal(t, corev1.EnvVar{Name: "RELATED_IMAGE_FLUE", Value: "mirror.example/flue"}, pod.Containers[0].Env[1])
	for _, pod := range []corev1.PodSpec{pod, as[batchv1.CronJob](t, only(t, r, "CronJob")).Spec.JobTemplate.Spec.Template.Spec} {
		assert.Equal(t, settings.Env[0], pod.Containers[0].Env[0])
		assert.Equal(t, *settings.Resources, pod.Containers[0].Resources)
		assert.Equal(t, settings.Tolerations, pod.Tolerations)
		assert.Equal(t, settings.ImagePullSecrets, pod.ImagePullSecrets)
		assert.Contains(t, pod.Containers[0].Image, "mirror.example/")
	}
}

func patch(kind, name, text string) v1alpha1.Patch {
	return v1alpha1.Patch{Target: v1alpha1.PatchTarget{Kind: kind, Name: name}, Patch: text}
}

func TestPatches(t *testing.T) {
	files := operator(sampleCSV, sampleConfig, "{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: m}, spec: {a: 1, b: 2}}")
	r := render(t, files, bundle.Options{Workloads: &v1alpha1.Workloads{Replicas: new(int32(2))}, Patches: []v1alpha1.Patch{
		patch("Deployment", "", "spec: {template: {spec: {containers: [{name: manager, env: [{name: V, value: 1.10}]}]}}}"),
		patch("Deployment", "kiln", "[{op: replace, path: /spec/replicas, value: 3}]"),
		patch("ServiceMonitor", "", "spec: {a: null, c: 0.5}"),
		patch("ConfigMap", "settings", "$patch: delete"),
		optional(patch("Deployment", "oven", "spec: {}")),
	}})
	deployment := as[appsv1.Deployment](t, only(t, r, "Deployment"))
	container := deployment.Spec.Template.Spec.Containers[0]
	assert.EqualValues(t, 3, *deployment.Spec.Replicas)
	assert.Equal(t, "registry.example/kiln:1.2.0", container.Image)
	assert.Len(t, container.Env, 2)
	assert.Contains(t, container.Env, corev1.EnvVar{Name: "V", Value: "1.10"})
	assert.Equal(t, map[string]any{"b": int64(2), "c": 0.5}, only(t, r, "ServiceMonitor").Object["spec"])
	assert.Empty(t, ofKind(r, "ConfigMap"))
	assert.Equal(t, []string{"install.patches[4] matches nothing: the bundle has no Deployment oven"}, r.Warnings)
}

func TestBadPatches(t *testing.T) {
	for text, want := range map[string]string{
		"replicas":                          "must be one mapping",
		"spec: [":                           "not valid YAML",
		"spec: {replica: 2}":                "there is no such field: spec.replica",
		"spec: {replicas: many}":            "spec.replicas must be a whole number",
		"metadata: {name: oven}":            "cannot change apiVersion, kind, name or namespace",
		"[{op: remove, path: /spec/paint}]": "does not apply to Deployment kiln",
		"spec: {template: {spec: {containers: [{name: typo, args: [a]}]}}}": "it has no spec.template.spec.containers[typo], only manager",
	} {
		_, err := tryRender(operator(sampleCSV), bundle.Options{Patches: []v1alpha1.Patch{patch("Deployment", "", text)}})
		assert.ErrorContains(t, err, "install.patches[0]", text)
		assert.ErrorContains(t, err, want, text)
	}
}
