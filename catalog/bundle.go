package catalog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/operator-registry/alpha/property"

	"github.com/waybill-dev/waybill/internal/printable"
)

// Bundle is one version of a package.
type Bundle struct {
	Package, Name string
	Version       semver.Version
	// Image is empty where the catalog holds the manifests itself.
	Image string
	// Deprecation is the vendor's message, or empty.
	Deprecation string
	// Withdrawn is set by the property olm.deprecated, which forbids installing the
	// bundle. A Deprecation alone only advises against it.
	Withdrawn bool
	// MinKubeVersion is 0.0.0 where the bundle names none.
	MinKubeVersion semver.Version
	// Provides is sorted.
	Provides []API
	// Requires must all hold. Its order does not depend on the catalog's.
	Requires []Requirement

	// release orders packagings of one version.
	release []string
	// labels are the values of its olm.label properties.
	labels []string
	// properties are those that no field above holds in full.
	properties []Property
	// file and document locate the manifests.
	file     string
	document digest
}

// API is a kind of object in one version.
type API struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

// String spells the API as Kind.group/version.
func (a API) String() string {
	return printable.Line(strings.TrimSuffix(a.Kind+"."+a.Group, ".") + "/" + a.Version)
}

func (a API) compare(b API) int {
	return cmp.Or(strings.Compare(a.Group, b.Group), strings.Compare(a.Kind, b.Kind), strings.Compare(a.Version, b.Version))
}

func (a API) validate() error {
	if a.Kind == "" || a.Version == "" {
		return fmt.Errorf("the API %q lacks a kind or a version", a)
	}
	return nil
}

// Property is a fact about a bundle, as catalogs state it.
type Property struct {
	Type string
	// Value is compact JSON.
	Value string
}

// NewBundle rebuilds a bundle from its Properties, so that one that is installed
// can be reasoned about after it has left its catalog. It accepts names and rules
// that Load refuses: an installed bundle must stay known, whatever it declares.
func NewBundle(pkg, name, version, image string, properties []Property) (*Bundle, error) {
	v, err := parseVersion(version)
	if err != nil {
		return nil, fmt.Errorf("bundle %s: %w", name, err)
	}
	b := &Bundle{Package: pkg, Name: name, Version: v, Image: image}
	if err := b.setProperties(slices.Clone(properties)); err != nil {
		return nil, fmt.Errorf("bundle %s: %w", name, err)
	}
	_ = limitRules(rulesOf(b.Requires)) // Rule.Matches reports it.
	return b, nil
}

// Properties returns what the bundle provides and requires, and its limit on OpenShift, in a stable order.
func (b *Bundle) Properties() []Property {
	var properties []Property
	for _, api := range b.Provides {
		value, _ := json.Marshal(api) // strings always encode
		properties = append(properties, Property{Type: property.TypeGVK, Value: string(value)})
	}
	for _, p := range b.properties {
		if isStored(p.Type) {
			properties = append(properties, p)
		}
	}
	return properties
}

// isStored reports whether Properties returns those of a type.
func isStored(propertyType string) bool {
	return slices.Contains([]string{property.TypeGVK, typeLabel, typeMaxOpenShiftVersion}, propertyType) || slices.Contains(requirementTypes, propertyType)
}

// Compare orders the bundles of a package by version alone; see Order for which is
// the newer. Only bundles of the same name and version are equal.
func (b *Bundle) Compare(other *Bundle) int {
	if c := Compare(b.Version, other.Version); c != 0 {
		return c
	}
	return cmp.Or(slices.CompareFunc(b.release, other.release, compareIdentifiers), strings.Compare(b.Name, other.Name))
}

// String gives the package and the version.
func (b *Bundle) String() string {
	return printable.Line(b.Package) + " " + b.Version.String()
}

// requirementTypes are in the order in which they are resolved: a package that
// is named should be the one to provide an API that is also required.
var requirementTypes = []string{property.TypePackageRequired, property.TypeGVKRequired, property.TypeConstraint, typeLabelRequired}

// setProperties takes over the slice.
func (b *Bundle) setProperties(properties []Property) error {
	slices.SortFunc(properties, func(p, q Property) int {
		return cmp.Or(
			cmp.Compare(slices.Index(requirementTypes, p.Type), slices.Index(requirementTypes, q.Type)),
			strings.Compare(p.Type, q.Type), strings.Compare(p.Value, q.Value))
	})
	for _, p := range slices.Compact(properties) {
		if err := b.addProperty(p); err != nil {
			return fmt.Errorf("property %s: %w", p.Type, err)
		}
	}
	slices.SortFunc(b.Provides, API.compare)
	b.Provides = slices.Compact(b.Provides)
	return nil
}

func (b *Bundle) addProperty(p Property) error {
	if p.Type == property.TypeGVK {
		var api API
		if err := unmarshal([]byte(p.Value), &api); err != nil {
			return err
		}
		b.Provides = append(b.Provides, api)
		return api.validate()
	}
	b.properties = append(b.properties, p)
	switch {
	case p.Type == typeDeprecated:
		b.Withdrawn = true
		b.Deprecation = "Its vendor has withdrawn it."
	case p.Type == typeLabel:
		// As in OLM, one that cannot be read meets no requirement, and does no other harm.
		if label, err := parseLabel(p.Value); err == nil {
			b.labels = append(b.labels, label)
		}
	case slices.Contains(requirementTypes, p.Type):
		r, err := parseRequirement(p)
		b.Requires = append(b.Requires, r.conjuncts()...)
		return err
	}
	return nil
}
