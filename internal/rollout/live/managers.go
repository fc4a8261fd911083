package live

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/shorthash"
)

// installerMarks are the labels and annotations by which other installers say that an object is theirs.
var installerMarks = []string{
	"meta.helm.sh/release-name", "argocd.argoproj.io/tracking-id", "kustomize.toolkit.fluxcd.io/name", "olm.managed",
}

// ours reports whether Waybill made an entry, for any owner.
func ours(entry metav1.ManagedFieldsEntry) bool {
	return strings.HasPrefix(entry.Manager, v1alpha1.FieldManagerPrefix) || entry.Manager == v1alpha1.StorageFieldManager
}

func manages(entry metav1.ManagedFieldsEntry, key string) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+key+`"`))
}

// readManagers notes what managedFields say of who has written what.
func (o *Object) readManagers(managers []metav1.ManagedFieldsEntry) {
	var lastWrite, kept, applied time.Time
	for _, entry := range managers {
		if ours(entry) {
			o.readOwnEntry(entry)
			if entry.Time != nil && entry.Time.After(applied) {
				applied = entry.Time.Time
			}
			if entry.Time != nil && manages(entry, v1alpha1.KeptByAnnotation) {
				kept = entry.Time.Time
			}
			continue
		}
		if entry.Subresource != "status" && entry.Time != nil && !entry.Time.Time.Before(lastWrite) {
			o.LastWriter, lastWrite = entry.Manager, entry.Time.Time
		}
		if slices.ContainsFunc(installerMarks, func(mark string) bool { return manages(entry, mark) }) {
			o.OtherInstaller = true
		}
	}
	o.WrittenSinceKept = o.KeptBy != "" && o.LastWriter != "" && !lastWrite.Before(kept)
	o.WrittenSinceApplied = o.LastWriter != "" && !lastWrite.Before(applied)
	if HasPods(o.Key.GroupKind) {
		o.AddedContainers = addedContainers(managers)
	}
	if HasKeys(o.Key.GroupKind) {
		o.ForeignKeys, _ = KeyWriters(managers)
	}
}

func (o *Object) readOwnEntry(entry metav1.ManagedFieldsEntry) {
	i := slices.IndexFunc(o.Claims, func(c Claim) bool { return FieldManager(c.Owner) == entry.Manager })
	if i >= 0 && entry.Operation == metav1.ManagedFieldsOperationApply && entry.FieldsV1 != nil {
		o.Claims[i].Fields = hashFields(entry.FieldsV1)
	}
}

// hashFields does not depend on the order of keys. The server sorts a list's
// keys by value, port 6080 before 10250, and an unstructured object by text.
// It leaves out records, which are also written by a patch.
func hashFields(fields *metav1.FieldsV1) string {
	var tree map[string]any
	_ = json.Unmarshal(fields.GetRawBytes(), &tree) // The server has validated it.
	metadata, _ := tree["f:metadata"].(map[string]any)
	annotations, _ := metadata["f:annotations"].(map[string]any)
	maps.DeleteFunc(annotations, func(key string, _ any) bool { return strings.HasPrefix(key, "f:"+v1alpha1.RecordAnnotationPrefix) })
	sorted, _ := json.Marshal(tree)
	return shorthash.Of(sorted)
}

// KeyWriters reads the managedFields of a Secret or a ConfigMap. foreign are the
// keys whose value someone other than Waybill wrote, in order. applied are those
// that the server would remove if Waybill's next apply left them out.
func KeyWriters(managers []metav1.ManagedFieldsEntry) (foreign []string, applied sets.Set[string]) {
	applied = sets.New[string]()
	stored, spelled := sets.New[string](), sets.New[string]()
	for _, entry := range managers {
		var fields struct {
			Data       map[string]struct{} `json:"f:data"`
			BinaryData map[string]struct{} `json:"f:binaryData"`
			StringData map[string]struct{} `json:"f:stringData"`
		}
		if entry.FieldsV1 != nil {
			_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) // The server has validated it.
		}
		if ours(entry) {
			insertKeys(applied, fields.Data, fields.BinaryData)
		} else {
			insertKeys(stored, fields.Data, fields.BinaryData)
			insertKeys(spelled, fields.StringData)
		}
	}
	// Two managers share a key only while they agree on its value. An apply through stringData passes that rule by.
	return slices.Sorted(maps.Keys(stored.Difference(applied).Union(spelled))), applied
}

func insertKeys(keys sets.Set[string], fields ...map[string]struct{}) {
	for _, set := range fields {
		for field := range set {
			if key, ok := strings.CutPrefix(field, "f:"); ok {
				keys.Insert(key)
			}
		}
	}
}
