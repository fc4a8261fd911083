package rollout

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// namespaceCreator is the field manager that creates install namespaces, and so tells them from other people's.
const namespaceCreator = "waybill"

func (m *Manifest) namespace() live.Versioned {
	return live.Versioned{Key: live.Key{GroupKind: live.Namespace, Name: m.Release.Namespace}, Version: "v1"}
}

// ensureNamespace comes before every other write, so that no pod is ever admitted without the namespace's labels.
func (a *application) ensureNamespace(ctx context.Context, pending []*write) error {
	at := a.namespace()
	if i := slices.IndexFunc(pending, func(w *write) bool { return w.key == at.Key }); i >= 0 && a.labelsNamespace {
		return a.applyNamespace(ctx, pending[i])
	}
	needed := slices.ContainsFunc(pending, func(w *write) bool { return w.key.Namespace == at.Name && w.existing == nil })
	inhabited := slices.ContainsFunc(a.live.OwnedBy(a.Owner), func(o live.Versioned) bool { return o.Namespace == at.Name })
	if !needed || inhabited || a.labelsNamespace {
		return nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: at.Name, Labels: map[string]string{}}}
	maps.Copy(namespace.Labels, a.Rendered.NamespaceLabels)
	if slices.ContainsFunc(a.objects, func(o *object) bool { return o.key == at.Key }) {
		namespace.Labels[v1alpha1.ManagedLabel] = v1alpha1.ManagedValue
	}
	log.FromContext(ctx).Info("Creating the namespace, unless it exists", "namespace", at.Name)
	_, err := a.core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{FieldManager: namespaceCreator})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return fault.API(err, "creating namespace %s", at.Name)
}

// applyNamespace creates or labels the namespace with the controller's own rights: the labels are not the bundle's.
func (a *application) applyNamespace(ctx context.Context, w *write) error {
	body := marked(a.Owner, w.object)
	existing, ours, err := a.readNamespace(ctx, a.Manifest)
	switch {
	case err != nil:
		return err
	case !ours && !live.Summarize(live.Namespace, existing).OwnedBy(a.Owner):
		return fault.ErrConflict // Someone else has made it since the release was rendered. Amend takes it out.
	case existing != nil:
		body.SetResourceVersion(existing.ResourceVersion)
	}
	if err := a.checkRivalLabels(existing); err != nil {
		return err
	}
	written, err := writer{live: a.live, client: a.metadata, owner: a.Owner}.apply(ctx, body)
	if apierrors.IsInvalid(err) {
		return fault.Blocked(v1alpha1.ReasonObjectRejected, "the API server rejects install.namespaceLabels: %v", err)
	} else if err != nil {
		return fault.API(err, "labelling namespace %s", w.key.Name)
	}
	w.entry.Fields = written.Claim(a.Owner).Fields
	w.drift = driftOf(w.key, w.existing)
	a.sent(w)
	return nil
}

// readNamespace returns the install namespace or nil, and whether Waybill has created it or is going to.
func (e *Engine) readNamespace(ctx context.Context, m *Manifest) (_ *corev1.Namespace, ours bool, _ error) {
	namespace, err := e.core.Namespaces().Get(ctx, m.Release.Namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, true, nil
	} else if err != nil {
		return nil, false, fault.API(err, "reading namespace %s", m.Release.Namespace)
	}
	return namespace, createdByWaybill(namespace), nil
}

func createdByWaybill(namespace *corev1.Namespace) bool {
	// The server gives this label to whoever creates a namespace, unless that is by an apply.
	nameLabel := []byte(`"f:` + corev1.LabelMetadataName + `"`)
	return namespace.Annotations[v1alpha1.CreatedAnnotation] != "" || slices.ContainsFunc(namespace.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == namespaceCreator && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), nameLabel)
	})
}

// labelNamespace makes install.namespaceLabels a part of the manifest, so that they
// are edited and repaired as any field is. After the last has been removed, the
// namespace stays there, since pruning would leave the labels on it.
func (e *Engine) labelNamespace(ctx context.Context, m *Manifest) error {
	at, wanted := m.namespace(), m.Release.Spec.Install.NamespaceLabels
	if len(wanted) == 0 && !m.Release.Rendering.NamespaceLabels {
		return nil
	}
	_, ours, err := e.readNamespace(ctx, m)
	if err != nil {
		return err
	}
	shipped := slices.IndexFunc(m.Rendered.Objects, func(o bundle.Object) bool { return live.KeyOf(o.Unstructured) == at.Key })
	switch {
	case !ours && len(wanted) > 0:
		m.warn(fmt.Sprintf("install.namespaceLabels are not applied, since Waybill did not create namespace %s. Label it yourself", at.Name))
	case !ours:
	case shipped >= 0 && !slices.Contains(m.provided, at.Key):
		if namespace := m.Rendered.Objects[shipped]; len(wanted) > 0 {
			namespace.SetLabels(labels.Merge(namespace.GetLabels(), wanted))
		}
	default:
		namespace := blank(at)
		namespace.SetLabels(labels.Merge(m.Rendered.NamespaceLabels, wanted))
		annotate(namespace, v1alpha1.CreatedAnnotation, "true")
		m.dropNamespace()
		m.Rendered.Objects = slices.Insert(m.Rendered.Objects, 0, bundle.Object{Unstructured: namespace, Phase: bundle.PhaseDefinitions})
		m.labelsNamespace = true
	}
	return nil
}

// Reinstated returns the installed release's manifest as it must be to undo abandoned, which may
// be nil. That is m itself, unless abandoned was the first release with install.namespaceLabels.
func (e *Engine) Reinstated(ctx context.Context, m *Manifest, abandoned *v1alpha1.Release) (*Manifest, error) {
	if abandoned == nil || !abandoned.Rendering.NamespaceLabels || m.Release.Rendering.NamespaceLabels {
		return m, nil
	}
	reinstated := &Manifest{Owner: m.Owner, Release: m.Release.DeepCopy(), Rendered: m.Rendered, Awaited: m.Awaited, provided: m.provided}
	reinstated.Release.Rendering.NamespaceLabels = true
	if err := e.labelNamespace(ctx, reinstated); err != nil {
		return nil, err
	}
	return reinstated, reinstated.index()
}

// checkRivalLabels fails if another installation gives one of the labels of namespace, which may be nil, another value than m.
// Each would take the other's value for drift, and repair it.
func (m *Manifest) checkRivalLabels(namespace *corev1.Namespace) error {
	i := slices.IndexFunc(m.objects, func(o *object) bool { return o.key == m.namespace().Key })
	if namespace == nil || i < 0 {
		return nil
	}
	wanted := m.objects[i].GetLabels()
	for _, claim := range live.Summarize(live.Namespace, namespace).Claims {
		applied, err := corev1apply.ExtractNamespace(namespace, live.FieldManager(claim.Owner))
		if err != nil {
			return fault.API(err, "reading the labels of namespace %s", namespace.Name)
		}
		for _, key := range slices.Sorted(maps.Keys(wanted)) {
			if theirs, set := applied.Labels[key]; set && theirs != wanted[key] && claim.Owner != m.Owner {
				return fault.Blocked(v1alpha1.ReasonCollision,
					"%s labels namespace %s with %s=%s. Give that label the same value in install.namespaceLabels, or set it on only one of the two",
					claim.Owner, namespace.Name, key, theirs)
			}
		}
	}
	return nil
}

// dropNamespace takes the install namespace out of a manifest that is being made.
func (m *Manifest) dropNamespace() {
	key := m.namespace().Key
	rendered := *m.Rendered
	rendered.Objects = slices.DeleteFunc(slices.Clone(rendered.Objects), func(o bundle.Object) bool { return live.KeyOf(o.Unstructured) == key })
	m.Rendered, m.labelsNamespace = &rendered, false
	m.objects = slices.DeleteFunc(slices.Clone(m.objects), func(o *object) bool { return o.key == key })
	m.provided = slices.DeleteFunc(slices.Clone(m.provided), func(provided live.Key) bool { return provided == key })
}

// namespaceTaken reports whether someone else has made the namespace that m would label.
func (e *Engine) namespaceTaken(ctx context.Context, m *Manifest) bool {
	if !m.labelsNamespace {
		return false
	}
	if known, _ := e.live.Get(ctx, m.namespace().Key, "v1"); known.OwnedBy(m.Owner) {
		return false
	}
	_, ours, err := e.readNamespace(ctx, m)
	return !ours && err == nil
}

func checkNamespaceLabels(set map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(set)) {
		problems := slices.Concat(validation.IsQualifiedName(key), validation.IsValidLabelValue(set[key]))
		if key == corev1.LabelMetadataName || strings.HasPrefix(key, "waybill.dev/") {
			problems = append(problems, "that label is Kubernetes' or Waybill's own: remove it")
		}
		if len(problems) > 0 {
			return fault.Permanent(v1alpha1.ReasonInvalidSpec, "install.namespaceLabels[%s] is not valid: %s", printable.Line(key), problems[0])
		}
	}
	return nil
}
