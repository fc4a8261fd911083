package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/procfs"

	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/process"
)

// controller is `waybill run`, in a process of its own.
type controller struct {
	*process.Process
	began   time.Time
	metrics string
}

// startController stops the running controller as a kubelet would, and starts one with an
// empty cache folder, as a new pod has. It returns at once.
func (c *cluster) startController(ctx context.Context) error {
	if old := c.controller; old != nil {
		if p, err := os.FindProcess(old.PID()); err != nil || p.Signal(syscall.SIGTERM) != nil {
			return errors.New("the controller has ended by itself")
		}
		select {
		case <-old.Exited():
		case <-ctx.Done():
			return fmt.Errorf("stopping the controller: %w", ctx.Err())
		}
	}
	kubeconfig, cache := filepath.Join(c.dir, "kubeconfig"), filepath.Join(c.dir, "cache")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address := listener.Addr().String()
	if err := errors.Join(listener.Close(), os.RemoveAll(cache), controlplane.WriteKubeconfig(c.account, kubeconfig), awaitIdle(ctx)); err != nil {
		return err
	}
	began := time.Now()
	p, err := process.Start(exec.Command(c.binary, "run", "--kubeconfig="+kubeconfig, "--namespace="+homeNamespace, "--cache-dir="+cache,
		"--leader-elect", "--metrics-bind-address="+address, "--health-probe-bind-address=0"), filepath.Join(c.dir, "waybill.log"))
	if err == nil {
		c.controller = &controller{Process: p, began: began, metrics: "http://" + address + "/metrics"}
	}
	return err
}

// restart starts a controller, and returns how long it takes to load the Catalogs,
// reconcile each Operator and BundleDeployment, and run out of work.
func (c *cluster) restart(ctx context.Context, catalogs, operators int) (span, error) {
	// Work that comes back within the calm was not done. Scrapes are spaced, as they cost the controller CPU.
	const calm, spacing = time.Second, 80 * time.Millisecond
	if err := c.startController(ctx); err != nil {
		return 0, err
	}
	var idleSince time.Time
	var reconciles float64
	err := c.controller.Await(ctx, func(ctx context.Context) error {
		if err := pause(ctx, spacing); err != nil {
			return err
		}
		m, err := c.controller.scrape(ctx)
		if err == nil {
			err = m.caughtUp(catalogs, operators)
		}
		if err != nil {
			idleSince = time.Time{}
			return err
		}
		// A Catalog is reconciled after every poll, so its count never rests.
		counts := m[reconcileTotal].byController
		if total := counts["operator"] + counts["bundledeployment"]; idleSince.IsZero() || total != reconciles {
			idleSince, reconciles = time.Now(), total
		}
		if operators > 0 && time.Since(idleSince) < calm {
			return errors.New("it is still reconciling")
		}
		return nil
	})
	return between(c.controller.began, idleSince), err
}

const reconcileTotal = "controller_runtime_reconcile_total"

// scrape holds the controller's counters and gauges by name.
type scrape map[string]family

type family struct {
	series       int
	sum          float64
	byController map[string]float64
}

func (c *controller) scrape(ctx context.Context) (scrape, error) {
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, c.metrics, nil)
	if err != nil {
		return nil, err
	}
	get.Header.Set("Accept-Encoding", "identity")
	response, err := http.DefaultClient.Do(get)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("reading metrics: %s", response.Status)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	s := scrape{}
	for name, parsed := range families {
		f := family{series: len(parsed.GetMetric()), byController: map[string]float64{}}
		for _, metric := range parsed.GetMetric() {
			value := metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
			f.sum += value
			for _, label := range metric.GetLabel() {
				if label.GetName() == "controller" {
					f.byController[label.GetValue()] += value
				}
			}
		}
		s[name] = f
	}
	return s, err
}

func (s scrape) caughtUp(catalogs, operators int) error {
	reconciles := s[reconcileTotal].byController
	switch {
	case s["leader_election_master_status"].sum == 0 || len(reconciles) < 3:
		return errors.New("its reconcilers have not started")
	case s["waybill_catalog_polled_timestamp_seconds"].series < catalogs:
		return errors.New("a Catalog is not loaded")
	case min(reconciles["operator"], reconciles["bundledeployment"]) < float64(operators):
		return errors.New("not every Operator has been reconciled")
	case s["workqueue_depth"].sum+s["controller_runtime_active_workers"].sum > 0:
		return errors.New("it has work in its queues")
	}
	return nil
}

// usage is what the kernel has counted for the controller.
type usage struct {
	cpu            span
	resident, peak size
	// mapped is the part of resident memory that is pages of the binary.
	mapped size
}

func (c *controller) usage() (usage, error) {
	p, err := procfs.NewProc(c.PID())
	if err != nil {
		return usage{}, err
	}
	stat, statErr := p.Stat()
	status, statusErr := p.NewStatus()
	return usage{span(cpuTime(stat)), size(status.VmRSS), size(status.VmHWM), size(status.RssFile)}, errors.Join(statErr, statusErr)
}

// holdings are what the controller keeps while it is idle.
type holdings struct {
	heap       size
	goroutines count
}

// holdings makes the collector run by scraping, since a scrape allocates. It takes
// the least of several collections, which leaves out most of what a scrape itself holds.
// That can raise the peak of resident memory, so usage is to be read first.
func (c *controller) holdings(ctx context.Context) (holdings, error) {
	const collections, cycles, live = 6, "go_gc_cycles_total_gc_cycles_total", "go_gc_heap_live_bytes"
	least := holdings{math.MaxInt64, math.MaxInt64}
	m, err := c.scrape(ctx)
	if err == nil && (m[cycles].series == 0 || m[live].series == 0) {
		return least, fmt.Errorf("the controller does not export %s and %s", cycles, live)
	}
	for first := m[cycles].sum; err == nil && m[cycles].sum < first+collections; {
		m, err = c.scrape(ctx)
		if m[cycles].sum > first {
			least = holdings{min(least.heap, size(m[live].sum)), min(least.goroutines, count(m["go_goroutines"].sum))}
		}
	}
	return least, err
}
