package controllers

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/rest"
)

func TestKubeVersion(t *testing.T) {
	for _, version := range []string{
		"v1.28.0", "v1.28.0-gke.1", "v1.28.0-rc.1", "v1.30.2-gke.1", "v1.29.0+k3s1", "v1.34.3-eks-1a2b", "v1.100.0", "v2.0.0",
		"v0.0.0-master+$Format:%H$", "", "unknown",
	} {
		assert.NoError(t, checkKubeVersion(version), version)
	}
	for _, version := range []string{"v1.27.15", "v1.27.15-gke.1", "v1.27.0+k3s1", "v1.9.11", "1.27"} {
		assert.ErrorContains(t, checkKubeVersion(version), "runs Kubernetes "+version+",")
	}
}

func TestOldKubernetesIsRefusedBeforeAnyOtherRequest(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		assert.Equal(t, "/version", req.URL.Path)
		_, _ = fmt.Fprint(w, `{"major": "1", "minor": "24+", "gitVersion": "v1.24.17-eks-1a2b"}`)
	}))
	defer server.Close()
	err := Run(t.Context(), &rest.Config{Host: server.URL}, Options{Namespace: "waybill-system"})
	assert.EqualError(t, err, "the cluster runs Kubernetes v1.24.17-eks-1a2b, and Waybill needs 1.28 or newer: upgrade the cluster")
}
