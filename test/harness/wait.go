package harness

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/poll"
)

// patience only ends a test that has gone wrong. No test depends on its length.
const patience = 90 * time.Second

// Eventually waits until check returns nil.
func Eventually(t testing.TB, check func(context.Context) error) {
	t.Helper()
	require.NoError(t, poll.Until(context.Background(), patience, check))
}

// Await reads obj, by its name, until done says so.
func (e *Env) Await(t testing.TB, obj client.Object, done func() bool) {
	t.Helper()
	key := client.ObjectKeyFromObject(obj)
	Eventually(t, func(ctx context.Context) error {
		if err := e.Client.Get(ctx, key, obj); err != nil || done() {
			return err
		}
		return fmt.Errorf("%s is %s", key, describe(obj))
	})
}

// Gone waits until obj does not exist.
func (e *Env) Gone(t testing.TB, obj client.Object) {
	t.Helper()
	key := client.ObjectKeyFromObject(obj)
	Eventually(t, func(ctx context.Context) error {
		err := e.Client.Get(ctx, key, obj)
		if err == nil {
			return fmt.Errorf("%s is still there: %s", key, describe(obj))
		}
		return client.IgnoreNotFound(err)
	})
}

// Exists reads obj, by its name, and reports whether it is there now.
func (e *Env) Exists(t testing.TB, obj client.Object) bool {
	t.Helper()
	err := e.Client.Get(context.Background(), client.ObjectKeyFromObject(obj), obj)
	require.NoError(t, client.IgnoreNotFound(err))
	return !apierrors.IsNotFound(err)
}

func describe(obj client.Object) string {
	switch typed := obj.(type) {
	case *v1alpha1.Operator:
		return Describe(typed)
	case *v1alpha1.BundleDeployment:
		return describeConditions(typed.Status.Conditions)
	case *v1alpha1.Catalog:
		return describeConditions(typed.Status.Conditions)
	}
	return fmt.Sprintf("%+v", obj)
}

// AwaitRow waits until op's status is that Row.
func (e *Env) AwaitRow(t testing.TB, op *v1alpha1.Operator, row string) {
	t.Helper()
	e.Await(t, op, func() bool { return Row(op) == row })
}

// AwaitReady waits until op is Ready at its current generation, with that version installed.
func (e *Env) AwaitReady(t testing.TB, op *v1alpha1.Operator, version string) {
	t.Helper()
	e.Await(t, op, func() bool {
		ready := Condition(op.Status.Conditions, v1alpha1.ConditionReady)
		return ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == op.Generation && op.Status.InstalledVersion == version
	})
}

// AwaitReason waits until a condition of one of the three kinds has that reason
// at the current generation, and returns its message.
func (e *Env) AwaitReason(t testing.TB, obj client.Object, conditionType, reason string) string {
	t.Helper()
	var c metav1.Condition
	e.Await(t, obj, func() bool {
		switch typed := obj.(type) {
		case *v1alpha1.Operator:
			c = Condition(typed.Status.Conditions, conditionType)
		case *v1alpha1.BundleDeployment:
			c = Condition(typed.Status.Conditions, conditionType)
		case *v1alpha1.Catalog:
			c = Condition(typed.Status.Conditions, conditionType)
		}
		return c.Reason == reason && c.ObservedGeneration == obj.GetGeneration()
	})
	return c.Message
}

// History returns every state that op was stored in, up to the one it was last read in and perhaps beyond.
func (e *Env) History(t testing.TB, op *v1alpha1.Operator) (past []*v1alpha1.Operator) {
	t.Helper()
	Eventually(t, func(context.Context) error {
		var current bool
		past, current = e.Contract.History(op)
		if !current {
			return fmt.Errorf("the watch has not reached version %s of %s", op.ResourceVersion, op.Name)
		}
		return nil
	})
	return past
}

// InstalledVersions returns the versions that op has reported as installed, in order.
func (e *Env) InstalledVersions(t testing.TB, op *v1alpha1.Operator) (versions []string) {
	t.Helper()
	for _, state := range e.History(t, op) {
		if version := state.Status.InstalledVersion; version != "" {
			versions = append(versions, version)
		}
	}
	return slices.Compact(versions)
}
