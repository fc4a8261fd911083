package controllers

import (
	"context"
	"fmt"

	"github.com/blang/semver/v4"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/printable"
)

// oldestKubernetes is stated, with its reason, in docs/limits.md.
var oldestKubernetes = semver.Version{Major: 1, Minor: 28}

// checkKubernetes refuses a cluster that is too old.
func checkKubernetes(ctx context.Context, config *rest.Config) error {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	info, err := client.ServerVersionWithContext(ctx)
	if err != nil {
		return fmt.Errorf("reaching the cluster: %w", err)
	}
	return checkKubeVersion(info.GitVersion)
}

// checkKubeVersion lets a server pass that does not tell its version, such as
// one built from source, which calls itself v0.0.0-master.
func checkKubeVersion(reported string) error {
	version, err := catalog.ParseKubeVersion(reported)
	tooOld := err == nil && version.Major > 0 && version.LT(oldestKubernetes)
	if !tooOld {
		return nil
	}
	return fmt.Errorf("the cluster runs Kubernetes %s, and Waybill needs %d.%d or newer: upgrade the cluster",
		printable.Line(reported), oldestKubernetes.Major, oldestKubernetes.Minor)
}
