package crds_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/waybill-dev/waybill/internal/fault"
)

func (w *widgets) requireDetached(wantServed ...string) {
	w.t.Helper()
	crd := w.live()
	require.Equal(w.t, &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}, crd.Spec.Conversion)
	var served []string
	for _, version := range crd.Spec.Versions {
		if version.Served {
			served = append(served, version.Name)
		}
	}
	require.Equal(w.t, wantServed, served)
}

func TestDetachAndInstallAgain(t *testing.T) {
	w, webhook, crd := converted(t)
	require.NoError(t, w.Detach(t.Context(), w.name, false))
	webhook.down.Store(true)
	w.requireDetached("v2")
	w.requireSpec("v2", "old", "{count: 1}")

	end := w.readOnly()
	require.NoError(t, w.Detach(t.Context(), w.name, false))
	end()

	w.upgrade(crd)
	webhook.down.Store(false)
	w.requireSpec("v1", "old", "{size: 1}")
	w.requireSpec("v1", "new", "{size: 2}")
}

func TestDetachFromAWebhookThatNeverWorked(t *testing.T) {
	for name, purging := range map[string]bool{"keeping": false, "purging": true} {
		t.Run(name, func(t *testing.T) {
			w, webhook := newWidgets(t), newConverter(t)
			first := w.crd("v1: " + size)
			w.apply(first)
			w.put("v1", "old", "{size: 1}")
			w.cutOff(webhook, webhook.serving(w.crd("v1: "+size, "v2 stored: "+count)))

			require.NoError(t, w.Detach(t.Context(), w.name, purging))
			w.requireDetached("v1")
			w.requireSpec("v1", "old", "{size: 1}")
			w.upgrade(first)
		})
	}
}

func TestDetachWaitsForTheWebhookWhereVersionsAreMixed(t *testing.T) {
	w, webhook, crd := converted(t)
	w.cutOff(webhook, crd)
	end := w.readOnly()
	require.ErrorContains(t, w.Detach(t.Context(), w.name, false), "get the pods behind it running")
	end()

	webhook.down.Store(false)
	require.NoError(t, w.Detach(t.Context(), w.name, false))
	w.requireSpec("v2", "old", "{count: 1}")
	w.requireSpec("v2", "new", "{count: 2}")
}

func TestDetachForAPurgeDoesNotWait(t *testing.T) {
	w, webhook, crd := converted(t)
	w.cutOff(webhook, crd)
	require.NoError(t, w.Detach(t.Context(), w.name, true))
	w.requireDetached("v2")
}

func (w *widgets) bypass(mayLoseFields bool) error {
	_, err := w.Purge(w.t.Context(), w.name, confirmed)
	return w.BypassConverter(w.t.Context(), w.name, err, func() (bool, error) { return mayLoseFields, nil })
}

func TestPurgeBypassesAWebhookThatNeverWorkedWithoutLoss(t *testing.T) {
	w, webhook := newWidgets(t), newConverter(t)
	w.apply(w.crd("v1: " + size))
	w.put("v1", "old", "{size: 1}")
	w.cutOff(webhook, webhook.serving(w.crd("v1: "+size, "v2 stored: "+count)))

	require.ErrorIs(t, w.bypass(false), fault.ErrConflict)
	w.requireSpec("v1", "old", "{size: 1}")
	require.Equal(t, apiextensionsv1.WebhookConverter, w.live().Spec.Conversion.Strategy)
	require.NoError(t, w.bypass(false))
}

func TestPurgeTurnsConversionOffOnlyIfAllowed(t *testing.T) {
	w, webhook, crd := converted(t)
	w.cutOff(webhook, crd)
	end := w.readOnly()
	require.ErrorContains(t, w.bypass(false), "conversion webhook for")
	end()

	require.ErrorIs(t, w.bypass(true), fault.ErrConflict)
	w.requireDetached("v2")
}

// An uninstall by an earlier release may have left a CRD so.
func TestCRDThatServesNoVersionIsTakenUpWithoutLoss(t *testing.T) {
	w, webhook, crd := converted(t)
	hidden := w.live()
	hidden.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
	for i := range hidden.Spec.Versions {
		hidden.Spec.Versions[i].Served = false
	}
	_, err := w.extensions.ApiextensionsV1().CustomResourceDefinitions().Update(t.Context(), hidden, metav1.UpdateOptions{})
	require.NoError(t, err)

	end := w.readOnly()
	require.ErrorContains(t, w.Migrate(t.Context(), w.name), "without loss")
	end()
	for _, harmful := range []*apiextensionsv1.CustomResourceDefinition{
		w.crd("v2: " + count),
		w.crd("v1: "+size, "v2 stored: "+count),
		webhook.serving(w.crd("v1: "+count, "v2 stored: "+count)),
	} {
		findings, _ := w.check(harmful)
		require.Len(t, findings, 1)
	}
	findings, _ := w.check(webhook.serving(w.crd("v1: "+sizeAndColour, "v2 stored: "+count)))
	require.Empty(t, findings)

	w.upgrade(crd)
	w.requireSpec("v2", "old", "{count: 1}")
	w.requireSpec("v1", "new", "{size: 2}")
}

func TestDetachHidesNothingForAPassingError(t *testing.T) {
	w, _, _ := converted(t)
	w.intercept = func(r *http.Request) error {
		if r.Method == http.MethodPatch {
			return errors.New("connection lost")
		}
		return nil
	}
	require.ErrorContains(t, w.Detach(t.Context(), w.name, false), "connection lost")
	require.Equal(t, apiextensionsv1.WebhookConverter, w.live().Spec.Conversion.Strategy)
}

func confirmed(context.Context) error { return nil }

func TestPurge(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: " + size))
	setFinalizers := func(name, finalizers string) {
		_, err := w.at("v1").Patch(t.Context(), name, types.MergePatchType, []byte(`{"metadata": {"finalizers": `+finalizers+`}}`), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	w.put("v1", "free", "{}")
	w.put("v1", "held", "{}")
	setFinalizers("held", `["example.com/backup"]`)

	remaining, err := w.Purge(t.Context(), w.name, confirmed)
	require.NoError(t, err)
	require.Equal(t, 1, remaining.Count)
	require.Equal(t, []string{"default/held (finalizer example.com/backup)"}, remaining.Examples)

	setFinalizers("held", "null")
	require.NoError(t, remaining.Wait(t.Context()))

	remaining, err = w.Purge(t.Context(), w.name, confirmed)
	require.NoError(t, err)
	require.Zero(t, remaining.Count)
}

func TestPurgeGoesOnPastARefusal(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: " + size))
	w.put("v1", "a", "{}")
	w.put("v1", "b", "{}")
	w.protect(admissionv1.Delete, func() error {
		return w.at("v1").Delete(t.Context(), "a", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	})
	_, err := w.Purge(t.Context(), w.name, confirmed)
	require.ErrorContains(t, err, "a is protected")
	_, err = w.at("v1").Get(t.Context(), "b", metav1.GetOptions{})
	require.True(t, apierrors.IsNotFound(err))
}

func TestUnfinalizeEmptiesATerminatingNamespaceWithNoConversion(t *testing.T) {
	w, webhook := newWidgets(t), newConverter(t)
	w.apply(w.crd("v1: " + size))
	w.put("v1", "elsewhere", "{size: 1}")
	const namespace = "unfinalized"
	namespaces := w.resources.Resource(corev1.SchemeGroupVersion.WithResource("namespaces"))
	create := func(in dynamic.ResourceInterface, apiVersion, kind, name string, finalizers ...string) {
		u := &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind}}
		u.SetName(name)
		u.SetFinalizers(finalizers)
		_, err := in.Create(t.Context(), u, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	create(namespaces, "v1", "Namespace", namespace)
	group := w.group
	doomed := w.resources.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}).Namespace(namespace)
	create(doomed, group+"/v1", "Widget", "plain")
	create(doomed, group+"/v1", "Widget", "held", "a.io/ours", "b.io/theirs")
	w.cutOff(webhook, webhook.serving(w.crd("v1 stored: "+size, "v2: "+count)))
	unfinalize := func() (changed []string, left []unstructured.Unstructured) {
		changed, err := w.Unfinalize(t.Context(), w.name, namespace, func(finalizer string) bool { return finalizer == "a.io/ours" })
		require.NoError(t, err)
		list, err := doomed.List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		return changed, list.Items
	}
	changed, left := unfinalize()
	require.Empty(t, changed)
	require.Len(t, left, 2, "the namespace is not being deleted")

	require.NoError(t, namespaces.Delete(t.Context(), namespace, metav1.DeleteOptions{}))
	changed, left = unfinalize()
	require.Len(t, changed, 1)
	require.Len(t, left, 1)
	require.Equal(t, []string{"b.io/theirs"}, left[0].GetFinalizers())
	w.requireSpec("v1", "elsewhere", "{size: 1}")
}
