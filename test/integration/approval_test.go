package integration

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

// tagged points a tag at version 1.0.0 of a package, in a build that ships its own
// name in a ConfigMap. It returns the entry by that tag, and the digest.
func tagged(t *testing.T, pkg, tag, build string) (entry, string) {
	t.Helper()
	e := pushed(t, pkg+"-"+build, fixture.Bundle{Package: pkg, Version: "1.0.0", Extra: map[string]string{"manifests/build.yaml": configMapFile("build", build)}})
	from, err := name.NewDigest(e.image)
	require.NoError(t, err)
	image, err := remote.Image(from)
	require.NoError(t, err)
	e.image = env.Registry.Host + "/" + pkg + "/tagged:" + tag
	to, err := name.NewTag(e.image)
	require.NoError(t, err)
	require.NoError(t, remote.Write(to, image))
	return e, from.DigestStr()
}

func buildOf(t *testing.T, pkg string) string {
	t.Helper()
	shipped := &corev1.ConfigMap{ObjectMeta: within(pkg, "build")}
	require.True(t, env.Exists(t, shipped))
	return shipped.Data["key"]
}

// installApproved returns an Operator under Manual approval, Ready with the build "first" at the tag "one".
func installApproved(t *testing.T, pkg string) (*v1alpha1.Operator, *v1alpha1.Catalog) {
	t.Helper()
	first, _ := tagged(t, pkg, "one", "first")
	c := createCatalog(t, pkg, pushCatalog(t, pkg, first))
	op := harness.NewOperator(pkg, "1.0.0", pkg, pkg+"-renamed")
	op.Spec.Upgrade.Approval, op.Spec.Upgrade.ApprovedVersion = v1alpha1.ApprovalManual, "1.0.0"
	env.Create(t, op)
	env.AwaitReady(t, op, "1.0.0")
	return op, c
}

func approveDigest(t *testing.T, op *v1alpha1.Operator, digest string) {
	t.Helper()
	env.Edit(t, op, func() { op.Spec.Upgrade.ApprovedDigest = digest })
	env.Await(t, op, func() bool { return op.Status.InstalledDigest == digest })
	env.AwaitReady(t, op, "1.0.0")
	assert.Empty(t, message(op, "UpgradeHeld"))
}

func TestOtherImageUnderTheSameVersion(t *testing.T) {
	t.Parallel()
	op, _ := installApproved(t, "repointed")
	same, _ := tagged(t, "repointed", "two", "first")
	pushCatalog(t, "repointed", same)
	env.Await(t, op, func() bool { return op.Status.InstalledBundleSource == same.image })

	other, digest := tagged(t, "repointed", "three", "second")
	pushCatalog(t, "repointed", other)
	held := env.AwaitReason(t, op, "UpgradeHeld", v1alpha1.ReasonApprovalRequired)
	assert.Contains(t, held, digest)
	assert.Contains(t, held, op.Status.InstalledDigest)
	env.AwaitRow(t, op, "True@1 1.0.0 | True@1 1.0.0 | True | - | Current")
	assert.Equal(t, "first", buildOf(t, "repointed"))

	tagged(t, "repointed", "three", "third")
	approveDigest(t, op, digest)
	assert.Equal(t, "second", buildOf(t, "repointed"))
}

func TestMovedTagAndRenamedCatalog(t *testing.T) {
	t.Parallel()
	op, c := installApproved(t, "retagged")
	_, second := tagged(t, "retagged", "one", "second")
	env.Delete(t, c)
	createCatalog(t, "retagged-renamed", c.Spec.Source.Image.Ref)
	held := env.AwaitReason(t, op, "UpgradeHeld", v1alpha1.ReasonApprovalRequired)
	assert.Contains(t, held, second)
	assert.Contains(t, held, op.Status.InstalledDigest)

	// Neither a lost BundleDeployment nor a setting is a way around the hold.
	env.Delete(t, childOf(op))
	env.Edit(t, op, func() { op.Spec.Install.WatchNamespaces = []string{"retagged-system"} })
	env.AwaitRow(t, op, "True@2 1.0.0 | True@2 1.0.0 | True | - | Current")
	assert.Equal(t, "first", buildOf(t, "retagged"))

	// Someone who has seen later content than the controller may approve that.
	_, third := tagged(t, "retagged", "one", "third")
	approveDigest(t, op, third)
	assert.Equal(t, "third", buildOf(t, "retagged"))
}

func TestOtherInlineContentAndRenamedCatalog(t *testing.T) {
	t.Parallel()
	bundles := chain("inlaid", "1.0.0")
	source := sourceConfigMap("inlaid", map[string]string{"catalog.yaml": inlineCatalog(t, bundles)})
	c := &v1alpha1.Catalog{ObjectMeta: named("inlaid")}
	c.Spec.Source.ConfigMaps = []v1alpha1.ConfigMapSource{{Name: "inlaid"}}
	renamed := &v1alpha1.Catalog{ObjectMeta: named("inlaid-renamed"), Spec: *c.Spec.DeepCopy()}
	op := harness.NewOperator("inlaid", "", "inlaid", "inlaid-renamed")
	op.Spec.Upgrade.Approval = v1alpha1.ApprovalManual
	env.Create(t, source, c, op)
	env.AwaitReady(t, op, "1.0.0")

	bundles[0].State = controlplane.StateReady
	env.Edit(t, source, func() { source.Data["catalog.yaml"] = inlineCatalog(t, bundles) })
	env.Delete(t, c)
	env.Create(t, renamed)
	digests := regexp.MustCompile(`sha256:\w+`).FindAllString(env.AwaitReason(t, op, "UpgradeHeld", v1alpha1.ReasonApprovalRequired), -1)
	require.Len(t, digests, 2)
	assert.Equal(t, op.Status.InstalledDigest, digests[1])
	approveDigest(t, op, digests[0])
	assert.Contains(t, awaitImage(t, "inlaid", "1.0.0").Spec.Template.Annotations, controlplane.StateAnnotation)
}

func TestDigestLookupBlocksNoReconcile(t *testing.T) {
	op, _ := installApproved(t, "unhurried")
	other, digest := tagged(t, "unhurried", "two", "second")
	asked, answer := make(chan struct{}, 100), make(chan struct{})
	env.InterceptRegistry(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/unhurried/tagged/manifests/two") {
				asked <- struct{}{}
				select {
				case <-answer:
				case <-r.Context().Done():
				}
			}
			next.ServeHTTP(w, r)
		})
	})
	pushCatalog(t, "unhurried", other)
	env.Await(t, op, func() bool { return len(asked) > 0 })
	setVersion(t, op, "1.x")
	env.AwaitReason(t, op, "Resolved", v1alpha1.ReasonLoading)

	close(answer)
	assert.Contains(t, env.AwaitReason(t, op, "UpgradeHeld", v1alpha1.ReasonApprovalRequired), digest)
}

func TestApprovedVersionAlone(t *testing.T) {
	t.Parallel()
	env.Catalog(t, "ceiling", chain("ceiling", "1.0.0", "2.0.0", "1.9.0", "3.0.0")[1:]...)
	op := harness.NewOperator("ceiling", "")
	op.Spec.Upgrade.ApprovedVersion = "1.0.0"
	env.Create(t, op)
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonVersionNotFound), "approvedVersion")
	assert.False(t, env.Exists(t, childOf(op)))

	// 1.9.0 has the lower number, and comes after it.
	env.Edit(t, op, func() { op.Spec.Upgrade.ApprovedVersion = "2.0.0" })
	env.AwaitRow(t, op, "True@2 3.0.0 | True@2 2.0.0 | True | - | Current")
	assert.Contains(t, env.AwaitReason(t, op, "UpgradeHeld", v1alpha1.ReasonApprovalRequired), "1.9.0")
}
