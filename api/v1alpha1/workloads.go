package v1alpha1

import corev1 "k8s.io/api/core/v1"

// Workloads holds the settings that most installations need, for every
// workload of a bundle.
type Workloads struct {
	// Variables for every container. One replaces the bundle's of the same name.
	// +listType=atomic
	// +optional
	Env []corev1.EnvVar `json:"env,omitempty"`

	// Replaces the requests and limits of every container.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`

	// Replaces the number of replicas.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	// +optional
	Replicas *int32 `json:"replicas,omitempty"`

	// Added to the pods' node selector.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// Added to the pods' tolerations.
	// +listType=atomic
	// +optional
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`

	// Added to the pods' pull secrets. They live in the install namespace.
	// +listType=atomic
	// +optional
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`

	// Added to every container's sources of variables.
	// +listType=atomic
	// +optional
	EnvFrom []corev1.EnvFromSource `json:"envFrom,omitempty"`

	// Added to the pods' volumes. One replaces the bundle's of the same name.
	// +listType=atomic
	// +optional
	Volumes []corev1.Volume `json:"volumes,omitempty"`

	// Added to every container whose pod has the volume. One replaces the bundle's
	// at the same path, or else that of the same volume, but not in an init container.
	// +listType=atomic
	// +optional
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty"`

	// Each of its three parts replaces the bundle's. An empty part removes the
	// bundle's, and an empty affinity removes all three.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// Added to the workloads and their pods. Where the bundle sets one too, the bundle's stays.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`

	// Replaces the pods' priority class.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	PriorityClassName string `json:"priorityClassName,omitempty"`

	// Added to the pods' constraints. One replaces the bundle's with the same
	// topologyKey and whenUnsatisfiable.
	// +listType=atomic
	// +optional
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
}
