package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/waybill-dev/waybill/internal/cli/publish"
	"github.com/waybill-dev/waybill/test/e2e/program"
)

// requireUnused refuses a cluster in which the test would change, and later
// delete, something that it did not make.
func (s *story) requireUnused(ctx context.Context) error {
	found, err := s.runKubectl(ctx, nil, "get", "--ignore-not-found", "--output=name",
		"crd/"+apiCatalogs, "crd/"+apiOperators, "crd/"+apiBundleDeployments, "crd/widgets."+widgetGroup,
		"clusterrole/waybill", "namespace/"+waybillNamespace, "namespace/"+operatorNamespace)
	if err == nil && found != "" {
		err = fmt.Errorf("the cluster has %s already; use one without", strings.Join(strings.Fields(found), ", "))
	}
	return err
}

// publish pushes the images of Waybill, the operator, its bundles and their catalog.
func (s *story) publish(ctx context.Context) error {
	var nodes corev1.NodeList
	if err := s.List(ctx, &nodes); err != nil {
		return err
	}
	if len(nodes.Items) == 0 {
		return errors.New("the cluster has no node")
	}
	arch := nodes.Items[0].Status.NodeInfo.Architecture
	waybillImage, err := program.Push(ctx, "cmd/waybill", arch, s.registry+"/waybill:e2e", s.insecure)
	if err != nil {
		return err
	}
	if s.manifests, err = waybill("manifests", "--image", waybillImage); err != nil {
		return err
	}
	operatorImage, err := program.Push(ctx, "test/e2e/operator", arch, s.registry+"/operator:e2e", s.insecure)
	if err != nil {
		return err
	}
	s.catalog, err = s.publishBundles(operatorImage)
	return err
}

func (s *story) publishBundles(operatorImage string) (catalog string, err error) {
	dir := filepath.Join(s.scratch, "bundles")
	if err := writeBundles(dir, operatorImage); err != nil {
		return "", err
	}
	output, err := waybill("publish", dir, "--registry", s.registry, "--insecure="+strconv.FormatBool(s.insecure), "--output", "json", "--force")
	if err != nil {
		return "", err
	}
	var published publish.Result
	err = json.Unmarshal(output, &published)
	return published.Catalog, err
}

func (s *story) installWaybill(ctx context.Context) error {
	if _, err := s.runKubectl(ctx, s.manifests, "apply", "--server-side", "--filename=-"); err != nil {
		return err
	}
	_, err := s.runKubectl(ctx, nil, "rollout", "status", "--namespace="+waybillNamespace, "--timeout="+patience.String(), "deployment/waybill")
	return err
}

// removeWaybill leaves a cluster of the user's as it was found.
func (s *story) removeWaybill(ctx context.Context) error {
	if _, err := s.runKubectl(ctx, s.manifests, "delete", "--timeout="+patience.String(), "--filename=-"); err != nil {
		return err
	}
	_, err := s.runKubectl(ctx, nil, "delete", "--timeout="+patience.String(), "namespace", operatorNamespace)
	return err
}
