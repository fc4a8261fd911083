package fields

import (
	"encoding/json"
	"slices"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

const (
	us         = v1alpha1.FieldManagerPrefix + "test"
	deployment = "apiVersion: apps/v1\nkind: Deployment\n"
	service    = "apiVersion: v1\nkind: Service\n"
	account    = "apiVersion: v1\nkind: ServiceAccount\n"
	webhooks   = "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\n"
)

// tracked is an object whose managedFields are kept by the API server's own code.
type tracked struct {
	*testing.T
	managedfieldstest.TestFieldManager
	kind string
}

func track(t *testing.T, kind string) *tracked {
	o := &tracked{T: t, kind: kind}
	o.TestFieldManager = managedfieldstest.NewTestFieldManager(applyconfigurations.NewTypeConverter(scheme.Scheme), o.parse("").GroupVersionKind())
	return o
}

func (o *tracked) parse(text string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	require.NoError(o, yaml.Unmarshal([]byte(o.kind+text), u))
	u.SetName("a")
	return u
}

func (o *tracked) current() *unstructured.Unstructured {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(o.Live())
	require.NoError(o, err)
	return &unstructured.Unstructured{Object: content}
}

// patch writes a JSON patch, given in YAML or JSON.
func (o *tracked) patch(manager, text string) {
	operations, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(o, err)
	patch, err := jsonpatch.DecodePatch(operations)
	require.NoError(o, err)
	current := o.current()
	current.SetResourceVersion("1")
	data, err := json.Marshal(current)
	require.NoError(o, err)
	data, err = patch.Apply(data)
	require.NoError(o, err)
	require.NoError(o, json.Unmarshal(data, current))
	require.NoError(o, o.Update(current, manager))
}

// converge does as a rollout does, with fit in the middle.
func (o *tracked) converge(wanted string, fit func(*Comparison)) {
	c, err := Compare(o.current(), o.parse(wanted), us)
	require.NoError(o, err)
	if fit != nil {
		fit(c)
	}
	if record := c.Merge(); record != "" {
		c.Wanted.SetAnnotations(map[string]string{v1alpha1.OwnItemsAnnotation: record})
	}
	patch, err := c.HandOver("1")
	require.NoError(o, err)
	if patch != nil {
		o.patch(us, string(patch))
	}
	require.NoError(o, o.Apply(c.Wanted, us, true))
}

func (o *tracked) assertIs(text string) {
	o.Helper()
	have, want := o.current(), o.parse(text)
	for _, field := range []string{"managedFields", "resourceVersion", "creationTimestamp"} {
		unstructured.RemoveNestedField(have.Object, "metadata", field)
	}
	annotations := have.GetAnnotations()
	if delete(annotations, v1alpha1.OwnItemsAnnotation); len(annotations) == 0 {
		annotations = nil
	}
	have.SetAnnotations(annotations)
	assert.Equal(o, want.Object, have.Object)
}

func pod(containers string) string {
	return "spec: {template: {spec: {containers: [" + containers + "]}}}"
}

func TestIgnore(t *testing.T) {
	const container = "/spec/template/spec/containers/0"
	for name, c := range map[string]struct {
		kind, applied, edit, pointer, wanted, result string
		repair, ignored                              bool
	}{
		"an upgrade sets what nobody has changed": {
			kind: deployment, applied: pod("{name: a, image: one}"), pointer: container + "/image",
			wanted: pod("{name: a, image: two}"), result: pod("{name: a, image: two}"),
		},
		"an upgrade leaves what was changed, and sets the rest": {
			kind: deployment, applied: pod("{name: a, image: one, workingDir: one}"), pointer: container, ignored: true,
			edit:   "[{op: replace, path: " + container + "/image, value: theirs}]",
			wanted: pod("{name: a, image: two, workingDir: two}"), result: pod("{name: a, image: theirs, workingDir: two}"),
		},
		"an index counts in the bundle's list": {
			kind: deployment, applied: pod("{name: a, image: one}"), pointer: container + "/image", repair: true, ignored: true,
			edit:   "[{op: replace, path: " + container + "/image, value: theirs}, {op: add, path: " + container + ", value: {name: first}}]",
			result: pod("{name: first}, {name: a, image: theirs}"),
		},
		"a neighbour is still repaired": {
			kind: deployment, applied: pod("{name: a, image: one}"), pointer: container + "/imagePullPolicy", repair: true,
			edit: "[{op: replace, path: " + container + "/image, value: theirs}]", result: pod("{name: a, image: one}"),
		},
		"what was removed stays away": {
			kind: deployment, applied: pod("{name: a, livenessProbe: {httpGet: {port: 1}}}"), pointer: container + "/livenessProbe", repair: true, ignored: true,
			edit: "[{op: remove, path: " + container + "/livenessProbe}]", result: pod("{name: a}"),
		},
		"an item that was removed comes back whole": {
			kind: deployment, applied: pod("{name: a, image: one}, {name: b}"), pointer: container + "/image", repair: true,
			edit: "[{op: remove, path: " + container + "}]", result: pod("{name: a, image: one}, {name: b}"),
		},
		"a part of a list that is one value": {
			kind: deployment, applied: pod("{name: a, args: [one, one]}"), pointer: container + "/args/1", ignored: true,
			edit:   "[{op: replace, path: " + container + "/args/1, value: theirs}]",
			wanted: pod("{name: a, args: [two, two]}"), result: pod("{name: a, args: [two, theirs]}"),
		},
		"a part of a map that is one value": {
			kind: service, applied: "spec: {selector: {a/b: one, c: one}}", pointer: "/spec/selector/a~1b", repair: true, ignored: true,
			edit: "[{op: replace, path: /spec/selector, value: {a/b: theirs, c: theirs}}]", result: "spec: {selector: {a/b: theirs, c: one}}",
		},
		"the key of an item": {
			kind: service, applied: "spec: {ports: [{name: a, port: 80}]}", pointer: "/spec/ports/0/port", repair: true, ignored: true,
			edit: "[{op: replace, path: /spec/ports/0/port, value: 81}]", result: "spec: {ports: [{name: a, port: 81}]}",
		},
		"never Waybill's own marks": {
			kind: service, applied: "metadata: {labels: {a: b, waybill.dev/managed: v1}}", pointer: "/metadata/labels", repair: true, ignored: true,
			edit: "[{op: remove, path: /metadata/labels}]", result: "metadata: {labels: {waybill.dev/managed: v1}}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := track(t, c.kind)
			o.converge(c.applied, nil)
			if c.edit != "" {
				o.patch("other", c.edit)
			}
			if c.repair {
				c.wanted = c.applied
			}
			o.converge(c.wanted, func(comparison *Comparison) {
				ignored := comparison.Ignore([]string{c.pointer}, func(string) bool { return c.repair })
				assert.Equal(t, c.ignored, len(ignored) > 0)
			})
			o.assertIs(c.result)
		})
	}
}

func TestMerge(t *testing.T) {
	const (
		theirSecret = "[{op: add, path: /imagePullSecrets/-, value: {name: theirs}}]"
		expressions = "/webhooks/0/namespaceSelector/matchExpressions"
		theirs      = "{key: platform, operator: DoesNotExist}"
	)
	secrets := func(list string) string { return "imagePullSecrets: [" + list + "]" }
	selector := func(fields string) string { return "webhooks: [{name: w, namespaceSelector: {" + fields + "}}]" }
	in := func(values string) string { return "{key: name, operator: In, values: [" + values + "]}" }
	for name, c := range map[string]struct {
		kind, applied, edit string
		then                []string
		result              string
	}{
		"both stay":               {account, secrets("{name: a}"), theirSecret, []string{secrets("{name: a}")}, secrets("{name: a}, {name: theirs}")},
		"an upgrade swaps ours":   {account, secrets("{name: a}"), theirSecret, []string{secrets("{name: b}")}, secrets("{name: theirs}, {name: b}")},
		"theirs outlives all":     {account, secrets("{name: a}"), theirSecret, []string{"", "", secrets("{name: c}")}, secrets("{name: theirs}, {name: c}")},
		"theirs came first":       {account, "", "[{op: add, path: /imagePullSecrets, value: [{name: theirs}]}]", []string{secrets("{name: a}")}, secrets("{name: theirs}, {name: a}")},
		"ours comes back":         {account, secrets("{name: a}"), "[{op: replace, path: /imagePullSecrets/0/name, value: theirs}]", []string{secrets("{name: a}")}, secrets("{name: theirs}, {name: a}")},
		"alone, it is as written": {account, secrets("{name: a}, {name: b}"), "[]", []string{secrets("{name: b}, {name: a}")}, secrets("{name: b}, {name: a}")},
		"an empty list is left":   {account, secrets(""), "[{op: add, path: /imagePullSecrets, value: [{name: theirs}]}]", []string{secrets("")}, secrets("{name: theirs}")},
		"an empty selector is left": {
			webhooks, selector(""), "[{op: add, path: /webhooks/0/namespaceSelector, value: {matchExpressions: [" + theirs + "]}}]",
			[]string{selector("")}, selector("matchExpressions: [" + theirs + "]"),
		},
		"ours goes, though someone else wrote it last": {
			account, secrets("{name: a}, {name: b}"), "[{op: remove, path: /imagePullSecrets/1}]", []string{""}, secrets(""),
		},
		"ours is known as the server stores it": {
			webhooks, selector("matchExpressions: [{key: a, operator: Exists, values: []}]"), "[{op: remove, path: " + expressions + "/0/values}]",
			[]string{selector("matchLabels: {k: v}")}, selector("matchLabels: {k: v}"),
		},
		"a selector gains theirs": {
			webhooks, selector("matchExpressions: [" + in("a") + "]"), "[{op: add, path: " + expressions + "/-, value: " + theirs + "}]",
			[]string{selector("matchLabels: {k: v}")}, selector("matchLabels: {k: v}, matchExpressions: [" + theirs + "]"),
		},
		"a change of our requirement is undone": {
			webhooks, selector("matchExpressions: [" + in("a") + "]"), "[{op: add, path: " + expressions + "/0/values/-, value: b}]",
			[]string{selector("matchExpressions: [" + in("a") + "]")}, selector("matchExpressions: [" + in("a") + "]"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := track(t, c.kind)
			o.converge(c.applied, nil)
			o.patch("platform", c.edit)
			for _, wanted := range c.then {
				o.converge(wanted, nil)
			}
			o.assertIs(c.result)
		})
	}
}

func TestInheritTakesOnlyWhatAnInstallerSet(t *testing.T) {
	o := track(t, deployment)
	const protection = "metadata: {finalizers: [a/b], annotations: {helm.sh/resource-policy: keep"
	require.NoError(t, o.Update(o.parse(protection+", old: old}}\n"+pod("{name: a, image: one, workingDir: old}, {name: old}")), "installer"))
	o.patch("mesh", "[{op: add, path: /spec/template/spec/containers/-, value: {name: mesh}}]")

	o.converge(pod("{name: a, image: one}"), (*Comparison).Inherit)
	o.assertIs(protection + "}}\n" + pod("{name: a, image: one}, {name: mesh}"))
	// The installer no longer holds what it had set to the same value.
	o.converge(pod("{name: a}"), nil)
	o.assertIs(protection + "}}\n" + pod("{name: a}, {name: mesh}"))
}

func TestChangesNamesWhoChangedOurs(t *testing.T) {
	wanted := pod("{name: a, image: one, env: [{name: A, value: a}]}")
	for _, c := range []struct {
		edit    string
		changes bool
		writers []string
	}{
		{edit: "[{op: add, path: /spec/paused, value: true}]"},
		{edit: "[{op: replace, path: /spec/template/spec/containers/0/image, value: two}]", changes: true, writers: []string{"other"}},
		{edit: "[{op: remove, path: /spec/template/spec/containers/0/env/0}]", changes: true},
	} {
		o := track(t, deployment)
		o.converge(wanted, nil)
		o.patch("bystander", "[{op: add, path: /spec/minReadySeconds, value: 1}]")
		o.patch("other", c.edit)
		o.converge(wanted, func(comparison *Comparison) {
			changes, writers := comparison.Changes()
			assert.Equal(t, c.changes, changes, c.edit)
			assert.Equal(t, c.writers, writers, c.edit)
		})
	}
}

func TestConflictingKeepsAllThatCanStay(t *testing.T) {
	var extras []Extra
	for _, name := range []string{"mount", "a", "clash", "b", "volume"} {
		extras = append(extras, Extra{node: node{current: name}})
	}
	conflicting, err := Conflicting(extras, func(kept []Extra) (bool, error) {
		has := func(name string) bool {
			return slices.ContainsFunc(kept, func(e Extra) bool { return e.current == name })
		}
		return !has("clash") && (has("volume") || !has("mount")), nil
	})
	require.NoError(t, err)
	assert.Equal(t, extras[2:3], conflicting)
}
