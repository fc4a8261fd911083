package bundle

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// settingsPrefix begins every message about the user's settings.
const settingsPrefix = "install."

// configureWorkloads applies mirrors and then the user's settings, whose images so stay as written.
func (r *renderer) configureWorkloads() error {
	settings := tree{}
	if r.Workloads != nil {
		var err error
		if settings, err = runtime.DefaultUnstructuredConverter.ToUnstructured(r.Workloads); err == nil {
			_, err = (&conformer{private: true}).run(settings, reflect.TypeFor[v1alpha1.Workloads]())
		}
		if err != nil {
			return fmt.Errorf("%sworkloads: %w", settingsPrefix, err)
		}
	}
	for _, m := range r.all() {
		pod := at(m.pod(), "spec")
		if pod == nil {
			continue
		}
		if r.Image != nil {
			mirror(pod, r.Image)
		}
		configurePod(pod, settings)
		scales := m.kind().Group == "apps" && m.GetKind() != "DaemonSet" || m.GetKind() == "ReplicationController"
		if replicas := settings["replicas"]; replicas != nil && scales {
			m.spec()["replicas"] = replicas
		}
	}
	return nil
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

func configurePod(pod, settings tree) {
	for _, container := range each(pod, "initContainers", "containers") {
		for _, variable := range each(settings, "env") {
			put(container, "env", runtime.DeepCopyJSON(variable))
		}
		if resources := at(settings, "resources"); resources != nil {
			container["resources"] = runtime.DeepCopyJSON(resources)
		}
	}
	for key, value := range at(settings, "nodeSelector") {
		ensure(pod, "nodeSelector")[key] = value
	}
	for _, key := range []string{"tolerations", "imagePullSecrets"} {
		for _, item := range each(settings, key) {
			if !slices.ContainsFunc(each(pod, key), func(existing tree) bool { return reflect.DeepEqual(existing, item) }) {
				pod[key] = append(list(pod, key), runtime.DeepCopyJSON(item))
			}
		}
	}
}
