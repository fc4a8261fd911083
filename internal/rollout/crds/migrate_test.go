package crds_test

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// Throughout, reading a resource after its version is dropped proves that it
// was rewritten: the API server cannot decode one that was not.

func TestDroppingAVersionAfterMigration(t *testing.T) {
	w, _, _ := converted(t)
	require.NoError(t, w.Migrate(t.Context(), w.name))
	require.Equal(t, []string{"v2"}, w.live().Status.StoredVersions)

	w.upgrade(w.crd("v2: " + count))
	w.requireSpec("v2", "old", "{count: 1}")
	w.put("v2", "old", "{count: 3}") // Its managedFields named v1.
}

func TestDroppingAnOutdatedVersion(t *testing.T) {
	w, _, _ := converted(t)
	wanted := w.crd("v2: " + count)
	_, needsMigration := w.check(wanted)
	require.True(t, needsMigration)
	w.upgrade(wanted)
	w.requireSpec("v2", "old", "{count: 1}")
}

func TestDroppingTheWebhook(t *testing.T) {
	w, _, _ := converted(t)
	w.upgrade(w.crd("v1 unserved: "+size, "v2 stored: "+count))
	w.requireSpec("v2", "old", "{count: 1}")
}

func TestReplacingTheOnlyVersion(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: " + sizeAndColour))
	w.put("v1", "a", "{size: 1, colour: red}")
	wanted := w.crd("v2: " + size)
	findings, needsMigration := w.check(wanted)
	require.Equal(t, []string{"spec.colour would be lost in the move from v1 to v2 (in default/a)"}, findings)
	require.True(t, needsMigration)

	end := w.readOnly()
	require.ErrorContains(t, w.writeUnchecked(wanted), "spec.colour would be lost")
	end()

	w.put("v1", "a", "{size: 1}")
	w.upgrade(wanted)
	w.requireSpec("v2", "a", "{size: 1}")
	w.put("v2", "a", "{size: 2}")
}

func TestNewStorageVersionWithoutWebhook(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: " + size))
	w.put("v1", "a", "{size: 1}")
	for schema, want := range map[string]string{
		count:                                  "spec.size would be lost in the move from v1 to v2 (in default/a)",
		sizeAndColour + ", required: [colour]": "invalid in the move from v1 to v2: spec.colour: Required value (in default/a)",
	} {
		for _, old := range []string{"v1", "v1 unserved"} {
			findings, _ := w.check(w.crd(old+": "+size, "v2 stored: "+schema))
			require.Equal(t, []string{want}, findings)
		}
	}
}

func TestAVersionIsEmptiedBeforeItIsUnserved(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: " + sizeAndColour))
	w.put("v1", "a", "{size: 1}")
	w.upgrade(w.crd("v1 unserved: "+sizeAndColour, "v2 stored: "+size))
	w.upgrade(w.crd("v2: " + size))
	w.requireSpec("v2", "a", "{size: 1}")
}

func TestAnUnservedVersionIsJudgedByItsSchema(t *testing.T) {
	const (
		anything = "x-kubernetes-preserve-unknown-fields: true"
		labels   = "properties: {size: {type: integer}, labels: {type: object, additionalProperties: {type: string}}}"
		items    = "properties: {size: {type: integer}, items: {type: array, items: {type: object, %s}}}"
	)
	for name, c := range map[string]struct {
		from, to string
		safe     bool
	}{
		"wider":             {size, sizeAndColour, true},
		"unpruned":          {labels, anything, true},
		"wider items":       {fmt.Sprintf(items, size), fmt.Sprintf(items, sizeAndColour), true},
		"narrower":          {sizeAndColour, size, false},
		"narrower items":    {fmt.Sprintf(items, sizeAndColour), fmt.Sprintf(items, size), false},
		"a map, now fields": {labels, "properties: {size: {type: integer}, labels: {type: object, " + size + "}}", false},
		"now partly pruned": {anything, anything + ", " + fmt.Sprintf(items, size), false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWidgets(t)
			w.apply(w.crd("v1: " + c.from))
			w.put("v1", "a", "{size: 1}")
			w.apply(w.crd("v1 unserved: "+c.from, "v2 stored: "+c.to))
			findings, _ := w.check(w.crd("v2: " + c.to))
			if c.safe {
				require.Empty(t, findings)
				return
			}
			require.Len(t, findings, 1)
			require.ErrorContains(t, w.Migrate(t.Context(), w.name), findings[0])
		})
	}
}

func TestDroppingTheStorageVersionOfAWebhook(t *testing.T) {
	w := newWidgets(t)
	w.apply(newConverter(t).serving(w.crd("v1 stored: "+size, "v2: "+count)))
	w.put("v1", "a", "{size: 1}")
	wanted := w.crd("v2: " + count)
	findings, _ := w.check(wanted)
	require.Equal(t, []string{"resources are stored in v1, which would be dropped with no way to convert them to v2"}, findings)
	require.ErrorContains(t, w.writeUnchecked(wanted), "Go through a release that serves both")

	require.NoError(t, w.at("v1").Delete(t.Context(), "a", metav1.DeleteOptions{}))
	w.upgrade(wanted)
}

func TestMigrateLosesNothing(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: " + sizeAndColour))
	w.put("v1", "a", "{size: 1, colour: red}")
	lossy := w.crd("v1: "+sizeAndColour, "v2 stored: "+size)
	w.apply(lossy)

	end := w.readOnly()
	err := w.Migrate(t.Context(), w.name)
	require.ErrorContains(t, err, "spec.colour would be lost in the move from v1 to v2 (in default/a)")
	require.Equal(t, v1alpha1.ReasonUnsafeCRDChange, fault.As(err).Reason)
	require.NoError(t, w.writeUnchecked(w.crd("v1 unserved: "+sizeAndColour, "v2 stored: "+size)), "the API server would accept it")
	end()

	findings, _ := w.check(lossy)
	require.Empty(t, findings, "the problem was there already")
	w.upgrade(w.crd("v2: " + sizeAndColour))
	w.requireSpec("v2", "a", "{size: 1, colour: red}")
}

func TestWriteSurvivesACutAtEachWrite(t *testing.T) {
	// The writes are the CRD, two resources, the status, and two managedFields.
	for cut := range 6 {
		t.Run(fmt.Sprint(cut), func(t *testing.T) {
			w := newWidgets(t)
			w.apply(w.crd("v1: " + size))
			w.put("v1", "a", "{size: 1}")
			w.put("v1", "b", "{size: 2}")
			wanted := w.crd("v2: " + sizeAndColour)

			writes := 0
			w.intercept = func(r *http.Request) error {
				if r.Method != http.MethodGet {
					writes++
				}
				if writes > cut {
					return errors.New("cut off")
				}
				return nil
			}
			require.ErrorContains(t, w.writeUnchecked(wanted), "cut off")
			w.eventually(func(t *assert.CollectT) {
				_, err := w.at(w.live().Spec.Versions[min(cut, 1)].Name).List(w.t.Context(), metav1.ListOptions{Limit: 1})
				require.NoError(t, err)
			})

			w.upgrade(wanted)
			w.requireSpec("v2", "a", "{size: 1}")
			w.requireSpec("v2", "b", "{size: 2}")
			w.put("v2", "b", "{size: 3}")
		})
	}
}

func TestMigrateAmongOtherWriters(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: " + size))
	for _, name := range []string{"deleted", "edited", "untouched"} {
		w.put("v1", name, "{size: 1}")
	}
	w.apply(w.crd("v1: "+size, "v2 stored status: "+size))
	w.intercept = func(r *http.Request) error {
		if r.Method != http.MethodPatch {
			return nil
		}
		switch path.Base(strings.TrimSuffix(r.URL.Path, "/status")) {
		case "deleted":
			_ = w.at("v1").Delete(t.Context(), "deleted", metav1.DeleteOptions{})
		case "edited":
			w.put("v1", "edited", "{size: 2}")
			_, err := w.extensions.ApiextensionsV1().CustomResourceDefinitions().Patch(t.Context(), w.name, types.MergePatchType,
				[]byte(`{"metadata": {"labels": {"a": "b"}}}`), metav1.PatchOptions{})
			return err
		}
		return nil
	}
	require.NoError(t, w.Migrate(t.Context(), w.name))
	w.apply(w.crd("v2: " + size))
	w.requireSpec("v2", "edited", "{size: 2}")
	w.requireSpec("v2", "untouched", "{size: 1}")
}

func TestMigrateDoesNotTrimIfStorageMovedMeanwhile(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: " + size))
	w.put("v1", "a", "{size: 1}")
	forth := w.crd("v1: "+size, "v2 stored: "+size)
	w.apply(forth)
	w.intercept = func(r *http.Request) error {
		if r.Method == http.MethodPut {
			w.apply(w.crd("v1 stored: "+size, "v2: "+size))
			w.put("v1", "b", "{size: 2}")
			w.apply(forth)
		}
		return nil
	}
	require.ErrorIs(t, w.Migrate(t.Context(), w.name), fault.ErrConflict)
	require.Equal(t, []string{"v1", "v2"}, w.live().Status.StoredVersions)
}

// protect has admission refuse an operation on the resource "a".
func (w *widgets) protect(operation admissionv1.OperationType, attempt func() error) {
	admission := kubernetes.NewForConfigOrDie(admin).AdmissionregistrationV1()
	_, err := admission.ValidatingAdmissionPolicies().Create(w.t.Context(), &admissionv1.ValidatingAdmissionPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: w.name},
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
				RuleWithOperations: admissionv1.RuleWithOperations{
					Operations: []admissionv1.OperationType{operation},
					Rule:       admissionv1.Rule{APIGroups: []string{w.group}, APIVersions: []string{"*"}, Resources: []string{"widgets"}},
				},
			}}},
			Validations: []admissionv1.Validation{{Expression: "request.name != 'a'", Message: "a is protected"}},
		},
	}, metav1.CreateOptions{})
	require.NoError(w.t, err)
	_, err = admission.ValidatingAdmissionPolicyBindings().Create(w.t.Context(), &admissionv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: metav1.ObjectMeta{Name: w.name},
		Spec:       admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: w.name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}},
	}, metav1.CreateOptions{})
	require.NoError(w.t, err)
	w.eventually(func(t *assert.CollectT) { require.ErrorContains(t, attempt(), "a is protected") })
}

func TestMigrateNamesARefusedResource(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: " + size))
	w.put("v1", "a", "{size: 1}")
	w.protect(admissionv1.Update, func() error {
		_, err := w.at("v1").Patch(t.Context(), "a", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
		return err
	})
	w.apply(w.crd("v1: "+size, "v2 stored: "+size))
	require.ErrorContains(t, w.Migrate(t.Context(), w.name), "a write to Widget default/a was refused")
	require.Equal(t, []string{"v1", "v2"}, w.live().Status.StoredVersions)
}
