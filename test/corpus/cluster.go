package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli/publish"
	"github.com/waybill-dev/waybill/test/harness"
	"github.com/waybill-dev/waybill/test/poll"
)

const (
	catalogName    = "corpus"
	crdsPath       = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	namespacesPath = "/api/v1/namespaces"
)

// cluster is a bare API server with the controller, and stand-ins for the pods.
type cluster struct {
	*harness.Env
	kube     kubernetes.Interface
	writes   *writeLog
	services *services
	patience time.Duration
}

// startCluster's stand-ins run until ctx ends.
func startCluster(ctx context.Context, patience time.Duration) (*cluster, error) {
	env, err := harness.Start(ctx)
	if err != nil {
		return nil, err
	}
	c := &cluster{Env: env, writes: &writeLog{paths: map[string][]string{}}, patience: patience}
	config := rest.CopyConfig(env.Config)
	config.WarningHandler = rest.NoWarnings{}
	c.kube = kubernetes.NewForConfigOrDie(config)
	c.services, err = startServices(ctx, c.kube, env.ControlPlane)
	if err != nil {
		return nil, errors.Join(err, env.Stop())
	}
	env.RunController(harness.Controller{Transport: c.writes.watch})
	return c, nil
}

// publish makes a Catalog of the subjects or, if one of them has dependencies, of the whole corpus.
func (c *cluster) publish(ctx context.Context, root string, subjects []*subject) error {
	var dirs []string
	for _, s := range subjects {
		if s.footprint.whole {
			dirs = []string{filepath.Join(root, "bundles")}
			break
		}
		dirs = append(dirs, s.dir)
	}
	published, err := publish.Add(ctx, publish.Options{Dirs: dirs, Registry: c.Registry.Host + "/" + catalogName, SkipInvalid: true, Prune: true})
	if err != nil {
		return err
	}
	for _, s := range subjects {
		if i := slices.IndexFunc(published.Bundles, func(b publish.Bundle) bool { return b.Package == s.pkg && b.Name == s.name }); i >= 0 {
			s.image = published.Bundles[i].Image
		}
	}
	catalog := harness.NewCatalog(catalogName, published.Catalog)
	catalog.Spec.PollInterval = nil
	if err := c.Client.Create(ctx, catalog); err != nil {
		return err
	}
	return c.await(ctx, func(ctx context.Context) error {
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(catalog), catalog); err != nil || meta.IsStatusConditionTrue(catalog.Status.Conditions, v1alpha1.ConditionReady) {
			return err
		}
		return fmt.Errorf("the Catalog is not Ready: %s", explain(harness.Condition(catalog.Status.Conditions, v1alpha1.ConditionReady)))
	})
}

func (c *cluster) await(ctx context.Context, check func(context.Context) error) error {
	return poll.Until(ctx, c.patience, check)
}

// exists reads only an object's metadata: some CRDs have megabytes more.
func (c *cluster) exists(ctx context.Context, path string) (bool, error) {
	err := c.kube.CoreV1().RESTClient().Get().AbsPath(path).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").Do(ctx).Error()
	return err == nil, client.IgnoreNotFound(err)
}

// erase deletes an object that an uninstall has left, and waits until it is gone.
func (c *cluster) erase(ctx context.Context, path string) error {
	if err := c.kube.CoreV1().RESTClient().Delete().AbsPath(path).Do(ctx).Error(); err != nil {
		return client.IgnoreNotFound(err)
	}
	return c.await(ctx, func(ctx context.Context) error {
		if found, err := c.exists(ctx, path); !found {
			return err
		}
		return fmt.Errorf("%s cannot be deleted", path)
	})
}

// eraseNamespaces removes a footprint's namespaces, which must be empty, as the namespace controller would.
func (c *cluster) eraseNamespaces(ctx context.Context, f footprint) error {
	api := c.kube.CoreV1().Namespaces()
	namespaces, err := api.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, namespace := range namespaces.Items {
		if builtIn(namespace.Name) || !f.holds(namespaceClaim(namespace.Name)) {
			continue
		}
		var ending *corev1.Namespace
		if err = api.Delete(ctx, namespace.Name, metav1.DeleteOptions{}); err == nil {
			ending, err = api.Get(ctx, namespace.Name, metav1.GetOptions{})
		}
		if err == nil {
			ending.Spec.Finalizers = nil
			_, err = api.Finalize(ctx, ending, metav1.UpdateOptions{})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting namespace %s: %w", namespace.Name, err)
		}
	}
	return nil
}
