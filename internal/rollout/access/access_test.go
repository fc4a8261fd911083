package access_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/rollout/access"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
)

const extra = `
{kind: ClusterRole, metadata: {name: gathered}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}}
---
{kind: ClusterRole, metadata: {name: scraper}, rules: [{nonResourceURLs: [/metrics], verbs: [get]}]}
---
{kind: RoleBinding, metadata: {name: viewer}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: kiln}]}
---
{kind: Service, metadata: {name: metrics, annotations: {service.beta.openshift.io/serving-cert-secret-name: tls}}, spec: {ports: [{port: 443}]}}
---
{apiVersion: kiln.example.com/v1, kind: Widget, metadata: {name: first}}
`

type cluster struct {
	config *rest.Config
	admin  client.Client
}

func (c *cluster) as(t *testing.T, account string) (client.Client, kubernetes.Interface) {
	config := rest.CopyConfig(c.config)
	config.Impersonate.UserName = "system:serviceaccount:ops:" + account
	writer, err := client.New(config, client.Options{})
	require.NoError(t, err)
	return writer, kubernetes.NewForConfigOrDie(config)
}

// give applies the printed roles, and waits until the server knows of them.
func (c *cluster) give(t *testing.T, account string, grants []access.Grant) {
	for _, object := range access.Roles(grants, "kiln", "ops", account) {
		require.NoError(t, apply(t, c.admin, object))
	}
	_, reviewer := c.as(t, account)
	eventually(t, func(collect *assert.CollectT) {
		missing, err := access.Missing(t.Context(), reviewer, grants)
		require.NoError(collect, err)
		assert.Empty(collect, missing)
	})
}

func (c *cluster) missing(t *testing.T, account string, grants []access.Grant) string {
	_, reviewer := c.as(t, account)
	missing, err := access.Missing(t.Context(), reviewer, grants)
	require.NoError(t, err)
	return access.Describe(missing)
}

// install applies r as the account. It tries again, for a new CRD takes a moment to be served.
func (c *cluster) install(t *testing.T, account string, r *bundle.Rendered) {
	writer, _ := c.as(t, account)
	objects := []runtime.Object{&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: r.Certificates[0].Secret},
	}}
	for _, object := range r.Objects {
		objects = append(objects, object.Unstructured)
	}
	for _, object := range objects {
		eventually(t, func(collect *assert.CollectT) { assert.NoError(collect, apply(t, writer, object)) })
	}
}

func apply(t *testing.T, c client.Client, object runtime.Object) error {
	data, err := json.Marshal(object)
	require.NoError(t, err)
	u := &unstructured.Unstructured{}
	require.NoError(t, u.UnmarshalJSON(data))
	return c.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(u), client.FieldOwner("test"), client.ForceOwnership)
}

func eventually(t *testing.T, condition func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, condition, time.Minute, 20*time.Millisecond)
}

func TestOnARealServer(t *testing.T) {
	plane, err := controlplane.Start(t.Context(), controlplane.Options{NoCRDs: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	c := &cluster{config: plane.Config}
	c.admin, err = client.New(plane.Config, client.Options{})
	require.NoError(t, err)
	for _, name := range []string{"ops", "team"} {
		require.NoError(t, c.admin.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	}
	b, err := bundle.Load(fixture.Bundle{Package: "kiln", Version: "1.0.0", Extra: map[string]string{"manifests/extra.yaml": extra}}.Files())
	require.NoError(t, err)
	render := func(name string) (*bundle.Rendered, []access.Grant) {
		r, err := b.Render(bundle.Options{Name: name, Namespace: "ops", WatchNamespaces: []string{"team"}})
		require.NoError(t, err)
		return r, access.Required(r, "ops", nil)
	}
	_, required := render("kiln")

	t.Run("all that is missing is listed at once", func(t *testing.T) {
		assert.Equal(t, `cluster-wide: create, patch on customresourcedefinitions.apiextensions.k8s.io
cluster-wide: get, list, watch on widgets.kiln.example.com
cluster-wide: create, delete, patch on clusterrolebindings.rbac.authorization.k8s.io
cluster-wide: create, patch on clusterroles.rbac.authorization.k8s.io
cluster-wide: escalate on clusterroles.rbac.authorization.k8s.io named gathered
cluster-wide: get on /metrics
in ops: get, list, watch on configmaps
in ops: create, patch on secrets, serviceaccounts
in ops: create, delete, patch on services
in ops: create, delete, patch on deployments.apps
in ops: create, patch on widgets.kiln.example.com
in ops: bind on clusterroles.rbac.authorization.k8s.io named view
in ops: create, delete, patch on rolebindings.rbac.authorization.k8s.io
in ops: create, patch on roles.rbac.authorization.k8s.io
in team: get, list, watch on configmaps
in team: create, delete, patch on rolebindings.rbac.authorization.k8s.io
in team: create, patch on roles.rbac.authorization.k8s.io`, c.missing(t, "nobody", required))
	})

	t.Run("the printed roles suffice, whatever the Operator is called", func(t *testing.T) {
		c.give(t, "printed", required)
		r, renamed := render("other")
		assert.Empty(t, c.missing(t, "printed", renamed))
		c.install(t, "printed", r)

		writer, _ := c.as(t, "printed")
		assert.ErrorContains(t, writer.Create(t.Context(), &rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: "more"},
			Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}}},
		}), "not currently held")
	})

	t.Run("a right in one namespace is not one in all", func(t *testing.T) {
		rule := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"get"}}
		c.give(t, "local", []access.Grant{{Namespace: "ops", Rule: rule}})
		assert.Equal(t, "cluster-wide: get on pods", c.missing(t, "local", []access.Grant{{Rule: rule}}))
	})

	t.Run("escalate and bind do in place of the rules", func(t *testing.T) {
		c.give(t, "escalating", []access.Grant{
			{Rule: rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"create", "patch", "delete", "escalate", "bind"}}},
		})
		r, required := render("third")
		assert.Empty(t, c.missing(t, "escalating", required))
		c.install(t, "escalating", r)
	})
}
