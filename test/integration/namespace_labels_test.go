package integration

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/harness"
)

const podSecurity = "pod-security.kubernetes.io/enforce"

func labelling(labels map[string]string) func(*v1alpha1.OperatorSpec) {
	return func(spec *v1alpha1.OperatorSpec) { spec.Install.NamespaceLabels = labels }
}

func namespaceOf(t *testing.T, pkg string) *corev1.Namespace {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: named(pkg + "-system")}
	require.True(t, env.Exists(t, namespace))
	return namespace
}

func TestNamespaceLabelsFollowTheSpec(t *testing.T) {
	t.Parallel()
	for pkg, first := range map[string]map[string]string{"labelled": {podSecurity: "privileged", "old": "a"}, "labelled-later": nil} {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			op := install(t, chain(pkg, "1.0.0"), labelling(first))
			namespace, d := namespaceOf(t, pkg), awaitImage(t, pkg, "1.0.0")
			assert.Equal(t, first[podSecurity], namespace.Labels[podSecurity])
			env.Edit(t, namespace, func() { namespace.Labels["theirs"] = "b" })
			relabel := func(labels map[string]string) map[string]string {
				env.Edit(t, op, func() { op.Spec.Install.NamespaceLabels = labels })
				env.AwaitReady(t, op, "1.0.0")
				return namespaceOf(t, pkg).Labels
			}

			labels := relabel(map[string]string{podSecurity: "baseline"})
			assert.Equal(t, "baseline", labels[podSecurity])
			assert.NotContains(t, labels, "old")
			env.Edit(t, namespace, func() { namespace.Labels[podSecurity] = "restricted" })
			env.Await(t, namespace, func() bool { return namespace.Labels[podSecurity] == "baseline" })

			labels = relabel(nil)
			assert.NotContains(t, labels, podSecurity)
			assert.Equal(t, "b", labels["theirs"])
			assert.Equal(t, d.Generation, awaitImage(t, pkg, "1.0.0").Generation)
			env.Delete(t, op)
			assert.Nil(t, namespaceOf(t, pkg).DeletionTimestamp)
		})
	}
}

func TestFirstNamespaceLabelsGoWithTheirRelease(t *testing.T) {
	t.Parallel()
	for pkg, undo := range map[string]func(*v1alpha1.OperatorSpec){
		"label-edited-back": func(spec *v1alpha1.OperatorSpec) { spec.Version, spec.Install.NamespaceLabels = "1.0.0", nil },
		"label-rolled-back": rollingBack,
	} {
		t.Run(pkg, func(t *testing.T) {
			t.Parallel()
			op := install(t, failingSecond(pkg))
			env.Edit(t, op, func() {
				op.Spec.Version, op.Spec.Install.NamespaceLabels = "2.0.0", map[string]string{podSecurity: "privileged"}
			})
			env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonWorkloadFailed)
			require.Equal(t, "privileged", namespaceOf(t, pkg).Labels[podSecurity])

			env.Edit(t, op, func() { undo(&op.Spec) })
			awaitImage(t, pkg, "1.0.0")
			assert.NotContains(t, namespaceOf(t, pkg).Labels, podSecurity, "it must go before the pods come back")
			child := childOf(op)
			env.Await(t, child, func() bool { return child.Status.Inventory.Target == nil })
		})
	}
}

func TestOperatorsDoNotFightOverANamespaceLabel(t *testing.T) {
	t.Parallel()
	const host, guest = "label-host", "label-guest"
	install(t, chain(host, "1.0.0"), labelling(map[string]string{podSecurity: "privileged"}))
	env.Catalog(t, guest, chain(guest, "1.0.0")...)
	op := harness.NewOperator(guest, "")
	op.Spec.Install.Namespace, op.Spec.Install.NamespaceLabels = host+"-system", map[string]string{podSecurity: "restricted"}
	env.Create(t, op)
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonCollision), host+" labels namespace "+host+"-system with "+podSecurity+"=privileged")

	env.Edit(t, op, func() { op.Spec.Install.NamespaceLabels = map[string]string{podSecurity: "privileged", "guest": "a"} })
	env.AwaitReady(t, op, "1.0.0")
	assert.Equal(t, "a", namespaceOf(t, host).Labels["guest"])
}

func TestBadNamespaceLabelsStopTheInstall(t *testing.T) {
	t.Parallel()
	const pkg = "mislabelled"
	env.Catalog(t, pkg, chain(pkg, "1.0.0")...)
	op := harness.NewOperator(pkg, "")
	op.Spec.Install.NamespaceLabels = map[string]string{"team": "a b"}
	env.Create(t, op)
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonInvalidSpec), "install.namespaceLabels[team] is not valid")
	env.Edit(t, op, func() { op.Spec.Install.NamespaceLabels = map[string]string{podSecurity: "lax"} })
	assert.Contains(t, env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonObjectRejected), "install.namespaceLabels")
	assert.False(t, env.Exists(t, &corev1.Namespace{ObjectMeta: named(pkg + "-system")}))
}

func TestOthersNamespacesAreNotLabelled(t *testing.T) {
	// The second namespace appears after the release has been checked.
	appear := sync.OnceFunc(func() {
		assert.NoError(t, env.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: named("raced-system")}))
	})
	env.Restart(t, refusing(func(r *http.Request) bool {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/namespaces/raced-system") {
			appear()
		}
		return false
	}), nil)
	env.Create(t, &corev1.Namespace{ObjectMeta: named("lodger-system")})
	for _, pkg := range []string{"lodger", "raced"} {
		op := install(t, chain(pkg, "1.0.0"), labelling(map[string]string{podSecurity: "privileged"}), func(spec *v1alpha1.OperatorSpec) { spec.Install.Adopt = true })
		awaitWarning(t, op, "install.namespaceLabels are not applied", pkg+"-system")
		assert.Equal(t, map[string]string{corev1.LabelMetadataName: pkg + "-system"}, namespaceOf(t, pkg).Labels)
	}
}
