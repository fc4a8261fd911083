package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// names returns all that a rendered CRD goes by, with the API server's defaults.
func (o *object) names() []live.Name {
	kind := o.text("spec", "names", "kind")
	short, _, _ := unstructured.NestedStringSlice(o.Object.Object, "spec", "names", "shortNames")
	return live.NamesOf(apiextensionsv1.CustomResourceDefinitionNames{
		Kind: kind, ListKind: cmp.Or(o.text("spec", "names", "listKind"), kind+"List"), ShortNames: short,
		Plural: o.text("spec", "names", "plural"), Singular: cmp.Or(o.text("spec", "names", "singular"), strings.ToLower(kind)),
	})
}

// nameClash is a name that a CRD wants, and another has.
type nameClash struct {
	// name is as the holder has it.
	name   live.Name
	holder *live.Object
	// yields is set where the holder is the owner's, and gives the name up.
	yields bool
}

func (c nameClash) describe(wanting *object) string {
	text := fmt.Sprintf("%s wants the name %s, which %s has", wanting.key, c.name.Text, c.holder.Key)
	if len(c.holder.Claims) > 0 {
		text += " (owned by " + c.holder.Claims[0].Owner + ")"
	}
	return text
}

// nameClashes holds a CRD of the manifest against those that its group has in the cluster.
func (m *Manifest) nameClashes(r retention, crd *object, group []*live.Object) (clashes []nameClash) {
	wanted := crd.names()
	for _, holder := range group {
		if holder.Key == crd.key {
			continue
		}
		rewritten := m.object(holder.Key)
		for _, name := range holder.Definition.Names {
			if !slices.ContainsFunc(wanted, name.Clashes) {
				continue
			}
			yields := name.Short && r.controls(holder)
			if rewritten != nil {
				yields = !slices.ContainsFunc(rewritten.names(), name.Clashes)
			}
			clashes = append(clashes, nameClash{name, holder, yields})
		}
	}
	return clashes
}

// object returns the manifest's object of that key, or nil.
func (m *Manifest) object(key live.Key) *object {
	if i := slices.IndexFunc(m.objects, func(o *object) bool { return o.key == key }); i >= 0 {
		return m.objects[i]
	}
	return nil
}

func (e *Engine) findNameClashes(ctx context.Context, m *Manifest, crd *object) ([]nameClash, error) {
	group, err := e.live.Group(ctx, crd.defines().Group)
	r := e.removalFor(ctx, m.Owner, pruning, m.Release.Spec.Bundle)
	r.adopted = m.Release.Spec.Install.Adopt
	return m.nameClashes(r.retention, crd, group), fault.API(err, "reading the CRDs of %s", crd.defines().Group)
}

func nameCollision(findings ...string) error {
	return fault.Blocked(v1alpha1.ReasonCollision,
		"%s. The API server serves only one of two such CRDs. Delete the other, or change the name with install.patches", list(findings))
}

// namesAreFree refuses a CRD that the API server would store, and never serve.
func (p *preflight) namesAreFree(ctx context.Context) error {
	var findings []string
	taken := map[live.Key]*object{}
	for _, crd := range p.changingCRDs() {
		clashes, err := p.findNameClashes(ctx, p.Manifest, crd)
		if err != nil {
			return err
		}
		for _, clash := range clashes {
			if !clash.yields {
				findings = append(findings, clash.describe(crd))
			}
		}
		for _, key := range nameKeys(crd) {
			if other := taken[key]; other != nil && other != crd {
				findings = append(findings, fmt.Sprintf("%s and %s both want the name %s", other.key, crd.key, key.Name))
			}
			taken[key] = crd
		}
	}
	if len(findings) > 0 {
		return nameCollision(findings...)
	}
	return nil
}

func (p *preflight) changingCRDs() []*object {
	return slices.DeleteFunc(slices.Clone(p.changing), func(o *object) bool { return o.key.GroupKind != live.CRD })
}

// nameKeys returns a key for each of a CRD's names. Names that clash have the same, and no object has it.
func nameKeys(crd *object) (keys []live.Key) {
	for _, name := range crd.names() {
		key := live.Key{Name: name.Text}
		key.Group, key.Kind = crd.defines().Group, "resource name"
		if name.Kind {
			key.Kind = "kind name"
		}
		keys = append(keys, key)
	}
	return keys
}

// freeNames has the owner's other CRDs give up the names that w wants. It fails until the
// API server has seen that, or w would be reported as not accepted, which starts a rollback.
func (a *application) freeNames(ctx context.Context, w *write) error {
	clashes, err := a.findNameClashes(ctx, a.Manifest, w.object)
	if err != nil || len(clashes) == 0 {
		return err
	}
	if i := slices.IndexFunc(clashes, func(c nameClash) bool { return !c.yields }); i >= 0 {
		return nameCollision(clashes[i].describe(w.object))
	}
	for _, clash := range clashes {
		if !clash.name.Short {
			continue // The holder's own write frees it.
		}
		// One that is written anyway gives up the whole list, so that our write leaves it no field that an apply could not remove.
		rewritten := a.object(clash.holder.Key)
		whole := rewritten != nil && clash.holder.Claim(a.Owner).Content != rewritten.content
		err := a.crds.GiveUp(ctx, clash.holder.Key.Name, func(short string) bool { return whole || short == clash.name.Text })
		if err != nil {
			return fault.API(err, "taking the short name %s off %s", clash.name.Text, clash.holder.Key)
		}
	}
	return fault.ErrConflict
}
