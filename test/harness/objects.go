package harness

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli/publish"
	"github.com/waybill-dev/waybill/test/fixture"
)

// Publish pushes bundles and a catalog of them, in place of what name had before.
func (e *Env) Publish(t testing.TB, name string, bundles ...fixture.Bundle) *publish.Result {
	t.Helper()
	dir := t.TempDir()
	for i, b := range bundles {
		require.NoError(t, b.Write(filepath.Join(dir, fmt.Sprint(i))))
	}
	return e.PublishDirs(t, name, dir)
}

// PublishDirs does the same for bundle folders.
func (e *Env) PublishDirs(t testing.TB, name string, dirs ...string) *publish.Result {
	t.Helper()
	result, err := publish.Add(t.Context(), publish.Options{Dirs: dirs, Registry: e.Registry.Host + "/" + name, Prune: true})
	require.NoError(t, err)
	return result
}

// Catalog publishes bundles, and returns a Catalog of them once it is Ready.
func (e *Env) Catalog(t testing.TB, name string, bundles ...fixture.Bundle) *v1alpha1.Catalog {
	t.Helper()
	c := NewCatalog(name, e.Publish(t, name, bundles...).Catalog)
	e.Create(t, c)
	e.AwaitReason(t, c, v1alpha1.ConditionReady, v1alpha1.ReasonLoaded)
	return c
}

// NewCatalog is a Catalog that polls an image every second.
func NewCatalog(name, ref string) *v1alpha1.Catalog {
	return &v1alpha1.Catalog{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.CatalogSpec{
			Source:       v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: ref}},
			PollInterval: &metav1.Duration{Duration: time.Second},
		},
	}
}

// NewOperator is an Operator named after its package. It selects the named
// Catalogs or, with none, the one named as the package is.
func NewOperator(pkg, version string, catalogs ...string) *v1alpha1.Operator {
	if len(catalogs) == 0 {
		catalogs = []string{pkg}
	}
	return &v1alpha1.Operator{
		ObjectMeta: metav1.ObjectMeta{Name: pkg},
		Spec: v1alpha1.OperatorSpec{PackageName: pkg, Version: version, CatalogSelector: &metav1.LabelSelector{
			MatchExpressions: []metav1.LabelSelectorRequirement{{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: catalogs}},
		}},
	}
}

// Create creates objects, and asks for their deletion when the test ends.
func (e *Env) Create(t testing.TB, objects ...client.Object) {
	t.Helper()
	for _, obj := range objects {
		require.NoError(t, e.Client.Create(t.Context(), obj))
		created, _ := obj.DeepCopyObject().(client.Object)
		t.Cleanup(func() { _ = e.Client.Delete(context.Background(), created) })
	}
}

// Edit reads obj, changes it and writes it, again if someone else was quicker.
func (e *Env) Edit(t testing.TB, obj client.Object, change func()) {
	t.Helper()
	e.edit(t, obj, change, func() error { return e.Client.Update(t.Context(), obj) })
}

// EditStatus does the same through the status subresource.
func (e *Env) EditStatus(t testing.TB, obj client.Object, change func()) {
	t.Helper()
	e.edit(t, obj, change, func() error { return e.Client.Status().Update(t.Context(), obj) })
}

func (e *Env) edit(t testing.TB, obj client.Object, change func(), write func() error) {
	t.Helper()
	tries := retry.DefaultRetry
	tries.Steps = 100
	require.NoError(t, retry.RetryOnConflict(tries, func() error {
		if err := e.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		change()
		return write()
	}))
}

// Delete deletes obj, and waits until it is gone. The controller may put another
// in its place before the name is ever seen to be free.
func (e *Env) Delete(t testing.TB, obj client.Object) {
	t.Helper()
	key := client.ObjectKeyFromObject(obj)
	require.NoError(t, e.Client.Get(t.Context(), key, obj))
	deleted := obj.GetUID()
	require.NoError(t, e.Client.Delete(t.Context(), obj))
	Eventually(t, func(ctx context.Context) error {
		err := e.Client.Get(ctx, key, obj)
		if err == nil && obj.GetUID() == deleted {
			return fmt.Errorf("%s is still there: %s", key, describe(obj))
		}
		return client.IgnoreNotFound(err)
	})
}
