package rollout

import (
	"context"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// readDefinition returns the CRD that serves a kind, or nil.
func (e *Engine) readDefinition(ctx context.Context, kind schema.GroupKind) (*unstructured.Unstructured, error) {
	known, err := e.live.Definition(ctx, kind)
	if known == nil {
		return nil, err
	}
	return e.dynamic.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")).Get(ctx, known.Key.Name, metav1.GetOptions{})
}

// misfits returns those of m's resources that have a field which someone else's CRD lacks.
// It reads a CRD again only when that has changed since m's resources were found to fit it.
func (e *Engine) misfits(ctx context.Context, m *Manifest) (found []live.Key) {
	byKind := map[schema.GroupKind][]*object{}
	for _, o := range m.objects {
		if o.Phase == bundle.PhaseResources && m.definition(o.key.GroupKind) == nil {
			byKind[o.key.GroupKind] = append(byKind[o.key.GroupKind], o)
		}
	}
	for kind, objects := range byKind {
		known, _ := e.live.Definition(ctx, kind)
		if known == nil {
			continue
		}
		if _, fits := m.fitting.Load(schemaID{known.UID, known.Generation}); fits {
			continue
		}
		crd, _ := e.readDefinition(ctx, kind) // What cannot be read is left to the API server to judge.
		if crd == nil {
			continue
		}
		objects = slices.DeleteFunc(objects, func(o *object) bool { return bundle.Fits(o.Object, crd) })
		for _, o := range objects {
			found = append(found, o.key)
		}
		if len(objects) == 0 {
			m.fitting.Store(schemaID{crd.GetUID(), crd.GetGeneration()}, true)
		}
	}
	return found
}

// schemaID is one state of a CRD's spec.
type schemaID struct {
	uid        types.UID
	generation int64
}
