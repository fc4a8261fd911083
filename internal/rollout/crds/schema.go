package crds

import (
	"context"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/printable"
)

// versionSchema is the schema of one version of a CRD.
type versionSchema struct {
	crd, version string
	props        *apiextensionsv1.JSONSchemaProps
	// keepsUnknown marks a CRD from the days of v1beta1, which prunes nothing.
	keepsUnknown bool
}

func (s versionSchema) equal(other versionSchema) bool {
	return s.keepsUnknown == other.keepsUnknown && equality.Semantic.DeepEqual(s.props, other.props)
}

// compiledSchema treats resources as the API server does under one schema.
type compiledSchema struct {
	shape   *structural.Structural
	openAPI validation.SchemaValidator
	// rules is nil for a schema with no CEL. Compiling is slow, so it waits until needed.
	rules func() *cel.Validator
}

func (s versionSchema) compile() (*compiledSchema, error) {
	props := &apiextensions.JSONSchemaProps{}
	if s.props != nil {
		if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(s.props, props, nil); err != nil {
			return nil, s.malformed(err)
		}
	}
	openAPI, _, err := validation.NewSchemaValidator(props)
	if err != nil {
		return nil, s.malformed(err)
	}
	shape := &structural.Structural{Extensions: structural.Extensions{XPreserveUnknownFields: true}}
	if !s.keepsUnknown {
		if shape, err = structural.NewStructural(props); err != nil {
			return nil, s.malformed(err)
		}
		if errs := structural.ValidateStructural(nil, shape); len(errs) > 0 {
			return nil, s.malformed(errs[0])
		}
	}
	return &compiledSchema{
		shape:   shape,
		openAPI: openAPI,
		rules:   sync.OnceValue(func() *cel.Validator { return cel.NewValidator(shape, true, celconfig.PerCallLimit) }),
	}, nil
}

func (s versionSchema) malformed(err error) error {
	return fault.Permanent(v1alpha1.ReasonInvalidBundle, "CustomResourceDefinition %s: the schema of %s is not valid: %s",
		s.crd, printable.Line(s.version), excerpt(err.Error()))
}

// coerce returns a copy of resource, pruned and defaulted.
func (m *compiledSchema) coerce(resource map[string]any) map[string]any {
	resource = runtime.DeepCopyJSON(resource)
	pruning.Prune(resource, m.shape, true)
	defaulting.PruneNonNullableNullsWithoutDefaults(resource, m.shape)
	defaulting.Default(resource, m.shape)
	return resource
}

// schemaErrors validates all but the CEL rules.
func (m *compiledSchema) schemaErrors(ctx context.Context, resource map[string]any) field.ErrorList {
	return slices.Concat(
		validation.ValidateCustomResource(nil, resource, m.openAPI),
		objectmeta.Validate(ctx, nil, resource, m.shape, false),
		listtype.ValidateListSetsAndMaps(nil, m.shape, resource),
	)
}

// ruleErrors returns the CEL rules that resource breaks both as an unchanged
// resource and as a new one. A rule that only one of them breaks is about
// transitions, or exempts existing resources on purpose.
func (m *compiledSchema) ruleErrors(ctx context.Context, resource map[string]any) field.ErrorList {
	if m.rules() == nil {
		return nil
	}
	unchanged, _ := m.rules().Validate(ctx, nil, m.shape, resource, resource, celconfig.RuntimeCELCostBudget)
	if len(unchanged) == 0 {
		return nil
	}
	created, _ := m.rules().Validate(ctx, nil, m.shape, resource, nil, celconfig.RuntimeCELCostBudget)
	return slices.DeleteFunc(unchanged, func(err *field.Error) bool {
		// Whether a rule compiles is for the API server to say: its CEL may be newer.
		return strings.HasPrefix(err.Detail, "rule compile error") || !slices.ContainsFunc(created, sameError(err))
	})
}

// newErrors returns what is wrong with a resource under the schema to, and was
// not wrong under from. after is the resource as to.coerce returns it.
func newErrors(ctx context.Context, from, to *compiledSchema, resource, after map[string]any) field.ErrorList {
	// As in the API server, rules run only once the schema is met: they rely on it.
	for _, validate := range []func(*compiledSchema, context.Context, map[string]any) field.ErrorList{(*compiledSchema).schemaErrors, (*compiledSchema).ruleErrors} {
		if errs := validate(to, ctx, after); len(errs) > 0 {
			errs = subtract(errs, validate(from, ctx, from.coerce(resource)))
			if len(errs) > 0 {
				return errs
			}
		}
	}
	return nil
}

// subtract cancels one error of errs for each of known: the same one or, since
// a limit or a message may have changed, one of its type at its field.
func subtract(errs, known field.ErrorList) field.ErrorList {
	slices.SortFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Detail, b.Detail) })
	cancel := func(matches func(*field.Error) bool) bool {
		i := slices.IndexFunc(errs, matches)
		if i >= 0 {
			errs = slices.Delete(errs, i, i+1)
		}
		return i >= 0
	}
	for _, old := range slices.DeleteFunc(known, func(old *field.Error) bool { return cancel(sameError(old)) }) {
		cancel(func(err *field.Error) bool { return err.Field == old.Field && err.Type == old.Type })
	}
	return errs
}

func sameError(a *field.Error) func(*field.Error) bool {
	return func(b *field.Error) bool { return a.Field == b.Field && a.Type == b.Type && a.Detail == b.Detail }
}
