// Package removal tests that removing Waybill removes nothing else, in whatever
// order its parts go and come back. Each test has a cluster of its own.
package removal

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

// The packages. keeps and purges have those policies, and purges needs needed.
// lone is installed by a BundleDeployment with no Operator, under Purge.
var packages = []string{"keeps", "purges", "needed", "lone"}

// A cluster has Waybill installed from its manifests, and the packages installed by Waybill.
type cluster struct {
	*harness.Env
	t *testing.T
	// wanted are the objects that the user has applied.
	wanted []client.Object
	pods   *harness.PodWatch
	// installed are the objects that must outlast Waybill, by kind and name.
	installed map[string]types.UID
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{Env: harness.New(t), t: t}
	c.applyManifests()
	c.RunController(harness.Controller{})

	dir := t.TempDir()
	for _, pkg := range packages {
		b := fixture.Bundle{Package: pkg, Version: "1.0.0"}
		if pkg == "purges" {
			b.Requires = map[string]string{"needed": ">=1.0.0"}
		}
		require.NoError(t, b.Write(filepath.Join(dir, pkg)))
	}
	published := c.PublishDirs(t, "all", dir)
	purges := harness.NewOperator("purges", "", "all")
	purges.Spec.Uninstall = v1alpha1.UninstallPurge
	lone := deployment("lone")
	lone.Spec.Uninstall = v1alpha1.UninstallPurge
	for _, b := range published.Bundles {
		if b.Package == lone.Name {
			lone.Spec.Source.Image = &v1alpha1.ImageSource{Ref: b.Image}
		}
	}
	c.wanted = []client.Object{harness.NewCatalog("all", published.Catalog), harness.NewOperator("keeps", "", "all"), purges, lone}
	c.applyWanted()
	c.awaitReady()

	for _, pkg := range packages {
		require.NoError(t, c.Client.Create(t.Context(), widget(pkg)))
	}
	c.pods = c.WatchPods(t)
	c.installed = c.installedObjects()
	return c
}

func (c *cluster) startGarbageCollector() {
	c.t.Helper()
	err := c.StartControllerManager(c.t.Context())
	if errors.Is(err, controlplane.ErrNoControllerManager) {
		c.t.Skip(err)
	}
	require.NoError(c.t, err)
}

func (c *cluster) stopController() {
	c.t.Helper()
	require.NoError(c.t, c.StopController())
}

// pipeManifests runs `waybill manifests | kubectl ARGS -f -`.
func (c *cluster) pipeManifests(args ...string) {
	c.t.Helper()
	var manifests, complaint strings.Builder
	require.Zero(c.t, cli.Main([]string{"manifests"}, strings.NewReader(""), &manifests, &complaint), complaint.String())
	args = append(args, "--kubeconfig="+c.Kubeconfig, "--cache-dir="+c.t.TempDir(), "-f", "-")
	kubectl := exec.CommandContext(c.t.Context(), c.Kubectl, args...)
	kubectl.Stdin = strings.NewReader(manifests.String())
	output, err := kubectl.CombinedOutput()
	require.NoError(c.t, err, "%s", output)
}

func (c *cluster) applyManifests() {
	c.t.Helper()
	c.pipeManifests("apply", "--server-side", "--force-conflicts")
}

// deleteManifests does not wait, since the CRDs go only while a controller runs.
func (c *cluster) deleteManifests() {
	c.t.Helper()
	c.pipeManifests("delete", "--wait=false")
}

// applyWanted creates those of the user's objects that are missing, as soon as their CRDs are served.
func (c *cluster) applyWanted() {
	c.t.Helper()
	for _, obj := range c.wanted {
		harness.Eventually(c.t, func(ctx context.Context) error {
			return client.IgnoreAlreadyExists(c.Client.Create(ctx, obj.DeepCopyObject().(client.Object)))
		})
	}
}

func (c *cluster) awaitReady() {
	c.t.Helper()
	for _, pkg := range packages {
		c.AwaitReason(c.t, deployment(pkg), v1alpha1.ConditionReady, v1alpha1.ReasonReady)
		if pkg != "lone" {
			c.AwaitRow(c.t, operator(pkg), "True@1 1.0.0 | True@1 1.0.0 | True | - | Current")
		}
	}
}

func (c *cluster) installedObjects() map[string]types.UID {
	c.t.Helper()
	found := map[string]types.UID{}
	for apiVersion, kinds := range map[string][]string{
		"v1":                           {"ServiceAccount"},
		"apps/v1":                      {"Deployment"},
		"rbac.authorization.k8s.io/v1": {"Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"},
		"apiextensions.k8s.io/v1":      {"CustomResourceDefinition"},
	} {
		for _, kind := range kinds {
			list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
			require.NoError(c.t, c.Client.List(c.t.Context(), list, client.HasLabels{v1alpha1.ManagedLabel}))
			for _, obj := range list.Items {
				if obj.GetDeletionTimestamp() == nil {
					found[fmt.Sprint(kind, " ", client.ObjectKeyFromObject(&obj))] = obj.GetUID()
				}
			}
		}
	}
	for _, pkg := range packages {
		if w := widget(pkg); c.Exists(c.t, w) {
			found["Widget of "+pkg] = w.GetUID()
		}
	}
	return found
}

func (c *cluster) requireUntouched() {
	c.t.Helper()
	require.Equal(c.t, c.installed, c.installedObjects())
	c.pods.RequireNoRestart(c.t)
}

// requireTakenUp applies the user's objects again, and checks that the running
// controller has what was installed as its own: it repairs it, and uninstalls it when asked.
func (c *cluster) requireTakenUp() {
	c.t.Helper()
	c.applyWanted()
	c.awaitReady()
	c.requireUntouched()
	for _, pkg := range packages {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: pkg + "-system", Name: pkg}}
		c.Delete(c.t, account)
		c.Await(c.t, account, func() bool { return true })
	}
	c.pods.RequireNoRestart(c.t)

	for _, obj := range []client.Object{operator("keeps"), operator("purges"), deployment("lone")} {
		c.Delete(c.t, obj)
	}
	c.Delete(c.t, widget("needed")) // A dependency stays for as long as its API has resources.
	for _, workload := range c.pods.Deployments {
		c.Gone(c.t, workload.DeepCopy())
	}
	for pkg, kept := range map[string]bool{"keeps": true, "needed": true, "purges": false, "lone": false} {
		require.Equal(c.t, kept, c.Exists(c.t, &apiextensionsv1.CustomResourceDefinition{
			ObjectMeta: metav1.ObjectMeta{Name: "widgets." + pkg + ".example.com"},
		}), pkg)
	}
}

func ownCRD(plural string) *apiextensionsv1.CustomResourceDefinition {
	return &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: plural + "." + v1alpha1.GroupVersion.Group}}
}

func operator(name string) *v1alpha1.Operator {
	return &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func deployment(name string) *v1alpha1.BundleDeployment {
	return &v1alpha1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func widget(pkg string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": pkg + ".example.com/v1", "kind": "Widget", "metadata": map[string]any{"namespace": "default", "name": "data"},
	}}
}
