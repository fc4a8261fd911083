// Package background runs slow work beside a reconcile, so that a registry that
// hangs, or a migration of many resources, holds up only what needs its result.
//
// A reconcile asks for each job that it needs, every time, through its Scope. A
// job that a reconcile no longer asks for has lost its reason, and is cancelled.
package background

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/waybill-dev/waybill/internal/fault"
)

// ErrRunning is the result of a job whose first try has not ended.
var ErrRunning = errors.New("still running")

// The bounds of the backoff between two tries of anything that has failed.
const (
	FirstRetry   = 250 * time.Millisecond
	LongestRetry = 30 * time.Second
)

// grace is how long a reconcile waits for a job that it has just started. Most
// end by then, which saves a status write to say that they had begun.
const grace = 200 * time.Millisecond

// Pool is a kind of work. Each has its own limit, so that one kind cannot starve another.
type Pool int

// The pools.
const (
	// Pulls mostly wait for a server. The loader bounds the memory that they take.
	Pulls Pool = iota
	// Checks render a release, and check it against the cluster.
	Checks
	// CRDWrites check a CRD's resources, and may migrate them, before they write it.
	CRDWrites
	Migrations
	Purges
	// Watches wait for an event, so no reconcile waits for them.
	Watches
)

var limits = [...]int{Pulls: 256, Checks: 16, CRDWrites: 32, Migrations: 4, Purges: 16, Watches: 1024}

// Job is a piece of slow work.
type Job[T any] struct {
	Pool Pool
	// Name tells it from the other jobs of its owner. Key identifies its input: a
	// job with another Key replaces it.
	Name, Key string
	// Keep is set where a result stays true. It is then returned for as long as it
	// is asked for. Any other result is returned once, and the next call runs the job again.
	Keep bool
	Work func(context.Context) (T, error)
}

// Jobs holds the jobs of one controller's objects.
type Jobs struct {
	lifetime context.Context // A job outlives the reconcile that starts it.
	done     func(owner string)
	slots    [len(limits)]chan struct{}

	mu      sync.Mutex
	byOwner map[string]map[string]*run
}

// run is the latest try of a job. The lock of Jobs guards it.
type run struct {
	key    string
	cancel context.CancelFunc
	// scope is the last that asked for it.
	scope *Scope

	// result and err are those of the try before, while this one is running.
	result  any
	err     error
	running bool
	// awaited is set while a reconcile waits for the result, and returned once one has had it.
	awaited, returned bool
	// notBefore is set where a server has asked for a pause.
	notBefore time.Time
}

// NewJobs returns Jobs that end with lifetime. done is called when one ends and no reconcile waits for it.
func NewJobs(lifetime context.Context, done func(owner string)) *Jobs {
	j := &Jobs{lifetime: lifetime, done: done, byOwner: map[string]map[string]*run{}}
	for pool, limit := range limits {
		j.slots[pool] = make(chan struct{}, limit)
	}
	return j
}

// Scope is one reconcile's use of its object's jobs. It is safe for concurrent use.
type Scope struct {
	jobs  *Jobs
	owner string
	// collecting is set if a job has ended since the last reconcile, and so has queued this one.
	collecting bool
}

// Begin is called at the start of a reconcile.
func (j *Jobs) Begin(owner string) *Scope {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := &Scope{jobs: j, owner: owner}
	for _, r := range j.byOwner[owner] {
		s.collecting = s.collecting || !r.running && !r.returned
	}
	return s
}

// End cancels the jobs that the reconcile did not ask for.
func (s *Scope) End() {
	s.jobs.cancelIf(s.owner, func(_ string, r *run) bool { return r.scope != s })
}

// Cancel cancels one job, and forgets its result.
func (s *Scope) Cancel(name string) { s.jobs.Cancel(s.owner, name) }

// Cancel cancels one job of an owner, and forgets its result.
func (j *Jobs) Cancel(owner, name string) {
	j.cancelIf(owner, func(found string, _ *run) bool { return found == name })
}

// Forget cancels all jobs of an owner.
func (j *Jobs) Forget(owner string) { j.Begin(owner).End() }

func (j *Jobs) cancelIf(owner string, selected func(name string, r *run) bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for name, r := range j.byOwner[owner] {
		if selected(name, r) {
			r.cancel()
			delete(j.byOwner[owner], name)
		}
	}
	if len(j.byOwner[owner]) == 0 {
		delete(j.byOwner, owner)
	}
}

// Run returns a job's result, or ErrRunning, and starts the job where it has none.
//
// A failed job runs again in the next reconcile that no job has queued, so the
// workqueue's backoff paces the tries, and two that fail do not start each other
// in turn. Until that try ends, Run returns the same error.
func Run[T any](ctx context.Context, s *Scope, job Job[T]) (T, error) {
	j := s.jobs
	j.mu.Lock()
	defer j.mu.Unlock()
	r := s.find(job.Name, job.Key)
	if r.due(job.Keep, s.collecting) {
		ended := j.start(ctx, s.owner, r, job.Pool, func(ctx context.Context) (any, error) { return job.Work(ctx) })
		if job.Pool != Watches {
			r.awaited = true
			j.mu.Unlock()
			select {
			case <-ended:
			case <-time.After(grace):
			}
			j.mu.Lock()
			r.awaited = false
		}
	}
	r.returned = !r.running
	result, _ := r.result.(T)
	if !job.Keep {
		r.result = nil
	}
	return result, r.err
}

// Seed gives a job with Keep the result that it would come to.
func Seed[T any](s *Scope, job Job[T], result T) {
	s.Cancel(job.Name)
	s.jobs.mu.Lock()
	defer s.jobs.mu.Unlock()
	r := s.find(job.Name, job.Key)
	r.result, r.err = result, nil
}

// find returns the run of a job, which is new if there was none for that key.
func (s *Scope) find(name, key string) *run {
	byName := s.jobs.byOwner[s.owner]
	if byName == nil {
		byName = map[string]*run{}
		s.jobs.byOwner[s.owner] = byName
	}
	r := byName[name]
	if r == nil || r.key != key {
		if r != nil {
			r.cancel()
		}
		r = &run{key: key, cancel: func() {}, err: ErrRunning, returned: true}
		byName[name] = r
	}
	r.scope = s
	return r
}

// due reports whether the job must be started.
func (r *run) due(keep, collecting bool) bool {
	failed := r.err != nil && !errors.Is(r.err, ErrRunning)
	if r.running || !r.returned || failed && collecting || time.Now().Before(r.notBefore) {
		return false
	}
	f := fault.As(r.err)
	final := r.err == nil || f != nil && !f.Retry
	return !keep || !final
}

// start is called with the lock held. The channel is closed when the job ends.
func (j *Jobs) start(caller context.Context, owner string, r *run, pool Pool, work func(context.Context) (any, error)) <-chan struct{} {
	ctx, cancel := context.WithCancel(logr.NewContext(j.lifetime, logr.FromContextOrDiscard(caller)))
	r.cancel, r.running = cancel, true
	if r.err == nil {
		r.err = ErrRunning
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer cancel()
		select {
		case j.slots[pool] <- struct{}{}:
		case <-ctx.Done():
			return
		}
		var result any
		err := Recover(func() (err error) {
			result, err = work(ctx)
			return err
		})
		<-j.slots[pool]
		if ctx.Err() != nil {
			return
		}
		j.mu.Lock()
		r.result, r.err, r.running, r.returned = result, err, false, false
		if f := fault.As(err); f != nil {
			r.notBefore = time.Now().Add(f.RetryAfter)
		}
		awaited := r.awaited
		j.mu.Unlock()
		if !awaited {
			j.done(owner)
		}
	}()
	return ended
}

// Recover calls work, and turns a panic into an error. The stack goes to the log.
func Recover(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a fault in Waybill itself, whose log has the details: %v", cause)
			klog.Background().Error(err, "Recovered from a panic", "stack", string(debug.Stack()))
		}
	}()
	return work()
}

// Backoff returns the pause after the nth failure in a row, counted from 0, for work that no workqueue retries.
func Backoff(n int, err error) time.Duration {
	pause := min(FirstRetry<<min(n, 16), LongestRetry)
	if f := fault.As(err); f != nil {
		pause = max(pause, f.RetryAfter)
	}
	return pause
}
