package integration

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

func setPaused(t *testing.T, op *v1alpha1.Operator, paused bool) {
	t.Helper()
	env.Edit(t, op, func() { op.Spec.Paused = paused })
	child := childOf(op)
	env.Await(t, child, func() bool { return child.Spec.Paused == paused && child.Status.ObservedGeneration == child.Generation })
}

func TestRepairOfACRDIsChecked(t *testing.T) {
	t.Parallel()
	const pkg = "extended"
	op := install(t, chain(pkg, "1.0.0", "2.0.0"))
	setPaused(t, op, true)
	crd := widgetCRD(pkg)
	fields := func() map[string]apiextensionsv1.JSONSchemaProps {
		return crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties
	}
	env.Edit(t, crd, func() { fields()["shape"] = apiextensionsv1.JSONSchemaProps{Type: "string"} })
	spec := map[string]any{"shape": "round"}
	harness.Eventually(t, func(ctx context.Context) error {
		return env.Client.Create(ctx, widget(pkg, "v1", "w", spec), client.FieldValidation("Strict"))
	})

	setPaused(t, op, false)
	assert.Contains(t, env.AwaitReason(t, op, "Drifted", v1alpha1.ReasonUnsafeCRDChange), "spec.shape would be lost")
	setVersion(t, op, "2.0.0")
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonUnsafeCRDChange)
	awaitImage(t, pkg, "1.0.0")
	w := widget(pkg, "v1", "w", nil)
	requireSpec(t, w, spec)

	env.Delete(t, w)
	env.AwaitReady(t, op, "2.0.0")
	crd = widgetCRD(pkg)
	require.True(t, env.Exists(t, crd))
	assert.NotContains(t, fields(), "shape")
}

func TestDelayedCRDWriteIsCheckedAgain(t *testing.T) {
	const pkg = "delayed"
	var deny atomic.Bool
	var denied atomic.Int64
	env.Restart(t, refusing(func(r *http.Request) bool {
		write := r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/"+widgetCRD(pkg).Name) && !r.URL.Query().Has("dryRun")
		return write && deny.Load() && denied.Add(1) > 0
	}), nil)
	bundles := chain(pkg, "1.0.0", "2.0.0")
	bundles[1].Extra[fixture.CRDPath] = crdFile(pkg, "v1*: "+sized)
	op := install(t, bundles)
	deny.Store(true)
	setVersion(t, op, "2.0.0")
	harness.Eventually(t, func(context.Context) error {
		if denied.Load() == 0 {
			return errors.New("the CRD has not been written yet")
		}
		return nil
	})

	spec := map[string]any{"colour": "red"}
	env.Create(t, widget(pkg, "v1", "w", spec))
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonUnsafeCRDChange), "spec.colour")
	deny.Store(false)
	env.Edit(t, op, func() { op.Spec.Upgrade.OnFailure = v1alpha1.FailureRollback })
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonRolledBack)
	requireSpec(t, widget(pkg, "v1", "w", nil), spec)
}

func TestPurgeSparesWhatAnotherInstallerTookOver(t *testing.T) {
	t.Parallel()
	bundles := chain("ceded", "1.0.0", "2.0.0")
	for _, name := range []string{"ceded-helm", "ceded-kubectl", "ceded-left"} {
		bundles[0].Extra["manifests/"+name+".yaml"] = crdFile(name, "v1*: "+sized)
	}
	op := install(t, bundles, purging)
	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")

	helm := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"meta.helm.sh/release-name": "theirs"}}}`))
	require.NoError(t, env.Client.Patch(t.Context(), widgetCRD("ceded-helm"), helm, client.FieldOwner("helm")))
	require.NoError(t, env.Client.Patch(t.Context(), widgetCRD("ceded"), helm, client.FieldOwner("helm")))
	edited := widgetCRD("ceded-kubectl")
	env.Edit(t, edited, func() { edited.Spec.Names.ShortNames = []string{"cw"} })
	spared, spec := []string{"ceded", "ceded-helm", "ceded-kubectl"}, map[string]any{"size": int64(3)}
	for _, pkg := range spared {
		env.Create(t, widget(pkg, "v1", "w", spec))
	}

	env.Delete(t, op)
	env.Gone(t, widgetCRD("ceded-left"))
	for _, pkg := range spared {
		requireSpec(t, widget(pkg, "v1", "w", nil), spec)
	}
	again := harness.NewOperator("ceded", "2.0.0")
	env.Create(t, again)
	assert.Contains(t, env.AwaitReason(t, again, "Stalled", v1alpha1.ReasonCollision), widgetCRD("ceded").Name)
}

func TestResourcesStayReadableAfterAFailedHopAddedConversion(t *testing.T) {
	t.Parallel()
	const pkg = "unconverted"
	next := converting(pkg)[0]
	next.Version, next.Replaces, next.State = "2.0.0", "1.0.0", controlplane.StateFailing
	next.Extra[fixture.CRDPath] = crdFile(pkg, "v1: "+sized, "v2*: {length: {type: integer}}")
	op := install(t, append(chain(pkg, "1.0.0"), next))
	spec := map[string]any{"size": int64(3)}
	env.Create(t, widget(pkg, "v1", "w", spec))
	setVersion(t, op, "2.0.0")
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonWorkloadFailed)

	env.Delete(t, op)
	requireSpec(t, widget(pkg, "v1", "w", nil), spec)
	again := harness.NewOperator(pkg, "1.0.0")
	env.Create(t, again)
	env.AwaitReady(t, again, "1.0.0")
	requireSpec(t, widget(pkg, "v1", "w", nil), spec)
}
