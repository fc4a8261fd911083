package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/test/harness"
)

// shape is a manifest with choices in it. Each object of a random bundle keeps
// most of its choices from one version to the next, so that not all are created again.
type shape struct {
	template string
	choices  [][]string
}

var podChoices = [][]string{
	{"a:1", "a:2", "a:latest", "a"},
	{"", "imagePullPolicy: Never,"},
	{"", "livenessProbe: {httpGet: {port: 80}},", "livenessProbe: {exec: {command: [x]}},", "livenessProbe: {tcpSocket: {port: 80}, periodSeconds: 3},"},
	{"", "env: [{name: A, value: a}],", "env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}],", "env: [{name: B, value: b}, {name: A, value: a}],"},
	{"", "ports: [{name: p, containerPort: 80}],", "ports: [{name: p, containerPort: 81}],", "ports: [{name: p, containerPort: 80, protocol: UDP}],"},
	{"", "serviceAccountName: one,", "serviceAccount: two,"},
	{"", "hostNetwork: true,", "dnsPolicy: Default,"},
	{"", "volumes: [{name: v}],", "volumes: [{name: v, configMap: {name: c}}],", "volumes: [{name: v, secret: {secretName: s}}],", "volumes: [{name: v, hostPath: {path: /x}}],"},
}

var shapes = []shape{
	{
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {%s %s selector: {matchLabels: {app: x}},
  template: {metadata: {labels: {app: x}}, spec: {containers: [{name: c, image: "%s", %s %s %s %s}], %s %s %s}}}}`,
		append([][]string{
			{"", "strategy: {},", "strategy: {type: Recreate},", "strategy: {type: RollingUpdate},", "strategy: {rollingUpdate: {maxSurge: 2}},"},
			{"", "replicas: 2,", "revisionHistoryLimit: 1,"},
		}, podChoices...),
	},
	{
		`{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {selector: {app: x}, %s %s ports: [%s]}}`,
		[][]string{
			{
				"", "type: NodePort,", "type: LoadBalancer,", "type: LoadBalancer, externalTrafficPolicy: Local,", "type: LoadBalancer, allocateLoadBalancerNodePorts: false,",
				"clusterIP: None,", "type: ExternalName, externalName: a.example,", "ipFamilyPolicy: PreferDualStack,", "internalTrafficPolicy: Local,",
			},
			{"", "sessionAffinity: ClientIP,", "sessionAffinity: ClientIP, sessionAffinityConfig: {clientIP: {timeoutSeconds: 5}},"},
			{"{port: 80}", "{port: 81}", "{name: a, port: 80, targetPort: 8080}", "{name: a, port: 81}, {name: b, port: 80}", "{name: a, port: 80, protocol: UDP}, {name: b, port: 80}"},
		},
	},
	{
		`{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {%s %s
  template: {spec: {restartPolicy: Never, containers: [{name: c, image: "%s", %s %s %s %s}], %s %s %s}}}}`,
		append([][]string{
			{"", "parallelism: 1,", "parallelism: 2, completions: 2,", "completions: 2, completionMode: Indexed,", "completions: 3, completionMode: Indexed,"},
			{"", "backoffLimit: 1,", "activeDeadlineSeconds: 900,", "podReplacementPolicy: Failed,"},
		}, podChoices...),
	},
}

// rarerShapes get one object each.
var rarerShapes = []shape{
	{
		`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: %s}, spec: {%s selector: {matchLabels: {app: x}},
  template: {metadata: {labels: {app: x}}, spec: {containers: [{name: c, image: "%s", %s %s %s %s}], %s %s %s}}}}`,
		append([][]string{{"", "updateStrategy: {type: OnDelete},", "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}},"}}, podChoices...),
	},
	{
		`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %s}, spec: {%s serviceName: s, selector: {matchLabels: {app: x}},
  template: {metadata: {labels: {app: x}}, spec: {containers: [{name: c, image: "%s", %s %s %s %s}], %s %s %s}}}}`,
		append([][]string{{"", "updateStrategy: {type: OnDelete},", "updateStrategy: {type: RollingUpdate},", "replicas: 2,"}}, podChoices...),
	},
	{
		`{apiVersion: batch/v1, kind: CronJob, metadata: {name: %s}, spec: {schedule: "@yearly", %s jobTemplate: {spec: {
  template: {spec: {restartPolicy: Never, containers: [{name: c, image: "%s", %s %s %s %s}], %s %s %s}}}}}}`,
		append([][]string{{"", "suspend: true,", "concurrencyPolicy: Forbid,"}}, podChoices...),
	},
}

// history returns the manifests of one object over some versions.
func (s shape) history(random *rand.Rand, name string, versions int) (manifests []string) {
	chosen := []any{name}
	for _, options := range s.choices {
		chosen = append(chosen, options[random.IntN(len(options))])
	}
	for range versions {
		manifests = append(manifests, fmt.Sprintf(s.template, chosen...))
		for range 1 + random.IntN(2) {
			i := random.IntN(len(s.choices))
			chosen[i+1] = s.choices[i][random.IntN(len(s.choices[i]))]
		}
	}
	return manifests
}

func TestUpgradeGivesWhatAFreshInstallWould(t *testing.T) {
	t.Parallel()
	const objectsOfAKind = 8
	versions := []string{"1.0.0", "2.0.0", "3.0.0", "4.0.0", "5.0.0", "6.0.0"}
	for _, seed := range []uint64{1, 3} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			pkg, random := fmt.Sprint("afresh", seed), rand.New(rand.NewPCG(seed, 0))
			bundles := chain(pkg, versions...)
			for i, s := range append(slices.Repeat(shapes, objectsOfAKind), rarerShapes...) {
				for version, manifest := range s.history(random, fmt.Sprint("o", i), len(versions)) {
					bundles[version].Extra[fmt.Sprintf("manifests/o%d.yaml", i)] = manifest
				}
			}
			op, empty := install(t, bundles), &corev1.Namespace{ObjectMeta: named(pkg + "-empty")}
			env.Create(t, empty)

			for i, b := range bundles[1:] {
				setVersion(t, op, b.Version)
				env.Await(t, op, func() bool { return op.Status.InstalledVersion == b.Version || message(op, "Stalled") != "" })
				require.Empty(t, message(op, "Stalled"))
				for file, manifest := range b.Extra {
					upgraded, fresh := parse(t, manifest), parse(t, manifest)
					fresh.SetNamespace(empty.Name)
					require.NoError(t, env.Client.Create(t.Context(), fresh, client.DryRunAll))
					found := &unstructured.Unstructured{}
					found.SetGroupVersionKind(upgraded.GroupVersionKind())
					require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: pkg + "-system", Name: upgraded.GetName()}, found))
					assert.Equal(t, harness.Content(fresh)["spec"], harness.Content(found)["spec"], strings.Join([]string{"from", bundles[i].Extra[file], "to", manifest}, "\n"))
				}
			}
		})
	}
}
