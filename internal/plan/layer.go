package plan

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// layer returns own with defaults under it. Either may be nil. Where own overrides all that
// defaults say, the result is spelled as own is, so that the release stays the same.
func layer(defaults, own *v1alpha1.Workloads) *v1alpha1.Workloads {
	if DefaultsHash(defaults) == "" {
		return own
	}
	under, over := defaults.DeepCopy(), cmp.Or(own.DeepCopy(), &v1alpha1.Workloads{})
	return &v1alpha1.Workloads{
		Env:               layerEnv(under.Env, over.Env),
		EnvFrom:           layerList(under.EnvFrom, over.EnvFrom, asJSON),
		Resources:         cmp.Or(over.Resources, under.Resources),
		Replicas:          cmp.Or(over.Replicas, under.Replicas),
		NodeSelector:      layerMap(under.NodeSelector, over.NodeSelector),
		Tolerations:       layerList(under.Tolerations, over.Tolerations, tolerated),
		ImagePullSecrets:  layerList(under.ImagePullSecrets, over.ImagePullSecrets, asJSON),
		Volumes:           layerList(under.Volumes, over.Volumes, func(v corev1.Volume) string { return v.Name }),
		VolumeMounts:      layerList(under.VolumeMounts, over.VolumeMounts, func(m corev1.VolumeMount) string { return m.MountPath }),
		Affinity:          layerAffinity(under.Affinity, over.Affinity),
		Annotations:       layerMap(under.Annotations, over.Annotations),
		PriorityClassName: cmp.Or(over.PriorityClassName, under.PriorityClassName),
		TopologySpreadConstraints: layerList(under.TopologySpreadConstraints, over.TopologySpreadConstraints,
			func(c corev1.TopologySpreadConstraint) string {
				return c.TopologyKey + " " + string(c.WhenUnsatisfiable)
			}),
	}
}

func asJSON[T any](value T) string {
	data, _ := json.Marshal(value) // It was decoded from JSON.
	return string(data)
}

// tolerated is the taints that a toleration is for, whatever the time.
func tolerated(t corev1.Toleration) string {
	t.Operator, t.TolerationSeconds = cmp.Or(t.Operator, corev1.TolerationOpEqual), nil
	return asJSON(t)
}

// layerList returns the entries of under whose key over lacks, and then over.
func layerList[T any](under, over []T, key func(T) string) []T {
	overridden := func(entry T) bool {
		return slices.ContainsFunc(over, func(other T) bool { return key(other) == key(entry) })
	}
	return slices.Concat(slices.DeleteFunc(under, overridden), over)
}

func layerMap(under, over map[string]string) map[string]string {
	if len(under) == 0 {
		return over
	}
	maps.Copy(under, over)
	return under
}

// layerEnv moves a default behind the variables that it refers to, since $(NAME) sees only earlier ones.
func layerEnv(under, over []corev1.EnvVar) []corev1.EnvVar {
	var first []corev1.EnvVar
	last := slices.Clone(over)
	for _, variable := range under {
		switch {
		case slices.ContainsFunc(over, func(other corev1.EnvVar) bool { return other.Name == variable.Name }):
		case slices.ContainsFunc(last, func(other corev1.EnvVar) bool { return strings.Contains(variable.Value, "$("+other.Name+")") }):
			last = append(last, variable)
		default:
			first = append(first, variable)
		}
	}
	return slices.Concat(first, last)
}

// layerAffinity goes by the three parts. An empty affinity asks for none at all.
func layerAffinity(under, over *corev1.Affinity) *corev1.Affinity {
	if under == nil || over == nil || *over == (corev1.Affinity{}) {
		return cmp.Or(over, under)
	}
	return &corev1.Affinity{
		NodeAffinity:    cmp.Or(over.NodeAffinity, under.NodeAffinity),
		PodAffinity:     cmp.Or(over.PodAffinity, under.PodAffinity),
		PodAntiAffinity: cmp.Or(over.PodAntiAffinity, under.PodAntiAffinity),
	}
}
