package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/operator-framework/operator-registry/alpha/property"

	"github.com/waybill-dev/waybill/internal/printable"
)

// maxConstraintBytes is the limit that OLM's parser sets. It also bounds nesting.
const maxConstraintBytes = 128 << 10

// Requirement is a condition on the bundles in a cluster. Exactly one of
// Package, API, Label, Rule, All and Any is set. The first four ask that some bundle
// matches. A constraint's "not" is pushed down to them, as Absent.
type Requirement struct {
	// Package comes with Range, which is empty for any version.
	Package, Range string
	API            API
	Label          string
	Rule           *Rule
	// Absent asks instead that no other bundle matches.
	Absent bool

	All, Any []Requirement

	// Message is the vendor's explanation, or empty.
	Message string

	inRange semver.Range
}

// Matches reports whether b is in the range of the Package, provides the API or has
// the Label, regardless of Absent. For a Rule, see Rule.Matches.
func (r *Requirement) Matches(b *Bundle) bool {
	if r.Package != "" {
		return b.Package == r.Package && (r.inRange == nil || r.inRange(b.Version))
	}
	if r.Label != "" {
		return b.hasLabel(r.Label)
	}
	return slices.Contains(b.Provides, r.API)
}

// String describes the requirement so that it can follow the word "needs".
func (r *Requirement) String() string {
	var what string
	switch {
	case r.All != nil:
		return join(r.All, " and ")
	case r.Any != nil:
		return join(r.Any, " or ")
	case r.Package != "":
		what = printable.Line(strings.TrimSpace(r.Package + " " + r.Range))
	case r.Label != "":
		what = fmt.Sprintf("a bundle with the label %.*q", maxNameBytes, r.Label)
	case r.Rule != nil:
		what = "a bundle for which `" + r.Rule.String() + "` holds"
	default:
		what = "the API " + r.API.String()
	}
	if r.Absent {
		return "a cluster without " + what
	}
	return what
}

func join(parts []Requirement, separator string) string {
	words := make([]string, len(parts))
	for i, part := range parts {
		words[i] = part.String()
		if part.All != nil || part.Any != nil {
			words[i] = "(" + words[i] + ")"
		}
	}
	return strings.Join(words, separator)
}

// conjuncts splits a requirement into those that must each hold.
func (r *Requirement) conjuncts() []Requirement {
	if r.All == nil {
		return []Requirement{*r}
	}
	var parts []Requirement
	for _, part := range r.All {
		parts = append(parts, part.conjuncts()...)
	}
	return parts
}

// constraint is the value of an olm.constraint property.
type constraint struct {
	FailureMessage string `json:"failureMessage"`

	Package *packageConstraint `json:"package"`
	GVK     *API               `json:"gvk"`
	CEL     *struct {
		Rule string `json:"rule"`
	} `json:"cel"`

	All *compound `json:"all"`
	Any *compound `json:"any"`
	Not *compound `json:"not"`
}

type packageConstraint struct {
	property.PackageRequired
	// Name is how OLM's documentation spells packageName.
	Name string `json:"name"`
}

type compound struct {
	Constraints []constraint `json:"constraints"`
}

func parseRequirement(p Property) (Requirement, error) {
	if len(p.Value) > maxConstraintBytes {
		return Requirement{}, fmt.Errorf("it is larger than %d KiB", maxConstraintBytes>>10)
	}
	if p.Type == typeLabelRequired {
		label, err := parseLabel(p.Value)
		return Requirement{Label: label}, err
	}
	// A key that is misspelt must not loosen a requirement in silence.
	strict := jsonv2.RejectUnknownMembers(true)
	var c constraint
	var err error
	switch p.Type {
	case property.TypePackageRequired:
		err = unmarshal([]byte(p.Value), &c.Package, strict)
	case property.TypeGVKRequired:
		err = unmarshal([]byte(p.Value), &c.GVK, strict)
	default:
		err = unmarshal([]byte(p.Value), &c, strict)
	}
	if err != nil {
		return Requirement{}, err
	}
	return c.requirement(false, "")
}

// requirement converts the constraint or its negation. A part with no message
// of its own gets that of the whole.
func (c *constraint) requirement(negated bool, message string) (Requirement, error) {
	set := []bool{c.Package != nil, c.GVK != nil, c.CEL != nil, c.All != nil, c.Any != nil, c.Not != nil}
	if len(slices.DeleteFunc(set, func(is bool) bool { return !is })) != 1 {
		return Requirement{}, errors.New("a constraint needs exactly one of package, gvk, cel, all, any and not")
	}
	r := Requirement{Absent: negated, Message: cmp.Or(shorten(c.FailureMessage, maxSummaryBytes), message)}
	var err error
	switch {
	case c.All != nil:
		return c.All.requirement(!negated, negated, r.Message)
	case c.Any != nil:
		return c.Any.requirement(negated, negated, r.Message)
	case c.Not != nil: // none of them
		return c.Not.requirement(!negated, !negated, r.Message)
	case c.GVK != nil:
		r.API, err = *c.GVK, c.GVK.validate()
	case c.CEL != nil:
		r.Rule = newRule(c.CEL.Rule)
	default:
		r.Package = cmp.Or(c.Package.PackageName, c.Package.Name)
		r.Range = strings.Join(strings.Fields(c.Package.VersionRange), " ")
		if r.Package == "" {
			err = errors.New("it has no packageName")
		} else if r.Range != "" {
			r.inRange, err = parseRange(r.Range)
		}
	}
	return r, err
}

func (c *compound) requirement(all, negated bool, message string) (Requirement, error) {
	parts := make([]Requirement, len(c.Constraints))
	for i := range c.Constraints {
		var err error
		if parts[i], err = c.Constraints[i].requirement(negated, message); err != nil {
			return Requirement{}, err
		}
	}
	switch {
	case len(parts) == 0:
		return Requirement{}, errors.New("all, any and not need a list of constraints")
	case len(parts) == 1:
		return parts[0], nil
	case all:
		return Requirement{All: parts, Message: message}, nil
	}
	return Requirement{Any: parts, Message: message}, nil
}
