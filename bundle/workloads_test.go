package bundle_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
)

func workloads(t *testing.T, fields string) bundle.Options {
	t.Helper()
	settings := &v1alpha1.Workloads{}
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+fields+"}"), settings))
	return bundle.Options{Workloads: settings}
}

func TestSettingsMergeIntoAPod(t *testing.T) {
	const (
		bare     = "containers: [{name: c, image: i}], "
		nodes    = "nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: a, operator: Exists}]}]}}"
		apart    = "podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}"
		apartToo = "podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: host}}]}"
		volumes  = "volumes: [{name: a, emptyDir: {}}, {name: b, emptyDir: {}}], "
		spread   = "{topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, maxSkew: 1}"
	)
	container := func(fields string) string { return "containers: [{name: c, image: i, " + fields + "}], " }
	mounting := func(mounts string) string { return volumes + container("volumeMounts: ["+mounts+"]") }
	for name, row := range map[string]struct{ pod, settings, want string }{
		"a source of variables is added once": {
			container("envFrom: [{secretRef: {name: a}}]"), "envFrom: [{prefix: P, secretRef: {name: a}}, {secretRef: {name: a}}]",
			container("envFrom: [{secretRef: {name: a}}, {prefix: P, secretRef: {name: a}}]"),
		},
		"a volume is replaced whole": {
			bare + volumes, "volumes: [{name: c, emptyDir: {}}, {name: a, secret: {secretName: s}}]",
			bare + "volumes: [{name: a, secret: {secretName: s}}, {name: b, emptyDir: {}}, {name: c, emptyDir: {}}]",
		},
		"a mount moves its volume": {
			mounting("{name: a, mountPath: /a, readOnly: true}"), "volumeMounts: [{name: a, mountPath: /x}, {name: b, mountPath: /b}]",
			mounting("{name: a, mountPath: /x}, {name: b, mountPath: /b}"),
		},
		"a mount takes a path": {
			mounting("{name: a, mountPath: /a/}"), "volumeMounts: [{name: b, mountPath: /a}]", mounting("{name: b, mountPath: /a}"),
		},
		"a volume is mounted twice": {
			mounting("{name: a, mountPath: /a}"), "volumeMounts: [{name: a, mountPath: /x}, {name: a, mountPath: /a, subPath: s}]",
			mounting("{name: a, mountPath: /a, subPath: s}, {name: a, mountPath: /x}"),
		},
		"an init container keeps its mounts": {
			bare + volumes + "initContainers: [{name: i, image: i, volumeMounts: [{name: a, mountPath: /a}]}]",
			"volumeMounts: [{name: a, mountPath: /x}, {name: b, mountPath: /b}]",
			mounting("{name: a, mountPath: /x}, {name: b, mountPath: /b}") +
				"initContainers: [{name: i, image: i, volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}]}]",
		},
		"a part of the affinity is replaced": {
			bare + "affinity: {" + nodes + ", " + apart + "}", "affinity: {" + apartToo + "}", bare + "affinity: {" + nodes + ", " + apartToo + "}",
		},
		"an empty part removes that part": {
			bare + "affinity: {" + nodes + ", " + apart + "}", "affinity: {podAntiAffinity: {}}", bare + "affinity: {" + nodes + "}",
		},
		"an empty part removes the last": {bare + "affinity: {" + nodes + "}", "affinity: {nodeAffinity: {}}", bare},
		"an empty affinity removes all":  {bare + "affinity: {" + nodes + ", " + apart + "}", "affinity: {}", bare},
		"no affinity leaves all":         {bare + "affinity: {" + nodes + "}", "replicas: 1", bare + "affinity: {" + nodes + "}"},
		"a class brings its priority":    {bare + "priorityClassName: low, priority: 1", "priorityClassName: high", bare + "priorityClassName: high"},
		"a constraint has two keys": {
			bare + "topologySpreadConstraints: [" + spread + ", {topologyKey: zone, whenUnsatisfiable: DoNotSchedule, maxSkew: 2}]",
			"topologySpreadConstraints: [{topologyKey: zone, whenUnsatisfiable: DoNotSchedule, maxSkew: 3}]",
			bare + "topologySpreadConstraints: [" + spread + ", {topologyKey: zone, whenUnsatisfiable: DoNotSchedule, maxSkew: 3}]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := render(t, plain("{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {"+row.pod+"}}"), workloads(t, row.settings))
			var want corev1.PodSpec
			require.NoError(t, yaml.UnmarshalStrict([]byte("{"+row.want+"}"), &want))
			assert.Equal(t, want, as[corev1.Pod](t, only(t, r, "Pod")).Spec)
		})
	}
}

func TestMountReachesThePodsThatHaveItsVolume(t *testing.T) {
	files := operator(sampleCSV+"              volumes: [{name: cache, emptyDir: {}}]\n",
		"{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i}]}}")
	r := render(t, files, workloads(t, "volumeMounts: [{name: cache, mountPath: /cache}]"))
	assert.Len(t, as[appsv1.Deployment](t, only(t, r, "Deployment")).Spec.Template.Spec.Containers[0].VolumeMounts, 1)
	assert.Empty(t, as[corev1.Pod](t, only(t, r, "Pod")).Spec.Containers[0].VolumeMounts)

	_, err := tryRender(files, workloads(t, "volumeMounts: [{name: cash, mountPath: /cache}]"))
	assert.ErrorContains(t, err, `install.workloads.volumeMounts[0] names the volume "cash", which no pod has`)
}

func TestAnnotationsLeaveTheBundlesOwn(t *testing.T) {
	r := render(t, operator(sampleCSV), workloads(t, "annotations: {team: a, olm.targetNamespaces: x}"))
	deployment := as[appsv1.Deployment](t, only(t, r, "Deployment"))
	assert.Equal(t, "a", deployment.Annotations["team"])
	assert.Equal(t, "a", deployment.Spec.Template.Annotations["team"])
	assert.Empty(t, deployment.Spec.Template.Annotations["olm.targetNamespaces"])
	assert.Equal(t, []string{"install.workloads.annotations: Deployment kiln keeps the bundle's olm.targetNamespaces. A patch can replace it"}, r.Warnings)

	_, err := tryRender(operator(sampleCSV), workloads(t, "annotations: {a/b/c: d}"))
	assert.ErrorContains(t, err, `install.workloads: annotations has the key "a/b/c"`)
}
