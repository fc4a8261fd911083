package bundle

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// The limits on the lists of a ClusterServiceVersion, which rendering multiplies with each other.
const (
	maxEntries  = 500
	maxWebhooks = 2000
)

// csv is the part of a ClusterServiceVersion that installs an operator or
// places it in a catalog. A fault in any other part does no harm.
type csv struct {
	Metadata struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Version        string                   `json:"version"`
		Release        string                   `json:"release"`
		Replaces       string                   `json:"replaces"`
		Skips          []string                 `json:"skips"`
		MinKubeVersion string                   `json:"minKubeVersion"`
		DisplayName    string                   `json:"displayName"`
		Description    string                   `json:"description"`
		InstallModes   []olm.InstallMode        `json:"installModes"`
		Webhooks       []olm.WebhookDescription `json:"webhookdefinitions"`
		CRDs           apiDescriptions          `json:"customresourcedefinitions"`
		APIServices    apiDescriptions          `json:"apiservicedefinitions"`
		Install        struct {
			Strategy string `json:"strategy"`
			Spec     struct {
				Permissions        []olm.StrategyDeploymentPermissions `json:"permissions"`
				ClusterPermissions []olm.StrategyDeploymentPermissions `json:"clusterPermissions"`
			} `json:"spec"`
		} `json:"install"`
	} `json:"spec"`

	file        string
	deployments []*manifest
	nativeAPIs  []schema.GroupVersionKind
	// refusal says what parsing left out and the operator cannot do without, or is nil.
	refusal error
}

type apiDescriptions struct {
	Owned    []apiDescription `json:"owned"`
	Required []apiDescription `json:"required"`
}

type apiDescription struct {
	Name           string `json:"name"`
	Group          string `json:"group"`
	Version        string `json:"version"`
	Kind           string `json:"kind"`
	DeploymentName string `json:"deploymentName"`
	ContainerPort  int32  `json:"containerPort"`
}

// isCSV goes by kind alone: OLM does, and so vendors get the apiVersion wrong unnoticed.
func isCSV(m *manifest) bool { return m.GetKind() == olm.ClusterServiceVersionKind }

func parseCSV(m *manifest) (c *csv, warnings []string, err error) {
	c = &csv{file: m.file, nativeAPIs: readNativeAPIs(m.spec())}
	// conformInto drops what csv does not declare, the deployments with it.
	deployments := each(at(m.spec(), "install", "spec"), "deployments")
	annotations := at(m.tree(), "metadata", "annotations")
	for key, value := range annotations {
		if _, single := spelling(value); !single && value != nil {
			// JSON that lost its quotes, as alm-examples and olm.properties do.
			data, _ := json.Marshal(value)
			annotations[key] = string(data)
		}
	}
	respellMinKubeVersion(m.spec())
	unknown, err := conformInto(m.tree(), c)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", c.file, err)
	}
	warnings = c.checkUnknown(unknown, deployments)
	permissions := len(c.Spec.Install.Spec.Permissions) + len(c.Spec.Install.Spec.ClusterPermissions)
	switch strategy := c.Spec.Install.Strategy; {
	case max(len(deployments), len(annotations), permissions, len(c.Spec.APIServices.Owned)) > maxEntries || len(c.Spec.Webhooks) > maxWebhooks:
		return nil, nil, c.errorf("exceeds the limit of %d webhooks, or of %d each of deployments, permissions, annotations and APIs", maxWebhooks, maxEntries)
	case c.Metadata.Name == "":
		return nil, nil, c.errorf("metadata.name is missing")
	case strategy != "" && strategy != olm.InstallStrategyNameDeployment:
		return nil, nil, c.errorf("spec.install.strategy is %q, and the format knows only %q", strategy, olm.InstallStrategyNameDeployment)
	case strategy == "" && len(deployments) == 0:
		return nil, nil, c.errorf("spec.install is missing, so there is no operator to run")
	}
	for _, entry := range deployments {
		deployment := newManifest(c.file, tree{
			"apiVersion": "apps/v1", "kind": kindDeployment.Kind,
			"metadata": tree{"name": entry["name"], "labels": entry["label"]}, "spec": entry["spec"],
		})
		notes, err := deployment.prepare()
		if err != nil {
			return nil, nil, err
		}
		if c.hasDeployment(deployment.GetName()) {
			return nil, nil, deployment.errorf("is there twice: give each its own name")
		}
		c.deployments = append(c.deployments, deployment)
		c.refusal = cmp.Or(c.refusal, deployment.refusal)
		warnings = append(warnings, notes...)
	}
	return c, warnings, nil
}

// respellMinKubeVersion takes MinKubeVersion and the like, which vendors write, for the field that they mean.
func respellMinKubeVersion(spec tree) {
	const field = "minKubeVersion"
	for _, key := range slices.Sorted(maps.Keys(spec)) {
		if version := text(spec, key); version != "" && resembles(key, field) {
			setDefault(spec, field, version)
		}
	}
}

func (c *csv) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s", c.file, fmt.Sprintf(format, args...))
}

func (c *csv) hasDeployment(name string) bool {
	return slices.ContainsFunc(c.deployments, func(m *manifest) bool { return m.GetName() == name })
}

// suggestion returns the namespace that the vendor would install into, with
// its labels. Of the two annotations, the template wins.
func (c *csv) suggestion() (name string, labels map[string]string) {
	const key = "operatorframework.io/suggested-namespace"
	var template metav1.PartialObjectMetadata
	if json.Unmarshal([]byte(c.Metadata.Annotations[key+"-template"]), &template) != nil {
		template = metav1.PartialObjectMetadata{}
	}
	maps.DeleteFunc(template.Labels, func(key, value string) bool {
		return len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0
	})
	for _, name := range []string{template.Name, strings.TrimSpace(c.Metadata.Annotations[key])} {
		if isLabel(name) && !strings.HasPrefix(name, "kube-") {
			return name, template.Labels
		}
	}
	return "", template.Labels
}
