package rollout

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// RunningScope is what the owner's pods are told to watch. It is "" if there
// are none, or if they watch other namespaces than all or their own.
func (e *Engine) RunningScope(ctx context.Context, owner string) (v1alpha1.WatchScope, error) {
	if _, err := e.live.Get(ctx, live.Key{GroupKind: live.Deployment}, "v1"); err != nil {
		return "", fault.API(err, "reading Deployments")
	}
	for _, at := range e.live.OwnedBy(owner) {
		if at.GroupKind != live.Deployment {
			continue
		}
		deployment, err := e.dynamic.Resource(appsv1.SchemeGroupVersion.WithResource("deployments")).Namespace(at.Namespace).Get(ctx, at.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return "", fault.API(err, "reading %s", at.Key)
		}
		switch targets, told, _ := unstructured.NestedString(deployment.Object, "spec", "template", "metadata", "annotations", bundle.TargetsAnnotation); {
		case told && targets == "":
			return v1alpha1.WatchAllNamespaces, nil
		case targets == at.Namespace:
			return v1alpha1.WatchOwnNamespace, nil
		}
	}
	return "", nil
}
