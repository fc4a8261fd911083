package bundle

import (
	"cmp"
	"fmt"
	"slices"

	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/waybill-dev/waybill/internal/policy"
)

const defaultAccount = "default"

// addPermissions adds the accounts, roles and bindings of the install strategy.
// Their names leave out the bundle's version, so that an upgrade edits them in place.
func (r *renderer) addPermissions() error {
	strategy := r.csv.Spec.Install.Spec
	if err := r.grantEach("cluster", strategy.ClusterPermissions, []string{""}); err != nil {
		return err
	}
	if r.targets == nil {
		// An operator that watches all namespaces may also see which there are.
		return r.grantEach("watched", strategy.Permissions, []string{""}, rbacv1.PolicyRule{
			APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: []string{"get", "list", "watch"},
		})
	}
	// The operator needs its own namespace too, for its lease if nothing else.
	namespaces := slices.Compact(slices.Sorted(slices.Values(append([]string{r.Namespace}, r.targets...))))
	return r.grantEach("watched", strategy.Permissions, namespaces)
}

func (r *renderer) grantEach(purpose string, permissions []olm.StrategyDeploymentPermissions, namespaces []string, extra ...rbacv1.PolicyRule) error {
	entries := map[string]int{}
	for _, permission := range permissions {
		account := cmp.Or(permission.ServiceAccountName, defaultAccount)
		if account != defaultAccount && r.local(kindServiceAccount, account) == nil {
			if _, err := r.generate(kindServiceAccount.WithVersion("v1"), r.Namespace, account, &corev1.ServiceAccount{}); err != nil {
				return err
			}
		}
		name := uniqueName(r.Name, account, purpose)
		entries[account]++
		if entries[account] > 1 {
			name = uniqueName(r.Name, account, purpose, fmt.Sprint(entries[account]))
		}
		for _, namespace := range namespaces {
			rules := r.effectiveRules(account, permission.Rules, namespace != "")
			if err := r.grant(namespace, name, append(rules, extra...), account); err != nil {
				return err
			}
		}
	}
	return nil
}

// effectiveRules leaves out the rules that could grant nothing, for which the server refuses a whole role.
func (r *renderer) effectiveRules(account string, rules []rbacv1.PolicyRule, namespaced bool) []rbacv1.PolicyRule {
	var effective []rbacv1.PolicyRule
	for _, rule := range rules {
		before := len(effective)
		if len(rule.Verbs) > 0 && len(rule.APIGroups) > 0 && len(rule.Resources) > 0 {
			resources := rule
			resources.NonResourceURLs = nil
			effective = append(effective, resources)
		}
		if len(rule.Verbs) > 0 && len(rule.NonResourceURLs) > 0 && !namespaced {
			effective = append(effective, rbacv1.PolicyRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
		}
		if len(effective) == before {
			r.warn(fmt.Sprintf("%s: left out a rule for ServiceAccount %s that can grant nothing: %s", r.csv.file, account, policy.Describe(rule)))
		}
	}
	return effective
}

// grant adds a role and its binding, cluster-wide if namespace is empty.
func (r *renderer) grant(namespace, name string, rules []rbacv1.PolicyRule, accounts ...string) error {
	kind := kindRole
	if namespace == "" {
		kind = kindClusterRole
	}
	if _, err := r.generate(kind.WithVersion("v1"), namespace, name, &rbacv1.Role{Rules: rules}); err != nil {
		return err
	}
	return r.bind(namespace, name, rbacv1.RoleRef{APIGroup: rbacGroup, Kind: kind.Kind, Name: name}, accounts...)
}

func (r *renderer) bind(namespace, name string, role rbacv1.RoleRef, accounts ...string) error {
	kind := kindRoleBinding
	if namespace == "" {
		kind = kindClusterRoleBinding
	}
	binding := &rbacv1.RoleBinding{RoleRef: role}
	for _, account := range accounts {
		binding.Subjects = append(binding.Subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: r.Namespace, Name: account})
	}
	_, err := r.generate(kind.WithVersion("v1"), namespace, name, binding)
	return err
}
