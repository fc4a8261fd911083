package bundle

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/internal/policy"
)

// Grant is a right that OLM gives although the bundle does not ask for it. A
// release can do without any of them.
type Grant struct {
	// Name is how Rendering.Withheld spells it. It is stored, so it must not change.
	Name string
	// Tenant is set for a rule of a tenant role. The others are for the operator's accounts.
	Tenant bool
	// Objects would give this right and no other.
	Objects []Object
}

// tenantVerbs are what each of Kubernetes' roles gains. It includes those after it, by aggregation.
var tenantVerbs = []struct {
	role  string
	verbs []string
}{
	{"admin", []string{"*"}},
	{"edit", []string{"create", "update", "patch", "delete"}},
	{"view", []string{"get", "list", "watch"}},
}

// TenantRoleNames are those of an installation's ClusterRoles for admin, edit and view.
func TenantRoleNames(installation string) []string {
	var names []string
	for _, tenant := range tenantVerbs {
		names = append(names, tenantRoleName(installation, tenant.role))
	}
	return names
}

func tenantRoleName(installation, role string) string {
	return uniqueName(installation, "tenant", role)
}

// offer notes a grant, and reports whether it is given. Deployments that share an account make the same offer.
func (r *renderer) offer(grant Grant) bool {
	if !slices.ContainsFunc(r.grants, func(noted Grant) bool { return noted.Name == grant.Name }) {
		r.grants = append(r.grants, grant)
	}
	return !slices.Contains(r.Rendering.Withheld, grant.Name)
}

// addTenantRoles opens the owned APIs to the holders of admin, edit and view.
// As under OLM, that is in every namespace, whichever the operator watches.
func (r *renderer) addTenantRoles() error {
	if !*cmp.Or(r.TenantRoles, &r.Rendering.TenantRoles) {
		return nil
	}
	crds, aggregated := r.ownedAPIs()
	for _, tenant := range tenantVerbs {
		offered := map[string]rbacv1.PolicyRule{}
		for _, api := range slices.Concat(crds, aggregated) {
			offered[tenant.role+" of "+api.String()] = rbacv1.PolicyRule{APIGroups: []string{api.Group}, Resources: []string{api.Resource}, Verbs: tenant.verbs}
		}
		if tenant.role == "view" {
			for _, crd := range crds {
				offered["view of the CRD "+crd.String()] = rbacv1.PolicyRule{
					APIGroups: []string{kindCRD.Group}, Resources: []string{"customresourcedefinitions"}, ResourceNames: []string{crd.String()}, Verbs: []string{"get"},
				}
			}
		}
		if err := r.addTenantRole(tenant.role, offered); err != nil {
			return err
		}
	}
	return nil
}

// addTenantRole adds one ClusterRole for all APIs, where OLM has one for each: every object costs requests.
func (r *renderer) addTenantRole(role string, offered map[string]rbacv1.PolicyRule) error {
	build := func(rules ...rbacv1.PolicyRule) (*manifest, error) {
		return r.build(kindClusterRole.WithVersion("v1"), "", tenantRoleName(r.Name, role), &rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{rbacGroup + "/aggregate-to-" + role: "true"}}, Rules: rules,
		})
	}
	var given []rbacv1.PolicyRule
	for _, name := range slices.Sorted(maps.Keys(offered)) {
		alone, err := build(offered[name])
		if err != nil {
			return err
		}
		if r.offer(Grant{Name: name, Tenant: true, Objects: []Object{alone.Object}}) {
			given = append(given, offered[name])
		}
	}
	if len(given) == 0 {
		return nil
	}
	m, err := build(policy.Compact(given)...)
	if err != nil {
		return err
	}
	m.unasked = true
	return r.add(m)
}

// ownedAPIs are those that the ClusterServiceVersion owns and the bundle itself provides.
// To own anything else is only a claim, which must not open it to every tenant.
func (r *renderer) ownedAPIs() (crds, aggregated []schema.GroupResource) {
	for _, owned := range r.csv.Spec.CRDs.Owned {
		if api := schema.ParseGroupResource(owned.Name); r.objects[identity{kindCRD, "", owned.Name}] != nil && canBeOwned(api) {
			crds = append(crds, api)
		}
	}
	for _, owned := range r.csv.Spec.APIServices.Owned {
		// OLM takes the name for the plural. Some vendors put the group behind it.
		api := schema.GroupResource{Group: owned.Group, Resource: strings.TrimSuffix(owned.Name, "."+owned.Group)}
		if canBeOwned(api) {
			aggregated = append(aggregated, api)
		}
	}
	return crds, aggregated
}

// canBeOwned is false for a wildcard, and for Kubernetes' own groups.
func canBeOwned(api schema.GroupResource) bool {
	for gvk := range builtInTypes() {
		if gvk.Group == api.Group {
			return false
		}
	}
	return isLabel(api.Resource) && asSubdomain(api.Group) == api.Group
}

// addServerRights lets each Deployment that serves a webhook or an API read its
// certificate, and ask the cluster who a caller is and what they may do.
func (r *renderer) addServerRights() error {
	if r.Rendering.Revision < revisionOLM {
		return nil
	}
	for _, written := range r.csv.deployments {
		deployment := r.local(kindDeployment, written.GetName())
		if deployment.Certificate == "" {
			continue
		}
		account, secret := accountOf(deployment), deployment.Certificate
		readSecret := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{secret}, Verbs: []string{"get"}}
		for _, right := range []struct {
			name string
			add  func(*renderer) error
		}{
			{"Secret " + secret, func(to *renderer) error {
				return to.grant(r.Namespace, uniqueName(r.Name, secret), []rbacv1.PolicyRule{readSecret}, account)
			}},
			{authDelegator, func(to *renderer) error { return to.bindAuthDelegator(account) }},
			{authReader, func(to *renderer) error { return to.bindAuthReader(account) }},
		} {
			if err := r.offerObjects(right.name+" for "+account, right.add); err != nil {
				return err
			}
		}
	}
	return nil
}

// offerObjects makes a grant of the objects that add generates, unless the release has them anyway.
func (r *renderer) offerObjects(name string, add func(*renderer) error) error {
	apart := &renderer{Options: r.Options, csv: r.csv, objects: map[identity]*manifest{}}
	if err := add(apart); err != nil {
		return err
	}
	grant := Grant{Name: name}
	for _, m := range apart.all() {
		if r.objects[identify(m.Unstructured)] != nil {
			return nil
		}
		m.unasked = true
		grant.Objects = append(grant.Objects, newManifest(m.file, runtime.DeepCopyJSON(m.tree())).Object)
	}
	if r.offer(grant) {
		maps.Copy(r.objects, apart.objects)
	}
	return nil
}
