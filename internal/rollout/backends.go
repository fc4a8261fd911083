package rollout

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// serviceOf returns the Service that the clientConfig at path calls. Its name is "" if there is none.
func serviceOf(fields map[string]any, path ...string) live.Key {
	namespace, _, _ := unstructured.NestedString(fields, slices.Concat(path, []string{"service", "namespace"})...)
	name, _, _ := unstructured.NestedString(fields, slices.Concat(path, []string{"service", "name"})...)
	return live.Key{GroupKind: live.Service, Namespace: namespace, Name: name}
}

// hasReadyPod is false only if nothing can answer for a Service: it is gone, or neither
// the pods that it selects nor their Deployments say that one is ready.
func (e *Engine) hasReadyPod(ctx context.Context, key live.Key) (bool, error) {
	service, err := e.core.Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return false, nil
	case err != nil:
		return false, err
	case len(service.Spec.Selector) == 0:
		return true, nil // Someone else keeps its endpoints.
	}
	selector := labels.SelectorFromValidatedSet(service.Spec.Selector)
	pods, err := e.core.Pods(key.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(pods.Items, podReady) {
		return true, nil
	}
	deployments, err := e.apps.Deployments(key.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(deployments.Items, func(d appsv1.Deployment) bool {
		return d.Status.ReadyReplicas > 0 && selector.Matches(labels.Set(d.Spec.Template.Labels))
	}), nil
}
