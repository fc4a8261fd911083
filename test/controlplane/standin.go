package controlplane

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// StateAnnotation tells the stand-in what to report of a workload.
//
// On the pod template it describes the new pods: those of a Deployment's earlier
// template stay available, as in a real rolling update. On the workload itself
// it describes all pods, and overrides the template's.
const StateAnnotation = "standin.waybill.dev/state"

// The values of StateAnnotation.
const (
	StateReady   = "ready"   // available at once; the default
	StateStuck   = "stuck"   // observed, and never ready
	StateFailing = "failing" // past its progress deadline; for a Job, failed
	StateManual  = "manual"  // left alone, for the test to write
)

const standInWorkers = 4

// startStandIn writes the status of Deployments, StatefulSets, DaemonSets and
// Jobs as their controllers would if pods started at once. It returns when it is
// watching or startCtx ends, and runs until Stop. Its user agent is stand-in.
func (c *ControlPlane) startStandIn(startCtx context.Context) error {
	var ctx context.Context
	ctx, c.stopStandIn = context.WithCancel(context.Background())
	config := rest.CopyConfig(c.Config)
	config.UserAgent = "stand-in"
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	apps, batch := factory.Apps().V1(), factory.Batch().V1()
	for _, err := range []error{
		report(ctx, apps.Deployments().Informer(), client.AppsV1().Deployments, setDeploymentStatus),
		report(ctx, apps.StatefulSets().Informer(), client.AppsV1().StatefulSets, setStatefulSetStatus),
		report(ctx, apps.DaemonSets().Informer(), client.AppsV1().DaemonSets, setDaemonSetStatus),
		report(ctx, batch.Jobs().Informer(), client.BatchV1().Jobs, setJobStatus),
	} {
		if err != nil {
			return err
		}
	}
	factory.Start(ctx.Done())
	for kind, synced := range factory.WaitForCacheSync(startCtx.Done()) {
		if !synced {
			return fmt.Errorf("listing %s: %w", kind, startCtx.Err())
		}
	}
	return nil
}

type workload interface {
	metav1.Object
	runtime.Object
}

type statusWriter[W workload] interface {
	UpdateStatus(context.Context, W, metav1.UpdateOptions) (W, error)
}

// report keeps the status of one kind of workload at what setStatus makes it.
func report[W workload, C statusWriter[W]](ctx context.Context, informer cache.SharedIndexInformer, in func(namespace string) C, setStatus func(W)) error {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[string]())
	context.AfterFunc(ctx, queue.ShutDown)

	write := func(key string) error {
		cached, found, err := informer.GetStore().GetByKey(key)
		if !found {
			return err
		}
		wanted := cached.(W).DeepCopyObject().(W)
		setStatus(wanted)
		if equality.Semantic.DeepEqual(cached, wanted) {
			return nil
		}
		_, err = in(wanted.GetNamespace()).UpdateStatus(ctx, wanted, metav1.UpdateOptions{})
		return err
	}
	for range standInWorkers {
		go func() {
			for key, stop := queue.Get(); !stop; key, stop = queue.Get() {
				// After a conflict or a deletion, an event is on its way.
				if err := write(key); err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
					queue.Forget(key)
				} else {
					queue.AddRateLimited(key)
				}
				queue.Done(key)
			}
		}()
	}

	enqueue := func(object any) { queue.Add(cache.MetaObjectToName(object.(W)).String()) }
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, object any) { enqueue(object) },
	})
	return err
}
