package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"unicode/utf8"

	"sigs.k8s.io/controller-runtime/pkg/log"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// writer sends one owner's objects. It asks for metadata alone in return, which
// spares encoding a large CRD a second time.
type writer struct {
	live   *live.Cluster
	client metadata.Interface
	owner  string
	dryRun []string
	// unimpersonated is set where client acts as an account, which may have no right to read.
	unimpersonated metadata.Interface
}

func (e *Engine) writerFor(m *Manifest) writer {
	w := writer{live: e.live, client: e.metadata, owner: m.Owner}
	if config := e.accountConfig(m.Release); config != nil {
		w.client, w.unimpersonated = metadata.NewForConfigOrDie(config), e.metadata
	}
	return w
}

// accountConfig impersonates the release's ServiceAccount. It is nil if there is none.
func (e *Engine) accountConfig(release *v1alpha1.Release) *rest.Config {
	account := release.Spec.Install.ServiceAccountName
	if account == "" {
		return nil
	}
	config := rest.CopyConfig(e.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:" + release.Namespace + ":" + account}
	return config
}

func (w writer) resource(ctx context.Context, at live.Versioned) (metadata.ResourceInterface, error) {
	resource, served, err := w.live.AnyVersion(ctx, at.WithVersion(at.Version))
	if err != nil {
		return nil, err
	}
	if !served {
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: at.Group, Resource: at.Kind}, at.Name)
	}
	return w.client.Resource(resource).Namespace(at.Namespace), nil
}

// apply sends body by server-side apply, and takes back any field that someone else has changed.
// A body names the UID or the resourceVersion that was seen. With neither, the object must not exist.
func (w writer) apply(ctx context.Context, body *unstructured.Unstructured) (*live.Object, error) {
	if w.dryRun == nil && body.GetUID() == "" && body.GetResourceVersion() == "" {
		body.SetResourceVersion(absentVersion)
		defer body.SetResourceVersion("")
	}
	data, err := json.Marshal(body.Object)
	if err != nil {
		return nil, err
	}
	data = escapeForYAML(data)
	at := live.Versioned{Key: live.KeyOf(body), Version: body.GroupVersionKind().Version}
	return w.patch(ctx, at, types.ApplyPatchType, data, metav1.PatchOptions{Force: new(true), DryRun: w.dryRun})
}

// escapeForYAML keeps JSON the same for the API server, which reads the body of an
// apply as YAML. That refuses some characters that JSON allows, and takes U+0085 for a line break.
func escapeForYAML(data []byte) []byte {
	escaped := make([]byte, 0, len(data))
	for _, r := range string(data) {
		if r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}

func (w writer) patch(ctx context.Context, at live.Versioned, patchType types.PatchType, data []byte, options metav1.PatchOptions) (*live.Object, error) {
	resource, err := w.resource(ctx, at)
	if err != nil {
		return nil, err
	}
	options.FieldManager = live.FieldManager(w.owner)
	answer, err := resource.Patch(ctx, at.Name, patchType, data, options)
	if err != nil {
		return nil, err
	}
	written := live.Summarize(at.GroupKind, answer)
	if w.dryRun == nil {
		log.FromContext(ctx).Info("Wrote an object", "object", at.String(), "patch", patchType)
		w.live.Wrote(written)
	}
	return written, nil
}

// annotate sets annotations, removes those whose value is "", and changes nothing else.
func (w writer) annotate(ctx context.Context, o held, annotations map[string]string) (*live.Object, error) {
	type metadata struct {
		UID             types.UID          `json:"uid"`
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Annotations     map[string]*string `json:"annotations"`
	}
	edit := metadata{Annotations: map[string]*string{}}
	for key, value := range annotations {
		edit.Annotations[key] = nil
		if value != "" {
			edit.Annotations[key] = &value
		}
	}
	return w.conditionally(ctx, o.at(), o.Object, func(uid types.UID, resourceVersion string) (*live.Object, error) {
		edit.UID, edit.ResourceVersion = uid, resourceVersion
		patch, err := json.Marshal(map[string]metadata{"metadata": edit})
		if err != nil {
			return nil, err
		}
		return w.patch(ctx, o.at(), types.MergePatchType, patch, metav1.PatchOptions{})
	})
}

// marked returns o with the owner's marks on it. Only what may be edited
// afterwards is copied, since a CRD's schema can run to megabytes.
func marked(owner string, o *object) *unstructured.Unstructured {
	body := &unstructured.Unstructured{Object: maps.Clone(o.Object.Object)}
	body.Object["metadata"] = runtime.DeepCopyJSONValue(body.Object["metadata"])
	if o.Certificate != "" || live.IsWorkload(o.key.GroupKind) || live.HasKeys(o.key.GroupKind) {
		body = body.DeepCopy()
	}
	labels := body.GetLabels()
	if labels == nil {
		labels = map[string]string{}
	}
	labels[v1alpha1.ManagedLabel] = v1alpha1.ManagedValue
	body.SetLabels(labels)
	annotate(body, live.OwnerAnnotation(owner), o.content)
	return body
}

// blank is an object with nothing but its name.
func blank(at live.Versioned) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(at.WithVersion(at.Version))
	u.SetNamespace(at.Namespace)
	u.SetName(at.Name)
	return u
}

func annotate(u *unstructured.Unstructured, key, value string) {
	annotations := u.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	u.SetAnnotations(annotations)
}

// rejection gives its reason to an error from writing an object.
func rejection(rendered *bundle.Rendered, key live.Key, err error) error {
	if err == nil || fault.As(err) != nil || errors.Is(err, background.ErrRunning) {
		return err
	}
	// Server-side apply answers 500 to an object that does not fit its kind's schema.
	misfit := strings.Contains(err.Error(), "failed to create typed patch object")
	err = conceal(rendered, err)
	if denied := fault.Denial(err, "applying "+key.String()); denied != nil {
		return denied
	}
	if misfit || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return fault.Blocked(v1alpha1.ReasonObjectRejected, "the API server rejects %s: %v. Mend it with install.patches, or choose another version", key, err)
	}
	return fault.API(err, "applying %s", key)
}

// list joins the first few items, and counts the rest.
func list(items []string) string {
	const most = 5
	if len(items) <= most {
		return strings.Join(items, "; ")
	}
	return fmt.Sprintf("%s; and %d more", strings.Join(items[:most], "; "), len(items)-most)
}
