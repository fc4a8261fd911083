package plan

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// workloads reads fields in YAML's flow style.
func workloads(t *testing.T, fields string) *v1alpha1.Workloads {
	t.Helper()
	w := &v1alpha1.Workloads{}
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+fields+"}"), w))
	return w
}

func TestLayers(t *testing.T) {
	const zone, host = "topologyKey: zone, whenUnsatisfiable: DoNotSchedule", "{topologyKey: host, maxSkew: 1}"
	const near, far = "{requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}", "{requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: b}]}"
	cases := map[string][]struct{ defaults, own, want string }{
		"env": {
			{"[{name: A, value: a}, {name: B, value: b}]", "[{name: C, value: $(B)}, {name: A}]", "[{name: B, value: b}, {name: C, value: $(B)}, {name: A}]"},
			{"[{name: A}, {name: B, value: $(A)}, {name: C, value: $(B)}]", "[{name: A, value: x}]", "[{name: A, value: x}, {name: B, value: $(A)}, {name: C, value: $(B)}]"},
		},
		"envFrom":      {{"[{secretRef: {name: a}}, {secretRef: {name: b}}]", "[{secretRef: {name: a}}]", "[{secretRef: {name: b}}, {secretRef: {name: a}}]"}},
		"resources":    {{"{limits: {memory: 1Gi}}", "{requests: {memory: 2Gi}}", "{requests: {memory: 2Gi}}"}},
		"replicas":     {{"2", "0", "0"}},
		"nodeSelector": {{"{a: x, b: x}", "{b: z, c: z}", "{a: x, b: z, c: z}"}},
		"annotations":  {{"{a: x, b: x}", "{b: z, c: z}", "{a: x, b: z, c: z}"}},
		"tolerations": {{
			"[{key: a, operator: Equal}, {key: b, value: x}]", "[{key: a, tolerationSeconds: 5}, {key: b, value: z}]",
			"[{key: b, value: x}, {key: a, tolerationSeconds: 5}, {key: b, value: z}]",
		}},
		"imagePullSecrets": {{"[{name: a}, {name: b}]", "[{name: b}, {name: c}]", "[{name: a}, {name: b}, {name: c}]"}},
		"volumes":          {{"[{name: a, emptyDir: {}}, {name: b}]", "[{name: a, secret: {}}]", "[{name: b}, {name: a, secret: {}}]"}},
		"volumeMounts": {{
			"[{name: a, mountPath: /a}, {name: b, mountPath: /b}]", "[{name: c, mountPath: /a}]", "[{name: b, mountPath: /b}, {name: c, mountPath: /a}]",
		}},
		"affinity": {
			{"{podAffinity: " + near + ", podAntiAffinity: " + far + "}", "{podAffinity: {}}", "{podAffinity: {}, podAntiAffinity: " + far + "}"},
			{"{podAffinity: " + near + "}", "{}", "{}"},
		},
		"priorityClassName":         {{"low", "high", "high"}},
		"topologySpreadConstraints": {{"[{" + zone + ", maxSkew: 1}, " + host + "]", "[{" + zone + ", maxSkew: 2}]", "[" + host + ", {" + zone + ", maxSkew: 2}]"}},
	}
	for field := range reflect.TypeFor[v1alpha1.Workloads]().Fields() {
		name := field.Tag.Get("json")[:len(field.Name)]
		require.NotEmpty(t, cases[name], "layer must cover %s", name)
		for _, c := range cases[name] {
			defaults, own := workloads(t, name+": "+c.defaults), workloads(t, name+": "+c.own)
			assert.Equal(t, workloads(t, name+": "+c.want), layer(defaults, own), name)
			assert.Equal(t, workloads(t, name+": "+c.defaults), layer(defaults, nil), "%s, from the defaults alone", name)
			assert.Equal(t, own, layer(own, own), "%s, said twice", name)
			assert.Same(t, own, layer(&v1alpha1.Workloads{}, own))
		}
	}
	assert.Nil(t, layer(&v1alpha1.Workloads{}, nil), "with no defaults, a spec keeps its hash")
}
