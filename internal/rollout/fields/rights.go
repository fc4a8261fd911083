package fields

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const aggregationRule = "aggregationRule"

// ClaimRights gives a role with no rules, or a binding with no subjects, an empty list. An
// apply then manages that list, so that an addition to it is noticed and removed.
func ClaimRights(body *unstructured.Unstructured) {
	if body.GroupVersionKind().Group != rbacv1.GroupName || body.Object[aggregationRule] != nil {
		return
	}
	list := "rules"
	if body.Object["roleRef"] != nil {
		list = "subjects"
	}
	if body.Object[list] == nil {
		body.Object[list] = []any{}
	}
}

// DropAggregation has the next apply remove an aggregation rule that someone gave
// a ClusterRole with rules of its own. Kubernetes would go on replacing those.
func (c *Comparison) DropAggregation() {
	ownRules := c.Wanted.GroupVersionKind().Group == rbacv1.GroupName && c.Wanted.Object["rules"] != nil && c.Wanted.Object[aggregationRule] == nil
	if ownRules && c.current.Object[aggregationRule] != nil {
		c.take(fieldpath.MakePathOrDie(aggregationRule))
	}
}
