package access

import (
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Roles returns a ServiceAccount, and the roles and bindings that give it the grants.
// They are named for the installation too, since one account may serve several.
func Roles(grants []Grant, installation, namespace, account string) []runtime.Object {
	rules := map[string][]rbacv1.PolicyRule{}
	for _, grant := range Compact(grants) {
		rules[grant.Namespace] = append(rules[grant.Namespace], grant.Rule)
	}
	objects := []runtime.Object{&metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: rbacv1.ServiceAccountKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account},
	}}
	version := rbacv1.SchemeGroupVersion.String()
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: account}}
	for _, where := range slices.Sorted(maps.Keys(rules)) {
		name := metav1.ObjectMeta{Namespace: where, Name: strings.Join([]string{"waybill", installation, namespace, account}, ":")}
		kind, bindingKind := role.Kind, roleBinding.Kind
		if where == "" {
			kind, bindingKind = clusterRole.Kind, clusterRoleBinding.Kind
		}
		objects = append(objects,
			&rbacv1.Role{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: kind}, ObjectMeta: name, Rules: rules[where]},
			&rbacv1.RoleBinding{
				TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: bindingKind}, ObjectMeta: name,
				RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name.Name}, Subjects: subjects,
			})
	}
	return objects
}
