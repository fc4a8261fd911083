package bundle_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
)

const ownsFirings = "  customresourcedefinitions: {owned: [{name: firings.kiln.example.com, version: v1}, {name: firings.kiln.example.com, version: v2}]}\n"

// fresh is how a first install is rendered.
func fresh(withheld ...string) bundle.Options {
	return bundle.Options{Rendering: v1alpha1.Rendering{Revision: bundle.Revision, TenantRoles: true, Withheld: withheld}}
}

// unasked describes what options give beyond the first revision.
func unasked(t *testing.T, options bundle.Options, csv string, manifests ...string) (rights []string) {
	t.Helper()
	first := render(t, operator(csv, manifests...), bundle.Options{WatchNamespaces: options.WatchNamespaces, Patches: options.Patches})
	difference := bundle.Diff(first.Objects, render(t, operator(csv, manifests...), options).Objects)
	assert.Empty(t, difference.Changed)
	for _, permission := range difference.Gained {
		rights = append(rights, permission.String())
	}
	return rights
}

func TestTenantRoles(t *testing.T) {
	all := []string{
		"holders of ClusterRole admin: * on firings.kiln.example.com, cluster-wide",
		"holders of ClusterRole edit: create, delete, patch, update on firings.kiln.example.com, cluster-wide",
		"holders of ClusterRole view: get on customresourcedefinitions.apiextensions.k8s.io named firings.kiln.example.com, cluster-wide",
		"holders of ClusterRole view: get, list, watch on firings.kiln.example.com, cluster-wide",
	}
	for name, row := range map[string]struct {
		change func(*bundle.Options)
		want   []string
	}{
		"a new installation":             {func(*bundle.Options) {}, all},
		"one that watches one namespace": {func(o *bundle.Options) { o.WatchNamespaces = []string{"a"} }, all},
		"one that declines":              {func(o *bundle.Options) { o.TenantRoles = new(false) }, nil},
		"an earlier one":                 {func(o *bundle.Options) { o.Rendering.TenantRoles = false }, nil},
		"an earlier one that asks":       {func(o *bundle.Options) { o.Rendering.TenantRoles, o.TenantRoles = false, new(true) }, all},
		"some are withheld": {
			func(o *bundle.Options) {
				*o = fresh("admin of firings.kiln.example.com", "view of the CRD firings.kiln.example.com")
			}, []string{all[1], all[3]},
		},
		"every ClusterRole is patched": {func(o *bundle.Options) {
			o.Patches = []v1alpha1.Patch{patch("ClusterRole", "", `[{op: add, path: /rules/-, value: {apiGroups: [""], resources: [secrets], verbs: [get]}}]`)}
		}, all},
	} {
		options := fresh()
		row.change(&options)
		assert.Equal(t, row.want, unasked(t, options, sampleCSV+ownsFirings, sampleCRD), name)
	}
}

func TestTenantsGetOnlyWhatTheBundleProvides(t *testing.T) {
	assert.Empty(t, unasked(t, fresh(), sampleCSV, sampleCRD), "shipped, and not owned")
	assert.Empty(t, unasked(t, fresh(), sampleCSV+ownsFirings), "owned, and not shipped")
	builtIn := []string{"firings", "clusterroles", "kiln.example.com", "rbac.authorization.k8s.io"}
	assert.Empty(t, unasked(t, fresh(), sampleCSV+edit(ownsFirings, builtIn...), edit(sampleCRD, builtIn...)))

	serves := func(name string) []string {
		return unasked(t, fresh("Secret kiln-service-cert for kiln"),
			sampleCSV+"  apiservicedefinitions: {owned: [{name: '"+name+"', group: heat.example.com, version: v1, kind: Flame, deploymentName: kiln}]}\n")
	}
	assert.Empty(t, serves("*"))
	require.Len(t, serves("flames"), 3)
	assert.Equal(t, "holders of ClusterRole admin: * on flames.heat.example.com, cluster-wide", serves("flames")[0])
	assert.Equal(t, serves("flames"), serves("flames.heat.example.com"))
}

func TestRightsOfAWebhooksDeployment(t *testing.T) {
	all := []string{
		"ServiceAccount ops/kiln: ClusterRole system:auth-delegator, cluster-wide",
		"ServiceAccount ops/kiln: Role extension-apiserver-authentication-reader, in kube-system",
		"ServiceAccount ops/kiln: get on secrets named kiln-service-cert, in ops",
	}
	assert.Equal(t, all, unasked(t, fresh(), sampleCSV+sampleWebhook))
	assert.Equal(t, all[1:], unasked(t, fresh("system:auth-delegator for kiln"), sampleCSV+sampleWebhook))
	assert.Empty(t, unasked(t, fresh(), sampleCSV))

	// An API server cannot do without the first two, so they cannot be withheld.
	r := render(t, operator(sampleCSV+sampleWebhook+sampleAPIs), bundle.Options{Rendering: v1alpha1.Rendering{Revision: bundle.Revision}})
	require.Len(t, r.Grants, 1)
	assert.Equal(t, "Secret kiln-service-cert for kiln", r.Grants[0].Name)
}

func TestPatchOfEveryObjectReachesUnaskedOnesIfItGivesNoRight(t *testing.T) {
	files := operator(sampleCSV+ownsFirings+sampleWebhook, sampleCRD)
	for text, reaches := range map[string]bool{
		"$patch: delete":                true,
		"metadata: {labels: {team: a}}": true,
		"metadata: {labels: {team: a, rbac.authorization.k8s.io/aggregate-to-view: 'true'}}": false,
		"{metadata: {labels: {team: a}}, rules: []}":                                         false,
	} {
		options := fresh()
		options.Patches = []v1alpha1.Patch{patch("ClusterRole", "", text)}
		var untouched []string
		for _, o := range render(t, files, options).Objects {
			if o.GetKind() == "ClusterRole" && o.GetLabels()["team"] == "" {
				untouched = append(untouched, o.GetName())
			}
		}
		if reaches {
			assert.Empty(t, untouched, text)
		} else {
			assert.Len(t, untouched, 3, text)
		}
	}
}
