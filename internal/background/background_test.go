package background

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/internal/fault"
)

// reconcile asks for one job, and for no other.
func reconcile(t *testing.T, jobs *Jobs, job Job[int]) (int, error) {
	scope := jobs.Begin("owner")
	defer scope.End()
	return Run(t.Context(), scope, job)
}

// counting returns how often it has run, and err.
func counting(err error) func(context.Context) (int, error) {
	var runs int
	return func(context.Context) (int, error) {
		runs++
		return runs, err
	}
}

func TestWhenAJobRunsAgain(t *testing.T) {
	transient, permanent := fault.Transient("", "transient"), fault.Permanent("", "permanent")
	for name, c := range map[string]struct {
		job  Job[int]
		runs int
	}{
		"a result that stays true":  {Job[int]{Keep: true, Work: counting(nil)}, 1},
		"a failure that stays":      {Job[int]{Keep: true, Work: counting(permanent)}, 1},
		"a failure that may pass":   {Job[int]{Keep: true, Work: counting(transient)}, 3},
		"a server asks for a pause": {Job[int]{Keep: true, Work: counting(&fault.Error{Retry: true, RetryAfter: time.Minute})}, 1},
		"a result that goes stale":  {Job[int]{Work: counting(nil)}, 3},
		"a failure that goes stale": {Job[int]{Work: counting(permanent)}, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			jobs := NewJobs(t.Context(), func(string) { t.Error("the reconcile was waiting") })
			var runs int
			for range 3 {
				runs, _ = reconcile(t, jobs, c.job)
			}
			assert.Equal(t, c.runs, runs, name)
		})
	}
}

func TestSlowJobEnqueuesItsOwnerAndKeepsItsLastError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		done, results := make(chan string), make(chan error)
		jobs := NewJobs(t.Context(), func(owner string) { done <- owner })
		job := Job[int]{Work: func(context.Context) (int, error) { return 7, <-results }}
		down := fault.Transient("", "down")

		_, err := reconcile(t, jobs, job)
		require.ErrorIs(t, err, ErrRunning)
		results <- down
		assert.Equal(t, "owner", <-done)
		for range 3 { // The first has the result, the second starts another try.
			_, err = reconcile(t, jobs, job)
			require.ErrorIs(t, err, down)
		}
		results <- nil
		<-done
		result, err := reconcile(t, jobs, job)
		require.NoError(t, err)
		assert.Equal(t, 7, result)
	})
}

func TestFailingJobsDoNotStartEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queued := make(chan string, 2)
		jobs := NewJobs(t.Context(), func(owner string) { queued <- owner })
		var tries atomic.Int64
		reconcileBoth := func() {
			scope := jobs.Begin("owner")
			defer scope.End()
			for _, takes := range []time.Duration{time.Second, 3 * time.Second} {
				_, err := Run(t.Context(), scope, Job[int]{Name: takes.String(), Work: func(context.Context) (int, error) {
					tries.Add(1)
					time.Sleep(takes)
					return 0, fault.Transient("", "down")
				}})
				assert.Error(t, err)
			}
		}
		for _, want := range []int{2, 4} { // The workqueue asks for each round.
			reconcileBoth()
			for range 2 {
				<-queued
				reconcileBoth()
			}
			assert.EqualValues(t, want, tries.Load())
		}
		time.Sleep(time.Minute)
		assert.Empty(t, queued)
	})
}

func TestJobIsCancelledWhenItsReasonGoes(t *testing.T) {
	for name, end := range map[string]func(*testing.T, *Jobs){
		"it is not asked for": func(_ *testing.T, jobs *Jobs) { jobs.Begin("owner").End() },
		"its input changes": func(t *testing.T, jobs *Jobs) {
			_, _ = reconcile(t, jobs, Job[int]{Name: "a", Key: "2", Work: counting(nil)})
		},
		"it is cancelled":      func(_ *testing.T, jobs *Jobs) { jobs.Cancel("owner", "a") },
		"its owner is deleted": func(_ *testing.T, jobs *Jobs) { jobs.Forget("owner") },
	} {
		synctest.Test(t, func(t *testing.T) {
			jobs := NewJobs(t.Context(), func(string) { t.Error("a cancelled job has no result") })
			var cancelled atomic.Bool
			job := Job[int]{Name: "a", Key: "1", Work: func(ctx context.Context) (int, error) {
				<-ctx.Done()
				cancelled.Store(true)
				return 0, ctx.Err()
			}}
			for range 2 {
				_, _ = reconcile(t, jobs, job)
			}
			require.False(t, cancelled.Load(), name)
			end(t, jobs)
			synctest.Wait()
			assert.True(t, cancelled.Load(), name)
		})
	}
}

func TestFullPoolHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		jobs := NewJobs(t.Context(), func(string) {})
		var started atomic.Int64
		for i := range 3 * limits[Migrations] {
			_, err := Run(t.Context(), jobs.Begin(fmt.Sprint(i)), Job[int]{Pool: Migrations, Work: func(ctx context.Context) (int, error) {
				started.Add(1)
				<-ctx.Done()
				return 0, nil
			}})
			require.ErrorIs(t, err, ErrRunning)
		}
		assert.EqualValues(t, limits[Migrations], started.Load())
		_, err := reconcile(t, jobs, Job[int]{Pool: Checks, Work: counting(nil)})
		assert.NoError(t, err)
	})
}

func TestPanicIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		jobs := NewJobs(t.Context(), func(string) {})
		for range limits[Migrations] + 1 { // Each gives its slot back.
			_, err := reconcile(t, jobs, Job[int]{Pool: Migrations, Work: func(context.Context) (int, error) { panic("out of range") }})
			require.ErrorContains(t, err, "out of range")
		}
	})
}
