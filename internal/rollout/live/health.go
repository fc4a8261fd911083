package live

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// The kinds that get treatment of their own.
var (
	APIService            = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	CRD                   = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	ClusterRole           = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
	ConfigMap             = schema.GroupKind{Kind: "ConfigMap"}
	Deployment            = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	Job                   = schema.GroupKind{Group: "batch", Kind: "Job"}
	Namespace             = schema.GroupKind{Kind: "Namespace"}
	OperatorCondition     = schema.GroupKind{Group: "operators.coreos.com", Kind: "OperatorCondition"}
	PersistentVolume      = schema.GroupKind{Kind: "PersistentVolume"}
	PersistentVolumeClaim = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	ReplicaSet            = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	Secret                = schema.GroupKind{Kind: "Secret"}
	Service               = schema.GroupKind{Kind: "Service"}

	workloads = []schema.GroupKind{
		Deployment, Job, {Kind: "Pod"},
		{Group: "apps", Kind: "StatefulSet"}, {Group: "apps", Kind: "DaemonSet"}, ReplicaSet,
	}
)

// IsWorkload reports whether objects of the kind run pods.
func IsWorkload(kind schema.GroupKind) bool { return slices.Contains(workloads, kind) }

// HasKeys reports whether the kind is Secret or ConfigMap.
func HasKeys(kind schema.GroupKind) bool { return kind == Secret || kind == ConfigMap }

// HasWebhooks reports whether the kind is one of the two webhook configurations.
func HasWebhooks(kind schema.GroupKind) bool {
	return kind.Group == "admissionregistration.k8s.io" && strings.HasSuffix(kind.Kind, "WebhookConfiguration")
}

// LiftedWebhooks returns the webhooks of a configuration that Waybill has lifted.
func LiftedWebhooks(configuration metav1.Object) []string {
	if names := configuration.GetAnnotations()[v1alpha1.LiftedAnnotation]; names != "" {
		return strings.Split(names, ",")
	}
	return nil
}

// HasHealth reports whether objects of the kind can exist and yet not work.
func HasHealth(kind schema.GroupKind) bool {
	return IsWorkload(kind) || kind == CRD || kind == APIService
}

// State says whether an object works.
type State int

// The states. An object of a kind without health is always Available.
const (
	Available State = iota
	Progressing
	Failed
)

// Health says whether an object works, at its current generation.
type Health struct {
	State   State
	Message string
	// FailedAt is when a Deployment last said that it had failed, if it said when.
	FailedAt time.Time
	// ReadyReplicas counts a Deployment's ready pods.
	ReadyReplicas int64
	// NoReadyPod is set where a workload's status says so, whichever generation that is of.
	NoReadyPod bool
	// FailingWebhooks keep a Deployment's pods from being created.
	FailingWebhooks []string
}

const notObserved = "its controller has not seen this version of it yet"

type condition struct {
	Type           string      `json:"type"`
	Status         string      `json:"status"`
	Reason         string      `json:"reason"`
	Message        string      `json:"message"`
	LastUpdateTime metav1.Time `json:"lastUpdateTime"`
}

// findCondition returns the zero condition where the list has none of that type.
func findCondition(obj *unstructured.Unstructured, conditionType string, path ...string) condition {
	list, _, _ := unstructured.NestedSlice(obj.Object, path...)
	for _, item := range list {
		var found condition
		fields, ok := item.(map[string]any)
		if ok && runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &found) == nil && found.Type == conditionType {
			return found
		}
	}
	return condition{}
}

func workloadHealth(obj *unstructured.Unstructured) (health Health) {
	switch obj.GroupVersionKind().GroupKind() {
	case Deployment:
		health = deploymentHealth(obj)
		for _, conditionType := range []string{"Progressing", "ReplicaFailure"} {
			message := findCondition(obj, conditionType, "status", "conditions").Message
			health.FailingWebhooks = append(health.FailingWebhooks, fault.FailingWebhooks(message)...)
		}
	case Job:
		return jobHealth(obj)
	default:
		health = kstatusHealth(obj)
	}
	replicas, _, _ := unstructured.NestedInt64(obj.Object, "status", "readyReplicas")
	daemons, _, _ := unstructured.NestedInt64(obj.Object, "status", "numberReady")
	health.NoReadyPod = replicas+daemons == 0 && findCondition(obj, "Ready", "status", "conditions").Status != "True"
	return health
}

// jobHealth waits for the end, where kstatus is content with the start: the Job may be a migration.
func jobHealth(obj *unstructured.Unstructured) Health {
	if obj.GetDeletionTimestamp() != nil { // That is all that kstatus would say.
		obj = obj.DeepCopy()
		obj.SetDeletionTimestamp(nil)
	}
	health := kstatusHealth(obj)
	suspended, _, _ := unstructured.NestedBool(obj.Object, "spec", "suspend")
	switch {
	case suspended:
		return Health{}
	case health.State == Available && findCondition(obj, "Complete", "status", "conditions").Status != "True":
		return Health{State: Progressing, Message: "still running"}
	}
	return health
}

func kstatusHealth(obj *unstructured.Unstructured) Health {
	result, err := kstatus.Compute(obj)
	switch {
	case err != nil:
		return Health{State: Progressing, Message: err.Error()}
	case result.Status == kstatus.CurrentStatus:
		return Health{}
	case result.Status == kstatus.FailedStatus:
		return Health{State: Failed, Message: result.Message}
	}
	return Health{State: Progressing, Message: result.Message}
}

// deploymentHealth adds to kstatus, which knows only one reason for Progressing=False.
func deploymentHealth(obj *unstructured.Unstructured) Health {
	if observed, _, _ := unstructured.NestedInt64(obj.Object, "status", "observedGeneration"); observed != obj.GetGeneration() {
		return Health{State: Progressing, Message: notObserved}
	}
	if c := findCondition(obj, "Progressing", "status", "conditions"); c.Status == "False" {
		return Health{State: Failed, Message: strings.TrimSuffix(c.Reason+": "+c.Message, ": "), FailedAt: c.LastUpdateTime.Time}
	}
	health := kstatusHealth(obj)
	if c := findCondition(obj, "ReplicaFailure", "status", "conditions"); c.Status == "True" && health.State != Available {
		health.Message = "its pods cannot be created (" + c.Reason + "); see its conditions"
	}
	health.ReadyReplicas, _, _ = unstructured.NestedInt64(obj.Object, "status", "readyReplicas")
	return health
}

func apiServiceHealth(obj *unstructured.Unstructured) Health {
	c := findCondition(obj, "Available", "status", "conditions")
	if c.Status == "True" {
		return Health{}
	}
	return Health{State: Progressing, Message: "not available: " + cmp.Or(c.Reason, "not checked yet")}
}

// objection reads an OperatorCondition as OLM does: an administrator's override
// comes before what the operator says.
func objection(obj *unstructured.Unstructured) string {
	for _, path := range [][]string{{"spec", "overrides"}, {"spec", "conditions"}, {"status", "conditions"}} {
		switch c := findCondition(obj, "Upgradeable", path...); c.Status {
		case "":
		case "False":
			return cmp.Or(c.Message, c.Reason, "no reason given")
		default:
			return ""
		}
	}
	return ""
}
