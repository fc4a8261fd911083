package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli"
	"github.com/waybill-dev/waybill/test/poll"
)

// patience bounds each wait. It is several times what a busy machine needs.
const patience = 2 * time.Minute

// cluster is a connection to a target.
type cluster struct {
	target
	client.Client
	// scratch is a folder that goes when the test ends.
	scratch string
}

func connect(t target, scratch string) (cluster, error) {
	ctrllog.SetLogger(logr.Discard())
	// Only the named file is read: no variable, no home folder, no pod's account.
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: t.kubeconfig}).Load()
	if err != nil {
		return cluster{}, err
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, t.context, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return cluster{}, fmt.Errorf("reading %s: %w", t.kubeconfig, err)
	}
	config.QPS, config.Timeout = -1, time.Minute
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)); err != nil {
		return cluster{}, err
	}
	c, err := client.New(config, client.Options{Scheme: kinds})
	return cluster{target: t, Client: c, scratch: scratch}, err
}

// runKubectl returns what kubectl prints.
func (c cluster) runKubectl(ctx context.Context, stdin []byte, args ...string) (string, error) {
	flags := []string{"--kubeconfig=" + c.kubeconfig, "--context=" + c.context, "--cache-dir=" + filepath.Join(c.scratch, "kubectl")}
	cmd := exec.CommandContext(ctx, c.kubectl, append(flags, args...)...)
	cmd.Stdin = bytes.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return string(output), nil
}

// diagnose prints what helps to understand a failure.
func (c cluster) diagnose(ctx context.Context) {
	for _, command := range []string{
		"get --output=yaml " + apiCatalogs + "," + apiOperators + "," + apiBundleDeployments,
		"get pods --all-namespaces --output=wide",
		"get events --namespace=" + waybillNamespace + " --field-selector=type=Warning",
		"get events --namespace=" + operatorNamespace,
		"logs --namespace=" + waybillNamespace + " --selector=" + nameLabel + "=waybill --prefix --tail=40",
	} {
		output, err := c.runKubectl(ctx, nil, strings.Fields(command)...)
		if err != nil {
			log.Print(err)
			continue
		}
		log.Printf("kubectl %s\n%s", command, output)
	}
}

// waybill runs a command of the CLI, and returns its standard output.
func waybill(args ...string) ([]byte, error) {
	var stdout bytes.Buffer
	if code := cli.Main(args, strings.NewReader(""), &stdout, os.Stderr); code != 0 {
		return nil, fmt.Errorf("waybill %s: exit status %d", strings.Join(args, " "), code)
	}
	return stdout.Bytes(), nil
}

// eventually waits until check returns nil, and otherwise returns its last error.
func eventually(ctx context.Context, check func() error) error {
	return poll.Until(ctx, patience, func(context.Context) error { return check() })
}
