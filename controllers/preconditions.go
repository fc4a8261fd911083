package controllers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/restore"
)

var kinds = []string{"Catalog", "Operator", "BundleDeployment"}

const installCRDs = "run `waybill manifests --crds-only | kubectl apply --server-side -f -`"

// prepareCluster lets go of what a removal of Waybill left, and checks the
// cluster. CRDs that were being deleted at the start go once it has let go, even
// if they have been applied again meanwhile. It then waits for new ones.
func prepareCluster(ctx context.Context, config *rest.Config, namespace string) error {
	if err := checkKubernetes(ctx, config); err != nil {
		return err
	}
	mapper, err := staticMapper(config, nil)
	if err != nil {
		return err
	}
	c, err := client.New(config, client.Options{Scheme: newScheme(), Mapper: mapper, FieldOwner: "waybill"})
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	var waiting bool
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		deleting, err := releaseLeftovers(ctx, c)
		if err != nil {
			// The reconcilers do the same, and try again.
			log.FromContext(ctx).Info("Could not look for what an earlier Waybill left", "cause", err.Error())
		}
		if deleting && !waiting {
			log.FromContext(ctx).Info("Waybill's CRDs are being deleted, and what it installed is left running. To go on once they have gone, " + installCRDs)
			waiting = true
		}
		err = checkCluster(ctx, config, namespace)
		if waiting {
			return err == nil, nil
		}
		return true, err
	})
	if err != nil {
		return err
	}
	return awaitWatchCache(ctx, c)
}

// awaitWatchCache waits while the API server lists what a restore of etcd has undone.
func awaitWatchCache(ctx context.Context, uncached client.Reader) error {
	for _, kind := range kinds {
		backoff := wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Cap: 4 * time.Second, Steps: 5}
		err := backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
			err := restore.CheckWatchCache(ctx, uncached, v1alpha1.GroupVersion.WithKind(kind))
			if err != nil {
				log.FromContext(ctx).Info("Waiting to start", "cause", err.Error())
			}
			return err == nil, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// checkCluster makes sure that status can be written, and that there is a namespace to store bundles in.
func checkCluster(ctx context.Context, config *rest.Config, namespace string) error {
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	served, err := clientset.ServerResourcesForGroupVersionWithContext(ctx, v1alpha1.GroupVersion.String())
	if apierrors.IsNotFound(err) {
		served = &metav1.APIResourceList{}
	} else if err != nil {
		return fmt.Errorf("reaching the cluster: %w", err)
	}
	has := func(name string) bool {
		return slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == name })
	}
	for _, kind := range kinds {
		switch resource := strings.ToLower(kind) + "s"; {
		case !has(resource):
			return fmt.Errorf("the cluster lacks the CRD %s.%s: %s", resource, v1alpha1.GroupVersion.Group, installCRDs)
		case !has(resource + "/status"):
			return fmt.Errorf("the CRD %s.%s lacks the status subresource: %s", resource, v1alpha1.GroupVersion.Group, installCRDs)
		}
	}

	_, err = clientset.CoreV1().Namespaces().Get(ctx, namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = clientset.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("providing the controller's namespace %s: %w", namespace, err)
	}
	return nil
}
