package defaults

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/plan"
)

const clean = `env:
- {name: PORT, value: "3128"}
- {name: LEVEL, value: "1.10"}
- {name: DEBUG, value: "yes"}
nodeSelector: {infra: "true"}
resources: {limits: {cpu: 500m}}
`

func TestTextAsPeopleSaveIt(t *testing.T) {
	want, err := Parse([]byte(clean))
	require.NoError(t, err)
	require.Equal(t, "1.10", want.Env[1].Value)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	asJSON, err := json.Marshal(want)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"a byte-order mark": "\ufeff" + clean,
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":            wide,
		"empty documents":   "---\n# proxy\n---\n" + clean + "---\n",
		"no quotes":         strings.ReplaceAll(clean, `"`, ""),
		"another spelling":  strings.ReplaceAll(clean, "500m", "0.5"),
		"empty fields":      clean + "tolerations:\nvolumes: []\n",
		"JSON":              string(asJSON),
	} {
		got, err := Parse([]byte(text))
		require.NoError(t, err, name)
		assert.Equal(t, plan.DefaultsHash(want), plan.DefaultsHash(got), name)
	}
	for _, text := range []string{"", "# nothing yet\n", "---\n", "{}"} {
		got, err := Parse([]byte(text))
		require.NoError(t, err, text)
		assert.Empty(t, plan.DefaultsHash(got), text)
	}
}

func TestBadTextIsExplainedWithoutItsValues(t *testing.T) {
	for text, want := range map[string]string{
		"hunter2":                                       "must be a mapping",
		"env: [hunter2":                                 "not valid YAML",
		"env: [{name: A, value: *hunter2}]":             "needs quotes",
		"env: [A=hunter2]":                              "env[0] must be a mapping",
		"env: [{name: A, vaule: hunter2}]":              "env[0].vaule (is value meant?)",
		"env: [{name: A, value:hunter2}]":               "env[0] has an unknown field",
		"env: [{name: A, value: a,hunter2}]":            "a value that has a comma",
		"env: [{value: hunter2}]":                       "env[0].name: Required",
		"workloads: {env: [{name: A, value: hunter2}]}": "no such field: workloads",
		"proxy:":                                                 "no such field: proxy",
		"replicas: hunter2":                                      "replicas must be a whole number",
		"tolerations: [{operator: hunter2}]":                     "tolerations[0].operator: Unsupported value",
		"tolerations: [{effect: hunter2}]":                       "NoSchedule",
		"replicas: -1":                                           "greater than or equal to 0",
		"resources: {limits: {memory: hunter2}}":                 "must be a quantity",
		"resources:\n  limits:\n    memory:\n":                   "resources.limits.memory: Required",
		"resources: {requests: {cpu: null}}":                     "resources.requests.cpu: Required",
		"nodeSelector: {a:hunter2}":                              "nodeSelector: Invalid value",
		"---\n---\nreplicas: 1\nreplicas: 2":                     "line 4 repeats a key of line 3",
		"replicas: 1\n---\nreplicas: 2":                          "2 documents",
		"annotations: {a: " + strings.Repeat("a", maxSize) + "}": "limit of 32 KiB",
	} {
		_, err := Parse([]byte(text))
		if assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestFieldsAreDefaultedAsTheAPIServerWould(t *testing.T) {
	got, err := Parse([]byte("env: [{name: A, valueFrom: {fileKeyRef: {volumeName: v, path: p, key: k}}}]"))
	require.NoError(t, err)
	assert.Equal(t, new(false), got.Env[0].ValueFrom.FileKeyRef.Optional)
}

func TestReadings(t *testing.T) {
	class := func(name string) *v1alpha1.Workloads { return &v1alpha1.Workloads{PriorityClassName: name} }
	written := func(key, text string) *corev1.ConfigMap { return &corev1.ConfigMap{Data: map[string]string{key: text}} }
	good, bad := written("workloads", "priorityClassName: new"), written("workloads", "[")
	stored := &corev1.ConfigMap{Data: ToStore(plan.Defaults{Latest: class("old")})}
	down := errors.New("no answer")
	for name, c := range map[string]struct {
		reading          Reading
		last, want       *v1alpha1.Workloads
		err              error
		problem, unknown bool
	}{
		"never any":                  {},
		"changed":                    {reading: Reading{good, stored}, want: class("new")},
		"binary":                     {reading: Reading{Written: &corev1.ConfigMap{BinaryData: map[string][]byte{"workloads": []byte("priorityClassName: new")}}}, want: class("new")},
		"deleted":                    {reading: Reading{nil, stored}, want: class("")},
		"emptied":                    {reading: Reading{&corev1.ConfigMap{}, stored}, want: class("")},
		"bad from the start":         {reading: Reading{bad, nil}, problem: true},
		"bad after a restart":        {reading: Reading{bad, stored}, want: class("old"), problem: true},
		"bad before it was stored":   {reading: Reading{bad, stored}, last: class("new"), want: class("new"), problem: true},
		"under another key":          {reading: Reading{written("workloads.yaml", ""), stored}, want: class("old"), problem: true},
		"unreadable":                 {last: class("old"), err: down, want: class("old"), problem: true},
		"unreadable after a restart": {reading: Reading{nil, stored}, err: down, want: class("old"), problem: true},
		"nothing to go by":           {err: down, problem: true, unknown: true},
		"a damaged copy":             {reading: Reading{good, written(acceptedKey, "[")}, want: class("new")},
	} {
		got := c.reading.Defaults(plan.Defaults{Latest: c.last}, c.err)
		assert.Equal(t, c.want, got.Latest, name)
		assert.Equal(t, c.problem, got.Problem != "", name)
		assert.Equal(t, c.unknown, got.Unknown, name)
	}
	assert.Equal(t, []*v1alpha1.Workloads{class("old")}, Reading{good, stored}.Defaults(plan.Defaults{}, nil).Earlier)
}

func TestCopyInALaterFormatIsNotBelieved(t *testing.T) {
	reading := Reading{Accepted: &corev1.ConfigMap{Data: ToStore(plan.Defaults{Latest: &v1alpha1.Workloads{PriorityClassName: "old"}})}}
	require.Equal(t, "1", reading.Accepted.Data[formatKey])
	require.NoError(t, reading.checkFormat())

	reading.Accepted.Data[formatKey] = "2"
	got := reading.Defaults(plan.Defaults{}, reading.checkFormat())
	assert.True(t, got.Unknown)
	assert.Contains(t, got.Problem, "a later release")
}
