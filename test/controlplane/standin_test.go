package controlplane

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/yaml"
)

// applyWorkload applies a workload named after its state, and returns the client for its kind.
func applyWorkload(t *testing.T, kind, namespace, name, state string) dynamic.ResourceInterface {
	t.Helper()
	group, selector, restart := "apps", "{matchLabels: {app: a}}", "Always"
	if kind == "Job" {
		group, selector, restart = "batch", "null", "Never"
	}
	var object unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, `
apiVersion: %s/v1
kind: %s
metadata: {name: %s}
spec:
  selector: %s
  template:
    metadata: {labels: {app: a}, annotations: {%s: %s}}
    spec: {restartPolicy: %s, containers: [{name: a, image: a}]}
`, group, kind, name, selector, StateAnnotation, state, restart), &object))
	resource := schema.GroupVersionResource{Group: group, Version: "v1", Resource: strings.ToLower(kind) + "s"}
	client := dynamic.NewForConfigOrDie(cluster.Config).Resource(resource).Namespace(namespace)
	_, err := client.Apply(t.Context(), name, &object, metav1.ApplyOptions{FieldManager: "test"})
	require.NoError(t, err)
	return client
}

func TestStandInAgreesWithKstatus(t *testing.T) {
	namespace := newNamespace(t)
	for _, c := range []struct {
		kind, state, field string
		want               status.Status
	}{
		{"Deployment", StateReady, "observedGeneration", status.CurrentStatus},
		{"Deployment", StateStuck, "observedGeneration", status.InProgressStatus},
		{"Deployment", StateFailing, "observedGeneration", status.FailedStatus},
		{"StatefulSet", StateReady, "observedGeneration", status.CurrentStatus},
		{"StatefulSet", StateStuck, "observedGeneration", status.InProgressStatus},
		{"DaemonSet", StateReady, "observedGeneration", status.CurrentStatus},
		{"DaemonSet", StateStuck, "observedGeneration", status.InProgressStatus},
		{"Job", StateReady, "completionTime", status.CurrentStatus},
		{"Job", StateStuck, "active", status.CurrentStatus}, // kstatus asks only that a Job has started
		{"Job", StateFailing, "failed", status.FailedStatus},
	} {
		t.Run(c.kind+" "+c.state, func(t *testing.T) {
			client := applyWorkload(t, c.kind, namespace, c.state, c.state)
			require.EventuallyWithT(t, func(collect *assert.CollectT) {
				object, err := client.Get(t.Context(), c.state, metav1.GetOptions{})
				require.NoError(collect, err)
				require.Contains(collect, object.Object["status"], c.field)
				result, err := status.Compute(object)
				require.NoError(collect, err)
				assert.Equal(collect, c.want, result.Status, result.Message)
			}, patience, tick)
		})
	}
}

func TestStandInFollowsADeploymentsLife(t *testing.T) {
	namespace := newNamespace(t)
	deployments := cluster.client.AppsV1().Deployments(namespace)
	reaches := func(replicas, available int32) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			d, err := deployments.Get(t.Context(), "a", metav1.GetOptions{})
			require.NoError(c, err)
			assert.Equal(c, d.Generation, d.Status.ObservedGeneration)
			assert.Equal(c, [2]int32{replicas, available}, [2]int32{d.Status.Replicas, d.Status.AvailableReplicas})
		}, patience, tick)
	}
	annotate := func(state string) {
		t.Helper()
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, StateAnnotation, state)
		_, err := deployments.Patch(t.Context(), "a", types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(t, err)
	}

	applyWorkload(t, "Deployment", namespace, "manual", StateManual)
	applyWorkload(t, "Deployment", namespace, "a", StateReady)
	reaches(1, 1)
	applyWorkload(t, "Deployment", namespace, "a", StateStuck)
	reaches(2, 1) // the old pod still serves
	annotate(StateReady)
	reaches(1, 1)
	annotate(StateStuck)
	reaches(1, 0)

	manual, err := deployments.Get(t.Context(), "manual", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, appsv1.DeploymentStatus{}, manual.Status)
}
