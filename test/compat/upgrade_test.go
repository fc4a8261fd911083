package compat

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/source/store"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
	"github.com/waybill-dev/waybill/test/process"
)

const catalogName = "released"

type cluster struct{ *harness.Env }

func TestUpgradeFromTheRelease(t *testing.T) {
	before, after := released(t), today(t)
	c := &cluster{harness.New(t)}

	controller := c.run(t, before)
	c.install(t, before)
	c.awaitStates(t)
	controller.Kill()
	pods := c.WatchPods(t)
	require.Len(t, pods.Deployments, len(installations)+1)
	certificates, rights := c.certificates(t), c.rights(t)
	certificates["olmCAKey"] = certificates["ca.crt"]

	registryUp := c.registryDown(t)
	c.run(t, after)
	// A repair has today's binary read each stored bundle, and apply what it makes of it.
	for key := range pods.Deployments {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
		c.Delete(t, account)
		c.Await(t, account, func() bool { return true })
	}
	for _, in := range installations {
		c.AwaitReason(t, operator(in.pkg), v1alpha1.ConditionResolved, v1alpha1.ReasonCatalogUnavailable)
	}
	for key := range pods.Deployments {
		c.awaitManifests(t, key.Name)
	}
	registryUp()
	c.awaitStates(t)
	require.EventuallyWithT(t, func(collect *assert.CollectT) { assert.Equal(collect, certificates, c.certificates(t)) }, time.Minute, 50*time.Millisecond)
	c.loseBundleDeployment(t, "settled")
	c.loseBundleDeployment(t, "webhook")
	c.loseBundleDeployment(t, "own-namespace-lost")
	pods.RequireNoRestart(t)
	require.Equal(t, rights, c.rights(t))

	registryUp = c.registryDown(t)
	for _, was := range pods.Deployments {
		restored := workload(was.Name)
		c.Delete(t, restored)
		c.Await(t, restored, func() bool { return true })
		require.Equal(t, was.Spec, restored.Spec, was.Name)
	}
	registryUp()
	c.awaitStates(t)

	for _, in := range installations {
		in.goOn(t, c, operator(in.pkg))
	}
	for _, in := range installations {
		c.AwaitReady(t, operator(in.pkg), in.ends)
	}
	c.requireRightsOnlyAsAsked(t)
	for _, in := range installations {
		c.Delete(t, operator(in.pkg))
	}
	for _, was := range pods.Deployments {
		c.Gone(t, workload(was.Name))
	}
}

// run applies a binary's CRDs, and starts its controller with an empty cache.
func (c *cluster) run(t *testing.T, b binary) *process.Process {
	t.Helper()
	apply := exec.CommandContext(t.Context(), c.Kubectl, "--kubeconfig="+c.Kubeconfig, "--cache-dir="+t.TempDir(),
		"apply", "--server-side", "--force-conflicts", "-f", "-")
	apply.Stdin = strings.NewReader(b.output(t, "manifests", "--crds-only"))
	output, err := apply.CombinedOutput()
	require.NoError(t, err, "%s", output)

	dir := t.TempDir()
	cmd := exec.Command(string(b), "run", "--kubeconfig="+c.Kubeconfig, "--cache-dir="+filepath.Join(dir, "cache"),
		"--metrics-bind-address=0", "--health-probe-bind-address=0")
	controller, err := process.Start(cmd, filepath.Join(dir, "log"))
	require.NoError(t, err)
	t.Cleanup(func() {
		controller.Kill()
		if t.Failed() {
			t.Logf("the log of %s ends:\n%s", b, controller.Tail())
		}
	})
	return controller
}

// install publishes every installation's bundles with b, and asks for the installation.
func (c *cluster) install(t *testing.T, b binary) {
	t.Helper()
	dir := t.TempDir()
	bundles := []fixture.Bundle{{Package: provider, Version: "1.0.0"}}
	for _, in := range installations {
		bundles = append(bundles, in.bundles()...)
	}
	for i, bundle := range bundles {
		require.NoError(t, bundle.Write(filepath.Join(dir, fmt.Sprint(i))))
	}
	ref := b.output(t, "publish", dir, "--registry", c.Registry.Host+"/"+catalogName)
	c.Create(t, harness.NewCatalog(catalogName, strings.TrimSpace(ref)))

	for _, in := range installations {
		op := harness.NewOperator(in.pkg, "1.0.0", catalogName)
		if in.spec != nil {
			in.spec(&op.Spec)
		}
		c.Create(t, op)
	}
	for _, in := range installations {
		op := operator(in.pkg)
		c.AwaitReady(t, op, "1.0.0")
		if in.upgrading {
			c.Edit(t, op, func() { op.Spec.Version = "2.0.0" })
		}
	}
}

// awaitStates waits until every installation is in the state that the release leaves it in.
func (c *cluster) awaitStates(t *testing.T) {
	t.Helper()
	for _, in := range installations {
		op := operator(in.pkg)
		c.Await(t, op, func() bool {
			return harness.Row(op) == in.row && harness.Condition(op.Status.Conditions, in.condition).Reason == in.reason
		})
	}
	c.AwaitRow(t, operator(provider), settledRow)
}

// awaitManifests waits until a manifest is stored for an installation's release, and for the one that it is rolling out.
func (c *cluster) awaitManifests(t *testing.T, name string) {
	t.Helper()
	bd := &v1alpha1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Name: name}}
	c.Await(t, bd, func() bool { return bd.Status.Installed.Manifest != "" && release.Current(bd).Manifest != "" })
	for _, of := range []*v1alpha1.Release{bd.Status.Installed, release.Current(bd)} {
		data, err := store.New(c.Client, harness.Namespace).GetManifest(t.Context(), name, of.Manifest)
		require.NoError(t, err, name)
		m, err := rollout.DecodeManifest(name, data)
		require.NoError(t, err, name)
		require.True(t, release.Same(of, m.Release), name)
	}
}

func (c *cluster) registryDown(t *testing.T) (up func()) {
	t.Helper()
	return c.InterceptRegistry(t, func(http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	})
}

// certificates returns what the webhook serves with.
func (c *cluster) certificates(t *testing.T) map[string][]byte {
	t.Helper()
	d := workload("webhook")
	require.True(t, c.Exists(t, d))
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: d.Spec.Template.Spec.Volumes[0].Secret.SecretName}}
	require.True(t, c.Exists(t, secret))
	return secret.Data
}

func operator(name string) *v1alpha1.Operator {
	return &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func workload(pkg string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: pkg + "-system", Name: pkg}}
}
