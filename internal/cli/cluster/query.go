package cluster

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// query selects objects of one kind.
type query[T client.Object] struct {
	resource  string            // as RBAC names it
	empty     client.ObjectList // never filled, only copied
	namespace string
	fields    fields.Selector
}

func operators(name string) query[*v1alpha1.Operator] {
	return own[*v1alpha1.Operator]("operators", &v1alpha1.OperatorList{}, name)
}

func bundleDeployments(name string) query[*v1alpha1.BundleDeployment] {
	return own[*v1alpha1.BundleDeployment]("bundledeployments", &v1alpha1.BundleDeploymentList{}, name)
}

func catalogs() query[*v1alpha1.Catalog] {
	return own[*v1alpha1.Catalog]("catalogs", &v1alpha1.CatalogList{}, "")
}

// own selects the object of that name, or with no name all, of one of Waybill's kinds.
func own[T client.Object](plural string, empty client.ObjectList, name string) query[T] {
	q := query[T]{resource: plural + "." + v1alpha1.GroupVersion.Group, empty: empty}
	if name != "" {
		q.fields = fields.OneTermEqualSelector("metadata.name", name)
	}
	return q
}

// events selects those of Waybill's kinds. Kubernetes keeps the Events of
// cluster-scoped objects in the default namespace.
func events() query[*corev1.Event] {
	return query[*corev1.Event]{
		resource:  "events in the namespace default",
		empty:     &corev1.EventList{},
		namespace: metav1.NamespaceDefault,
		fields:    fields.OneTermEqualSelector("involvedObject.apiVersion", v1alpha1.GroupVersion.String()),
	}
}

func (q query[T]) request(resourceVersion string) (client.ObjectList, *client.ListOptions) {
	return q.empty.DeepCopyObject().(client.ObjectList), &client.ListOptions{
		Namespace:     q.namespace,
		FieldSelector: q.fields,
		Raw:           &metav1.ListOptions{ResourceVersion: resourceVersion},
	}
}

// list returns the objects by name, and the resourceVersion to watch from.
func (q query[T]) list(ctx context.Context, c *Client) ([]T, string, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	list, options := q.request("")
	if err := c.List(ctx, list, options); err != nil {
		return nil, "", c.explain(err, q.resource)
	}
	var items []T
	err := meta.EachListItem(list, func(item runtime.Object) error {
		items = append(items, item.(T))
		return nil
	})
	slices.SortFunc(items, byName)
	return items, list.GetResourceVersion(), err
}

func byName[T client.Object](a, b T) int { return strings.Compare(a.GetName(), b.GetName()) }
