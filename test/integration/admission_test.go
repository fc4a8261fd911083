package integration

import (
	"io"
	"net/http"
	"strings"
	"testing"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/source/store"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

const misspeltRole = `{kind: Role, metadata: {name: reader}, rules: [{apiGroups: [""], resources: [secrets], verbs: [get], resourceName: [mine]}]}`

// imageOfBundle publishes one bundle, and returns its image.
func imageOfBundle(t *testing.T, b fixture.Bundle) string {
	t.Helper()
	return env.Publish(t, b.Package+"-"+b.Version, b).Bundles[0].Image
}

// catalogOfImages makes a Catalog whose entries, of versions 1.0.0 and then 2.0.0, say nothing but their images.
func catalogOfImages(t *testing.T, pkg string, images ...string) {
	t.Helper()
	var text, entries string
	for i, image := range images {
		version := []string{"1.0.0", "2.0.0"}[i]
		entries += "{name: " + pkg + ".v" + version + ", skipRange: '<" + version + "'},"
		text += "schema: olm.bundle\npackage: " + pkg + "\nname: " + pkg + ".v" + version + "\nimage: " + image +
			"\nproperties: [{type: olm.package, value: {packageName: " + pkg + ", version: " + version + "}}]\n---\n"
	}
	text += "schema: olm.package\nname: " + pkg + "\ndefaultChannel: stable\n---\n"
	text += "schema: olm.channel\npackage: " + pkg + "\nname: stable\nentries: [" + entries + "]\n"
	c := &v1alpha1.Catalog{ObjectMeta: named(pkg), Spec: v1alpha1.CatalogSpec{Source: v1alpha1.Source{HTTP: &v1alpha1.HTTPSource{URL: serve(t, text)}}}}
	env.Create(t, c)
	env.AwaitReason(t, c, "Ready", v1alpha1.ReasonLoaded)
}

func TestRoleWithAMisspeltFieldIsRefused(t *testing.T) {
	t.Parallel()
	deployment := alone("misspelt", v1alpha1.Source{HTTP: &v1alpha1.HTTPSource{URL: serve(t, misspeltRole)}})
	env.Create(t, deployment)
	assert.Contains(t, env.AwaitReason(t, deployment, "Stalled", v1alpha1.ReasonInvalidBundle), "rules[0].resourceName (is resourceNames meant?)")
	assert.False(t, env.Exists(t, &corev1.Namespace{ObjectMeta: named("misspelt-system")}))
}

func TestImageThatIsNotItsEntryIsRefused(t *testing.T) {
	t.Parallel()
	for pkg, c := range map[string]struct {
		held fixture.Bundle
		want string
	}{
		"entry-package": {fixture.Bundle{Package: "entry-stranger", Version: "2.0.0"}, "it holds the package entry-stranger"},
		"entry-version": {fixture.Bundle{Package: "entry-version", Version: "0.9.0"}, "it holds version 0.9.0"},
	} {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			catalogOfImages(t, pkg, imageOfBundle(t, fixture.Bundle{Package: pkg, Version: "1.0.0"}), imageOfBundle(t, c.held))
			op := harness.NewOperator(pkg, "1.0.0")
			env.Create(t, op)
			env.AwaitReady(t, op, "1.0.0")

			setVersion(t, op, "2.0.0")
			assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonInvalidBundle), c.want)
			assert.Equal(t, "1.0.0", op.Status.InstalledVersion)
			awaitImage(t, pkg, "1.0.0")
		})
	}
}

func TestBundleThatNeedsALaterKubernetesWaitsForIt(t *testing.T) {
	image := func(pkg string) string {
		return imageOfBundle(t, fixture.Bundle{Package: pkg, Version: "1.0.0", Edit: func(csv *operatorsv1alpha1.ClusterServiceVersion) {
			csv.Spec.MinKubeVersion = "1.99.0"
		}})
	}
	deployment := alone("early-alone", v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: image("early-alone")}})
	catalogOfImages(t, "early-listed", image("early-listed"))
	op := harness.NewOperator("early-listed", "")
	env.Create(t, deployment, op)
	assert.Contains(t, env.AwaitReason(t, deployment, "Stalled", v1alpha1.ReasonKubernetesTooOld), "needs Kubernetes 1.99.0")
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonKubernetesTooOld), "needs Kubernetes 1.99.0")
	assert.False(t, env.Exists(t, widgetCRD("early-alone")))

	// The restart spares the minute for which the controller believes a version.
	env.Restart(t, harness.Controller{Transport: func(next http.RoundTripper) http.RoundTripper {
		return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path != "/version" {
				return next.RoundTrip(r)
			}
			return &http.Response{StatusCode: http.StatusOK, Request: r, Body: io.NopCloser(strings.NewReader(`{"gitVersion": "v1.99.0"}`))}, nil
		})
	}}, nil)
	env.AwaitReason(t, deployment, "Ready", v1alpha1.ReasonReady)
	env.AwaitReady(t, op, "1.0.0")
}

// An earlier Waybill installed a misspelt role, a bundle for a later Kubernetes and a patch with a typo.
func TestInstalledReleaseIsNotRefused(t *testing.T) {
	const pkg = "from-before"
	bundles := chain(pkg, "1.0.0", "2.0.0")
	bundles[0].Extra["manifests/role.yaml"] = strings.Replace(misspeltRole, ", resourceName: [mine]", "", 1)
	bundles[1].State = "failing"
	typo := patchOf("Deployment", "typo", "spec: {replicas: 2}")
	excused := typo
	excused.Optional = true
	op := install(t, bundles, withPatches(excused))
	first := workload(pkg)
	require.True(t, env.Exists(t, first))

	child := childOf(op)
	env.Restart(t, harness.Controller{}, func() {
		env.Edit(t, op, func() { op.Spec.Install.Patches = []v1alpha1.Patch{typo} })
		env.Edit(t, child, func() {
			child.Spec.Install.Patches = op.Spec.Install.Patches
			for key, value := range release.Annotations(&child.Spec, "") {
				child.Annotations[key] = value
			}
		})
		env.EditStatus(t, child, func() {
			child.Status.Installed.Hash = release.SpecHash(&child.Spec)
			child.Status.Installed.Spec.Install = child.Spec.Install
		})
		bundles[0].Extra["manifests/role.yaml"] = misspeltRole
		bundles[0].Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) { csv.Spec.MinKubeVersion = "1.99.0" }
		archive, err := store.Pack(bundles[0].Files())
		require.NoError(t, err)
		stored := store.New(env.Client, harness.Namespace)
		require.NoError(t, stored.Clear(t.Context(), pkg))
		require.NoError(t, stored.Put(t.Context(), pkg, child.Status.Installed.Digest, archive))
	})
	env.AwaitReady(t, op, "1.0.0")

	t.Log("It is repaired")
	env.Delete(t, workload(pkg))
	assert.Equal(t, first.Spec, awaitImage(t, pkg, "1.0.0").Spec)

	t.Log("Another BundleDeployment takes it up")
	env.Delete(t, child)
	child = childOf(op)
	env.AwaitReason(t, child, "Ready", v1alpha1.ReasonReady)

	upgrade := func(policy v1alpha1.FailurePolicy) {
		env.Edit(t, op, func() {
			op.Spec.Version, op.Spec.Upgrade.OnFailure, op.Spec.Install.Patches = "2.0.0", policy, []v1alpha1.Patch{excused}
		})
	}
	editBack := func() {
		env.Edit(t, op, func() { op.Spec.Version, op.Spec.Install.Patches = "1.0.0", []v1alpha1.Patch{typo} })
		env.AwaitReady(t, op, "1.0.0")
	}
	t.Log("An edit goes back to it")
	upgrade(v1alpha1.FailureHold)
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonWorkloadFailed)
	editBack()
	awaitImage(t, pkg, "1.0.0")

	t.Log("It is rolled back to")
	upgrade(v1alpha1.FailureRollback)
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonRolledBack)
	awaitImage(t, pkg, "1.0.0")
	editBack()

	t.Log("Other settings are a new release")
	env.Edit(t, op, func() { op.Spec.Install.Workloads = &v1alpha1.Workloads{Replicas: new(int32(2))} })
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonKubernetesTooOld)

	env.Delete(t, op)
	assert.False(t, env.Exists(t, workload(pkg)))
}
