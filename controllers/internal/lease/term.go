// Package lease keeps a replica from writing unless it is sure that it leads.
//
// Leader election alone does not. A leader that wakes from a pause tries to
// renew its lease for some seconds more, and its reconcilers go on meanwhile.
package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	// Duration is how long other replicas wait after a renewal before they take the lease.
	Duration = 15 * time.Second
	// RenewDeadline is how long the leader may write after it began a renewal.
	RenewDeadline = 10 * time.Second
)

// ErrLost says why a term has ended.
var ErrLost = errors.New("this replica cannot rely on the lease")

var errStandby = errors.New("this replica does not hold the lease")

// Term is a lock for leader election that can be held once. It ends for good
// when a renewal is overdue, or the lease is not as the last renewal left it:
// another replica may have led since, so all that was read before is out of date.
type Term struct {
	resourcelock.Interface
	onEnd func(cause error)

	mu sync.Mutex
	// renewed is when the last successful renewal began, or zero while the lease is not held.
	renewed time.Time
	// latest is the time of the last renewal by any replica, as the lease stores it.
	latest time.Time
	ended  error
}

// NewTerm returns a Term that has not begun. onEnd must not call the Term.
func NewTerm(lock resourcelock.Interface, onEnd func(cause error)) *Term {
	return &Term{Interface: lock, onEnd: onEnd}
}

// Check returns nil if this replica may write now.
func (t *Term) Check() error {
	renewed, err := t.state()
	if err == nil && renewed.IsZero() {
		return errStandby
	}
	return err
}

// Err returns why the term has ended, or nil.
func (t *Term) Err() error {
	_, err := t.state()
	return err
}

func (t *Term) state() (renewed time.Time, ended error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// The monotonic clock stands still while a machine is suspended, and the wall clock can be set back.
	elapsed := max(time.Since(t.renewed), time.Since(t.renewed.Round(0)))
	if !t.renewed.IsZero() && elapsed >= RenewDeadline {
		t.end("its renewal is overdue")
	}
	return t.renewed, t.ended
}

// end is called with the lock held.
func (t *Term) end(why string) {
	if t.ended == nil {
		t.ended = fmt.Errorf("%w: %s", ErrLost, why)
		t.onEnd(t.ended)
	}
}

// Get reads the lease. A replica that stands by does so all the time, and a leader when a renewal has failed.
func (t *Term) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if err := t.Err(); err != nil {
		return nil, nil, err
	}
	record, raw, err := t.Interface.Get(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case apierrors.IsNotFound(err) && !t.latest.IsZero():
		t.end("it is gone")
	case err != nil:
	case !t.renewed.IsZero() && record.HolderIdentity != t.Identity():
		t.end("it names another holder")
	case record.RenewTime.Time.Before(t.latest):
		t.end("it has gone back in time, as after a restore of etcd")
	default:
		t.latest = record.RenewTime.Time
	}
	return record, raw, err
}

// Create takes a lease that does not exist yet.
func (t *Term) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return t.write(ctx, record, t.Interface.Create)
}

// Update takes, renews or gives up the lease.
func (t *Term) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return t.write(ctx, record, t.Interface.Update)
}

func (t *Term) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	if err := t.Err(); err != nil {
		return err
	}
	if record.HolderIdentity != t.Identity() {
		t.setRenewed(time.Time{})
		return send(ctx, record)
	}
	if err := send(ctx, record); err != nil {
		return err
	}
	// The elector took this time before the request, so a pause before the answer counts too.
	t.setRenewed(record.RenewTime.Time)
	return nil
}

func (t *Term) setRenewed(at time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.renewed, t.latest = at, at.Truncate(time.Microsecond)
}
