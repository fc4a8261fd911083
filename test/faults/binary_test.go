package faults

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/harness"
	"github.com/waybill-dev/waybill/test/process"
)

// binary is the path of waybill, once a test has needed it.
var binary string

func buildBinary(t *testing.T) {
	t.Helper()
	if binary != "" {
		return
	}
	dir, err := os.MkdirTemp("", "waybill-faults-") //nolint:usetesting // It outlives the test.
	require.NoError(t, err)
	binary = filepath.Join(dir, "waybill")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", binary, "../../cmd/waybill").CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func removeBinary() {
	if binary != "" {
		_ = os.RemoveAll(filepath.Dir(binary))
	}
}

// useBinary stops the harness's controller until the test ends, and returns what
// starts `waybill run` in its place. All runs share a cache folder and a log, and
// reach the API server through a proxy, with wrap around its transport.
func useBinary(t *testing.T, wrap func(http.RoundTripper) http.RoundTripper, flags ...string) (run func() *process.Process) {
	t.Helper()
	buildBinary(t)
	require.NoError(t, env.StopController())
	t.Cleanup(func() { env.RunController(harness.Controller{}) })

	config := rest.CopyConfig(env.Config)
	config.Wrap(wrap)
	transport, err := rest.TransportFor(config)
	require.NoError(t, err)
	server, err := url.Parse(config.Host)
	require.NoError(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(server) },
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	})
	t.Cleanup(proxy.Close)

	dir := t.TempDir()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	require.NoError(t, controlplane.WriteKubeconfig(&rest.Config{Host: proxy.URL}, kubeconfig))
	flags = append([]string{
		"run", "--kubeconfig=" + kubeconfig, "--cache-dir=" + filepath.Join(dir, "cache"),
		"--metrics-bind-address=0", "--health-probe-bind-address=0",
	}, flags...)
	return func() *process.Process {
		p, err := process.Start(exec.Command(binary, flags...), filepath.Join(dir, "log"))
		require.NoError(t, err)
		t.Cleanup(func() {
			select {
			case <-p.Exited():
			default:
				p.Kill()
				if t.Failed() {
					t.Logf("the controller's log ends:\n%s", p.Tail())
				}
			}
		})
		return p
	}
}
