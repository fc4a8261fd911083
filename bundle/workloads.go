package bundle

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// settingsPrefix begins every message about the user's settings.
const settingsPrefix = "install."

// configureWorkloads applies mirrors and then the user's settings, whose images so stay as written.
func (r *renderer) configureWorkloads() error {
	settings, err := r.workloadSettings()
	if err != nil {
		return fmt.Errorf("%sworkloads: %w", settingsPrefix, err)
	}
	for _, m := range r.all() {
		pod := at(m.pod(), "spec")
		if pod == nil {
			continue
		}
		if r.Image != nil {
			mirror(pod, r.Image)
		}
		configureContainers(pod, settings)
		configureScheduling(pod, settings)
		configureVolumes(m, settings)
		r.addAnnotations(m, at(settings, "annotations"))
		scales := m.kind().Group == "apps" && m.GetKind() != "DaemonSet" || m.GetKind() == "ReplicationController"
		if replicas := settings["replicas"]; replicas != nil && scales {
			m.spec()["replicas"] = replicas
		}
	}
	return r.checkMounts(settings)
}

func (r *renderer) workloadSettings() (tree, error) {
	if r.Workloads == nil {
		return tree{}, nil
	}
	for _, key := range slices.Sorted(maps.Keys(r.Workloads.Annotations)) {
		if problems := validation.IsQualifiedName(strings.ToLower(key)); len(problems) > 0 {
			return nil, fmt.Errorf("annotations has the key %q: %s", upToValue(key), problems[0])
		}
	}
	settings, err := runtime.DefaultUnstructuredConverter.ToUnstructured(r.Workloads)
	if err != nil {
		return nil, err
	}
	_, err = (&conformer{private: true}).run(settings, reflect.TypeFor[v1alpha1.Workloads]())
	return settings, err
}

func mirror(pod tree, rewrite func(string) string) {
	for _, container := range each(pod, "initContainers", "containers") {
		container["image"] = rewrite(text(container, "image"))
		for _, variable := range each(container, "env") {
			if image := text(variable, "value"); image != "" && namesImage(variable) {
				variable["value"] = rewrite(image)
			}
		}
	}
	for _, volume := range each(pod, "volumes") {
		if source := at(volume, "image"); source["reference"] != nil {
			source["reference"] = rewrite(text(source, "reference"))
		}
	}
}

func configureContainers(pod, settings tree) {
	for _, container := range each(pod, "initContainers", "containers") {
		for _, variable := range each(settings, "env") {
			put(container, "env", runtime.DeepCopyJSON(variable))
		}
		addMissing(container, settings, "envFrom")
		if resources := at(settings, "resources"); resources != nil {
			container["resources"] = runtime.DeepCopyJSON(resources)
		}
	}
	addMissing(pod, settings, "imagePullSecrets")
}

// addMissing appends the entries of the settings' list under key that t's lacks.
func addMissing(t, settings tree, key string) {
	for _, item := range each(settings, key) {
		if !slices.ContainsFunc(each(t, key), func(existing tree) bool { return reflect.DeepEqual(existing, item) }) {
			t[key] = append(list(t, key), runtime.DeepCopyJSON(item))
		}
	}
}

func configureScheduling(pod, settings tree) {
	for key, value := range at(settings, "nodeSelector") {
		ensure(pod, "nodeSelector")[key] = value
	}
	addMissing(pod, settings, "tolerations")
	if affinity := at(settings, "affinity"); affinity != nil {
		overrideAffinity(pod, affinity)
	}
	for _, constraint := range each(settings, "topologySpreadConstraints") {
		putBy(pod, "topologySpreadConstraints", runtime.DeepCopyJSON(constraint), "topologyKey", "whenUnsatisfiable")
	}
	if class := settings["priorityClassName"]; class != nil {
		pod["priorityClassName"] = class
		// The server refuses a pod in which these differ from its class's.
		delete(pod, "priority")
		delete(pod, "preemptionPolicy")
	}
}

func overrideAffinity(pod, affinity tree) {
	merged := ensure(pod, "affinity")
	for part := range affinity {
		if rules := at(affinity, part); len(rules) > 0 {
			merged[part] = runtime.DeepCopyJSON(rules)
		} else {
			delete(merged, part)
		}
	}
	if len(affinity) == 0 || len(merged) == 0 {
		delete(pod, "affinity")
	}
}

// addAnnotations leaves the bundle's own as they are, as OLM does: the operator may read them.
func (r *renderer) addAnnotations(workload *manifest, annotations tree) {
	for key, value := range annotations {
		for _, holder := range []tree{workload.tree(), workload.pod()} {
			existing := ensure(holder, "metadata", "annotations")
			setDefault(existing, key, value)
			if existing[key] != value {
				r.warn(fmt.Sprintf("%sworkloads.annotations: %s %s keeps the bundle's %s. A patch can replace it",
					settingsPrefix, workload.GetKind(), workload.GetName(), key))
			}
		}
	}
}
