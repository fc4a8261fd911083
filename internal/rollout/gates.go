package rollout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// open reports whether w may be sent now that phase has been reached. If not,
// it notes what is waited for.
func (a *application) open(ctx context.Context, w *write, phase bundle.Phase) bool {
	var waiting string
	switch {
	case w.key.GroupKind == live.Service:
		return a.serviceMaySwitch(ctx, w, phase)
	case phase != w.Phase:
		return false
	case w.key.GroupKind == live.CRD:
		return a.crdMayBeWritten(ctx, w)
	case phase == bundle.PhaseWorkloads && !w.repair:
		waiting = a.notReady(ctx, func(o *object) bool {
			return o.key.GroupKind == live.CRD && !a.awaitsConverter(ctx, o) && !a.awaitsOperator(ctx, o)
		})
	case phase == bundle.PhaseTraffic:
		waiting = a.notServing(ctx, w)
	case phase == bundle.PhaseResources && !w.repair:
		waiting = a.notReady(ctx, func(o *object) bool { return o.Phase < bundle.PhaseResources })
	}
	a.wait.Message = cmp.Or(a.wait.Message, waiting)
	return waiting == ""
}

// notReady says which of the selected objects lacks the wanted content or does not work, or "".
func (a *application) notReady(ctx context.Context, selected func(*object) bool) string {
	entries := byKey(a.inventory)
	for _, o := range a.objects {
		if !selected(o) || !covers(entries[o.key], o) {
			continue
		}
		existing, err := a.live.Get(ctx, o.key, o.version)
		if err != nil || compare(a.Owner, entries[o.key], existing) == unapplied || jobSetback(entries[o.key]) != "" ||
			existing != nil && existing.Health.State != live.Available {
			return "waiting for " + o.key.String()
		}
	}
	return ""
}

// notServing says why traffic may not be sent through w yet, or "". Its
// backends must have all their new replicas ready, and more than none.
func (a *application) notServing(ctx context.Context, w *write) string {
	isBackend := func(o *object) bool {
		if len(w.Backends) == 0 {
			return live.IsWorkload(o.key.GroupKind)
		}
		return o.key.GroupKind == live.Deployment && slices.Contains(w.Backends, o.key.Name)
	}
	if waiting := a.notReady(ctx, isBackend); waiting != "" {
		return waiting
	}
	for _, o := range a.objects {
		if len(w.Backends) > 0 && isBackend(o) {
			if existing, _ := a.live.Get(ctx, o.key, o.version); existing == nil || existing.Health.ReadyReplicas == 0 {
				return fmt.Sprintf("%s waits for a ready replica of %s, which has none", w.key, o.key)
			}
		}
	}
	return ""
}

// serviceMaySwitch holds back a changed selector until the new pods serve, or
// until no ready pod matches the old one, when waiting would only drop traffic.
func (a *application) serviceMaySwitch(ctx context.Context, w *write, phase bundle.Phase) bool {
	switch {
	case phase == bundle.PhaseTraffic:
		waiting := a.notServing(ctx, w)
		a.wait.Message = cmp.Or(a.wait.Message, waiting)
		return waiting == ""
	case phase != w.Phase:
		return false
	case w.repair:
		return true
	case w.existing == nil && !a.Release.Spec.Install.Adopt:
		return true
	}
	serving, err := a.oldPodsServe(ctx, w)
	a.gateErr = cmp.Or(a.gateErr, fault.API(err, "reading the pods behind %s", w.key))
	return !serving && err == nil
}

// oldPodsServe reports whether w changes the selector of a Service that ready pods are behind.
func (a *application) oldPodsServe(ctx context.Context, w *write) (bool, error) {
	service, err := a.core.Services(w.key.Namespace).Get(ctx, w.key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	wanted, _, _ := unstructured.NestedStringMap(w.Object.Object, "spec", "selector")
	if len(service.Spec.Selector) == 0 || maps.Equal(service.Spec.Selector, wanted) {
		return false, nil
	}
	client, selector := a.core.Pods(w.key.Namespace), labels.FormatLabels(service.Spec.Selector)
	pods, err := client.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil || !slices.ContainsFunc(pods.Items, podReady) {
		return false, err
	}
	since := metav1.ListOptions{LabelSelector: selector, ResourceVersion: pods.ResourceVersion}
	a.wait.Watch = func(ctx context.Context) error { return firstEvent(client.Watch(ctx, since)) }
	return true, nil
}

func podReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// firstEvent returns when the watch has something to say, or ends.
func firstEvent(w watch.Interface, err error) error {
	if err != nil {
		return err
	}
	defer w.Stop()
	<-w.ResultChan()
	return nil
}
