//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

// lateWrites holds up chosen writes that a controller has sent, as a network may, and records all others.
type lateWrites struct {
	released chan struct{}

	mu sync.Mutex
	// toHold has the ends of paths. The next write to each is held up.
	toHold sets.Set[string]
	// answers has the status code of each write that was held up.
	answers map[string]int
	others  []string
}

func (l *lateWrites) transport(next http.RoundTripper) http.RoundTripper {
	return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") || strings.Contains(r.URL.Path, "/leases") || !l.holds(r) {
			return next.RoundTrip(r)
		}
		r = r.Clone(context.WithoutCancel(r.Context()))
		bodyOf(r)
		<-l.released
		response, err := next.RoundTrip(r)
		if err == nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.answers[r.URL.Path] = response.StatusCode
		}
		return response, err
	})
}

func (l *lateWrites) holds(r *http.Request) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for end := range l.toHold {
		if strings.HasSuffix(r.URL.Path, end) {
			l.toHold.Delete(end)
			return true
		}
	}
	l.others = append(l.others, r.Method+" "+r.URL.Path)
	return false
}

func (l *lateWrites) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

func (l *lateWrites) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	harness.Eventually(t, func(context.Context) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if !done() {
			return errors.New("waiting for " + what)
		}
		return nil
	})
}

// editions are three versions, whose CRDs and Deployments differ.
func editions(pkg string) (bundles []fixture.Bundle) {
	for major := 1; major <= 3; major++ {
		b := fixture.Bundle{Package: pkg, Version: fmt.Sprintf("%d.0.0", major)}
		if major > 1 {
			b.Replaces = fmt.Sprintf("%d.0.0", major-1)
		}
		b.Extra = map[string]string{fixture.CRDPath: fmt.Sprintf("%s        description: Edition %d.\n", b.Files()[fixture.CRDPath].Data, major)}
		bundles = append(bundles, b)
	}
	return bundles
}

func TestPausedLeaderWritesNothing(t *testing.T) {
	// The leader is paused with one request under way for each of these.
	upgraded := map[string]string{
		"late-crd":        "/customresourcedefinitions/widgets.late-crd.example.com",
		"late-deployment": "/deployments/late-deployment",
		"late-status":     "/bundledeployments/late-status/status",
	}
	installed := map[string]string{
		"late-new-crd":        "/customresourcedefinitions/widgets.late-new-crd.example.com",
		"late-new-deployment": "/deployments/late-new-deployment",
	}
	var bundles []fixture.Bundle
	operators := map[string]*v1alpha1.Operator{}
	for pkg := range sets.KeySet(upgraded).Union(sets.KeySet(installed)) {
		bundles = append(bundles, editions(pkg)...)
		operators[pkg] = harness.NewOperator(pkg, "1.0.0", "late")
	}
	late := &lateWrites{released: make(chan struct{}), toHold: sets.New[string](), answers: map[string]int{}}
	run := useBinary(t, late.transport, "--leader-elect")
	release := sync.OnceFunc(func() { close(late.released) })
	t.Cleanup(release)
	first := run()
	env.Create(t, unpolledCatalog("late", env.Publish(t, "late", bundles...).Catalog))
	for pkg := range upgraded {
		env.Create(t, operators[pkg])
		env.AwaitReady(t, operators[pkg], "1.0.0")
	}
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: harness.Namespace, Name: "waybill"}}
	require.True(t, env.Exists(t, lease))
	firstHolder := *lease.Spec.HolderIdentity

	for pkg, path := range upgraded {
		late.locked(func() { late.toHold.Insert(path) })
		require.NoError(t, editSpec(`{"version":"3.0.0"}`)(t.Context(), operators[pkg]))
	}
	for pkg, path := range installed {
		late.locked(func() { late.toHold.Insert(path) })
		env.Create(t, operators[pkg])
	}
	late.await(t, "the writes to hold up", func() bool { return late.toHold.Len() == 0 })
	require.NoError(t, first.Signal(syscall.SIGSTOP))

	second := run()
	for pkg := range installed {
		env.AwaitReady(t, operators[pkg], "1.0.0")
		require.NoError(t, editSpec(`{"version":"3.0.0"}`)(t.Context(), operators[pkg]))
	}
	for pkg, op := range operators {
		env.AwaitReady(t, op, "3.0.0")
		bd := &v1alpha1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Name: pkg}}
		env.Await(t, bd, func() bool { return len(bd.Status.Inventory.Stored) == 1 })
	}
	// The second frees the lease, so the first can take it again as if it had never lost it.
	require.NoError(t, second.Signal(syscall.SIGTERM))
	<-second.Exited()

	release()
	late.await(t, "the answers to the late writes", func() bool { return len(late.answers) == len(operators) })
	for path, code := range late.answers {
		assert.Equal(t, http.StatusConflict, code, path)
	}
	late.locked(func() { late.others = nil })
	require.NoError(t, first.Signal(syscall.SIGCONT))
	env.Await(t, lease, func() bool { return *lease.Spec.HolderIdentity == firstHolder })
	late.locked(func() { assert.Empty(t, late.others) })

	for pkg := range operators {
		crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "widgets." + pkg + ".example.com"}}
		require.True(t, env.Exists(t, crd))
		assert.Equal(t, "Edition 3.", crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Description)
		assert.Contains(t, podOf(t, pkg).Containers[0].Image, "3.0.0")
	}
	// The same process works again.
	require.NoError(t, editSpec(`{"version":">=3.0.0"}`)(t.Context(), operators["late-crd"]))
	env.AwaitReady(t, operators["late-crd"], "3.0.0")
}
