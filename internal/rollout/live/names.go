package live

import (
	"cmp"
	"context"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Name is one by which a CRD goes. Within an API group, no two CRDs can have the same.
type Name struct {
	Text string
	// Kind is set for a kind and a list kind. They do not clash with the names of resources.
	Kind bool
	// Short is set for a short name, which a CRD can do without.
	Short bool
}

// Clashes reports whether two CRDs of a group cannot have these two names.
func (n Name) Clashes(other Name) bool { return n.Text == other.Text && n.Kind == other.Kind }

// NamesOf lists the names that are set.
func NamesOf(names apiextensionsv1.CustomResourceDefinitionNames) []Name {
	all := []Name{{Text: names.Kind, Kind: true}, {Text: names.ListKind, Kind: true}, {Text: names.Plural}, {Text: names.Singular}}
	for _, short := range names.ShortNames {
		all = append(all, Name{Text: short, Short: true})
	}
	return slices.DeleteFunc(all, func(n Name) bool { return n.Text == "" })
}

// heldNames are those that the API server has granted or, until it has looked at the CRD, those that it asks for.
func heldNames(crd *apiextensionsv1.CustomResourceDefinition) []Name {
	if accepted := NamesOf(crd.Status.AcceptedNames); len(accepted) > 0 {
		return accepted
	}
	return NamesOf(crd.Spec.Names)
}

// Group returns the CRDs of an API group, in order of name.
func (c *Cluster) Group(ctx context.Context, group string) ([]*Object, error) {
	w, err := c.currentWatch(ctx, CRD.WithVersion("v1"))
	if w == nil {
		return nil, err
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	var found []*Object
	for key, o := range w.objects {
		if _, of, _ := strings.Cut(key.Name, "."); of == group && o.Definition != nil {
			found = append(found, o)
		}
	}
	slices.SortFunc(found, func(a, b *Object) int { return cmp.Compare(a.Key.Name, b.Key.Name) })
	return found, nil
}
