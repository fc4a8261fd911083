package rollout

import (
	"cmp"
	"context"
	"maps"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// A CRD whose conversion webhook moves to another Service is written twice. The new pods
// may need its new versions in order to start, so it first gets all but the new Service.
// Its claim then ends with interimSuffix.
const interimSuffix = "-interim"

// crdMayBeWritten holds the second write back until the new pods serve, or the old ones no longer do.
func (a *application) crdMayBeWritten(ctx context.Context, w *write) bool {
	wanted := serviceOf(w.Object.Object, "spec", "conversion", "webhook", "clientConfig")
	if w.repair || w.existing == nil || w.existing.Definition == nil || wanted.Name == "" {
		return true
	}
	current := w.existing.Definition.Converter
	if current.Name == "" || current == wanted {
		return true
	}
	waiting := a.notServing(ctx, w)
	if waiting == "" {
		return true
	}
	serving, err := a.hasReadyPod(ctx, current)
	if err != nil {
		a.gateErr = cmp.Or(a.gateErr, fault.API(err, "reading the pods behind %s", current))
		return false
	}
	w.keepsConverter = serving
	if serving && a.awaitsConverter(ctx, w.object) {
		a.wait.Message = cmp.Or(a.wait.Message, waiting)
		return false
	}
	return true
}

// awaitsConverter reports whether o is a CRD that has had the first of its two writes.
func (a *application) awaitsConverter(ctx context.Context, o *object) bool {
	existing, _ := a.live.Get(ctx, o.key, o.version)
	return existing.Claim(a.Owner).Content == o.content+interimSuffix
}

// keepConverter makes body the first of the two writes.
func (a *application) keepConverter(ctx context.Context, w *write, body *unstructured.Unstructured) error {
	definitions := a.dynamic.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
	current, err := definitions.Get(ctx, w.key.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	spec, _ := body.Object["spec"].(map[string]any)
	spec = maps.Clone(spec) // It may be the manifest's.
	spec["conversion"], _, _ = unstructured.NestedFieldNoCopy(current.Object, "spec", "conversion")
	body.Object["spec"] = spec
	annotate(body, live.OwnerAnnotation(a.Owner), w.content+interimSuffix)
	unstructured.RemoveNestedField(body.Object, "metadata", "annotations", v1alpha1.TrustAnnotation)
	if trust := current.GetAnnotations()[v1alpha1.TrustAnnotation]; trust != "" {
		annotate(body, v1alpha1.TrustAnnotation, trust)
	}
	return nil
}

// mayLoseFields reports whether a purge may turn off the conversion webhook of crd: it has no ready pod, and the purge is still wanted.
func (r removal) mayLoseFields(ctx context.Context, crd held) (bool, error) {
	if crd.Definition.Converter.Name == "" {
		return false, nil // Nothing is known of the pods behind a URL.
	}
	serving, err := r.hasReadyPod(ctx, crd.Definition.Converter)
	if err != nil || serving {
		return false, err
	}
	return true, r.confirmPurge(ctx)
}

// unreadableUntilMended reports whether o is a resource that the owner has applied, of
// a kind that its own webhook converts. The release may be what mends that webhook.
func (p *preflight) unreadableUntilMended(ctx context.Context, o *object) bool {
	crd, _ := p.live.Definition(ctx, o.key.GroupKind)
	return crd.OwnedBy(p.Owner) && crd.Definition.Converts && p.entries[o.key] != nil && !leftover(p.entries[o.key])
}
