// Package harness runs the controllers in this process against a real API
// server and a real registry, and checks the status contract on every status
// that they write.
package harness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/controllers"
	"github.com/waybill-dev/waybill/test/controlplane"
)

// Namespace is the controller's.
const Namespace = "waybill-system"

// Env is a cluster with a stand-in for the workload controllers, a registry,
// and at most one Waybill controller.
//
// Parallel tests share the controller, and keep apart by their packages' names.
// A test that restarts it, or changes what the whole cluster serves, is serial.
type Env struct {
	*controlplane.ControlPlane
	Contract *Contract

	stopContract context.CancelFunc
	controller   func() error
}

// Start starts all but the controller. With WAYBILL_TEST_LOG set, the controller logs to standard error.
func Start(ctx context.Context) (*Env, error) {
	logger := logr.Discard()
	if os.Getenv("WAYBILL_TEST_LOG") != "" {
		logger = funcr.New(func(prefix, args string) { fmt.Fprintln(os.Stderr, prefix, args) }, funcr.Options{LogTimestamp: true})
	}
	log.SetLogger(logger)
	klog.SetLogger(logger)

	plane, err := controlplane.Start(ctx, controlplane.Options{StandIn: true})
	if err != nil {
		return nil, err
	}
	e := &Env{ControlPlane: plane}
	ctx, e.stopContract = context.WithCancel(ctx)
	if e.Contract, err = WatchContract(ctx, e.Config); err != nil {
		return nil, errors.Join(err, e.Stop())
	}
	return e, nil
}

// New starts an Env of the test's own, with no controller yet. It stops when
// the test ends, and a breach of the contract fails the test.
func New(t testing.TB) *Env {
	t.Helper()
	e, err := Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, errors.Join(e.Stop(), e.Contract.Breaches())) })
	return e
}

// Main runs a package's tests with one Env, whose controller is running, and
// returns the exit code. A breach of the contract fails the run.
func Main(m *testing.M, env **Env) int {
	e, err := Start(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	*env = e
	e.RunController(Controller{})
	code := m.Run()
	if err := errors.Join(e.Stop(), e.Contract.Breaches()); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		return 1
	}
	return code
}

// Stop ends everything.
func (e *Env) Stop() error {
	err := e.StopController()
	e.stopContract()
	return errors.Join(err, e.ControlPlane.Stop())
}

// Controller says how a controller differs from the usual one.
type Controller struct {
	Clock clock.WithDelayedExecution
	// Transport goes around the controller's requests to the API server.
	Transport func(http.RoundTripper) http.RoundTripper
	CacheDir  string
	Mirrors   map[string]string
	// SecureMetrics is an address to serve metrics on, behind authentication.
	SecureMetrics string
	// Probes is an address to serve /healthz and /readyz on.
	Probes string
}

// RunController starts a controller. None may be running.
func (e *Env) RunController(c Controller) {
	config := rest.CopyConfig(e.Config)
	config.Wrap(c.Transport)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		ended <- controllers.Run(ctx, config, controllers.Options{
			Namespace: Namespace, Clock: c.Clock, CacheDir: c.CacheDir, Mirrors: c.Mirrors, MetricsAddress: c.SecureMetrics, MetricsSecure: true,
			ProbeAddress: c.Probes,
		})
	}()
	e.controller = func() error {
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}
}

// StopController returns once the controller, if there is one, has ended.
func (e *Env) StopController() error {
	if e.controller == nil {
		return nil
	}
	defer func() { e.controller = nil }()
	return e.controller()
}

// Restart replaces the controller until the end of a serial test. Call down, if
// it is not nil, while there is none.
func (e *Env) Restart(t testing.TB, c Controller, down func()) {
	t.Helper()
	require.NoError(t, e.StopController())
	t.Cleanup(func() {
		require.NoError(t, e.StopController())
		e.RunController(Controller{})
	})
	if down != nil {
		down()
	}
	e.RunController(c)
}

// InterceptRegistry puts wrap around the registry's handler until undo is
// called, or the serial test ends.
func (e *Env) InterceptRegistry(t testing.TB, wrap func(http.Handler) http.Handler) (undo func()) {
	t.Helper()
	e.Registry.Intercept(wrap)
	undo = func() { e.Registry.Intercept(nil) }
	t.Cleanup(undo)
	return undo
}

// RoundTripper makes a transport of a function.
type RoundTripper func(*http.Request) (*http.Response, error)

// RoundTrip calls the function.
func (f RoundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
