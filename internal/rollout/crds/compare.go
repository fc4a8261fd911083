package crds

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// comparison asks what becomes of the resources, as a version of the live CRD
// shows them, under another schema.
type comparison struct {
	from, to versionSchema
	// validate is false where only the loss of fields matters.
	validate bool
}

// compare makes the comparisons, and returns what they find.
func (c *Client) compare(ctx context.Context, live definition, comparisons []comparison) ([]Finding, error) {
	found := newFindingSet(live.Name)
	for _, q := range comparisons {
		err := c.compareOne(ctx, live, q, found)
		switch {
		case conversionFailed(err) && !live.stores(q.from.version):
			// No data is in that version, and the upgrade may be what mends the webhook.
		case conversionFailed(err):
			return nil, fault.Transient(v1alpha1.ReasonAPIError,
				"the resources of %s cannot be checked while its conversion webhook fails; mend that, or set upgrade.crdSafety: Ignore", live.Name)
		case err != nil:
			return nil, err
		}
	}
	return found.findings(), nil
}

func (c *Client) compareOne(ctx context.Context, live definition, q comparison, found *findingSet) error {
	if q.from.equal(q.to) {
		return nil
	}
	from, err := q.from.compile()
	if err != nil {
		return err
	}
	to, err := q.to.compile()
	if err != nil {
		return err
	}
	readable := live.serves(q.from.version)
	if (!q.validate || !readable) && keepsAll(from, to) {
		return nil
	}
	if !readable {
		empty, err := c.empty(ctx, live)
		if err == nil && !empty {
			found.add(Stranded, fmt.Sprintf("%s is not served, so its resources cannot be checked for fields that %s lacks",
				q.from.version, q.target()), "")
		}
		return err
	}
	return c.eachResource(ctx, live, q.from.version, func(resource *unstructured.Unstructured) error {
		after := to.coerce(resource.Object)
		for _, path := range distinct(lostFields(nil, resource.Object, after, from.shape)) {
			found.add(Lost, fmt.Sprintf("%s would be lost in %s", path, q.target()), nameOf(resource))
		}
		if q.validate {
			for _, problem := range distinct(describe(newErrors(ctx, from, to, resource.Object, after))) {
				found.add(Invalid, fmt.Sprintf("invalid in %s: %s", q.target(), problem), nameOf(resource))
			}
		}
		return ctx.Err() // CEL reports an interruption as a broken rule.
	})
}

func (q comparison) target() string {
	if q.from.version == q.to.version {
		return q.to.version
	}
	return fmt.Sprintf("the move from %s to %s", q.from.version, q.to.version)
}

// describe words errors without the offending values, which may be secrets.
func describe(errs field.ErrorList) []string {
	var problems []string
	for _, err := range errs {
		detail := err.Detail
		if _, rest, generated := strings.Cut(detail, " in body "); generated {
			detail, _, _ = strings.Cut(rest, `: "`)
		}
		if detail == "" {
			detail = err.Type.String()
		}
		if err.Field != "" && err.Field != "<nil>" {
			detail = err.Field + ": " + detail
		}
		problems = append(problems, detail)
	}
	return problems
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// distinct sorts problems, and counts as one those that differ only in a list index.
func distinct(problems []string) []string {
	for i := range problems {
		problems[i] = listIndex.ReplaceAllString(problems[i], "[*]")
	}
	slices.Sort(problems)
	return slices.Compact(problems)
}
