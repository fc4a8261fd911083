// Package controlplane runs a real kube-apiserver, etcd and OCI registry on this
// machine, for tests, benchmarks and the demo. It needs neither root nor Docker.
//
// There is no kubelet, so no pod ever runs: a stand-in can report workloads as
// available. The API server can reach nothing beyond loopback.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/process"
)

const (
	// startTimeout is generous, because many control planes may start at once on a small machine.
	startTimeout = 3 * time.Minute
	// etcd takes the name of a socket in its working directory in the form host:port.
	etcdSocket  = "etcd:0"
	etcdDataDir = "etcd"
)

// ErrNoControllerManager says that the programs in use do not include
// kube-controller-manager. A test that needs it skips.
var ErrNoControllerManager = errors.New("kube-controller-manager is not at hand: install micromamba, or put it in $KUBEBUILDER_ASSETS")

// Options adjust a control plane. The zero value suits most tests.
type Options struct {
	// NoCRDs leaves Waybill's CRDs out.
	NoCRDs bool
	// StandIn has workloads reported as available, or as StateAnnotation says.
	StandIn bool
	// APIServerFlags follow the default flags, and so override them.
	APIServerFlags []string
	// Progress is told of downloads and builds. The default is standard error.
	Progress io.Writer
}

// ControlPlane is a running API server, with RBAC on, its etcd, and a registry.
type ControlPlane struct {
	// Config is an administrator's, and is not throttled.
	Config *rest.Config
	// Kubeconfig is the path of a file that holds the same.
	Kubeconfig string
	// Kubectl is the path of kubectl.
	Kubectl string
	// Client is an administrator's, and has no cache. It knows the built-in kinds, CRDs and Waybill's kinds.
	Client client.WithWatch
	// Registry starts empty.
	Registry *Registry

	options     Options
	binaries    Binaries
	dir         string
	port        int
	client      kubernetes.Interface
	egress      *egress
	stopStandIn context.CancelFunc

	etcd, apiServer, controllerManager *process.Process
}

// Start returns once the API server is ready. The control plane runs until Stop,
// whatever becomes of ctx.
func Start(ctx context.Context, options Options) (*ControlPlane, error) {
	if options.Progress == nil {
		options.Progress = os.Stderr
	}
	binaries, err := FindBinaries(ctx, options.Progress)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "waybill-cluster-")
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{options: options, binaries: binaries, dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	c.Kubectl, _ = binaries.Path("kubectl")

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *ControlPlane) start(ctx context.Context) (err error) {
	if err := c.startEtcd(ctx); err != nil {
		return err
	}
	if err := c.connect(); err != nil {
		return err
	}
	if c.egress, err = startEgress(c.dir, c.client); err != nil {
		return err
	}
	if c.Registry, err = StartRegistry(nil); err != nil {
		return err
	}
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}
	if c.options.StandIn {
		if err := c.startStandIn(ctx); err != nil {
			return err
		}
	}
	if c.options.NoCRDs {
		return nil
	}
	crds, err := waybillCRDs()
	if err != nil {
		return err
	}
	return c.InstallCRDs(ctx, crds...)
}

// connect picks the API server's address, and makes the credentials and clients for it.
func (c *ControlPlane) connect() (err error) {
	if c.port, err = freePort(); err != nil {
		return err
	}
	if c.Config, err = writeCredentials(c.dir, c.port); err != nil {
		return err
	}
	if err := WriteKubeconfig(c.Config, c.Kubeconfig); err != nil {
		return err
	}
	own := rest.CopyConfig(c.Config)
	own.UserAgent = "controlplane"
	if c.client, err = kubernetes.NewForConfig(own); err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return err
	}
	c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme, FieldOwner: "test", Log: klog.Background()})
	return err
}

// Stop ends every process, and deletes all data.
func (c *ControlPlane) Stop() error {
	if c.stopStandIn != nil {
		c.stopStandIn()
	}
	if c.Registry != nil {
		c.Registry.Stop()
	}
	c.controllerManager.Kill()
	c.apiServer.Kill()
	c.etcd.Kill()
	return errors.Join(c.egress.stop(), os.RemoveAll(c.dir))
}

// RestartAPIServer kills the API server, and returns once a new one is ready at
// the same address with the same data.
func (c *ControlPlane) RestartAPIServer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	c.apiServer.Kill()
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}
	return c.apiServer.Await(ctx, c.resyncCRDs)
}

// StartControllerManager starts the garbage collector, the namespace controller
// and the aggregation of ClusterRoles, or returns ErrNoControllerManager. The
// collector takes up to 30 s to notice a CRD that is installed after it.
func (c *ControlPlane) StartControllerManager(ctx context.Context) (err error) {
	if c.controllerManager != nil {
		return nil
	}
	path, ok := c.binaries.Path("kube-controller-manager")
	if !ok {
		return ErrNoControllerManager
	}
	c.controllerManager, err = c.run(path,
		"--kubeconfig="+c.Kubeconfig,
		"--controllers=garbagecollector,namespace,clusterrole-aggregation",
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=1000",
		"--kube-api-burst=1000",
	)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return c.controllerManager.Await(ctx, func(ctx context.Context) error {
		role, err := c.client.RbacV1().ClusterRoles().Get(ctx, "view", metav1.GetOptions{})
		if err == nil && len(role.Rules) == 0 {
			return errors.New("the ClusterRole view is not aggregated yet")
		}
		return err
	})
}

func (c *ControlPlane) startEtcd(ctx context.Context) (err error) {
	// A killed etcd leaves its socket behind, which would pass for a sign of life.
	if err := os.RemoveAll(filepath.Join(c.dir, etcdSocket)); err != nil {
		return err
	}
	const client, peer = "unix://" + etcdSocket, "unix://etcd-peer:0"
	c.etcd, err = c.run(c.binaries.Etcd,
		"--data-dir="+etcdDataDir,
		"--listen-client-urls="+client,
		"--advertise-client-urls="+client,
		"--listen-peer-urls="+peer,
		"--initial-advertise-peer-urls="+peer,
		"--initial-cluster=default="+peer,
		// A lone member need not wait long to elect itself.
		"--heartbeat-interval=10",
		"--election-timeout=50",
		"--unsafe-no-fsync",
		"--log-level=error",
	)
	if err != nil {
		return err
	}
	return c.etcd.Await(ctx, func(context.Context) error {
		_, err := os.Stat(filepath.Join(c.dir, etcdSocket))
		return err
	})
}

func (c *ControlPlane) startAPIServer(ctx context.Context) (err error) {
	path, _ := c.binaries.Path("kube-apiserver")
	c.apiServer, err = c.run(path, append([]string{
		"--etcd-servers=unix://" + etcdSocket,
		"--bind-address=127.0.0.1",
		"--secure-port=" + strconv.Itoa(c.port),
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none", // an endpoint may not be a loopback address
		"--service-cluster-ip-range=" + serviceRange.String(),
		"--egress-selector-config-file=" + egressConfigFile,
		"--tls-cert-file=" + certFile,
		"--tls-private-key-file=" + keyFile,
		"--token-auth-file=" + tokenFile,
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + keyFile,
		"--service-account-signing-key-file=" + keyFile,
		"--allow-privileged",
		// These wait for controllers that do not run here.
		"--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection",
	}, c.options.APIServerFlags...)...)
	if err != nil {
		return err
	}
	return c.awaitAPIServer(ctx)
}

func (c *ControlPlane) awaitAPIServer(ctx context.Context) error {
	return c.apiServer.Await(ctx, func(ctx context.Context) error {
		// The client's retries would wait a second at a time.
		get := func(path string) error {
			return c.client.CoreV1().RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Error()
		}
		if err := get("/readyz"); err != nil {
			return err
		}
		return get("/api/v1/namespaces/default/services/kubernetes")
	})
}

// run starts a program in the control plane's folder. It inherits no
// environment, so that a proxy variable cannot lead it off the machine.
func (c *ControlPlane) run(path string, args ...string) (*process.Process, error) {
	cmd := exec.Command(path, args...)
	cmd.Dir = c.dir
	cmd.Env = []string{"GOGC=300"}
	return process.Start(cmd, filepath.Join(c.dir, filepath.Base(path)+".log"))
}

// freePort picks below the range that the kernel hands out, so that nothing is
// given the port while the API server starts or restarts.
func freePort() (port int, err error) {
	for range 100 {
		port = 10240 + rand.IntN(20000)
		var listener net.Listener
		listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
		if err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("finding a free port: %w", err)
}
