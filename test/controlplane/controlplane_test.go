package controlplane

import (
	"context"
	"log"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const (
	patience = time.Minute
	tick     = 20 * time.Millisecond
)

var cluster *ControlPlane

func TestMain(m *testing.M) {
	var err error
	if cluster, err = Start(context.Background(), Options{StandIn: true}); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	if err := cluster.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func newNamespace(t *testing.T) string {
	t.Helper()
	namespace, err := cluster.client.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	return namespace.Name
}

func TestKubectlSeesWaybillsKinds(t *testing.T) {
	output, err := exec.Command(cluster.Kubectl, "--kubeconfig", cluster.Kubeconfig, "--cache-dir", t.TempDir(),
		"api-resources", "--categories=waybill", "-o", "name").CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Equal(t, "bundledeployments.operators.operatorframework.io\ncatalogs.operators.operatorframework.io\noperators.operators.operatorframework.io\n", string(output))
}

func TestRBACIsEnforced(t *testing.T) {
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate.UserName = "nobody"
	_, err := kubernetes.NewForConfigOrDie(config).CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{})
	assert.True(t, apierrors.IsForbidden(err), "%v", err)
}

func TestRestartKeepsData(t *testing.T) {
	name, before := newNamespace(t), cluster.apiServer.PID()
	require.NoError(t, cluster.RestartAPIServer(t.Context()))
	assert.NotEqual(t, before, cluster.apiServer.PID())
	_, err := cluster.client.CoreV1().Namespaces().Get(t.Context(), name, metav1.GetOptions{})
	assert.NoError(t, err)
}

func TestRestoreTakesEtcdBackToTheSnapshot(t *testing.T) {
	own, err := Start(t.Context(), Options{NoCRDs: true})
	require.NoError(t, err)
	defer func() { assert.NoError(t, own.Stop()) }()
	configMaps := own.client.CoreV1().ConfigMaps("default")
	create := func(name string) {
		_, err := configMaps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	create("before")
	snapshot, err := own.SnapshotEtcd(t.Context())
	require.NoError(t, err)
	create("after")

	require.NoError(t, own.RestoreEtcd(t.Context(), snapshot))
	_, err = configMaps.Get(t.Context(), "before", metav1.GetOptions{})
	assert.NoError(t, err)
	_, err = configMaps.Get(t.Context(), "after", metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err), "%v", err)
}

func TestControllerManagerCollectsGarbage(t *testing.T) {
	if _, ok := cluster.binaries.Path("kube-controller-manager"); !ok {
		require.ErrorIs(t, cluster.StartControllerManager(t.Context()), ErrNoControllerManager)
		t.Skip(ErrNoControllerManager)
	}
	require.NoError(t, cluster.StartControllerManager(t.Context()))
	configMaps := cluster.client.CoreV1().ConfigMaps(newNamespace(t))
	_, err := configMaps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name:            "orphan",
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "gone", UID: "gone"}},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Eventually(t, func() bool {
		_, err := configMaps.Get(t.Context(), "orphan", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	}, patience, tick)
}

func TestCacheNamesFollowTheToolModules(t *testing.T) {
	for path, requirement := range map[string]string{
		"../../hack/etcd/go.mod":       "go.etcd.io/etcd/server/v3 " + etcdVersion,
		"../../hack/kubernetes/go.mod": "k8s.io/kubernetes " + sourceVersion,
	} {
		goMod, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Contains(t, string(goMod), requirement)
	}
}

func TestIncompleteAssetsAreNamed(t *testing.T) {
	t.Setenv("WAYBILL_CONTROL_PLANE", "")
	t.Setenv("KUBEBUILDER_ASSETS", t.TempDir())
	_, err := FindBinaries(t.Context(), t.Output())
	assert.ErrorContains(t, err, "which has no etcd")
}
