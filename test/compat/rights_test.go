package compat

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
)

// rights describes every role and binding that Waybill has applied.
func (c *cluster) rights(t *testing.T) (rights []string) {
	t.Helper()
	for _, kind := range []string{"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"} {
		objects := &unstructured.UnstructuredList{}
		objects.SetGroupVersionKind(rbacv1.SchemeGroupVersion.WithKind(kind + "List"))
		require.NoError(t, c.Client.List(t.Context(), objects, client.HasLabels{v1alpha1.ManagedLabel}))
		for _, o := range objects.Items {
			rights = append(rights, fmt.Sprintln(kind, o.GetNamespace(), o.GetName(), o.Object["rules"], o.Object["subjects"]))
		}
	}
	return rights
}

// loseBundleDeployment waits until another has taken its place. That of settled finds its manifest, and the others do not.
func (c *cluster) loseBundleDeployment(t *testing.T, name string) {
	t.Helper()
	bd := &v1alpha1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Name: name}}
	require.True(t, c.Exists(t, bd))
	lost := bd.UID
	if name != "settled" {
		// While it is being deleted, nothing is stored again.
		c.Edit(t, bd, func() { bd.Finalizers = append(bd.Finalizers, "example.com/wait") })
	}
	require.NoError(t, c.Client.Delete(t.Context(), bd))
	if name != "settled" {
		c.Await(t, bd, func() bool { return len(bd.Finalizers) == 1 })
		var secrets corev1.SecretList
		require.NoError(t, c.Client.List(t.Context(), &secrets, client.HasLabels{v1alpha1.StoreOwnerKey}))
		for _, secret := range secrets.Items {
			if secret.Annotations[v1alpha1.StoreOwnerKey] == name {
				c.Delete(t, &secret)
			}
		}
		c.Edit(t, bd, func() { bd.Finalizers = nil })
	}
	c.Await(t, bd, func() bool { return bd.UID != lost && bd.Status.Installed != nil })
	c.AwaitReady(t, operator(name), "1.0.0")
}

// requireRightsOnlyAsAsked is called once today's binary has upgraded the installations.
func (c *cluster) requireRightsOnlyAsAsked(t *testing.T) {
	t.Helper()
	editRole := func(pkg string) *rbacv1.ClusterRole {
		return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: bundle.TenantRoleNames(pkg)[1]}}
	}
	for _, in := range installations {
		assert.False(t, c.Exists(t, editRole(in.pkg)), in.pkg)
	}
	for _, pkg := range []string{"own-namespace", "own-namespace-lost"} {
		d := workload(pkg)
		require.True(t, c.Exists(t, d))
		assert.Equal(t, d.Namespace, d.Spec.Template.Annotations[bundle.TargetsAnnotation])
	}
	var bindings rbacv1.RoleBindingList
	require.NoError(t, c.Client.List(t.Context(), &bindings, client.InNamespace(metav1.NamespaceSystem), client.HasLabels{v1alpha1.ManagedLabel}))
	assert.Len(t, bindings.Items, 1, "the webhook's new version has the rights that OLM would give it")

	op, namespace := operator("settled"), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "settled-system"}}
	c.Edit(t, op, func() {
		op.Spec.Install.TenantRoles, op.Spec.Install.NamespaceLabels = new(true), map[string]string{"team": "a"}
	})
	c.AwaitReady(t, op, "2.0.0")
	assert.True(t, c.Exists(t, editRole("settled")))
	require.True(t, c.Exists(t, namespace))
	assert.Equal(t, "a", namespace.Labels["team"])
}
