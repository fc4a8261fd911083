package rollout

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

func (a *application) ensureNamespace(ctx context.Context, pending []*write) error {
	name := a.Release.Namespace
	needed := slices.ContainsFunc(pending, func(w *write) bool { return w.key.Namespace == name && w.existing == nil })
	inhabited := slices.ContainsFunc(a.live.OwnedBy(a.Owner), func(at live.Versioned) bool { return at.Namespace == name })
	if !needed || inhabited {
		return nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
	maps.Copy(namespace.Labels, a.Rendered.NamespaceLabels)
	if slices.ContainsFunc(a.objects, func(o *object) bool { return o.key == live.Key{GroupKind: live.Namespace, Name: name} }) {
		namespace.Labels[v1alpha1.ManagedLabel] = v1alpha1.ManagedValue
	}
	log.FromContext(ctx).Info("Creating the namespace, unless it exists", "namespace", name)
	_, err := a.core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return fault.API(err, "creating namespace %s", name)
}
