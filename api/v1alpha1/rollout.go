package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Request is what the spec asks for, while nothing has been written for it.
type Request struct {
	// How it stands.
	State RequestState `json:"state"`

	Progress `json:",inline"`
}

// RequestState says how a Request stands.
type RequestState string

// The states of a Request.
const (
	// RequestLoading is being fetched, rendered or checked.
	RequestLoading RequestState = "Loading"
	// RequestRefused waits for the spec, the source or the cluster to change.
	RequestRefused RequestState = "Refused"
)

// Rollout is a release that has begun to be written, and has not become the installed one.
type Rollout struct {
	// How it stands.
	State RolloutState `json:"state"`

	// How far it, or its rollback, has come: Apply, BecomeHealthy or Prune.
	// +optional
	Step Step `json:"step,omitempty"`

	Progress `json:",inline"`

	// The value that the annotation waybill.dev/retry had when it began.
	// +optional
	Retry string `json:"retry,omitempty"`

	// When the deadline of its rollback began to run.
	// +optional
	RollbackTime *metav1.Time `json:"rollbackTime,omitempty"`

	// Why its rollback has failed.
	// +optional
	RollbackFailure string `json:"rollbackFailure,omitempty"`
}

// RolloutState says how a Rollout stands.
type RolloutState string

// The states of a Rollout.
const (
	RolloutProgressing    RolloutState = "Progressing"
	RolloutPaused         RolloutState = "Paused"
	RolloutFailed         RolloutState = "Failed"
	RolloutRollingBack    RolloutState = "RollingBack"
	RolloutRolledBack     RolloutState = "RolledBack"
	RolloutRollbackFailed RolloutState = "RollbackFailed"
)

// Step is a part of a Rollout.
type Step string

// The steps, in order.
const (
	StepApply         Step = "Apply"
	StepBecomeHealthy Step = "BecomeHealthy"
	StepPrune         Step = "Prune"
)

// Progress is what a Request, a Rollout and an Attempt have in common.
type Progress struct {
	// The hash of the source and settings that it is for.
	Hash string `json:"hash"`

	// The digest of the content, once that is fetched.
	// +optional
	Digest string `json:"digest,omitempty"`

	// The generation that last asked for it.
	Generation int64 `json:"generation"`

	// When its deadline began to run.
	StartTime metav1.Time `json:"startTime"`

	// Why it was refused or failed.
	// +optional
	Reason string `json:"reason,omitempty"`

	// The same, for people.
	// +optional
	Message string `json:"message,omitempty"`
}

// Attempt sums up the Request or, where there is none, the Rollout.
type Attempt struct {
	// How it stands.
	Outcome Outcome `json:"outcome"`

	Progress `json:",inline"`
}

// Outcome says how an Attempt stands.
type Outcome string

// The outcomes. Nothing has been applied for an attempt that is Preparing or Refused.
const (
	OutcomePreparing   Outcome = "Preparing"
	OutcomeRefused     Outcome = "Refused"
	OutcomeProgressing Outcome = "Progressing"
	OutcomePaused      Outcome = "Paused"
	OutcomeFailed      Outcome = "Failed"
	OutcomeRollingBack Outcome = "RollingBack"
	OutcomeRolledBack  Outcome = "RolledBack"
)
