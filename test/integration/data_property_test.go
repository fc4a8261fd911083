package integration

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

var dataSeeds = flag.Int("data-seeds", 4, "how many random histories TestNoHistoryLosesData runs")

// TestNoHistoryLosesData takes a package whose versions differ at random through
// upgrades, failures, edits back, repairs and KeepData uninstalls, beside the real
// garbage collector. After each step, all that a user or the operator wrote is there.
func TestNoHistoryLosesData(t *testing.T) {
	t.Parallel()
	histories := make([]*history, *dataSeeds)
	for seed := range histories {
		histories[seed] = &history{random: rand.New(rand.NewPCG(uint64(seed), 0)), pkg: fmt.Sprintf("history-%d", seed)}
		histories[seed].start(t)
	}
	for _, h := range histories {
		t.Run(h.pkg, func(t *testing.T) {
			t.Parallel()
			h.t = t
			awaitCollector(t, h.pkg)
			steps := []func(){h.writeResource, h.writeClaim, h.writeKeys, h.changeVersion, h.changeVersion, h.damage, h.reinstall}
			for range 3 {
				for _, i := range h.random.Perm(len(steps)) {
					steps[i]()
					h.settle()
					for _, check := range h.written {
						check()
					}
				}
			}
		})
	}
}

type history struct {
	t      *testing.T
	random *rand.Rand
	pkg    string
	op     *v1alpha1.Operator
	// written has a check for each thing that must be there from now on.
	written []func()
}

const historyVersions = 5

func (h *history) oneIn(n int) bool { return h.random.IntN(n) == 0 }

func (h *history) start(t *testing.T) {
	var bundles []fixture.Bundle
	for i := range historyVersions {
		b := fixture.Bundle{Package: h.pkg, Version: fmt.Sprintf("%d.0.0", i+1), Extra: map[string]string{}}
		if i > 0 && h.oneIn(4) {
			b.State = controlplane.StateFailing
		}
		if i > 0 && h.oneIn(3) {
			b.Extra[fixture.CRDPath] = crdFile(h.pkg, "v1*: "+sized)
		}
		if i == 0 || !h.oneIn(3) {
			b.Extra["manifests/secret.yaml"] = secretFile("shipped", "stringData: {password: changeme-"+b.Version+"}")
			b.Extra["manifests/map.yaml"] = configMapFile("shipped", "v"+b.Version)
		}
		name, selector := fmt.Sprint(h.pkg, "-", h.random.IntN(2)), fmt.Sprint(h.random.IntN(2))
		b.Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) {
			d := &csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0]
			d.Name, d.Spec.Selector.MatchLabels["n"], d.Spec.Template.Labels["n"] = name, selector, selector
		}
		bundles = append(bundles, b)
	}
	rollback := h.oneIn(2)
	h.op = install(t, bundles, func(spec *v1alpha1.OperatorSpec) {
		spec.Upgrade.Edges = v1alpha1.Ignore
		if rollback {
			spec.Upgrade.OnFailure = v1alpha1.FailureRollback
		}
	})
}

// settle waits until the Operator is Ready, or has stopped trying.
func (h *history) settle() {
	child := childOf(h.op)
	harness.Eventually(h.t, func(ctx context.Context) error {
		if err := env.Client.Get(ctx, client.ObjectKeyFromObject(h.op), h.op); err != nil {
			return err
		}
		if err := client.IgnoreNotFound(env.Client.Get(ctx, client.ObjectKeyFromObject(child), child)); err != nil {
			return err
		}
		conditions, attempt := h.op.Status.Conditions, child.Status.Attempted
		done := meta.IsStatusConditionTrue(conditions, "Ready") || meta.IsStatusConditionTrue(conditions, "Stalled")
		if !done || h.op.Status.ObservedGeneration != h.op.Generation || attempt != nil && attempt.Outcome == v1alpha1.OutcomeRollingBack {
			return fmt.Errorf("not settled: %s", harness.Describe(h.op))
		}
		return nil
	})
}

// create makes a dependent of one of the operator's objects, where any is there.
func (h *history) create(obj client.Object) {
	owners := []client.Object{&corev1.ServiceAccount{ObjectMeta: within(h.pkg, h.pkg)}}
	for i := range 2 {
		d := workload(h.pkg)
		d.Name = fmt.Sprint(h.pkg, "-", i)
		owners = append(owners, d)
	}
	for _, i := range h.random.Perm(len(owners)) {
		if env.Exists(h.t, owners[i]) && owners[i].GetDeletionTimestamp() == nil {
			ownedBy(h.t, owners[i], obj)
			return
		}
	}
	env.Create(h.t, obj)
}

// requireKept also requires that no owner of obj has gone, for the collector may not have come round yet.
func (h *history) requireKept(obj client.Object) {
	obj.SetOwnerReferences(nil)
	require.True(h.t, env.Exists(h.t, obj), "%T %s", obj, obj.GetName())
	require.Nil(h.t, obj.GetDeletionTimestamp())
	for _, ref := range obj.GetOwnerReferences() {
		owner := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind}, ObjectMeta: within(h.pkg, ref.Name)}
		require.True(h.t, env.Exists(h.t, owner) && owner.UID == ref.UID, "the owner of %s has gone", obj.GetName())
	}
}

func (h *history) nextName() string { return fmt.Sprint("written-", len(h.written)) }

func (h *history) writeResource() {
	w := widget(h.pkg, "v1", h.nextName(), map[string]any{"size": int64(3), "colour": "red"})
	w.SetNamespace(h.pkg + "-system")
	crd := widgetCRD(h.pkg)
	require.True(h.t, env.Exists(h.t, crd))
	if _, served := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties["colour"]; !served || h.oneIn(2) {
		w.Object["spec"] = map[string]any{"size": int64(3)}
	}
	h.create(w)
	stored := w.DeepCopy().Object["spec"]
	h.written = append(h.written, func() {
		h.requireKept(w)
		require.Equal(h.t, stored, w.Object["spec"])
	})
}

func (h *history) writeClaim() {
	c := claim(h.pkg, h.nextName())
	h.create(c)
	h.written = append(h.written, func() { h.requireKept(c) })
}

func (h *history) writeKeys() {
	key := h.nextName()
	secret, configMap := &corev1.Secret{ObjectMeta: within(h.pkg, "shipped")}, &corev1.ConfigMap{ObjectMeta: within(h.pkg, "shipped")}
	if !env.Exists(h.t, secret) || !env.Exists(h.t, configMap) {
		return
	}
	env.Edit(h.t, secret, func() { secret.StringData = map[string]string{key: "mine", "password": "mine"} })
	env.Edit(h.t, configMap, func() { configMap.Data[key] = "mine" })
	h.written = append(h.written, func() {
		secret.Data, configMap.Data = nil, nil
		h.requireKept(secret)
		h.requireKept(configMap)
		require.Equal(h.t, []string{"mine", "mine", "mine"}, []string{string(secret.Data[key]), string(secret.Data["password"]), configMap.Data[key]})
	})
}

func (h *history) changeVersion() {
	setVersion(h.t, h.op, fmt.Sprintf("%d.0.0", 1+h.random.IntN(historyVersions)))
}

// damage gives cause for a repair of each object that holds data.
func (h *history) damage() {
	if !meta.IsStatusConditionTrue(h.op.Status.Conditions, "Ready") {
		return
	}
	objects := []client.Object{
		&apiextensionsv1.CustomResourceDefinition{ObjectMeta: widgetCRD(h.pkg).ObjectMeta},
		&corev1.Secret{ObjectMeta: within(h.pkg, "shipped")}, &corev1.ConfigMap{ObjectMeta: within(h.pkg, "shipped")},
	}
	for _, obj := range objects {
		if claimed := "owner.waybill.dev/" + h.pkg; env.Exists(h.t, obj) && obj.GetAnnotations()[claimed] != "" {
			env.Edit(h.t, obj, func() { obj.GetAnnotations()[claimed] = "damaged" })
			env.Await(h.t, obj, func() bool { return obj.GetAnnotations()[claimed] != "damaged" })
		}
	}
}

func (h *history) reinstall() {
	spec := h.op.Spec.DeepCopy()
	env.Delete(h.t, h.op)
	for _, check := range h.written {
		check()
	}
	h.op = &v1alpha1.Operator{ObjectMeta: named(h.pkg), Spec: *spec}
	env.Create(h.t, h.op)
}
