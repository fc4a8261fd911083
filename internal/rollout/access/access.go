// Package access works out the rights that an account needs to apply a
// bundle, and which of them it lacks.
package access

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/policy"
)

// Grant is a rule in one namespace, or cluster-wide if Namespace is empty.
type Grant struct {
	Namespace string
	Rule      rbacv1.PolicyRule
	// alternative can be held in place of Rule. To grant a rule, an account must hold
	// it, or else be allowed to escalate or to bind that role.
	alternative *rbacv1.PolicyRule
}

var (
	role               = schema.GroupKind{Group: rbacv1.GroupName, Kind: "Role"}
	clusterRole        = schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRole"}
	roleBinding        = schema.GroupKind{Group: rbacv1.GroupName, Kind: "RoleBinding"}
	clusterRoleBinding = schema.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"}
)

// Recreated reports whether a kind is deleted and made anew when an immutable field changes.
func Recreated(kind schema.GroupKind) bool {
	return slices.Contains([]schema.GroupKind{
		{Group: "apps", Kind: "Deployment"}, {Group: "batch", Kind: "Job"}, {Kind: "Service"}, roleBinding, clusterRoleBinding,
	}, kind)
}

// Required lists what an account needs to apply r's objects and certificate
// Secrets. resource gives a kind's plural; where it is nil or answers "", the
// bundle's CRDs or the usual spelling do.
func Required(r *bundle.Rendered, namespace string, resource func(schema.GroupVersionKind) string) []Grant {
	var grants []Grant
	if len(r.Certificates) > 0 {
		grants = append(grants, Grant{Namespace: namespace, Rule: ruleFor("", "secrets", "create", "patch")})
	}
	plurals := map[schema.GroupVersionKind]string{}
	for _, object := range r.Objects {
		gvk := object.GroupVersionKind()
		if plurals[gvk] == "" && resource != nil {
			plurals[gvk] = resource(gvk)
		}
		if plurals[gvk] == "" {
			plurals[gvk] = pluralOf(r, gvk)
		}
		rule := ruleFor(gvk.Group, plurals[gvk], "create", "patch")
		if Recreated(gvk.GroupKind()) {
			rule.Verbs = append(rule.Verbs, "delete")
		}
		grants = append(grants, Grant{Namespace: object.GetNamespace(), Rule: rule})
		switch gvk.GroupKind() {
		case role, clusterRole:
			grants = append(grants, toGrantRole("escalate", object.GetNamespace(), gvk.Kind, object.GetName(), object.Unstructured)...)
		case roleBinding, clusterRoleBinding:
			kind, name := field(object, "roleRef", "kind"), field(object, "roleRef", "name")
			grants = append(grants, toGrantRole("bind", object.GetNamespace(), kind, name, findRole(r, object.GetNamespace(), kind, name))...)
		}
	}
	return grants
}

// ForCondition lists what applying an operator's OperatorCondition takes.
// Required includes it only for a cluster that is known to serve that kind.
func ForCondition(namespace string) []Grant {
	return []Grant{
		{Namespace: namespace, Rule: ruleFor("operators.coreos.com", "operatorconditions", "create", "get", "patch", "update")},
		{Namespace: namespace, Rule: ruleFor(rbacv1.GroupName, "roles", "create", "patch")},
		{Namespace: namespace, Rule: ruleFor(rbacv1.GroupName, "rolebindings", "create", "delete", "patch")},
	}
}

// toGrantRole asks for a role's rules and not for the verb, which would let the
// account take any right. Only where the rules are unknown does it ask for the verb.
func toGrantRole(verb, namespace, kind, name string, shipped *unstructured.Unstructured) []Grant {
	alternative := ruleFor(rbacv1.GroupName, strings.ToLower(kind)+"s", verb)
	alternative.ResourceNames = []string{name}
	if shipped == nil || shipped.Object["aggregationRule"] != nil {
		return []Grant{{Namespace: namespace, Rule: alternative}}
	}
	var grants []Grant
	for _, rule := range policy.Rules(shipped) {
		if namespace != "" && len(rule.NonResourceURLs) > 0 {
			// No Role can hold a URL.
			return []Grant{{Namespace: namespace, Rule: alternative}}
		}
		grants = append(grants, Grant{Namespace: namespace, Rule: rule, alternative: &alternative})
	}
	return grants
}

func findRole(r *bundle.Rendered, namespace, kind, name string) *unstructured.Unstructured {
	for _, object := range r.Objects {
		if object.GetName() == name && object.GroupVersionKind().GroupKind() == (schema.GroupKind{Group: rbacv1.GroupName, Kind: kind}) &&
			(kind == clusterRole.Kind || object.GetNamespace() == namespace) {
			return object.Unstructured
		}
	}
	return nil
}

func pluralOf(r *bundle.Rendered, gvk schema.GroupVersionKind) string {
	for _, object := range r.Objects {
		if object.Phase == bundle.PhaseDefinitions && field(object, "spec", "group") == gvk.Group && field(object, "spec", "names", "kind") == gvk.Kind {
			return field(object, "spec", "names", "plural")
		}
	}
	// The library would say gatewaies and securitycontextconstraintses.
	switch kind := strings.ToLower(gvk.Kind); {
	case strings.HasSuffix(kind, "ay"), strings.HasSuffix(kind, "ey"):
		return kind + "s"
	case strings.HasSuffix(kind, "ts"):
		return kind
	}
	guess, _ := meta.UnsafeGuessKindToResource(gvk)
	return guess.Resource
}

func field(object bundle.Object, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}

func ruleFor(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// Compact returns few grants that allow the same: cluster-wide ones first, and
// in each namespace only what those leave open.
func Compact(grants []Grant) []Grant {
	rules := map[string][]rbacv1.PolicyRule{}
	for _, grant := range grants {
		rules[grant.Namespace] = append(rules[grant.Namespace], grant.Rule)
	}
	var compact []Grant
	for _, namespace := range slices.Sorted(maps.Keys(rules)) {
		needed := rules[namespace]
		if namespace != "" {
			needed = policy.Uncovered(rules[""], needed)
		}
		for _, rule := range policy.Compact(needed) {
			compact = append(compact, Grant{Namespace: namespace, Rule: rule})
		}
	}
	return compact
}

// Describe puts grants in words, one a line.
func Describe(grants []Grant) string {
	var lines []string
	for _, grant := range Compact(grants) {
		where := "cluster-wide"
		if grant.Namespace != "" {
			where = "in " + grant.Namespace
		}
		lines = append(lines, fmt.Sprintf("%s: %s", where, policy.Describe(grant.Rule)))
	}
	return strings.Join(lines, "\n")
}
