package bundle_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
)

const (
	sampleMonitor = "{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: m}, spec: {a: 1}}"
	sampleSecret  = "{kind: Secret, metadata: {name: login}, stringData: {password: placeholder}}"
	sampleFiring  = "{apiVersion: kiln.example.com/v1, kind: Firing, metadata: {name: first}, spec: {heat: 900, old: 1}}"
)

var firingCRD = edit(sampleCRD, "{type: object}", "{type: object, properties: {spec: {type: object, properties: {heat: {type: integer}, image: {type: string}, at: {type: string, format: date}}}}}")

func optional(p v1alpha1.Patch) v1alpha1.Patch {
	p.Optional = true
	return p
}

func forVersions(versions string, p v1alpha1.Patch) v1alpha1.Patch {
	p.Versions = versions
	return p
}

func podPatch(spec string) v1alpha1.Patch {
	return patch("Deployment", "", "spec: {template: {spec: "+spec+"}}")
}

func patching(patches ...v1alpha1.Patch) bundle.Options { return bundle.Options{Patches: patches} }

func TestPatchThatMatchesNothing(t *testing.T) {
	files := operator(sampleCSV)
	unpatched := render(t, files, bundle.Options{}).Objects
	for want, p := range map[string]v1alpha1.Patch{
		"the bundle has no Deployment oven, only kiln": patch("Deployment", "oven", "spec: {replicas: 2}"),
		"the bundle has no deployment":                 patch("deployment", "", "spec: {replicas: 2}"),
		"the bundle has no RoleBinding admin":          patch("RoleBinding", "admin", "$patch: delete"),
		"containers[proxy], only manager":              podPatch("{containers: [{name: proxy, $patch: delete}]}"),
		"containers[oven], only manager":               podPatch("{containers: [{name: oven, args: [-v]}]}"),
		"containers[manger], only manager":             podPatch("{containers: [{name: manger, image: 'mirror.example/kiln:fix'}]}"),
		"initContainers[setup]":                        podPatch("{initContainers: [{name: setup, args: [-v]}]}"),
		"containers[0].env[DEBUG]":                     podPatch("{containers: [{name: manager, env: [{name: DEBUG, $patch: delete}]}]}"),
	} {
		_, err := tryRender(files, patching(p))
		require.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "install.patches[0] matches nothing")

		for _, excused := range []v1alpha1.Patch{optional(p), forVersions("<1.2", p)} {
			r := render(t, files, patching(excused))
			assert.Equal(t, unpatched, r.Objects, want)
			assert.Len(t, r.Warnings, 1, want)
		}
		_, err = tryRender(files, patching(forVersions("1.x", p)))
		assert.ErrorContains(t, err, want)
	}
}

func TestOptionalPatchChangesWhatIsThere(t *testing.T) {
	r := render(t, operator(sampleCSV), patching(optional(podPatch(
		"{containers: [{name: gone, args: [a]}, {name: manager, args: [b]}, {name: log, image: registry.example/log}]}"))))
	containers := as[appsv1.Deployment](t, only(t, r, "Deployment")).Spec.Template.Spec.Containers
	require.Len(t, containers, 2)
	assert.Equal(t, []string{"b"}, containers[0].Args)
	assert.Equal(t, "log", containers[1].Name)
}

func TestPatchForAKindThatTheClusterLacks(t *testing.T) {
	files := operator(sampleCSV, sampleMonitor)
	for _, c := range []struct {
		patch v1alpha1.Patch
		want  string
	}{
		{patch("ServiceMonitor", "m", "spec: {a: 2}"), ""},
		{patch("ServiceMonitor", "", "$patch: delete"), ""},
		{patch("OperatorCondition", "", "[{op: add, path: /spec/deployments/-, value: a}]"), ""},
		{patch("ServiceMonitor", "n", "spec: {a: 2}"), "the bundle has no ServiceMonitor n, only m"},
		{patch("ServiceMonitor", "m", "[{op: remove, path: /spec/b}]"), "operation 1 (remove /spec/b) fails"},
	} {
		r, err := tryRender(files, bundle.Options{Scope: serving(), Patches: []v1alpha1.Patch{c.patch}})
		if c.want != "" {
			assert.ErrorContains(t, err, c.want)
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, "install.patches[0] waits for the cluster to serve "+c.patch.Target.Kind, r.Warnings[0])
	}
}

func TestPatchVersions(t *testing.T) {
	for _, c := range []struct{ version, versions, want string }{
		{"1.2.0", "1.2.0", "big"},
		{"1.2.0+3", "1.2.0", "big"},
		{"v1.2", "1.x || 3.x", "big"},
		{"2.0.0", ">=1, <2", "small"},
		{"1.3.0-rc.1", "1.x", "small"},
		{"", "*", "big"},
		{"", "1.x", "install.patches[0].versions: the bundle has no version"},
		{"1.2.0", "newest", `install.patches[0].versions: "newest" is neither a version`},
	} {
		options := patching(forVersions(c.versions, patch("ConfigMap", "", "data: {size: big}")))
		options.Version = c.version
		r, err := tryRender(plain(sampleConfig), options)
		if strings.HasPrefix(c.want, "install.") {
			assert.ErrorContains(t, err, c.want)
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, c.want, as[corev1.ConfigMap](t, only(t, r, "ConfigMap")).Data["size"], c)
	}
}

func TestNoPartOfAPatchIsDropped(t *testing.T) {
	files := operator(sampleCSV, firingCRD, sampleFiring, sampleSecret,
		"{kind: ClusterRole, metadata: {name: all}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}}")
	for want, p := range map[string]v1alpha1.Patch{
		"containers[0].resource (is resources meant?)": podPatch("{containers: [{name: manager, resource: null}]}"),
		"securityContex (is securityContext meant?)":   patch("Deployment", "", "[{op: add, path: /spec/template/spec/securityContex, value: {}}]"),
		"cannot set status":                            patch("Deployment", "", "status: {replicas: 1}"),
		"cannot set metadata.ownerReferences":          patch("Deployment", "", "metadata: {ownerReferences: [{uid: a}]}"),
		"the rules of an aggregated ClusterRole":       patch("ClusterRole", "all", "rules: [{verbs: [get]}]"),
		"a null in stringData removes nothing":         patch("Secret", "", "stringData: {password: null}"),
		"there is no such field: spec.haet":            patch("Firing", "", "spec: {haet: 1}"),
		"its CRD does not accept it: spec.heat":        patch("Firing", "", "spec: {heat: high}"),
		"line 1 holds the character U+0085":            patch("Secret", "", "stringData: {password: \"a\u0085b\"}"),
	} {
		_, err := tryRender(files, patching(p))
		assert.ErrorContains(t, err, want)
	}
	r := render(t, files, patching(patch("Firing", "", "spec: {heat: 1}")))
	assert.Equal(t, map[string]any{"heat": int64(1)}, only(t, r, "Firing").Object["spec"], "the vendor's own unknown field is not the patch's fault")
}

func TestSlipThatWouldCostAPartOfAPatch(t *testing.T) {
	service := "{kind: Service, metadata: {name: s}, spec: {ports: [{name: a, port: 80}, {name: b, port: 81}]}}"
	b, err := bundle.Load(operator(sampleCSV, sampleSecret, sampleMonitor, service))
	require.NoError(t, err)
	for want, p := range map[string]v1alpha1.Patch{
		"line 3 repeats a key of line 1":       patch("Deployment", "", "spec:\n  replicas: 3\nspec:\n  paused: true"),
		"line 4 repeats a key of line 1":       patch("Deployment", "", "- op: add\n  path: /spec/replicas\n  value: 3\n  op: add\n  path: /spec/paused\n  value: true"),
		"stringData has a key with no value":   patch("Secret", "", "stringData: {password=hunter2}"),
		"spec.ports[0].port must be quoted if": patch("Service", "", "spec: {ports: [{port: '80', $patch: delete}]}"),
		"$patch works within built-in kinds":   patch("ServiceMonitor", "", "spec: {endpoints: [{port: a, $patch: delete}]}"),
	} {
		options := bundle.Options{Namespace: installNamespace, Patches: []v1alpha1.Patch{p}}
		_, err := b.Render(options)
		assert.ErrorContains(t, err, want)
		options.Accepted = true
		_, err = b.Render(options)
		assert.NoError(t, err, want)
	}
}

func TestKeyThatRunsIntoItsValueIsNotQuoted(t *testing.T) {
	adding := func(path string) bundle.Options {
		return patching(patch("Secret", "", "[{op: add, path: "+path+", value: {password:hunter2}}]"))
	}
	for _, field := range []string{"labels", "annotations"} {
		_, err := tryRender(plain(sampleSecret), adding("/metadata/"+field))
		require.ErrorContains(t, err, "metadata."+field)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	assert.Equal(t, "data[<hidden>]", render(t, plain(sampleSecret), adding("/data")).Conceal("data[password:hunter2]"))
}

func TestPatchedImageInAVariableOfAnyPrefix(t *testing.T) {
	version := func(image string) *bundle.Rendered {
		csv := sampleCSV + "                env: [{name: OPERAND_IMAGE, value: " + image + "}]\n"
		return render(t, operator(csv), patching(podPatch("{containers: [{name: manager, env: [{name: OPERAND_IMAGE, value: mine}]}]}")))
	}
	assert.NoError(t, version("pot:1").CheckUpgrade(version("pot:1")))
	assert.ErrorContains(t, version("pot:2").CheckUpgrade(version("pot:1")), "env[OPERAND_IMAGE].value of Deployment kiln, which this version changes to pot:2")
}

func TestMessagesAboutAPatchNameThePlaceAndNoValue(t *testing.T) {
	files := operator(sampleCSV, firingCRD, sampleFiring, sampleSecret)
	operations := func(text string) v1alpha1.Patch { return patch("Deployment", "", text) }
	inManager := func(fields string) v1alpha1.Patch { return podPatch("{containers: [{name: manager, " + fields + "}]}") }
	for _, c := range []struct {
		patch v1alpha1.Patch
		place string
	}{
		{patch("Secret", "", "stringData:\n  password: *hunter2"), "line 2"},
		{patch("Secret", "", "stringData:\n  password: \"hunter2"), "line 2"},
		{patch("Secret", "", "hunter2"), "must be one mapping"},
		{patch("Secret", "", "stringData: hunter2"), "stringData must be a mapping"},
		{patch("Secret", "", "stringData: {password:hunter2}"), "stringData has a key with no value"},
		{patch("Secret", "", "data: {password: hunter2!}"), "data.password is not base64"},
		{patch("Secret", "", "metadata: {labels: {password: hunter2!}}"), "metadata.labels.password"},
		{patch("Secret", "", "{$patch: hunter2, stringData: {password: hunter2}}"), "$patch must be delete or replace"},
		{patch("Firing", "", "spec: {at: hunter2}"), "spec.at"},
		{inManager("env: [{value: hunter2}]"), "containers[0].env[0] needs a name"},
		{inManager("env: [hunter2]"), "containers[0].env[0] needs a name"},
		{inManager("env: [{name: A, value:hunter2}]"), "containers[0].env[0]"},
		{inManager("env: [{name: A, value: open,hunter2}]"), "containers[0].env[0]"},
		{inManager("env: [{name: A, value hunter2: a}]"), "containers[0].env[0].value…"},
		{inManager("env: [{name: {a: hunter2}}, {name: {a: hunter2}}]"), "containers[0].env[0] needs a name"},
		{inManager("env: [null, {name: A, value: hunter2}]"), "containers[0].env[0] needs a name"},
		{inManager("args: hunter2"), "containers[0].args must be a list"},
		{inManager("$setElementOrder/env: [{name: B}], env: [{name: A, value: hunter2}]"), "cannot be merged"},
		{operations("[{op: add, path: /spec/paused, value: true}, {op: set, path: /a, value: hunter2}]"), "operation 2 needs an op"},
		{operations("[{op: add, value: hunter2}]"), "operation 1 needs"},
		{operations("[hunter2]"), "operation 1 needs"},
		{operations("[{op: add, path: /spec/paused, value: true}, {op: add, path: /a/b, value: hunter2}, {op: remove, path: /c}]"), "operation 2 (add /a/b)"},
		{operations("[{op: test, path: /kind, value: hunter2}]"), "operation 1 (test /kind) fails: the object has another value"},
		{operations("[{op: add, path: /spec/replicas, value: hunter2}]"), "spec.replicas must be a whole number"},
	} {
		_, err := tryRender(files, patching(c.patch))
		require.ErrorContains(t, err, c.place, c.patch.Patch)
		assert.ErrorContains(t, err, "install.patches")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestMessagesAboutASecretQuoteNoValue(t *testing.T) {
	for _, body := range []string{"stringData: hunter2", "stringData: {a: *hunter2}", "immutable: hunter2"} {
		_, err := tryRender(plain("{kind: Secret, metadata: {name: a}, "+body+"}"), bundle.Options{})
		require.ErrorContains(t, err, "manifests/a.yaml")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestConceal(t *testing.T) {
	options := patching(podPatch(`{hostname: "a\"b\ncd", subdomain: xy, activeDeadlineSeconds: 123456, containers: [{name: manager, args: [open, open-sesame]}]}`))
	options.Workloads = &v1alpha1.Workloads{Env: []corev1.EnvVar{{Name: "TOKEN", Value: "from-env"}}}
	r := render(t, operator(sampleCSV, sampleSecret), options)
	for message, want := range map[string]string{
		fmt.Sprintf("Invalid value: %q", "a\"b\ncd"):             `Invalid value: "<hidden>"`,
		`a proxy refuses "xy"`:                                   "a proxy refuses <hidden>",
		"manager: 123456, open-sesame, from-env":                 "manager: <hidden>, <hidden>, <hidden>",
		"password is placeholder":                                "password is <hidden>",
		base64.StdEncoding.EncodeToString([]byte("placeholder")): "<hidden>",
	} {
		assert.Equal(t, want, r.Conceal(message))
	}
}

func TestUpgradeThatChangesAPatchedImage(t *testing.T) {
	const related = "                env: [{name: RELATED_IMAGE_FLUE, value: 'registry.example/flue:1.2.0'}]\n"
	const proxy = "              - {name: proxy, image: 'registry.example/proxy:9'}\n"
	version := func(edits ...string) fstest.MapFS {
		return operator(edit(sampleCSV+related+proxy, edits...), firingCRD, edit(edit(sampleFiring, "heat: 900", "image: 'glaze:1.2.0'"), edits...))
	}
	next := []string{"1.2.0", "2.0.0"}
	strategic := podPatch("{containers: [{name: manager, image: 'mirror.example/hotfix:1'}]}")
	indexed := patch("Deployment", "", "[{op: replace, path: /spec/template/spec/containers/0/image, value: 'hotfix:1'}]")
	ofProxy := podPatch("{containers: [{name: proxy, image: 'mirror.example/proxy:9'}]}")
	const changed = "containers[manager].image of Deployment kiln, which this version changes to registry.example/kiln:2.0.0"
	for name, c := range map[string]struct {
		patch v1alpha1.Patch
		edits []string
		want  string
	}{
		"strategic":               {strategic, next, changed},
		"JSON":                    {indexed, next, changed},
		"optional":                {optional(strategic), next, changed},
		"a pin of the old image":  {podPatch("{containers: [{name: manager, image: 'registry.example/kiln:1.2.0'}]}"), next, changed},
		"an operand":              {podPatch("{containers: [{name: manager, env: [{name: RELATED_IMAGE_FLUE, value: a}]}]}"), next, "env[RELATED_IMAGE_FLUE].value"},
		"a custom resource":       {patch("Firing", "", "spec: {image: a}"), next, "spec.image of Firing first"},
		"renamed, with new image": {indexed, append([]string{"name: manager", "name: main"}, next...), "containers[main].image"},
		"the container is gone":   {ofProxy, []string{proxy, ""}, "containers[proxy].image of Deployment kiln, which this version no longer has"},

		"versions include it":     {forVersions(">=1", strategic), next, ""},
		"versions leave it out":   {forVersions("1.x", strategic), next, ""},
		"an image that stays":     {ofProxy, next, ""},
		"only renamed":            {indexed, []string{"name: manager", "name: main"}, ""},
		"the new version's image": {podPatch("{containers: [{name: manager, image: 'registry.example/kiln:2.0.0'}]}"), next, ""},
		"a sidecar of the user's": {podPatch("{containers: [{name: log, image: log}]}"), next, ""},
		"no image":                {podPatch("{containers: [{name: manager, args: [-v]}]}"), next, ""},
	} {
		options := patching(c.patch)
		options.Image = strings.ToUpper
		err := render(t, version(c.edits...), options).CheckUpgrade(render(t, version(), options))
		if c.want == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, c.want, name)
		}
	}
}

func TestControlCharactersAreKept(t *testing.T) {
	const value = "a\u0080b\u0085c"
	for name, text := range map[string]string{"escaped in YAML": `{data: {k: "a\x80b\u0085c"}}`, "bare in JSON": `{"data": {"k": "` + value + `"}}`} {
		shipped := strings.Replace(text, "{", `{"kind": "ConfigMap", "metadata": {"name": "c"}, `, 1)
		for _, r := range []*bundle.Rendered{
			render(t, plain(shipped), bundle.Options{}),
			render(t, plain(shipped), patching(patch("ConfigMap", "", "[{op: add, path: /data/other, value: a}]"))),
			render(t, plain(sampleConfig), patching(patch("ConfigMap", "", text))),
		} {
			assert.Equal(t, value, as[corev1.ConfigMap](t, only(t, r, "ConfigMap")).Data["k"], name)
		}
	}
}
