package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/process"
)

const patience = time.Minute

// stage is a cluster with Waybill's controller, a registry, and a folder to work in.
type stage struct {
	dir, waybill string

	cluster               *controlplane.ControlPlane
	controller, dashboard *process.Process
}

func newStage(waybill string) (*stage, error) {
	waybill, err := existing(waybill)
	if err != nil {
		return nil, fmt.Errorf("run \"make build\" first: %w", err)
	}
	dir, err := os.MkdirTemp("", "waybill-demo-")
	return &stage{dir: dir, waybill: waybill}, err
}

func existing(path string) (absolute string, err error) {
	if _, err := os.Stat(path); err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

func (s *stage) start(ctx context.Context) (err error) {
	fmt.Println(`Starting a real kube-apiserver, etcd and OCI registry on this machine, and "waybill run".
No pods run here: there is no kubelet, and a stand-in reports each Deployment as ready.`)
	if s.cluster, err = controlplane.Start(ctx, controlplane.Options{StandIn: true}); err != nil {
		return err
	}
	s.controller, err = process.Start(s.command(ctx, "waybill", "run",
		"--cache-dir="+filepath.Join(s.dir, "cache"),
		"--metrics-bind-address=0",
		"--health-probe-bind-address=0",
	), s.controllerLog())
	return err
}

func (s *stage) controllerLog() string { return filepath.Join(s.dir, "controller.log") }

func (s *stage) stop() (err error) {
	s.dashboard.Kill()
	s.controller.Kill()
	if s.cluster != nil {
		err = s.cluster.Stop()
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}

// command prepares waybill or kubectl so that it sees this cluster only, and
// neither reads the user's settings nor fills their caches.
func (s *stage) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	path := map[string]string{"waybill": s.waybill, "kubectl": s.cluster.Kubectl}[program]
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = s.dir
	cmd.Env = []string{"KUBECONFIG=" + s.cluster.Kubeconfig, "HOME=" + s.dir}
	return cmd
}
