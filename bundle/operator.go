package bundle

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
)

// maxCopiedAnnotation keeps examples and icons off every pod.
const maxCopiedAnnotation = 1024

// addOperator adds what the ClusterServiceVersion describes.
func (r *renderer) addOperator() (err error) {
	if r.csv == nil {
		if len(r.WatchNamespaces) > 0 {
			return r.refuse(errors.New(settingsPrefix + "watchNamespaces cannot narrow a plain bundle, which has no install modes: leave it out"))
		}
		return nil
	}
	if r.targets, err = r.csv.targets(r.Namespace, r.WatchNamespaces, r.Rendering.Scope); err != nil {
		return err
	}
	for _, owned := range r.csv.Spec.CRDs.Owned {
		if r.objects[identity{kindCRD, "", owned.Name}] == nil {
			r.warn(fmt.Sprintf("%s: owns %s, a CRD that the bundle does not ship", r.csv.file, owned.Name))
		}
	}
	for _, step := range []func() error{
		r.addPermissions, r.addDeployments, r.addWebhooks, r.addAPIServices, r.addCondition,
		r.addTenantRoles, r.addServerRights,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (r *renderer) addDeployments() error {
	for _, written := range r.csv.deployments {
		m := newManifest(written.file, runtime.DeepCopyJSON(written.tree()))
		m.SetNamespace(r.Namespace)
		setDefault(m.spec(), "revisionHistoryLimit", int64(1))
		delete(at(m.pod(), "metadata"), "namespace")
		if err := r.annotate(m.pod()); err != nil {
			return m.errorf("%v", err)
		}
		for _, container := range each(at(m.pod(), "spec"), "containers") {
			put(container, "env", tree{"name": "OPERATOR_CONDITION_NAME", "value": r.conditionName()})
		}
		if account := accountOf(m); account != defaultAccount && r.local(kindServiceAccount, account) == nil {
			r.warn(m.sayf("runs as ServiceAccount %s, which the bundle does not define: its pods wait until that exists", account))
		}
		if err := r.add(m); err != nil {
			return err
		}
	}
	return nil
}

// annotate gives a pod the annotations that operators read through the downward API.
func (r *renderer) annotate(pod tree) error {
	spec, err := json.Marshal(pod["spec"])
	if err != nil {
		return err
	}
	annotations := ensure(pod, "metadata", "annotations")
	for key, value := range r.csv.Metadata.Annotations {
		wanted := len(value) <= maxCopiedAnnotation || strings.Contains(string(spec), "metadata.annotations['"+key+"']")
		if wanted && len(validation.IsQualifiedName(strings.ToLower(key))) == 0 {
			setDefault(annotations, key, value)
		}
	}
	annotations[TargetsAnnotation] = strings.Join(r.targets, ",")
	annotations["olm.operatorNamespace"] = r.Namespace
	annotations["olm.operatorGroup"] = r.Name
	return nil
}

func accountOf(workload *manifest) string {
	spec := at(workload.pod(), "spec")
	return cmp.Or(text(spec, "serviceAccountName"), text(spec, "serviceAccount"), defaultAccount)
}

// conditionName is the ClusterServiceVersion's, from which some operators read their version.
func (r *renderer) conditionName() string { return asSubdomain(r.csv.Metadata.Name) }

// addCondition adds the object through which an operator holds back its own upgrade.
func (r *renderer) addCondition() error {
	gvk := kindOperatorCondition.WithVersion("v2")
	if len(r.csv.deployments) == 0 {
		return nil
	}
	var condition struct {
		Spec struct {
			Deployments     []string `json:"deployments"`
			ServiceAccounts []string `json:"serviceAccounts"`
		} `json:"spec"`
	}
	spec := &condition.Spec
	for _, deployment := range r.csv.deployments {
		spec.Deployments = append(spec.Deployments, deployment.GetName())
		spec.ServiceAccounts = append(spec.ServiceAccounts, accountOf(deployment))
	}
	spec.ServiceAccounts = slices.Compact(slices.Sorted(slices.Values(spec.ServiceAccounts)))
	if !r.serves(gvk) {
		awaited := newManifest(r.csv.file, tree{"metadata": tree{"name": r.conditionName()}})
		awaited.SetGroupVersionKind(gvk)
		r.awaited = append(r.awaited, awaited)
		return decode(&condition, &awaited.Unstructured.Object)
	}
	if _, err := r.generate(gvk, r.Namespace, r.conditionName(), &condition); err != nil {
		return err
	}
	// The role is named for the version, so that the old pods keep theirs during an upgrade.
	return r.grant(r.Namespace, uniqueName(r.Name, "condition", r.conditionName()), []rbacv1.PolicyRule{{
		APIGroups: []string{gvk.Group}, Resources: []string{"operatorconditions"},
		ResourceNames: []string{r.conditionName()}, Verbs: []string{"get", "update", "patch"},
	}}, spec.ServiceAccounts...)
}
