package live

import (
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Definition is what is remembered of a CustomResourceDefinition: no schema.
type Definition struct {
	Kind       schema.GroupKind
	Plural     string
	Namespaced bool
	// Names are those that no other CRD of its group can have.
	Names []Name
	// Served is empty until the CRD is established.
	Served  []string
	Storage string
	Stored  []string
	// Converts is set where there is a conversion webhook. Converter is its Service, or the zero Key.
	Converts  bool
	Converter Key
}

// Readable returns the served versions that need least conversion: those that
// resources are stored in, the storage version first, or else any one.
func (d *Definition) Readable() []string {
	var versions []string
	for _, version := range append([]string{d.Storage}, d.Stored...) {
		if slices.Contains(d.Served, version) && !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
	}
	if len(versions) == 0 && len(d.Served) > 0 {
		return d.Served[:1]
	}
	return versions
}

func summarizeCRD(crd *apiextensionsv1.CustomResourceDefinition) *Object {
	o := Summarize(CRD, crd)
	d := &Definition{
		Kind:       schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind},
		Plural:     crd.Spec.Names.Plural,
		Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
		Names:      heldNames(crd),
		Stored:     crd.Status.StoredVersions,
		Converts:   crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter,
	}
	established := apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established)
	for _, version := range crd.Spec.Versions {
		if version.Served && established {
			d.Served = append(d.Served, version.Name)
		}
		if version.Storage {
			d.Storage = version.Name
		}
	}
	if c := crd.Spec.Conversion; c != nil && c.Webhook != nil && c.Webhook.ClientConfig != nil && c.Webhook.ClientConfig.Service != nil {
		d.Converter = Key{Service, c.Webhook.ClientConfig.Service.Namespace, c.Webhook.ClientConfig.Service.Name}
	}
	o.Definition = d

	switch names := apihelpers.FindCRDCondition(crd, apiextensionsv1.NamesAccepted); {
	case o.Deleting:
		o.Health = Health{State: Progressing, Message: "being deleted"}
	case names != nil && names.Status == apiextensionsv1.ConditionFalse:
		o.Health = Health{State: Failed, Message: "its names are not accepted: " + names.Message}
	case established:
		o.Health = Health{}
	default:
		o.Health = Health{State: Progressing, Message: "not established yet"}
	}
	return o
}
