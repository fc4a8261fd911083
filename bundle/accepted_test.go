package bundle_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/bundle"
)

// Each case is refused as a new release, and may be installed from before that was so.
// sum is that of the objects that commit 941c964 renders. If it changed, a repair would be a rollout.
func TestAcceptedReleaseRendersAsItDid(t *testing.T) {
	inContainer := func(field string) fstest.MapFS { return operator(sampleCSV + "                " + field) }
	inWebhook := func(field string) fstest.MapFS { return operator(sampleCSV + sampleWebhook + "    " + field) }
	shipping := func(manifests ...string) fstest.MapFS { return operator(sampleCSV, manifests...) }
	for _, c := range []struct {
		files   fstest.MapFS
		options bundle.Options
		refusal string
		sum     string
	}{
		{operator(edit(sampleCSV, "[nodes]", "[secrets], resourceName: [a]")), bundle.Options{},
			"manifests/csv.yaml: there is no such field: spec.install.spec.clusterPermissions[0].rules[0].resourceName (is resourceNames meant?)", "351d77170876"},
		{operator(edit(sampleCSV, "[configmaps]", "[configmaps], only: mine")), bundle.Options{}, "permissions[0].rules[0].only", "0ab5f77af051"},
		{operator(edit(sampleCSV, "clusterPermissions", "clusterpermissions")), bundle.Options{}, "spec.install.spec.clusterpermissions", "409279b2a116"},
		{operator(sampleCSV + edit(sampleWebhook, "webhookdefinitions", "webhookDefinitions")), bundle.Options{}, "spec.webhookDefinitions", "0ab5f77af051"},
		{operator(sampleCSV + "  customresourcedefinitions: {requierd: [{name: a.b}]}"), bundle.Options{}, "customresourcedefinitions.requierd", "0ab5f77af051"},
		{inWebhook("namespaceSelector: {matchLabels: {a: b}}"), bundle.Options{}, "webhookdefinitions[0].namespaceSelector", "dc19a75cdbc7"},
		{inWebhook("objectSelector: {labels: {a: b}}"), bundle.Options{}, "objectSelector.labels", "067f0f49ed0e"},
		{inWebhook("failure_policy: Fail"), bundle.Options{}, "failure_policy (is failurePolicy meant?)", "dc19a75cdbc7"},
		{inContainer("securityContext: {nonRoot: true}"), bundle.Options{}, "Deployment kiln: there is no such field: spec.template.spec.containers[0].securityContext.nonRoot", "aa450c69205b"},
		{inContainer("readOnlyRootFilesystem: true"), bundle.Options{}, "containers[0].readOnlyRootFilesystem", "0ab5f77af051"},
		{inContainer("resources: {memory: 1Gi}"), bundle.Options{}, "resources.memory", "8a56b003c05b"},
		{inContainer("volumeMounts: [{name: a, mountPath: /a, readonly: true}]"), bundle.Options{}, "volumeMounts[0].readonly", "852530f6ad43"},
		{shipping("{kind: Role, metadata: {name: a}, rules: [{verbs: [get], names: [a]}]}"), bundle.Options{}, "manifests/a.yaml: Role a: there is no such field: rules[0].names", "4ff6d6429431"},
		{shipping("{apiVersion: rbac.authorization.k8s.io/v1beta1, kind: ClusterRole, metadata: {name: a}, resourceNames: [a]}"), bundle.Options{}, "field: resourceNames", "6d14b9d61ec9"},
		{shipping("{kind: RoleBinding, metadata: {name: a}, subjects: [{kind: ServiceAccount, name: a, ns: b}]}"), bundle.Options{}, "subjects[0].ns", "d20fc0fa9aec"},
		{shipping("{kind: NetworkPolicy, metadata: {name: a}, spec: {ingress: [{sources: [a]}]}}"), bundle.Options{}, "spec.ingress[0].sources", "81ec7b34700b"},
		{shipping("{kind: ValidatingWebhookConfiguration, metadata: {name: a}, webhooks: [{name: a, only: b}]}"), bundle.Options{}, "webhooks[0].only", "9893a164eba3"},

		{shipping(sampleConfig + edit(sampleConfig, "settings", "more")), bundle.Options{}, "manifests/a.yaml: one document holds several objects", "e36b81322a8f"},
		{shipping(sampleConfig, edit(sampleConfig, "small", "big")), bundle.Options{}, "manifests/a.yaml defines it differently", "0d2506dc09e6"},
		{shipping("{kind: List, item: [" + sampleSecret + "]}"), bundle.Options{}, "manifests/a.yaml: a List must hold its objects", "0ab5f77af051"},
		{shipping(edit(sampleConfig, "small", "\"a\u0085b\"")), bundle.Options{}, "manifests/a.yaml: line 4 holds the character U+0085", "f43e00e2b6fa"},
		{shipping("{kind: Deployment, metadata: {name: kiln}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}"),
			bundle.Options{}, "Deployment kiln: the ClusterServiceVersion calls for one of the same name", "0ab5f77af051"},
		{with(shipping(), "manifests/.policy.yaml", sampleConfig), bundle.Options{}, "manifests/.policy.yaml: holds Kubernetes objects, and is hidden", "0ab5f77af051"},
		{with(shipping(), "manifests/.more/policy.yaml", sampleConfig), bundle.Options{}, "manifests/.more/policy.yaml: holds", "0ab5f77af051"},
		{with(shipping(), "manifests/firings.crd", sampleCRD+"a: ["), bundle.Options{}, "manifests/firings.crd: not valid YAML", "0ab5f77af051"},

		{plain(sampleConfig), bundle.Options{WatchNamespaces: []string{"a"}}, "install.watchNamespaces cannot narrow a plain bundle", "9a5d801748f9"},
		{shipping(), patching(patch("Deployment", "oven", "spec: {replicas: 2}")), "matches nothing", "0ab5f77af051"},
		{shipping(), patching(podPatch("{containers: [{name: proxy, $patch: delete}, {name: manager, args: [a]}]}")), "matches nothing", "811ca45bb7fc"},
		{shipping(), patching(podPatch("{containers: [{name: manger, image: kiln}], initContainers: [{name: a}]}")), "matches nothing", "84fde477b1f0"},
		{shipping(), patching(patch("Deployment", "", "{status: {replicas: 1}, spec: {replica: null, paused: true}}")), "spec.replica", "14b8e89b725c"},
		{shipping(firingCRD, sampleFiring), patching(patch("Firing", "", "spec: {haet: 1}")), "spec.haet", "a6b3e4148723"},
		{shipping(firingCRD, sampleFiring), patching(patch("Firing", "", "spec: {heat: high}")), "does not accept it", "5dbf8960163b"},
	} {
		c.options.Namespace = installNamespace
		_, err := tryRender(c.files, c.options)
		assert.ErrorContains(t, err, c.refusal)

		b, err := bundle.LoadLenient(c.files)
		require.NoError(t, err, c.refusal)
		_, err = b.Render(c.options)
		assert.ErrorContains(t, err, c.refusal)

		c.options.Accepted = true
		r, err := b.Render(c.options)
		require.NoError(t, err, c.refusal)
		data, err := json.Marshal(r.Objects)
		require.NoError(t, err)
		assert.Equal(t, c.sum, fmt.Sprintf("%.6x", sha256.Sum256(data)), c.refusal)
	}
}

func TestUnknownFieldsThatLimitNothingAreWarnings(t *testing.T) {
	r := render(t, operator(sampleCSV+"      services: [{name: a}]\n"+sampleWebhook+"    description: checks firings\n",
		edit(sampleCRD, "{type: object}", "{type: object, properties: {resources: {type: object, readOnly: true}}}"),
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a}, roleRef: {kind: Role, name: a, namespace: b}}"), bundle.Options{})
	require.Len(t, r.Warnings, 3)
	assert.Equal(t, "manifests/csv.yaml: left out unknown fields: spec.install.spec.services, spec.webhookdefinitions[0].description", r.Warnings[2])
}

func TestMinKubeVersionAsVendorsSpellIt(t *testing.T) {
	for _, key := range []string{"minKubeVersion", "MinKubeVersion", "miniKubeVersion"} {
		b, err := bundle.Load(operator(sampleCSV + "  " + key + ": 1.30"))
		require.NoError(t, err)
		assert.Equal(t, "1.30", b.MinKubeVersion, key)
	}
}
