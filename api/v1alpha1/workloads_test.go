package v1alpha1_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/config"
)

func TestPodSettings(t *testing.T) {
	for spec, refusal := range map[string]string{
		"envFrom: [{secretRef: {name: a}}], volumes: [{name: a, emptyDir: {sizeLimit: 1Gi}}], volumeMounts: [{name: a, mountPath: /a}]": accepted,
		"affinity: {nodeAffinity: {}}, annotations: {a: b}, priorityClassName: a":                                                       accepted,
		"topologySpreadConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: DoNotSchedule}]":                                   accepted,

		"volumes: [{name: a, emptyDir: {sizeLimit: 1e1.5}}]":  "should match",
		"volumes: [{name: a, secret: {defaultMode: '0644'}}]": "must be of type integer",
		"volumeMounts: [{name: a}]":                           "mountPath: Required value",
	} {
		try(t, "Operator", "packageName: a, install: {workloads: {"+spec+"}}", refusal)
		try(t, "BundleDeployment", anImage+", install: {workloads: {"+spec+"}}", refusal)
	}
}

// kubectl apply keeps a copy of the whole object in an annotation.
func TestCRDsFitAnAnnotation(t *testing.T) {
	for _, plural := range []string{"operators", "bundledeployments"} {
		written, err := config.Files.ReadFile("crd/operators.operatorframework.io_" + plural + ".yaml")
		require.NoError(t, err)
		asJSON, err := yaml.YAMLToJSON(written)
		require.NoError(t, err)
		assert.Less(t, len(asJSON), apivalidation.TotalAnnotationSizeLimitB*3/4, plural)
	}
}
