package operator

import (
	"context"
	"errors"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/waybill-dev/waybill/internal/plan"
)

const planIndex = "plan"

// informerStore reads an informer's cache in place, with no copy and no wait.
type informerStore[T client.Object] struct{ indexer toolscache.Indexer }

func newInformerStore[T client.Object](ctx context.Context, mgr manager.Manager, kind T, keys func(T) []string) (plan.Store[T], error) {
	informer, err := mgr.GetCache().GetInformer(ctx, kind)
	if err != nil {
		return nil, err
	}
	shared, ok := informer.(toolscache.SharedIndexInformer)
	if !ok {
		return nil, errors.New("the cache's informers have no indexer")
	}
	err = shared.AddIndexers(toolscache.Indexers{planIndex: func(item any) ([]string, error) { return keys(item.(T)), nil }})
	return informerStore[T]{shared.GetIndexer()}, err
}

func (s informerStore[T]) Get(name string) T {
	item, _, _ := s.indexer.GetByKey(name)
	obj, _ := item.(T)
	return obj
}

func (s informerStore[T]) ByKey(key string) []T {
	items, _ := s.indexer.ByIndex(planIndex, key)
	found := make([]T, len(items))
	for i, item := range items {
		found[i] = item.(T)
	}
	return found
}
