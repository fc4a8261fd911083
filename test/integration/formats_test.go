package integration

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/test/harness"
)

// laterField is what a later release has added to every struct of the three kinds.
const laterField = "addedLater"

// useLaterCRDs gives the CRDs that field until the serial test ends.
func useLaterCRDs(t *testing.T) {
	t.Helper()
	for _, plural := range []string{"catalogs", "operators", "bundledeployments"} {
		crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named(plural + "." + v1alpha1.GroupVersion.Group)}
		require.True(t, env.Exists(t, crd))
		original := crd.Spec.DeepCopy()
		env.Edit(t, crd, func() {
			root := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
			addLaterField(root.Properties["spec"])
			addLaterField(root.Properties["status"])
		})
		t.Cleanup(func() {
			patch := client.MergeFrom(crd.DeepCopy())
			crd.Spec = *original
			require.NoError(t, env.Client.Patch(context.Background(), crd, patch))
		})
	}
}

func addLaterField(schema apiextensionsv1.JSONSchemaProps) {
	if schema.Items != nil {
		addLaterField(*schema.Items.Schema)
	}
	for _, property := range schema.Properties {
		addLaterField(property)
	}
	if len(schema.Properties) > 0 {
		schema.Properties[laterField] = apiextensionsv1.JSONSchemaProps{Type: "string"}
	}
}

func setLaterField(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			setLaterField(item)
		}
	case map[string]any:
		for key, field := range value {
			if key != "conditions" {
				setLaterField(field)
			}
		}
		value[laterField] = "kept"
	}
}

// stored reads an object whole, with the fields that its Go type lacks.
func stored(t *testing.T, kind, name string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	obj.SetName(name)
	require.True(t, env.Exists(t, obj))
	return obj
}

// writeAsLaterRelease sets the field throughout an object, once the API server has room for it.
func writeAsLaterRelease(t *testing.T, kind, name string) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		obj := stored(t, kind, name)
		setLaterField(obj.Object["spec"])
		if err := env.Client.Update(ctx, obj); err != nil {
			return err
		}
		setLaterField(obj.Object["status"])
		if err := env.Client.Status().Update(ctx, obj); err != nil {
			return err
		}
		return hasLaterField(obj, []string{"spec"}, []string{"status"})
	})
}

func hasLaterField(obj *unstructured.Unstructured, places ...[]string) (err error) {
	for _, place := range places {
		if _, found, _ := unstructured.NestedString(obj.Object, append(place, laterField)...); !found {
			err = errors.Join(err, errors.New(obj.GetKind()+" lacks the later field in "+place[len(place)-1]))
		}
	}
	return err
}

// mergeInto edits an object, and leaves alone what its Go type lacks.
func mergeInto(t *testing.T, obj client.Object, patch string) {
	t.Helper()
	require.NoError(t, env.Client.Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func setInventoryFormat(t *testing.T, deployment *v1alpha1.BundleDeployment, format int32) {
	t.Helper()
	require.True(t, env.Exists(t, deployment))
	patch := client.MergeFrom(deployment.DeepCopy())
	deployment.Status.Inventory.Format = format
	require.NoError(t, env.Client.Status().Patch(t.Context(), deployment, patch))
}

// unreported is all of a BundleDeployment that a report of UnknownFormat must not change.
func unreported(t *testing.T, name string) []any {
	t.Helper()
	obj := stored(t, "BundleDeployment", name)
	unstructured.RemoveNestedField(obj.Object, "status", "conditions")
	unstructured.RemoveNestedField(obj.Object, "status", "observedGeneration")
	return []any{obj.GetAnnotations(), obj.GetFinalizers(), obj.Object["spec"], obj.Object["status"]}
}

func TestLaterFormatSurvivesEditsAndDeletion(t *testing.T) {
	op := install(t, chain("later", "1.0.0", "2.0.0"), purging, func(spec *v1alpha1.OperatorSpec) {
		spec.Install.Patches = []v1alpha1.Patch{{Target: v1alpha1.PatchTarget{Kind: "Deployment"}, Patch: "{spec: {replicas: 2}}"}}
	})
	child, account := childOf(op), &corev1.ServiceAccount{ObjectMeta: within("later", "later")}
	var before []any
	env.Restart(t, harness.Controller{}, func() {
		useLaterCRDs(t)
		env.EditStatus(t, child, func() {
			child.Status.Unhealthy = []v1alpha1.UnhealthyObject{{Kind: "Job", Name: "hook", Message: "it is running"}}
			meta.SetStatusCondition(&child.Status.Conditions, metav1.Condition{Type: "UpgradeHeld", Status: "True", Reason: "Soaking"})
		})
		writeAsLaterRelease(t, "BundleDeployment", op.Name)
		writeAsLaterRelease(t, "Operator", op.Name)
		setInventoryFormat(t, child, release.InventoryFormat+1)
		before = unreported(t, op.Name)
		env.Delete(t, account)
	})
	requireLeftAlone := func(after string) {
		t.Helper()
		assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonUnknownFormat), "Run that release")
		env.AwaitReason(t, child, "Stalled", v1alpha1.ReasonUnknownFormat)
		require.Equal(t, before, unreported(t, op.Name), after)
		require.True(t, meta.IsStatusConditionTrue(child.Status.Conditions, "UpgradeHeld"), after)
		require.NoError(t, hasLaterField(stored(t, "Operator", op.Name), []string{"spec"}, []string{"status"}), after)
		require.Equal(t, "1.0.0", op.Status.InstalledVersion, after)
		require.True(t, env.Exists(t, workload("later")), after)
		require.False(t, env.Exists(t, account), after)
		require.Len(t, storedBundles(t, "later"), 1, after)
	}
	requireLeftAlone("the start")

	mergeInto(t, op, `{"spec":{"version":"2.0.0","install":{"patches":null}}}`)
	requireLeftAlone("an edit")

	require.NoError(t, env.Client.Delete(t.Context(), op))
	requireLeftAlone("the Operator's deletion")
	require.Nil(t, child.DeletionTimestamp)

	require.NoError(t, env.Client.Delete(t.Context(), child))
	requireLeftAlone("the BundleDeployment's deletion")

	setInventoryFormat(t, child, release.InventoryFormat)
	env.Gone(t, op)
	assert.False(t, env.Exists(t, workload("later")))
}

func TestObjectsWithLaterMarksAreLeftAlone(t *testing.T) {
	t.Parallel()
	op := install(t, chain("marked", "1.0.0"), purging)
	child, account := childOf(op), &corev1.ServiceAccount{ObjectMeta: within("marked", "marked")}
	mark := func(value string) { env.Edit(t, account, func() { account.Labels[v1alpha1.ManagedLabel] = value }) }

	mark("mangled")
	env.Await(t, account, func() bool { return account.Labels[v1alpha1.ManagedLabel] == v1alpha1.ManagedValue })

	mark("v2")
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonUnknownFormat), "ServiceAccount marked-system/marked")
	require.NoError(t, env.Client.Delete(t.Context(), op))
	env.Await(t, child, func() bool { return child.DeletionTimestamp != nil })
	env.AwaitReason(t, child, "Stalled", v1alpha1.ReasonUnknownFormat)
	require.True(t, env.Exists(t, workload("marked")))
	require.True(t, env.Exists(t, account))
	require.Equal(t, "v2", account.Labels[v1alpha1.ManagedLabel])

	mark(v1alpha1.ManagedValue)
	env.Gone(t, op)
}

func TestObjectsWithLaterMarksAreNotTakenOver(t *testing.T) {
	t.Parallel()
	env.Catalog(t, "premarked", chain("premarked", "1.0.0")...)
	op := harness.NewOperator("premarked", "")
	op.Spec.Install.Adopt = true
	account := &corev1.ServiceAccount{ObjectMeta: within("premarked", "premarked")}
	account.Labels = map[string]string{v1alpha1.ManagedLabel: "v2"}
	env.Create(t, &corev1.Namespace{ObjectMeta: named(account.Namespace)}, account, op)
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonUnknownFormat)
	require.False(t, env.Exists(t, widgetCRD("premarked")))

	env.Delete(t, op)
	require.True(t, env.Exists(t, account))
	require.Equal(t, "v2", account.Labels[v1alpha1.ManagedLabel])
}

func TestUnknownFieldsSurviveAnUpgrade(t *testing.T) {
	op := install(t, chain("widened", "1.0.0", "2.0.0"))
	kinds := []string{"Catalog", "Operator", "BundleDeployment"}
	env.Restart(t, harness.Controller{}, func() {
		useLaterCRDs(t)
		for _, kind := range kinds {
			writeAsLaterRelease(t, kind, "widened")
		}
	})
	catalog := &v1alpha1.Catalog{ObjectMeta: named("widened")}
	env.AwaitReason(t, catalog, "Ready", v1alpha1.ReasonLoaded)
	mergeInto(t, op, `{"spec":{"version":"2.0.0"}}`)
	env.AwaitReady(t, op, "2.0.0")

	for _, kind := range kinds {
		assert.NoError(t, hasLaterField(stored(t, kind, "widened"), []string{"spec"}, []string{"status"}))
	}
	assert.NoError(t, hasLaterField(stored(t, "BundleDeployment", "widened"), []string{"spec", "install"}, []string{"status", "inventory"}))
}
