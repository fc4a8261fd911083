package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/harness"
)

// env is nil where there is no corpus. Vendors' bundles share packages and CRDs,
// so the tests run one after another, and each leaves the cluster bare.
var env *cluster

func TestMain(m *testing.M) {
	if os.Getenv(corpusVariable) == "" {
		os.Exit(m.Run())
	}
	var err error
	code := 0
	env, err = startCluster(context.Background(), defaultPatience)
	if err == nil {
		code = m.Run()
		err = errors.Join(env.Stop(), env.Contract.Breaches())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		code = 1
	}
	os.Exit(code)
}

func needCorpus(t *testing.T) {
	t.Helper()
	if env == nil {
		t.Skip("set " + corpusVariable + " to the unpacked corpus to install vendors' bundles")
	}
}

// folders takes packages, or bundles as <package>/<version>.
func folders(ids ...string) (dirs []string) {
	for _, id := range ids {
		dirs = append(dirs, filepath.Join(os.Getenv(corpusVariable), "bundles", id))
	}
	return dirs
}

// offer makes a Catalog of folders of the corpus, until the test ends.
func offer(t *testing.T, name string, ids ...string) {
	t.Helper()
	catalog := harness.NewCatalog(name, env.PublishDirs(t, name, folders(ids...)...).Catalog)
	require.NoError(t, env.Client.Create(t.Context(), catalog))
	t.Cleanup(func() { assert.NoError(t, env.Client.Delete(context.Background(), catalog)) })
	env.AwaitReason(t, catalog, v1alpha1.ConditionReady, v1alpha1.ReasonLoaded)
}

// create creates op. When the test ends it is purged, and must leave nothing.
func create(t *testing.T, op *v1alpha1.Operator) *v1alpha1.Operator {
	t.Helper()
	require.NoError(t, env.Client.Create(t.Context(), op))
	t.Cleanup(func() {
		ctx := context.Background()
		require.NoError(t, env.Client.Patch(ctx, op, client.RawPatch("application/merge-patch+json", []byte(`{"spec":{"uninstall":"Purge"}}`))))
		_, err := env.remove(ctx, op)
		assert.NoError(t, err)
	})
	return op
}

func pin(t *testing.T, op *v1alpha1.Operator, version string) {
	t.Helper()
	env.Edit(t, op, func() { op.Spec.Version = version })
	env.AwaitReady(t, op, version)
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// examples returns the sample resources in a bundle's alm-examples.
func examples(t *testing.T, id string) (samples []*unstructured.Unstructured) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(folders(id)[0], "manifests", "*clusterserviceversion*"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	text, err := os.ReadFile(files[0])
	require.NoError(t, err)
	var csv metav1.PartialObjectMetadata
	require.NoError(t, yaml.Unmarshal(text, &csv))
	require.NoError(t, json.Unmarshal([]byte(csv.Annotations["alm-examples"]), &samples))
	require.NotEmpty(t, samples)
	return samples
}

// createSample creates a sample under a name of its own, whatever versions of it exist already.
func createSample(t *testing.T, sample *unstructured.Unstructured, suffix string) error {
	t.Helper()
	sample.SetName(strings.ToLower(sample.GetName() + "-" + sample.GroupVersionKind().Version + "-" + strings.ReplaceAll(suffix, ".", "-")))
	sample.SetNamespace(corev1.NamespaceDefault)
	// Discovery may lag behind a CRD that is established.
	harness.Eventually(t, func(context.Context) error {
		_, err := env.Client.IsObjectNamespaced(sample)
		return err
	})
	return env.Client.Create(t.Context(), sample)
}

// applied returns the names of what was written for op, of one resource.
func applied(op *v1alpha1.Operator, resource string) (names []string) {
	for _, path := range env.writes.of(op.Name) {
		if steps := strings.Split(path, "/"); steps[len(steps)-2] == resource {
			names = append(names, steps[len(steps)-1])
		}
	}
	return names
}
