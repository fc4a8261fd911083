package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli/publish"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

// entry is a bundle as a catalog lists it. With no image, it is a bad one.
type entry struct {
	fixture.Bundle
	image string
}

// pushed pushes a bundle to a repository below name, and returns its entry by digest.
func pushed(t *testing.T, name string, b fixture.Bundle) entry {
	t.Helper()
	return entry{b, env.Publish(t, name, b).Bundles[0].Image}
}

// pushCatalog pushes a catalog of one package just as it is given, and returns its
// tag. The first channel of the first entry is the default.
func pushCatalog(t *testing.T, name string, entries ...entry) string {
	t.Helper()
	type object = map[string]any
	pkg := entries[0].Package
	var blobs []object
	channels := map[string][]object{}
	for i, e := range entries {
		if len(e.Channels) == 0 {
			e.Channels = []string{"stable"}
		}
		if i == 0 {
			blobs = append(blobs, object{"schema": "olm.package", "name": pkg, "defaultChannel": e.Channels[0]})
		}
		for _, channel := range e.Channels {
			channels[channel] = append(channels[channel], object{"name": e.Name(), "replaces": pkg + ".v" + e.Replaces})
		}
		blobs = append(blobs, object{"schema": "olm.bundle", "package": pkg, "name": e.Name(), "image": e.image,
			"properties": []object{{"type": "olm.package", "value": object{"packageName": pkg, "version": e.Version}}}})
	}
	for channel, listed := range channels {
		blobs = append(blobs, object{"schema": "olm.channel", "package": pkg, "name": channel, "entries": listed})
	}
	files := fstest.MapFS{}
	for i, blob := range blobs {
		data, err := json.Marshal(blob)
		require.NoError(t, err)
		files[fmt.Sprintf("%d.json", i)] = &fstest.MapFile{Data: data}
	}
	tag := env.Registry.Host + "/" + name + "/written:latest"
	_, err := publish.PushCatalog(t.Context(), files, tag)
	require.NoError(t, err)
	return tag
}

// createCatalog returns a Catalog of an image once it has loaded.
func createCatalog(t *testing.T, name, ref string) *v1alpha1.Catalog {
	t.Helper()
	c := harness.NewCatalog(name, ref)
	env.Create(t, c)
	env.AwaitReason(t, c, "Ready", v1alpha1.ReasonLoaded)
	return c
}

func TestNoStrangerTakesThePlaceOfALostCatalog(t *testing.T) {
	t.Parallel()
	for pkg, lose := range map[string]func(*testing.T, *v1alpha1.Catalog){
		"lost-deleted": func(t *testing.T, c *v1alpha1.Catalog) { env.Delete(t, c) },
		"lost-emptied": func(t *testing.T, c *v1alpha1.Catalog) {
			pushCatalog(t, c.Name, entry{fixture.Bundle{Package: "unrelated", Version: "1.0.0"}, "registry.example/unrelated"})
		},
		"lost-relabelled": func(t *testing.T, c *v1alpha1.Catalog) {
			env.Edit(t, c, func() { c.Labels = map[string]string{"retired": "true"} })
		},
	} {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			bundles := chain(pkg, "1.0.0", "2.0.0")
			first := pushed(t, pkg, bundles[0])
			own := createCatalog(t, pkg, pushCatalog(t, pkg, first))
			op := harness.NewOperator(pkg, "", pkg, pkg+"-stranger")
			selector := op.Spec.CatalogSelector
			selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: "retired", Operator: metav1.LabelSelectorOpDoesNotExist})
			env.Create(t, op)
			env.AwaitReady(t, op, "1.0.0")
			createCatalog(t, pkg+"-stranger", pushCatalog(t, pkg+"-stranger", first, pushed(t, pkg+"-stranger", bundles[1])))

			lose(t, own)
			env.AwaitRow(t, op, "Unknown@1 1.0.0 | True@1 1.0.0 | True | - | Current")
			assert.Contains(t, env.AwaitReason(t, op, "Resolved", v1alpha1.ReasonCatalogUnavailable), "catalogSelector")
			setVersion(t, op, "*")
			env.AwaitRow(t, op, "Unknown@2 1.0.0 | True@2 1.0.0 | True | - | Current")

			env.Edit(t, op, func() { op.Spec.CatalogSelector.MatchExpressions[0].Values = []string{pkg + "-stranger"} })
			env.AwaitReady(t, op, "2.0.0")
		})
	}
}

func TestFirstInstallWhoseCatalogIsDeleted(t *testing.T) {
	t.Parallel()
	bundles := chain("unfinished", "1.0.0", "2.0.0")
	bundles[0].State = controlplane.StateStuck
	own := env.Catalog(t, "unfinished", bundles[0])
	op := harness.NewOperator("unfinished", "", "unfinished", "midway-stranger")
	env.Create(t, op)
	awaitImage(t, "unfinished", "1.0.0")
	env.Catalog(t, "midway-stranger", bundles[1])

	env.Delete(t, own)
	env.AwaitReason(t, op, "Resolved", v1alpha1.ReasonCatalogUnavailable)
	report(t, "unfinished", controlplane.StateReady)
	env.AwaitRow(t, op, "Unknown@1 1.0.0 | True@1 1.0.0 | True | - | Current")
	assert.Equal(t, "unfinished", op.Status.InstalledCatalog)
}

func TestRenamedCatalogIsFollowed(t *testing.T) {
	t.Parallel()
	bundles := chain("renamed", "1.0.0", "2.0.0")
	old := env.Catalog(t, "renamed", bundles[0])
	op := harness.NewOperator("renamed", "", "renamed", "renamed-anew")
	env.Create(t, op)
	env.AwaitReady(t, op, "1.0.0")

	env.Delete(t, old)
	createCatalog(t, "renamed-anew", old.Spec.Source.Image.Ref)
	env.Await(t, op, func() bool { return op.Status.InstalledCatalog == "renamed-anew" })
	assert.EqualValues(t, 1, awaitImage(t, "renamed", "1.0.0").Generation)
	env.Publish(t, "renamed", bundles...)
	env.AwaitReady(t, op, "2.0.0")
}

func TestBadEntryIsNamedAndNotReplaced(t *testing.T) {
	t.Parallel()
	bundles := chain("flawed", "1.0.0", "2.0.0")
	top := createCatalog(t, "flawed", pushCatalog(t, "flawed", pushed(t, "flawed", bundles[0]), entry{Bundle: bundles[1]}))
	env.Edit(t, top, func() { top.Spec.Priority = 1 })
	env.Catalog(t, "flawed-low", bundles...)
	op := harness.NewOperator("flawed", "2.0.0", "flawed", "flawed-low")
	env.Create(t, op)
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonInvalidCatalog), "flawed.v2.0.0")

	setVersion(t, op, "")
	env.AwaitReady(t, op, "1.0.0")
	assert.Contains(t, message(op, "Resolved"), "flawed.v2.0.0")
}

func TestDependencyIsChosenFromItsDependentsCatalog(t *testing.T) {
	t.Parallel()
	env.Catalog(t, "akin", fixture.Bundle{Package: "akin", Version: "1.0.0", Requires: map[string]string{"akin-base": ">=1.0.0"}}, chain("akin-base", "1.0.0")[0])
	env.Catalog(t, "a-akin", chain("akin-base", "2.0.0")...)
	op := harness.NewOperator("akin", "", "akin", "a-akin")
	op.Spec.Install.Dependencies = v1alpha1.DependenciesRequire
	env.Create(t, op)
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonDependencyMissing), "akin-base 1.0.0")
}

func TestOperatorStaysInTheChannelThatItCameFrom(t *testing.T) {
	t.Parallel()
	release := func(version, replaces string, channels ...string) entry {
		return pushed(t, "rooted-"+version, fixture.Bundle{Package: "rooted", Version: version, Replaces: replaces, Channels: channels})
	}
	first := release("1.0.0", "", "stable", "alpha")
	createCatalog(t, "rooted", pushCatalog(t, "rooted", first))
	op := harness.NewOperator("rooted", "")
	env.Create(t, op)
	env.AwaitReady(t, op, "1.0.0")

	pushCatalog(t, "rooted", release("2.0.0", "", "v2"), first, release("1.0.1", "1.0.0", "stable"), release("1.1.0-rc", "1.0.0", "alpha"))
	env.AwaitReady(t, op, "1.0.1")
	assert.Equal(t, "stable", op.Status.InstalledChannel)
	assert.Equal(t, []string{"1.0.0", "1.0.1"}, env.InstalledVersions(t, op))
}

func TestInsecureReachesOnlyTheCatalogsHost(t *testing.T) {
	t.Parallel()
	bundles := chain("plain", "1.0.0", "2.0.0")
	near, far := pushed(t, "plain", bundles[0]), pushed(t, "plain-far", bundles[1])
	far.image = strings.Replace(far.image, "127.0.0.1", "localhost", 1) // It is the same server by another name.
	c := harness.NewCatalog("plain", pushCatalog(t, "plain", near, far))
	c.Spec.Source.Image.Insecure = true
	op := harness.NewOperator("plain", "1.0.0")
	env.Create(t, c, op)
	for _, version := range []string{"1.0.0", "2.0.0"} {
		setVersion(t, op, version)
		env.AwaitReady(t, op, version)
		child := childOf(op)
		require.True(t, env.Exists(t, child))
		assert.Equal(t, version == "1.0.0", child.Spec.Source.Image.Insecure)
	}
}
