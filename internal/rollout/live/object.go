package live

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// Key identifies an object, whichever API version it is read in.
type Key struct {
	schema.GroupKind
	Namespace, Name string
}

// KeyOf returns the key of an object.
func KeyOf(u *unstructured.Unstructured) Key {
	return Key{u.GroupVersionKind().GroupKind(), u.GetNamespace(), u.GetName()}
}

func (k Key) String() string {
	if k.Namespace == "" {
		return k.Kind + " " + k.Name
	}
	return k.Kind + " " + k.Namespace + "/" + k.Name
}

// Object is what is remembered of an object in the cluster. It is immutable.
type Object struct {
	Key             Key
	UID             types.UID
	ResourceVersion string
	Generation      int64
	// Deleting is set once deletion has been asked for; Finalizers hold it up.
	Deleting   bool
	Finalizers []string

	// Controlled is set when it has a controller among its owner references.
	Controlled bool

	// Managed is set on an object that Waybill applied, owned or not by now.
	Managed bool
	Claims  []Claim
	KeptBy  string
	// LaterMarks is set when a later release of Waybill marked it, in a way that this one cannot read.
	LaterMarks bool
	// LastWriter is the field manager, other than Waybill, that wrote most recently.
	LastWriter string
	// These are set when that write is no older than KeptBy, and than Waybill's last.
	WrittenSinceKept, WrittenSinceApplied bool
	// OtherInstaller is set when Helm, Argo CD, Flux or OLM has marked the object as its own.
	OtherInstaller bool
	// ForeignKeys are the keys of a Secret or a ConfigMap whose values others wrote.
	ForeignKeys []string
	// AccountToken is set for a Secret that Kubernetes fills with a ServiceAccount's token.
	AccountToken bool
	// Records holds the value of each RecordAnnotation.
	Records map[string]string
	// AddedContainers is set for a workload.
	AddedContainers []AddedContainer

	Certificate Certificate
	Health      Health
	// Definition is set for a CustomResourceDefinition.
	Definition *Definition
	// NotUpgradeable is an OperatorCondition's objection to an upgrade.
	NotUpgradeable string
	// Lifted names the webhooks of a configuration that Waybill has lifted.
	Lifted []string

	// termination is set in the watch of terminating namespaces.
	termination *Termination
	// fromCRDs is set for an APIService that only stands for CRDs.
	fromCRDs bool
}

// Claim is one owner's hold on an object.
type Claim struct {
	Owner string
	// Content is a hash of what the owner applied.
	Content string
	// Fields is a hash of the set of fields that the owner still manages.
	Fields string
}

// Certificate is what an object's annotations say of a serving certificate.
type Certificate struct {
	Trust, Serving string
	Due, Expiry    time.Time
}

// Claim returns owner's claim, or the zero Claim. o may be nil.
func (o *Object) Claim(owner string) Claim {
	if o != nil {
		for _, claim := range o.Claims {
			if claim.Owner == owner {
				return claim
			}
		}
	}
	return Claim{}
}

// OwnedBy reports whether owner has a claim. o may be nil.
func (o *Object) OwnedBy(owner string) bool { return o.Claim(owner).Owner != "" }

// Releasing reports whether the object is being deleted, and waits for ReleaseFinalizer. o may be nil.
func (o *Object) Releasing() bool {
	return o != nil && o.Deleting && slices.Contains(o.Finalizers, v1alpha1.ReleaseDataFinalizer)
}

// GetObjectMeta lets a reflector key the Object while it lists.
func (o *Object) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: o.Key.Namespace, Name: o.Key.Name, ResourceVersion: o.ResourceVersion}
}

// Summarize reduces an object's metadata to an Object. The health of a kind
// that has any is not known from that, and counts as Progressing.
func Summarize(kind schema.GroupKind, meta metav1.Object) *Object {
	annotations := meta.GetAnnotations()
	o := &Object{
		Key:             Key{kind, meta.GetNamespace(), meta.GetName()},
		UID:             meta.GetUID(),
		ResourceVersion: meta.GetResourceVersion(),
		Generation:      meta.GetGeneration(),
		Deleting:        meta.GetDeletionTimestamp() != nil,
		Finalizers:      meta.GetFinalizers(),
		AccountToken:    kind == Secret && annotations[corev1.ServiceAccountNameKey] != "",
		Controlled:      metav1.GetControllerOfNoCopy(meta) != nil,
		Managed:         meta.GetLabels()[v1alpha1.ManagedLabel] != "",
		LaterMarks:      isLaterVersion(meta.GetLabels()[v1alpha1.ManagedLabel]),
		KeptBy:          annotations[v1alpha1.KeptByAnnotation],
		Certificate: Certificate{
			Trust:   annotations[v1alpha1.TrustAnnotation],
			Serving: annotations[v1alpha1.ServingAnnotation],
			Due:     parseTime(annotations[v1alpha1.RenewAtAnnotation]),
			Expiry:  parseTime(annotations[v1alpha1.ExpiresAtAnnotation]),
		},
	}
	if HasWebhooks(kind) {
		o.Lifted = LiftedWebhooks(meta)
	}
	if HasHealth(kind) {
		o.Health = Health{State: Progressing, Message: notObserved}
	}
	for key, content := range annotations {
		if owner, ok := strings.CutPrefix(key, v1alpha1.OwnerAnnotationPrefix); ok {
			o.Claims = append(o.Claims, Claim{Owner: owner, Content: content})
		}
		if o.Managed && strings.HasPrefix(key, v1alpha1.RecordAnnotationPrefix) {
			o.Records = labels.Merge(o.Records, labels.Set{key: content})
		}
	}
	slices.SortFunc(o.Claims, func(a, b Claim) int { return strings.Compare(a.Owner, b.Owner) })
	if o.Managed {
		o.readManagers(meta.GetManagedFields())
	}
	return o
}

// parseTime reads a missing or mangled time as long ago, which asks for attention.
func parseTime(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	parsed, _ := time.Parse(time.RFC3339, text)
	return parsed
}

// OwnerAnnotation is the key of owner's claim on an object.
func OwnerAnnotation(owner string) string { return v1alpha1.OwnerAnnotationPrefix + owner }

// FieldManager is the name that owner applies under.
func FieldManager(owner string) string { return v1alpha1.FieldManagerPrefix + owner }
