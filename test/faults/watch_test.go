package faults

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

// brokenWatch ends the watches of one resource, and refuses new ones until it is mended.
type brokenWatch struct {
	resource string
	refusal  apiError
	// lists is set if lists are refused too.
	lists bool

	mu     sync.Mutex
	broken bool
	open   []io.Closer
}

func (b *brokenWatch) transport(next http.RoundTripper) http.RoundTripper {
	return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
		affected := r.URL.Query().Has("watch") || b.lists && r.Method == http.MethodGet
		if !affected || !strings.HasSuffix(r.URL.Path, "/"+b.resource) {
			return next.RoundTrip(r)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.broken {
			return b.refusal.answer(next, r)
		}
		response, err := next.RoundTrip(r)
		if err == nil {
			b.open = append(b.open, response.Body)
		}
		return response, err
	})
}

func (b *brokenWatch) set(broken bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.broken = broken
	for _, body := range b.open {
		_ = body.Close()
	}
	b.open = nil
}

func TestHealthIsUnknownWhileAWatchFails(t *testing.T) {
	for _, b := range []*brokenWatch{
		{resource: "deployments", refusal: apiError{code: http.StatusForbidden, reason: metav1.StatusReasonForbidden}},
		{resource: "bundledeployments", refusal: apiError{code: http.StatusServiceUnavailable, reason: metav1.StatusReasonServiceUnavailable}, lists: true},
	} {
		t.Run(b.resource, func(t *testing.T) {
			pkg := "blind-" + b.resource
			env.Restart(t, harness.Controller{Transport: b.transport}, nil)
			env.Catalog(t, pkg, fixture.Bundle{Package: pkg, Version: "1.0.0"})
			op := harness.NewOperator(pkg, "1.0.0")
			env.Create(t, op)
			env.AwaitReady(t, op, "1.0.0")

			b.set(true)
			message := env.AwaitReason(t, op, v1alpha1.ConditionHealthy, v1alpha1.ReasonAPIError)
			assert.Contains(t, strings.ToLower(message), "the watch of "+b.resource)
			assert.Equal(t, metav1.ConditionUnknown, harness.Condition(op.Status.Conditions, v1alpha1.ConditionHealthy).Status)
			assert.NotEqual(t, metav1.ConditionTrue, harness.Condition(op.Status.Conditions, v1alpha1.ConditionReady).Status)
			assert.Equal(t, "1.0.0", op.Status.InstalledVersion)

			b.set(false)
			env.AwaitReady(t, op, "1.0.0")
		})
	}
}

func TestStatusFollowsWhileTheWatchOfOperatorsFails(t *testing.T) {
	b := &brokenWatch{resource: "operators", refusal: apiError{code: http.StatusServiceUnavailable, reason: metav1.StatusReasonServiceUnavailable}, lists: true}
	env.Restart(t, harness.Controller{Transport: b.transport}, nil)
	env.Catalog(t, "unwatched", fixture.Bundle{Package: "unwatched", Version: "1.0.0"})
	op := harness.NewOperator("unwatched", "1.0.0")
	env.Create(t, op)
	env.AwaitReady(t, op, "1.0.0")

	b.set(true)
	// After this edit, no write that rests on the cached Operator can succeed.
	env.Edit(t, op, func() { op.Labels = map[string]string{"edited": "true"} })
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "unwatched-system", Name: "unwatched"}}
	env.Edit(t, d, func() { d.Annotations[controlplane.StateAnnotation] = "failing" })
	env.AwaitReason(t, op, v1alpha1.ConditionHealthy, v1alpha1.ReasonUnhealthy)
}
