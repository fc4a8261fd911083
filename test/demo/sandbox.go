package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/process"
)

const welcome = `
The sandbox is up. In another terminal:

  export KUBECONFIG=%s
  export PATH=%s:"$PATH"
  waybill search
  kubectl get waybill

Dashboard:       %s
Registry:        %s
Controller log:  %s

With no pods, a call to an operator's webhook fails. Ctrl-C removes everything.
`

// sandbox publishes the user's bundles, or else the samples, and serves until ctx ends.
func (s *stage) sandbox(ctx context.Context, bundles string) error {
	// Without it a deleted namespace stays, which the sandbox can live with.
	if err := s.cluster.StartControllerManager(ctx); err != nil && !errors.Is(err, controlplane.ErrNoControllerManager) {
		return err
	}
	if err := s.play(ctx, furnish(s.cluster.Registry.Host, bundles)); err != nil {
		return err
	}
	url, err := s.startDashboard(ctx)
	if err != nil {
		return err
	}
	path := filepath.Dir(s.waybill) + ":" + filepath.Dir(s.cluster.Kubectl)
	fmt.Printf(welcome, quoted(s.cluster.Kubeconfig), quoted(path), url, s.cluster.Registry.Host, s.controllerLog())
	<-ctx.Done()
	return nil
}

func furnish(registry, bundles string) []step {
	publish := "waybill publish --registry " + registry + "/demo"
	catalog := []step{
		write("catalog.yaml", catalogYAML(registry)),
		do("kubectl apply -f catalog.yaml"),
		await("catalog/demo", "condition=Ready"),
	}
	if bundles != "" {
		return append([]step{do(publish+" --skip-invalid", bundles)}, catalog...)
	}
	steps := append([]step{release(firstReleases...), release(laterReleases...), do(publish, "bundles")}, catalog...)
	return append(steps,
		write("operator.yaml", operatorYAML("1.0.0")),
		do("kubectl apply -f operator.yaml"),
		await("operator/greenhouse", "condition=Ready"),
	)
}

var dashboardURL = regexp.MustCompile(`http://127\.0\.0\.1:\S+`)

func (s *stage) startDashboard(ctx context.Context) (url string, err error) {
	cmd := s.command(ctx, "waybill", "dashboard", "--listen=127.0.0.1:0")
	if s.dashboard, err = process.Start(cmd, filepath.Join(s.dir, "dashboard.log")); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = s.dashboard.Await(ctx, func(context.Context) error {
		output, err := s.dashboard.Output()
		url = string(dashboardURL.Find(output))
		if err == nil && url == "" {
			return errors.New("it has printed no URL")
		}
		return err
	})
	return url, err
}
