package dashboard

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli/cluster"
	"github.com/waybill-dev/waybill/internal/source"
	"github.com/waybill-dev/waybill/internal/source/fetch"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/staged"
)

var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	var err error
	if plane, err = controlplane.Start(context.Background(), controlplane.Options{}); err == nil {
		m.Run()
		err = plane.Stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func connect(t *testing.T, config *rest.Config) (*cluster.Client, *source.Loader) {
	c, err := cluster.New(config)
	require.NoError(t, err)
	loader, err := source.ForCommand(fetch.Options{Reader: c, Namespace: metav1.NamespaceDefault})
	require.NoError(t, err)
	return c, loader
}

// serve runs a dashboard until the test ends or stop is called.
func serve(t *testing.T, config *rest.Config, address string) (url string, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	c, loader := connect(t, config)
	d, err := New(ctx, c, loader)
	require.NoError(t, err)
	listener, err := Listen(address)
	require.NoError(t, err)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := d.Serve(ctx, listener); err != nil {
			t.Error(err)
		}
	}()
	stop = func() {
		cancel()
		<-stopped
	}
	t.Cleanup(stop)
	return "http://" + listener.Addr().(*net.TCPAddr).String(), stop
}

// populate stages testdata's Operators and Catalog until the test ends.
func populate(t *testing.T) client.Client {
	_, loader := connect(t, plane.Config)
	c, err := client.New(plane.Config, client.Options{Log: klog.Background()})
	require.NoError(t, err)
	require.NoError(t, v1alpha1.AddToScheme(c.Scheme()))
	configMap := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "community", Namespace: metav1.NamespaceDefault},
		Data:       map[string]string{"catalog.yaml": testdata(t, "catalog.yaml")},
	}
	require.NoError(t, c.Create(t.Context(), configMap))
	t.Cleanup(func() {
		for _, kind := range []client.Object{
			&v1alpha1.Operator{}, &v1alpha1.BundleDeployment{}, &v1alpha1.Catalog{}, &corev1.Event{}, configMap,
		} {
			require.NoError(t, c.DeleteAllOf(context.Background(), kind, client.InNamespace(metav1.NamespaceDefault)))
		}
	})
	content, err := loader.Fetcher.Catalog(t.Context(), v1alpha1.Source{ConfigMaps: []v1alpha1.ConfigMapSource{{Name: "community"}}}, "")
	require.NoError(t, err)
	defer content.Close()
	require.NoError(t, staged.Apply(t.Context(), c, strings.ReplaceAll(testdata(t, "cluster.yaml"), "$DIGEST", content.Digest)))
	return c
}

func testdata(t *testing.T, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return string(data)
}
