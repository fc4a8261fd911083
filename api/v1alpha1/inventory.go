package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Inventory is the controller's record of what it may have applied for a
// BundleDeployment. An object is listed before it is first written, so that
// pruning and removal find it whenever the controller was stopped.
type Inventory struct {
	// The version of this record's format.
	Format int32 `json:"format"`

	// The release that the objects are being brought to, until that has succeeded.
	// +optional
	Target *Release `json:"target,omitempty"`

	// The objects.
	// +listType=atomic
	// +optional
	Objects []InventoryObject `json:"objects,omitempty"`

	// The kinds, as group/version/Kind, that the bundle would use if the cluster served them.
	// +listType=atomic
	// +optional
	Awaited []string `json:"awaited,omitempty"`

	// The digests of the bundles that are stored in Secrets.
	// +listType=atomic
	// +optional
	Stored []string `json:"stored,omitempty"`

	// Since when a purge, or the deletion of a namespace, has waited for an operator with no ready pod.
	// +optional
	DownSince *metav1.Time `json:"downSince,omitempty"`
}

// InventoryObject is one object of an Inventory.
type InventoryObject struct {
	// Its API group and version.
	APIVersion string `json:"apiVersion"`

	// Its kind.
	Kind string `json:"kind"`

	// Its namespace.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// Its name.
	Name string `json:"name"`

	// A hash of the content that is wanted. It is empty for an object that only
	// an earlier release had.
	// +optional
	Content string `json:"content,omitempty"`

	// A hash of the set of fields that the last apply owned. Kubernetes takes a
	// field out of that set when anyone else changes it, which is how drift shows.
	// +optional
	Fields string `json:"fields,omitempty"`

	// The keys of a Secret or a ConfigMap that the last apply left as someone else wrote them.
	// +listType=atomic
	// +optional
	Yielded []string `json:"yielded,omitempty"`

	// The paths of install.ignoreDrift at which the last apply left something to others.
	// +listType=atomic
	// +optional
	Ignored []string `json:"ignored,omitempty"`

	// Set on a workload that an earlier release had applied. It is unhealthy if it is
	// missing, even before it has been given the wanted content.
	// +optional
	Existed bool `json:"existed,omitempty"`

	// Set on a Job that has run to its end, and so is not made again if it is deleted.
	// +optional
	Completed bool `json:"completed,omitempty"`

	// Set on a Job that has a time to live and has not completed: Awaited, Failed or Unknown.
	// +optional
	Run Run `json:"run,omitempty"`

	// Set on a CRD that a rollback left as the failed upgrade made it.
	// +optional
	Frozen bool `json:"frozen,omitempty"`

	// The Secret, in the install namespace, of the serving certificate that the
	// object holds, mounts or trusts.
	// +optional
	Certificate string `json:"certificate,omitempty"`
}

// Run says how it stands with a Job that Kubernetes deletes when it has ended.
type Run string

// The states of a Run. A Job that is Failed or Unknown is not made again until the next rollout or retry.
const (
	// RunAwaited has been created.
	RunAwaited Run = "Awaited"
	// RunFailed was deleted after it had failed.
	RunFailed Run = "Failed"
	// RunUnknown went unseen, because someone took its finalizer off.
	RunUnknown Run = "Unknown"
)
