package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/harness"
)

func proxyOf(t *testing.T, pkg string) string {
	t.Helper()
	d := workload(pkg)
	require.True(t, env.Exists(t, d))
	for _, variable := range d.Spec.Template.Spec.Containers[0].Env {
		if variable.Name == "PROXY" {
			return variable.Value
		}
	}
	return ""
}

// The defaults reach every Operator of the cluster, so this test is serial.
func TestDefaultsOfTheCluster(t *testing.T) {
	inNamespace := func(name string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: harness.Namespace, Name: name}}
	}
	written, accepted := inNamespace(v1alpha1.DefaultsConfigMap), inNamespace(v1alpha1.AcceptedDefaultsConfigMap)
	proxy := func(value string) string { return "env: [{name: PROXY, value: " + value + "}]\n" }
	write := func(text string) { env.Edit(t, written, func() { written.Data["workloads"] = text }) }
	written.Data = map[string]string{"workloads": proxy("first")}
	env.Await(t, &corev1.Namespace{ObjectMeta: named(harness.Namespace)}, func() bool { return true })
	env.Create(t, written)
	env.Await(t, accepted, func() bool { return true })

	bundles := slices.Concat(chain("fleet", "1.0.0"), chain("fleet-a", "1.0.0"), chain("fleet-b", "1.0.0"), chain("fleet-late", "1.0.0"))
	bundles[0].Requires = map[string]string{"fleet-a": "1.0.0", "fleet-b": "1.0.0"}
	fleet := []*v1alpha1.Operator{install(t, bundles), {ObjectMeta: named("fleet-a")}, {ObjectMeta: named("fleet-b")}}
	awaitProxy := func(value string) {
		for _, op := range fleet {
			env.Await(t, op, func() bool { return proxyOf(t, op.Name) == value })
			env.AwaitReady(t, op, "1.0.0")
		}
	}
	awaitProxy("first")

	// A failure stops the change, also over a restart.
	write(proxy("second") + "annotations: {" + controlplane.StateAnnotation + ": failing}")
	var failed string
	harness.Eventually(t, func(ctx context.Context) error {
		var all v1alpha1.OperatorList // An earlier test may have left one.
		if err := env.Client.List(ctx, &all); err != nil {
			return err
		}
		for _, op := range all.Items {
			if strings.Contains(strings.Join(op.Status.Warnings, "\n"), "has failed here") {
				failed = op.Name
				return nil
			}
		}
		return errors.New("the change has failed on no Operator")
	})
	env.Restart(t, harness.Controller{}, nil)
	for _, op := range fleet {
		if op.Name != failed {
			assert.Contains(t, env.AwaitReason(t, op, "UpgradeHeld", v1alpha1.ReasonDefaultsFailed), "Operator "+failed+".")
			env.AwaitRow(t, op, "True@1 1.0.0 | True@1 1.0.0 | True | - | Current")
			assert.Equal(t, "first", proxyOf(t, op.Name))
		}
	}
	write(proxy("third"))
	awaitProxy("third")

	// Bad content changes nothing, and a new Operator gets the last good.
	pods := env.WatchPods(t)
	env.Restart(t, harness.Controller{}, func() { write("env: [{name: PROXY, vaule: hunter2}]") })
	late := harness.NewOperator("fleet-late", "", "fleet")
	env.Create(t, late)
	env.AwaitReady(t, late, "1.0.0")
	fleet = append(fleet, late)
	awaitWarning := func(words string) {
		for _, op := range fleet {
			env.Await(t, op, func() bool { return contains(strings.Join(op.Status.Warnings, "\n"), "waybill-defaults", words) })
			assert.NotContains(t, fmt.Sprint(op.Status), "hunter2")
		}
		awaitProxy("third")
	}
	awaitWarning("env[0].vaule")
	harness.Eventually(t, func(ctx context.Context) error {
		var events corev1.EventList
		err := env.Client.List(ctx, &events, client.InNamespace(harness.Namespace), client.MatchingFields{"reason": v1alpha1.ReasonInvalidDefaults})
		if err == nil && len(events.Items) == 0 {
			return errors.New("the ConfigMap has no Event")
		}
		return err
	})

	env.Restart(t, refusing(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "-defaults") }), nil)
	awaitWarning("cannot be read")

	// Nor does its going with Waybill's namespace. The tests need that one, so the controller is shown another.
	ending := &corev1.Namespace{ObjectMeta: named("fleet-ending")}
	env.Create(t, ending)
	require.NoError(t, env.Client.Delete(t.Context(), ending))
	env.Restart(t, harness.Controller{Transport: func(next http.RoundTripper) http.RoundTripper {
		return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == "/api/v1/namespaces/"+harness.Namespace {
				r = r.Clone(r.Context())
				r.URL.Path = "/api/v1/namespaces/" + ending.Name
			}
			return next.RoundTrip(r)
		})
	}}, func() { env.Delete(t, written) })
	awaitWarning("its namespace is being deleted")
	for key, before := range pods.Deployments {
		if now := workload(key.Name); strings.HasPrefix(key.Name, "fleet") && env.Exists(t, now) {
			assert.Equal(t, before.Generation, now.Generation, key)
		}
	}

	env.Restart(t, harness.Controller{}, nil)
	awaitProxy("")
	assert.Empty(t, late.Status.Warnings)
}
