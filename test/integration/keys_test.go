package integration

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/harness"
)

func secretFile(name, fields string) string {
	return "{apiVersion: v1, kind: Secret, metadata: {name: " + name + "}, " + fields + "}"
}

func awaitWarning(t *testing.T, op *v1alpha1.Operator, parts ...string) {
	t.Helper()
	env.Await(t, op, func() bool {
		return slices.ContainsFunc(op.Status.Warnings, func(warning string) bool { return contains(warning, parts...) })
	})
}

func TestObjectsThatOthersWroteToAreKept(t *testing.T) {
	t.Parallel()
	for pkg, uninstall := range map[string]bool{"keys-pruned": false, "keys-uninstalled": true} {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			bundles := chain(pkg, "1.0.0", "2.0.0")
			for _, name := range []string{"written", "untouched"} {
				bundles[0].Extra["manifests/"+name+"-secret.yaml"] = secretFile(name, "stringData: {shipped: x}")
				bundles[0].Extra["manifests/"+name+"-map.yaml"] = configMapFile(name, "x")
			}
			op := install(t, bundles)
			secret, configMap := &corev1.Secret{ObjectMeta: within(pkg, "written")}, &corev1.ConfigMap{ObjectMeta: within(pkg, "written")}
			env.Edit(t, secret, func() { secret.Data["generated"] = []byte("hunter2") })
			env.Edit(t, configMap, func() { configMap.Data["mine"] = "hunter2" })

			if uninstall {
				env.Delete(t, op)
				awaitEvent(t, op, v1alpha1.ReasonDataKept, "Secret "+pkg+"-system/written")
			} else {
				setVersion(t, op, "2.0.0")
				env.AwaitReady(t, op, "2.0.0")
				awaitWarning(t, op, "Secret "+pkg+"-system/written", "generated")
				awaitWarning(t, op, "ConfigMap "+pkg+"-system/written", "mine")
				assert.NotContains(t, strings.Join(op.Status.Warnings, ""), "hunter2")
			}
			require.True(t, env.Exists(t, secret) && env.Exists(t, configMap))
			assert.Equal(t, "hunter2", string(secret.Data["generated"]))
			assert.Equal(t, "hunter2", configMap.Data["mine"])
			assert.False(t, env.Exists(t, &corev1.Secret{ObjectMeta: within(pkg, "untouched")}))
			assert.False(t, env.Exists(t, &corev1.ConfigMap{ObjectMeta: within(pkg, "untouched")}))
			if !uninstall {
				env.Delete(t, configMap)
				env.Await(t, op, func() bool { return len(op.Status.Warnings) == 1 })
			}
		})
	}
}

func awaitEvent(t *testing.T, op *v1alpha1.Operator, reason, text string) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		var events corev1.EventList
		if err := env.Client.List(ctx, &events, client.MatchingFields{"involvedObject.name": op.Name, "reason": reason}); err != nil {
			return err
		}
		if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, text) }) {
			return errors.New("no such Event")
		}
		return nil
	})
}

func TestFilledPlaceholdersStay(t *testing.T) {
	t.Parallel()
	const pkg = "placeholders"
	bundles := chain(pkg, "1.0.0", "2.0.0")
	for _, b := range bundles {
		b.Extra["manifests/secret.yaml"] = secretFile("s", `data: {empty: "", sample: Y2hhbmdlbWU=, applied: ""}, stringData: {spelled: changeme, version: v`+b.Version+"}")
		b.Extra["manifests/map.yaml"] = `{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {empty: "", sample: CHANGE-ME, version: v` + b.Version + "}}"
	}
	bundles[1].Extra["manifests/map.yaml"] = `{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {empty: "", sample: CHANGE-ME, added: theirs, version: v2.0.0}}`
	op := install(t, bundles)
	secret, configMap := &corev1.Secret{ObjectMeta: within(pkg, "s")}, &corev1.ConfigMap{ObjectMeta: within(pkg, "m")}
	filled := corev1ac.Secret("s", pkg+"-system").WithStringData(map[string]string{"applied": "mine"})
	require.NoError(t, env.Client.Apply(t.Context(), filled, client.FieldOwner("operator")))
	env.Edit(t, secret, func() {
		for _, key := range []string{"empty", "sample", "spelled"} {
			secret.Data[key] = []byte("mine")
		}
	})
	env.Edit(t, configMap, func() {
		configMap.Data["empty"], configMap.Data["sample"], configMap.Data["added"] = "mine", "mine", "mine"
	})

	// A repair of each shows in its label coming back.
	requireKept := func(version string) {
		t.Helper()
		for _, obj := range []client.Object{secret, configMap} {
			env.Edit(t, obj, func() { obj.SetLabels(nil) })
			env.Await(t, obj, func() bool { return len(obj.GetLabels()) > 0 })
		}
		mine := []byte("mine")
		require.Equal(t, map[string][]byte{"empty": mine, "sample": mine, "spelled": mine, "applied": mine, "version": []byte(version)}, secret.Data)
		require.Equal(t, map[string]string{"empty": "mine", "sample": "mine", "added": "mine", "version": version}, configMap.Data)
	}
	requireKept("v1.0.0")
	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")
	requireKept("v2.0.0")
	awaitWarning(t, op, "ConfigMap placeholders-system/m", "added; empty")

	env.Edit(t, configMap, func() { delete(configMap.Data, "added") })
	env.Await(t, configMap, func() bool { return configMap.Data["added"] == "theirs" })
}

func TestRepairIsNoAdoption(t *testing.T) {
	t.Parallel()
	const pkg = "keys-adopting"
	bundles := chain(pkg, "1.0.0", "2.0.0")
	bundles[0].Extra["manifests/map.yaml"] = `{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {a: b}}`
	bundles[1].Extra["manifests/map.yaml"] = `{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: {a: b, added: theirs}}`
	op := install(t, bundles, func(spec *v1alpha1.OperatorSpec) { spec.Install.Adopt = true })
	configMap := &corev1.ConfigMap{ObjectMeta: within(pkg, "m")}
	env.Edit(t, configMap, func() { configMap.Data["added"] = "mine" })
	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")

	env.Edit(t, configMap, func() { configMap.Labels = nil })
	env.Await(t, configMap, func() bool { return len(configMap.Labels) > 0 })
	assert.Equal(t, "mine", configMap.Data["added"])
}

func TestKeyInACertificatesSecretIsKept(t *testing.T) {
	t.Parallel()
	const pkg = "keys-certificate"
	bundles := chain(pkg, "1.0.0", "2.0.0")
	for i := range bundles {
		bundles[i].Edit = withAdmission
	}
	op := install(t, bundles)
	var secrets corev1.SecretList
	require.NoError(t, env.Client.List(t.Context(), &secrets, client.InNamespace(pkg+"-system")))
	require.Len(t, secrets.Items, 1)
	secret := &secrets.Items[0]
	env.Edit(t, secret, func() { secret.Data["generated"] = []byte("mine") })

	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")
	env.Delete(t, op)
	require.True(t, env.Exists(t, secret))
	assert.Equal(t, "mine", string(secret.Data["generated"]))
}
