package trigger

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

const (
	secrets    = "secrets"
	configMaps = "configmaps"
	// anyReference stands for all of them, after a watch has missed some events.
	anyReference Topic = "references"
)

func referenceTopic(resource, name string) Topic { return Topic(resource + " " + name) }

// References are the Secrets and ConfigMaps that fetching a source reads. pullSecret is the controller's own.
func References(source v1alpha1.Source, pullSecret string) []Topic {
	topics := []Topic{anyReference}
	switch {
	case source.Image != nil:
		topics = append(topics, referenceTopic(secrets, source.Image.PullSecret), referenceTopic(secrets, pullSecret))
	case source.HTTP != nil:
		topics = append(topics, referenceTopic(secrets, source.HTTP.AuthSecret))
	}
	for _, configMap := range source.ConfigMaps {
		topics = append(topics, referenceTopic(configMaps, configMap.Name))
	}
	return topics
}

// WatchReferences calls changed with the topic of each Secret and ConfigMap of a
// namespace that changes, until ctx ends. An informer would keep them all, and
// memory must not grow with objects that are not Waybill's.
func WatchReferences(ctx context.Context, config *rest.Config, namespace string, changed func(Topic)) error {
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}
	var group sync.WaitGroup
	for _, resource := range []string{secrets, configMaps} {
		objects := client.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace)
		reflector := toolscache.NewReflector(withoutWatchList{&toolscache.ListWatch{
			// Only a version to watch from is wanted, and one item gives that.
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
				list, err := objects.List(ctx, metav1.ListOptions{Limit: 1})
				if err == nil {
					list.Items, list.Continue = nil, ""
				}
				return list, err
			},
			WatchFuncWithContext: objects.Watch,
		}}, nil, emptyStore{resource, changed}, 0)
		group.Go(func() { reflector.RunWithContext(ctx) })
	}
	group.Wait()
	return nil
}

// withoutWatchList keeps a reflector from streaming the existing objects in place of its list.
type withoutWatchList struct{ *toolscache.ListWatch }

func (withoutWatchList) IsWatchListSemanticsUnSupported() bool { return true }

// emptyStore is a reflector's store that keeps nothing, and reports each change.
type emptyStore struct {
	resource string
	changed  func(Topic)
}

func (s emptyStore) Add(item any) error    { return s.Update(item) }
func (s emptyStore) Delete(item any) error { return s.Update(item) }
func (s emptyStore) Resync() error         { return nil }

func (s emptyStore) Update(item any) error {
	if obj, ok := item.(metav1.Object); ok {
		s.changed(referenceTopic(s.resource, obj.GetName()))
	}
	return nil
}

func (s emptyStore) Replace([]any, string) error {
	s.changed(anyReference)
	return nil
}
