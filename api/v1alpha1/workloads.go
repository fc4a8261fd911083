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
}
