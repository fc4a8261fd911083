package main

import (
	"context"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/blang/semver/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli/publish"
	"github.com/waybill-dev/waybill/test/harness"
)

var everyChain = flag.Bool("every-chain", false, "also compare upgrades with fresh installs for the packages with large CRDs, which take minutes")

// quickChains change their scope, drop CRDs, and have webhooks.
var quickChains = []string{"authorino-operator", "enmasse", "etcd", "stackable-zookeeper-operator"}

// chains returns the versions of each package that has more than one, in order.
func chains(t *testing.T) (found [][]*subject) {
	t.Helper()
	root := os.Getenv(corpusVariable)
	packages, err := os.ReadDir(root + "/bundles")
	require.NoError(t, err)
	for _, pkg := range packages {
		if versions, _ := os.ReadDir(root + "/bundles/" + pkg.Name()); len(versions) < 2 || !*everyChain && !slices.Contains(quickChains, pkg.Name()) {
			continue
		}
		chain, err := readSubjects(root, []string{pkg.Name()})
		require.NoError(t, err)
		slices.SortFunc(chain, func(a, b *subject) int { return semver.MustParse(a.version).Compare(semver.MustParse(b.version)) })
		found = append(found, chain)
	}
	return found
}

// Lone BundleDeployments take each step, since the corpus lacks some edges and dependencies.
func TestUpgradesGiveWhatFreshInstallsWould(t *testing.T) {
	needCorpus(t)
	for _, chain := range chains(t) {
		t.Run(chain[0].pkg, func(t *testing.T) {
			published := env.PublishDirs(t, "afresh-"+chain[0].pkg, folders(chain[0].pkg)...)
			bd := &v1alpha1.BundleDeployment{ObjectMeta: named(chain[0].pkg)}
			bd.Spec.Uninstall, bd.Spec.Install.Namespace = v1alpha1.UninstallPurge, chain[0].pkg
			// An upgrade keeps what the operator watches, so a fresh install must be told the same.
			if slices.ContainsFunc(chain, func(s *subject) bool { return s.scope == v1alpha1.WatchOwnNamespace }) {
				bd.Spec.Install.WatchNamespaces = []string{bd.Spec.Install.Namespace}
			}
			t.Cleanup(func() {
				assert.NoError(t, env.eraseNamespaces(context.Background(), footprint{owns: []string{namespaceClaim(chain[0].pkg)}}))
			})

			// One pass goes through all versions. Each later one is then installed alone.
			var upgraded []map[string]any
			pass := bd.DeepCopy()
			for _, s := range chain {
				upgraded = append(upgraded, bring(t, pass, published, s))
			}
			purge(t, pass)
			for i, s := range chain[1:] {
				fresh := bd.DeepCopy()
				objects := bring(t, fresh, published, s)
				purge(t, fresh)
				require.Len(t, upgraded[i+1], len(objects), s.id)
				for name, content := range objects {
					assert.Equal(t, content, upgraded[i+1][name], "%s of %s", name, s.id)
				}
			}
		})
	}
}

// bring creates or edits bd, and returns the content of its objects once it is Ready.
func bring(t *testing.T, bd *v1alpha1.BundleDeployment, published *publish.Result, s *subject) map[string]any {
	t.Helper()
	image := &v1alpha1.ImageSource{Ref: published.Bundles[slices.IndexFunc(published.Bundles, func(b publish.Bundle) bool { return b.Name == s.name })].Image}
	if bd.UID == "" {
		bd.Spec.Source.Image = image
		require.NoError(t, env.Client.Create(t.Context(), bd))
	} else {
		env.Edit(t, bd, func() { bd.Spec.Source.Image = image })
	}
	env.Await(t, bd, func() bool {
		return bd.Status.ObservedGeneration == bd.Generation && (condition(bd, v1alpha1.ConditionReady).Status == metav1.ConditionTrue || condition(bd, v1alpha1.ConditionStalled).Status == metav1.ConditionTrue)
	})
	if stalled := condition(bd, v1alpha1.ConditionStalled); stalled.Status == metav1.ConditionTrue {
		purge(t, bd)
		require.FailNow(t, s.id+" is stalled", explain(stalled))
	}
	objects := map[string]any{}
	for _, entry := range bd.Status.Inventory.Objects {
		if entry.Content == "" {
			continue // Only an earlier version had it, and it holds data.
		}
		obj := &unstructured.Unstructured{}
		obj.SetAPIVersion(entry.APIVersion)
		obj.SetKind(entry.Kind)
		require.NoError(t, env.Client.Get(t.Context(), client.ObjectKey{Namespace: entry.Namespace, Name: entry.Name}, obj))
		objects[strings.Join([]string{entry.Kind, entry.Namespace, entry.Name}, " ")] = harness.Content(obj)
	}
	return objects
}

func purge(t *testing.T, bd *v1alpha1.BundleDeployment) {
	t.Helper()
	_, err := env.remove(t.Context(), bd)
	require.NoError(t, err)
}
