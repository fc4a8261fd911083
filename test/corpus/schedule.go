package main

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/test/harness"
)

// footprint is what a bundle touches. Two bundles whose footprints do not
// collide cannot help or hinder each other.
type footprint struct {
	// whole is set for a bundle with dependencies, which may bring anything.
	whole bool
	// owns holds its package, its objects, their namespaces and the kinds that it defines.
	owns []string
	// uses holds the kinds of its objects.
	uses []string
}

func namespaceClaim(name string) string { return "namespace " + name }

// builtIn reports whether a namespace is there before any bundle is.
func builtIn(namespace string) bool {
	return slices.Contains([]string{"default", "kube-system", "kube-public", "kube-node-lease", harness.Namespace}, namespace)
}

func (f *footprint) add(object bundle.Object) {
	kind, namespace := object.GroupVersionKind().GroupKind(), object.GetNamespace()
	f.uses = append(f.uses, "kind "+kind.String())
	f.owns = append(f.owns, strings.Join([]string{"object", kind.String(), namespace, object.GetName()}, " "))
	switch kind {
	case live.Namespace:
		namespace = object.GetName()
	case live.CRD:
		var defined schema.GroupKind
		defined.Group, _, _ = unstructured.NestedString(object.Object, "spec", "group")
		defined.Kind, _, _ = unstructured.NestedString(object.Object, "spec", "names", "kind")
		f.owns = append(f.owns, "kind "+defined.String())
	}
	if namespace != "" && !builtIn(namespace) {
		f.owns = append(f.owns, namespaceClaim(namespace))
	}
}

func (f footprint) holds(claim string) bool { return f.whole || slices.Contains(f.owns, claim) }

func (f footprint) collides(other footprint) bool {
	return f.whole || other.whole ||
		slices.ContainsFunc(other.owns, f.holds) || slices.ContainsFunc(other.uses, f.holds) || slices.ContainsFunc(f.uses, other.holds)
}

// tryAll tries each subject once, up to parallel of them at a time. It calls
// done with one result at a time.
func (c *cluster) tryAll(ctx context.Context, subjects []*subject, parallel int, done func(result)) {
	pending, running := slices.Clone(subjects), []*subject{}
	free := func(s *subject) bool {
		return !slices.ContainsFunc(running, func(r *subject) bool { return r.footprint.collides(s.footprint) })
	}
	results := make(chan result)
	for len(pending) > 0 && ctx.Err() == nil || len(running) > 0 {
		if i := slices.IndexFunc(pending, free); i >= 0 && len(running) < parallel && ctx.Err() == nil {
			s := pending[i]
			pending, running = slices.Delete(pending, i, i+1), append(running, s)
			go func() { results <- c.try(ctx, s) }()
			continue
		}
		r := <-results
		running = slices.DeleteFunc(running, func(s *subject) bool { return s.id == r.id })
		if ctx.Err() == nil {
			done(r)
		}
	}
}
