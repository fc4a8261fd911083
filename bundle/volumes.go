package bundle

import (
	"fmt"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
)

// configureVolumes gives a workload the user's volumes and mounts.
func configureVolumes(workload *manifest, settings tree) {
	pod := at(workload.pod(), "spec")
	for _, volume := range each(settings, "volumes") {
		put(pod, "volumes", runtime.DeepCopyJSON(volume))
	}
	mounts := slices.DeleteFunc(each(settings, "volumeMounts"), func(mount tree) bool { return !hasVolume(workload, text(mount, "name")) })
	for _, container := range each(pod, "containers") {
		mergeMounts(container, mounts, true)
	}
	// OLM leaves init containers alone, so a mount that moves a volume is not meant for them.
	for _, container := range each(pod, "initContainers") {
		mergeMounts(container, mounts, false)
	}
}

func hasVolume(workload *manifest, name string) bool {
	return slices.ContainsFunc(each(at(workload.pod(), "spec"), "volumes"), func(volume tree) bool { return text(volume, "name") == name }) ||
		slices.ContainsFunc(each(workload.spec(), "volumeClaimTemplates"), func(claim tree) bool { return text(at(claim, "metadata"), "name") == name })
}

// mergeMounts pairs each mount with at most one of the container's: that at its path, or else
// one of its volume. It takes that one's place if replace is set. A mount with no pair is added.
func mergeMounts(container tree, mounts []tree, replace bool) {
	shipped := each(container, "volumeMounts")
	paired := make([]bool, len(shipped))
	pair := func(mount tree, key func(tree) string) bool {
		for i, existing := range shipped {
			if paired[i] || key(existing) != key(mount) {
				continue
			}
			paired[i] = true
			if replace {
				list(container, "volumeMounts")[i] = runtime.DeepCopyJSON(mount)
			}
			return true
		}
		return false
	}
	byPath := func(mount tree) string { return path.Clean(text(mount, "mountPath")) }
	byVolume := func(mount tree) string { return text(mount, "name") }
	unpaired := slices.Clone(mounts)
	for _, key := range []func(tree) string{byPath, byVolume} {
		unpaired = slices.DeleteFunc(unpaired, func(mount tree) bool { return pair(mount, key) })
	}
	for _, mount := range unpaired {
		container["volumeMounts"] = append(list(container, "volumeMounts"), runtime.DeepCopyJSON(mount))
	}
}

// checkMounts fails for a mount that no container could be given.
func (r *renderer) checkMounts(settings tree) error {
	for i, mount := range each(settings, "volumeMounts") {
		name := text(mount, "name")
		own := slices.ContainsFunc(each(settings, "volumes"), func(volume tree) bool { return text(volume, "name") == name })
		if !own && !slices.ContainsFunc(r.all(), func(m *manifest) bool { return hasVolume(m, name) }) {
			return fmt.Errorf("%sworkloads.volumeMounts[%d] names the volume %q, which no pod has: add it to workloads.volumes", settingsPrefix, i, name)
		}
	}
	return nil
}
