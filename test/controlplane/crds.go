package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/config"
)

func waybillCRDs() ([]*apiextensionsv1.CustomResourceDefinition, error) {
	paths, err := fs.Glob(config.Files, "crd/*_*.yaml")
	if err != nil {
		return nil, err
	}
	crds := make([]*apiextensionsv1.CustomResourceDefinition, len(paths))
	for i, path := range paths {
		data, err := config.Files.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if err := yaml.UnmarshalStrict(data, &crds[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return crds, nil
}

// InstallCRDs creates CRDs, and returns once discovery lists them.
func (c *ControlPlane) InstallCRDs(ctx context.Context, crds ...*apiextensionsv1.CustomResourceDefinition) error {
	client, err := clientset.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	for _, crd := range crds {
		if _, err := client.ApiextensionsV1().CustomResourceDefinitions().Create(ctx, crd, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for _, crd := range crds {
		for _, step := range []func(context.Context) error{
			func(ctx context.Context) error { return backdate(ctx, client, crd.Name) },
			func(context.Context) error { return discovered(client, crd) },
		} {
			if err := c.apiServer.Await(ctx, step); err != nil {
				return err
			}
		}
	}
	return nil
}

// backdate makes an established CRD look old. For its first five seconds, the
// API server holds each create for two, so that other servers can catch up.
func backdate(ctx context.Context, client clientset.Interface, name string) error {
	crds := client.ApiextensionsV1().CustomResourceDefinitions()
	crd, err := crds.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
		return fmt.Errorf("CRD %s is not established: %v", name, crd.Status.Conditions)
	}
	apihelpers.FindCRDCondition(crd, apiextensionsv1.Established).LastTransitionTime.Time = time.Now().Add(-time.Minute)
	_, err = crds.UpdateStatus(ctx, crd, metav1.UpdateOptions{})
	return err
}

func discovered(client clientset.Interface, crd *apiextensionsv1.CustomResourceDefinition) error {
	_, lists, _ := client.Discovery().ServerGroupsAndResources() // another group's failure is no matter
	for _, version := range crd.Spec.Versions {
		listed := slices.ContainsFunc(lists, func(list *metav1.APIResourceList) bool {
			return list.GroupVersion == crd.Spec.Group+"/"+version.Name &&
				slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == crd.Spec.Names.Plural })
		})
		if version.Served && !listed {
			return fmt.Errorf("discovery does not list %s %s yet", crd.Name, version.Name)
		}
	}
	return nil
}

// resyncCRDs touches each CRD whose names are accepted and that is not established,
// and returns nil once there is none.
//
// kube-apiserver queues a CRD to be established only when it sees an update of it.
// One whose names were accepted just before a restart would wait for the informer's
// next resync, five minutes later.
func (c *ControlPlane) resyncCRDs(ctx context.Context) error {
	var crds apiextensionsv1.CustomResourceDefinitionList
	if err := c.Client.List(ctx, &crds); err != nil {
		return err
	}
	var errs []error
	for i := range crds.Items {
		crd := &crds.Items[i]
		waits := apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.NamesAccepted) && !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established)
		if !waits || crd.DeletionTimestamp != nil {
			continue
		}
		// A change of status leaves no mark that a test could take for an edit.
		apihelpers.FindCRDCondition(crd, apiextensionsv1.NamesAccepted).LastTransitionTime.Time = time.Now().Add(-time.Minute)
		errs = append(errs, fmt.Errorf("CRD %s is not established", crd.Name), c.Client.Status().Update(ctx, crd))
	}
	return errors.Join(errs...)
}
