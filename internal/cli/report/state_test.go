package report

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// operator is at generation 2. A condition is spelled Type:Status:Reason:observedGeneration.
func operator(observed int64, conditions string) *v1alpha1.Operator {
	op := &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: "keda", UID: "1", Generation: 2}}
	op.Status.ObservedGeneration = observed
	for text := range strings.FieldsSeq(conditions) {
		parts := strings.Split(text, ":")
		at, _ := strconv.ParseInt(parts[3], 10, 64)
		op.Status.Conditions = append(op.Status.Conditions, metav1.Condition{
			Type: parts[0], Status: metav1.ConditionStatus(parts[1]), Reason: parts[2], ObservedGeneration: at,
		})
	}
	return op
}

func TestState(t *testing.T) {
	for _, c := range []struct {
		observed   int64
		conditions string
		state      State
		reason     string
		ready      bool
	}{
		{-1, "", Unseen, "", false},
		{1, "Ready:True:Ready:1", Unseen, "", false},
		{1, "Ready:False:Collision:1 Stalled:True:Collision:1", Unseen, "", false},
		{2, "Ready:True:Ready:1", Unseen, "", false},
		{2, "Ready:False:RollingOut:2 Stalled:True:Collision:1", Progressing, "RollingOut", false},
		{2, "Ready:False:Collision:2 Stalled:True:Collision:2", Stalled, "Collision", false},
		{2, "Ready:False:Unhealthy:2", Unhealthy, "Unhealthy", false},
		{2, "Ready:False:FetchFailed:2", Retrying, "FetchFailed", false},
		{2, "Ready:Unknown:APIError:2", Retrying, "APIError", false},
		{2, "Ready:False:Paused:2 UpgradeHeld:True:Paused:2", Blocked, "Paused", false},
		{2, "Ready:False:RollingOut:2 UpgradeHeld:True:ApprovalRequired:2", Progressing, "RollingOut", false},
		{2, "Ready:True:Ready:2 UpgradeHeld:True:OutsideWindow:2", Held, "OutsideWindow", true},
		{2, "Ready:True:Ready:2 Drifted:True:Contested:2", Drifted, "Contested", true},
		{2, "Ready:True:Ready:2 Deprecated:True:Deprecated:2", Ready, "Ready", true},
	} {
		r := OnOperator(operator(c.observed, c.conditions), nil)
		assert.Equal(t, []any{c.state, c.reason, c.ready}, []any{r.State, r.Reason, r.Ready}, c.conditions)
	}
}

func TestAnOperatorBeingDeletedIsNotReady(t *testing.T) {
	op := operator(2, "Ready:True:Ready:2")
	op.DeletionTimestamp = new(metav1.Now())
	r := OnOperator(op, nil)
	assert.Equal(t, Deleting, r.State)
	assert.False(t, r.Ready)
}

func TestOnlyItsOwnBundleDeploymentIsBelieved(t *testing.T) {
	op, bd := operator(2, ""), &v1alpha1.BundleDeployment{}
	bd.Status.Unhealthy = []v1alpha1.UnhealthyObject{{Kind: "Deployment", Name: "keda"}}
	assert.Empty(t, OnOperator(op, bd).Unhealthy)

	bd.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(op, v1alpha1.GroupVersion.WithKind("Operator"))}
	assert.Len(t, OnOperator(op, bd).Unhealthy, 1)
}
