package live

import (
	"context"
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Time in this test is simulated. Each watch expires after a minute.
func TestMonitor(t *testing.T) {
	// One of these limits its rate by the real time.
	handlers := utilruntime.ErrorHandlers
	utilruntime.ErrorHandlers = nil
	t.Cleanup(func() { utilruntime.ErrorHandlers = handlers })

	forbidden := apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no"))
	for name, c := range map[string]struct {
		err     error
		lasts   time.Duration
		changes int64
	}{
		"watches only expire":         {nil, time.Hour, 0},
		"the server is starting":      {apierrors.NewServiceUnavailable("starting"), 10 * time.Second, 0},
		"the server is not listening": {syscall.ECONNREFUSED, time.Hour, 0},
		"the server keeps failing":    {apierrors.NewServiceUnavailable("broken"), time.Hour, 2},
		"the right has been taken":    {forbidden, time.Hour, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				begins := time.Now().Add(time.Minute)
				failure := func() error {
					if since := time.Since(begins); since >= 0 && since < c.lasts {
						return c.err
					}
					return nil
				}
				source := &cache.ListWatch{
					ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
						return &corev1.PodList{}, failure()
					},
					WatchFuncWithContext: func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
						if err := failure(); err != nil {
							return nil, err
						}
						stream := watch.NewRaceFreeFake()
						if options.SendInitialEvents != nil {
							stream.Action(watch.Bookmark, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
								ResourceVersion: "2", Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"},
							}})
						}
						time.AfterFunc(time.Minute, stream.Stop)
						return stream, nil
					},
				}
				var changes atomic.Int64
				m := &Monitor{Resource: "pods", Changed: func() { changes.Add(1) }}
				go cache.NewReflector(m.Wrap(source), &corev1.Pod{}, cache.NewStore(cache.MetaNamespaceKeyFunc), 0).RunWithContext(t.Context())

				time.Sleep(time.Minute + c.lasts)
				assert.Equal(t, c.changes > 0, m.Err() != nil)
				time.Sleep(2 * time.Minute)
				assert.NoError(t, m.Err())
				assert.Equal(t, c.changes, changes.Load())
			})
		})
	}
}
