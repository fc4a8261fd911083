package harness

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// PodWatch notices what would restart the pods of the Deployments that Waybill
// had applied when it began, even if that is undone later.
type PodWatch struct {
	client client.Client
	// Deployments are as they were at the beginning.
	Deployments map[client.ObjectKey]*appsv1.Deployment

	mu       sync.Mutex
	restarts []error
}

// WatchPods watches until the test ends.
func (e *Env) WatchPods(t testing.TB) *PodWatch {
	t.Helper()
	var list appsv1.DeploymentList
	require.NoError(t, e.Client.List(t.Context(), &list, client.HasLabels{v1alpha1.ManagedLabel}))
	require.NotEmpty(t, list.Items, "there is no Deployment to watch")
	w := &PodWatch{client: e.Client, Deployments: map[client.ObjectKey]*appsv1.Deployment{}}
	for _, d := range list.Items {
		w.Deployments[client.ObjectKeyFromObject(&d)] = &d
	}
	since := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}}
	events, err := e.Client.Watch(t.Context(), &appsv1.DeploymentList{}, since)
	require.NoError(t, err)
	t.Cleanup(events.Stop)
	go func() {
		for event := range events.ResultChan() {
			if d, ok := event.Object.(*appsv1.Deployment); ok {
				w.see(d, event.Type == watch.Deleted)
			}
		}
	}()
	return w
}

func (w *PodWatch) see(d *appsv1.Deployment, gone bool) {
	key := client.ObjectKeyFromObject(d)
	before := w.Deployments[key]
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case before == nil:
	case gone || d.DeletionTimestamp != nil || d.UID != before.UID:
		w.restarts = append(w.restarts, fmt.Errorf("the Deployment %s was deleted", key))
	case !equality.Semantic.DeepEqual(before.Spec, d.Spec):
		w.restarts = append(w.restarts, fmt.Errorf("the Deployment %s was changed:\n%s", key, diff.Diff(before.Spec, d.Spec)))
	}
}

// RequireNoRestart fails the test if one of the Deployments has been deleted, or its spec changed.
func (w *PodWatch) RequireNoRestart(t testing.TB) {
	t.Helper()
	for key := range w.Deployments {
		now := &appsv1.Deployment{}
		require.NoError(t, w.client.Get(t.Context(), key, now))
		w.see(now, false)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	require.NoError(t, errors.Join(w.restarts...))
}
