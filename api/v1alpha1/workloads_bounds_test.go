package v1alpha1_test

import "testing"

// Before Kubernetes checks the format int32, only a schema's bounds keep such an object from breaking every list.
func TestNumbersInPodSettingsFitTheirType(t *testing.T) {
	for _, spec := range []string{
		"topologySpreadConstraints: [{maxSkew: 3000000000, topologyKey: a, whenUnsatisfiable: DoNotSchedule}]",
		"volumes: [{name: a, projected: {sources: [{secret: {items: [{key: a, path: a, mode: -3000000000}]}}]}}]",
		"affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 3000000000, preference: {}}]}}",
	} {
		try(t, "Operator", "packageName: a, install: {workloads: {"+spec+"}}", "214748364")
		try(t, "BundleDeployment", anImage+", install: {workloads: {"+spec+"}}", "214748364")
	}
}

func TestClaimTemplateKeepsItsLabels(t *testing.T) {
	try(t, "Operator", "packageName: a, install: {workloads: {volumes: [{name: a, ephemeral: {volumeClaimTemplate: {metadata: {labels: {a: b}}, spec: {}}}}]}}", accepted)
}
