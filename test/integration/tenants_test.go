package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/cli"
	"github.com/waybill-dev/waybill/internal/rollout/access"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

// tenant returns the client of a user who has one of Kubernetes' roles in a package's namespace.
func tenant(t *testing.T, pkg, role string) client.Client {
	t.Helper()
	config := rest.CopyConfig(env.Config)
	config.Impersonate.UserName = pkg + "-" + role
	env.Create(t, &rbacv1.RoleBinding{
		ObjectMeta: within(pkg, "tenant-"+role), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: config.Impersonate.UserName}},
	})
	c, err := client.New(config, client.Options{Mapper: env.Client.RESTMapper()})
	require.NoError(t, err)
	return c
}

// tenantRolesOf returns those of admin, edit and view that an installation adds to.
func tenantRolesOf(t *testing.T, pkg string) (found []string) {
	t.Helper()
	for i, name := range bundle.TenantRoleNames(pkg) {
		if env.Exists(t, &rbacv1.ClusterRole{ObjectMeta: named(name)}) {
			found = append(found, []string{"admin", "edit", "view"}[i])
		}
	}
	return found
}

func TestTenantsUseTheOperatorsResources(t *testing.T) {
	t.Parallel()
	const pkg = "tenanted"
	if err := env.StartControllerManager(t.Context()); errors.Is(err, controlplane.ErrNoControllerManager) {
		t.Skip(err)
	} else {
		require.NoError(t, err)
	}
	op := install(t, chain(pkg, "1.0.0"))
	admin, editor, viewer := tenant(t, pkg, "admin"), tenant(t, pkg, "edit"), tenant(t, pkg, "view")
	w := localWidget(pkg, "w")
	harness.Eventually(t, func(ctx context.Context) error { return editor.Create(ctx, w) })
	for _, reader := range []client.Client{admin, editor, viewer} {
		harness.Eventually(t, func(ctx context.Context) error { return reader.Get(ctx, client.ObjectKeyFromObject(w), w) })
	}
	for what, err := range map[string]error{
		"view creates":                      viewer.Create(t.Context(), localWidget(pkg, "other")),
		"view updates":                      viewer.Update(t.Context(), w),
		"view deletes":                      viewer.Delete(t.Context(), w),
		"edit creates in another namespace": editor.Create(t.Context(), widget(pkg, "v1", "other", nil)),
	} {
		assert.True(t, apierrors.IsForbidden(err), "%s: %v", what, err)
	}
	harness.Eventually(t, func(ctx context.Context) error {
		return admin.DeleteAllOf(ctx, w, client.InNamespace(w.GetNamespace()))
	})

	env.Edit(t, op, func() { op.Spec.Install.TenantRoles = new(false) })
	harness.Eventually(t, func(ctx context.Context) error {
		if err := editor.Create(ctx, localWidget(pkg, "late"), client.DryRunAll); !apierrors.IsForbidden(err) {
			return fmt.Errorf("edit may still create: %w", err)
		}
		return nil
	})
	env.Edit(t, op, func() { op.Spec.Install.TenantRoles = nil })
	env.AwaitReady(t, op, "1.0.0")
	assert.Len(t, tenantRolesOf(t, pkg), 3)
	env.Delete(t, op)
	assert.Empty(t, tenantRolesOf(t, pkg))
}

// givePrintedRoles applies what `waybill render --rbac` prints for a bundle.
func givePrintedRoles(t *testing.T, b fixture.Bundle) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "bundle")
	require.NoError(t, b.Write(dir))
	var printed strings.Builder
	require.Zero(t, cli.Main([]string{"render", dir, "--rbac", "-o", "json"}, nil, &printed, os.Stderr))
	objects := &unstructured.UnstructuredList{}
	require.NoError(t, objects.UnmarshalJSON([]byte(printed.String())))
	for _, o := range objects.Items {
		require.NoError(t, env.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(&o), client.FieldOwner("person"), client.ForceOwnership))
	}
}

func TestAccountGrantsOnlyWhatItCould(t *testing.T) {
	t.Parallel()
	const pkg = "modest"
	bundles := chain(pkg, "1.0.0", "2.0.0", "3.0.0")
	for i, b := range bundles {
		bundles[i].Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) {
			// Two Deployments serve webhooks as one account, so both are offered the same rights.
			strategy := &csv.Spec.InstallStrategy.StrategySpec
			second, webhook := *strategy.DeploymentSpecs[0].DeepCopy(), b.WidgetWebhook(admissionv1.Update)
			second.Name += "-second"
			webhook.DeploymentName, webhook.GenerateName = second.Name, "second."+webhook.GenerateName
			strategy.DeploymentSpecs = append(strategy.DeploymentSpecs, second)
			csv.Spec.WebhookDefinitions = []operatorsv1alpha1.WebhookDescription{b.WidgetWebhook(admissionv1.Update), webhook}
		}
	}
	// The account has what the bundle itself asks for, which includes reading Widgets.
	loaded, err := bundle.Load(bundles[0].Files())
	require.NoError(t, err)
	asked, err := loaded.Render(bundle.Options{})
	require.NoError(t, err)
	env.Create(t, &corev1.Namespace{ObjectMeta: named(pkg + "-system")})
	for _, o := range access.Roles(access.Required(asked, pkg+"-system", nil), "asked", pkg+"-system", "installer") {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(o)
		require.NoError(t, err)
		env.Create(t, &unstructured.Unstructured{Object: fields})
	}
	op := install(t, bundles, func(spec *v1alpha1.OperatorSpec) { spec.Install.ServiceAccountName = "installer" })
	assert.Equal(t, []string{"view"}, tenantRolesOf(t, pkg))
	awaitWarning(t, op, "left out", "edit of widgets.modest.example.com")
	child := childOf(op)
	require.True(t, env.Exists(t, child))
	assert.Contains(t, child.Status.Installed.Rendering.Withheld, "system:auth-delegator for modest")

	// What was withheld is on record, so a lost manifest comes out the same.
	before := awaitStored(t, pkg, 2)
	deleteStored(t, pkg)
	assert.Equal(t, before[1].Name, awaitStored(t, pkg, 2)[1].Name)

	planned, code := planVersion(t, op, "2.0.0")
	assert.Zero(t, code, planned)
	assert.Contains(t, planned, "edit of widgets.modest.example.com")
	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")
	assert.Equal(t, []string{"view"}, tenantRolesOf(t, pkg))

	givePrintedRoles(t, bundles[2])
	harness.Eventually(t, func(context.Context) error {
		if planned, _ := planVersion(t, op, "3.0.0"); strings.Contains(planned, "left out") {
			return errors.New(planned)
		}
		return nil
	})
	setVersion(t, op, "3.0.0")
	env.AwaitReady(t, op, "3.0.0")
	assert.Len(t, tenantRolesOf(t, pkg), 3)
	assert.Empty(t, op.Status.Warnings)
}
