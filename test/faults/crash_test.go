package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/test/harness"
)

// A tripwire holds up writes from a given one on, so that what is done to the
// controller or its server is done in the middle of the work, on any machine.
// It counts only the writes that the work cannot end without.
type tripwire struct {
	// fatal is set if a strike kills the controller, and the held writes with it.
	fatal bool

	mu sync.Mutex
	// due holds the needed writes that have not been let through yet.
	due     map[dueWrite]bool
	current *trip
}

type dueWrite struct{ pkg, request string }

type trip struct {
	// left is how many due writes may still go through, or -1 once a write is held.
	left     int
	released chan struct{}
}

// expect notes the writes that the members' next stages need, and returns their number.
func (w *tripwire) expect(f *fleet) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.due = map[dueWrite]bool{}
	for _, m := range f.members {
		for _, recorded := range f.undisturbed[m.stage+1].writes {
			if f.stages[m.stage+1].needs(recorded) {
				w.due[dueWrite{m.pkg, recorded.request}] = true
			}
		}
	}
	return len(w.due)
}

// after lets n more due writes through, which must leave some. It calls begin,
// then strike once the next write of any sort comes, and then lets go of those it held.
func (w *tripwire) after(t *testing.T, n int, begin, strike func()) {
	t.Helper()
	current := &trip{left: n, released: make(chan struct{})}
	defer close(current.released)
	w.mu.Lock()
	w.current = current
	w.mu.Unlock()
	begin()
	for left := n; left >= 0; left = w.left() {
		harness.Eventually(t, func(context.Context) error {
			if w.left() == left {
				return fmt.Errorf("the controller has gone quiet, %d writes short of %d", left, n)
			}
			return nil
		})
	}
	strike()
}

func (w *tripwire) left() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.current.left
}

// disarm lets every later write through.
func (w *tripwire) disarm() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.current = nil
}

// hold counts a write, and returns what it must wait for, or nil.
func (w *tripwire) hold(write dueWrite) <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.current == nil:
	case w.current.left <= 0:
		w.current.left = -1
		return w.current.released
	case w.due[write]:
		delete(w.due, write)
		w.current.left--
	}
	return nil
}

func (w *tripwire) transport(next http.RoundTripper) http.RoundTripper {
	return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
		if !isWrite(r) {
			return next.RoundTrip(r)
		}
		r = r.Clone(r.Context())
		pkg := packageOf(r)
		if released := w.hold(dueWrite{pkg, requestOf(pkg, r)}); released != nil {
			<-released
			if w.fatal {
				return nil, errDead
			}
		}
		return next.RoundTrip(r)
	})
}

func TestKilledAgainAndAgain(t *testing.T) {
	const installs, ofEachOtherStage, kills = 24, 2, 8
	f := newFleet(t, wholeLife, installs+3*ofEachOtherStage)
	f.stagger(t, ofEachOtherStage)
	wire := tripwire{fatal: true}
	run := useBinary(t, wire.transport)
	random, half := seeded("kills"), wire.expect(f)/kills/2
	f.advance(t, f.members...)

	for range kills {
		var kill func()
		wire.after(t, half+random.IntN(half), func() { kill = run().Kill }, func() { kill() })
	}
	wire.disarm()
	run()
	f.converge(t)
}

func TestAPIServerRestart(t *testing.T) {
	const each = 2
	f := newFleet(t, wholeLife, 4*each)
	var wire tripwire
	env.Restart(t, harness.Controller{Transport: wire.transport}, nil)
	f.stagger(t, each)

	restarted, half := make(chan error, 1), wire.expect(f)/2
	wire.after(t, half+seeded("restart").IntN(half), func() { f.advance(t, f.members...) }, func() {
		go func() { restarted <- env.RestartAPIServer(t.Context()) }()
		// The writes that are held up go on once they would find no server.
		harness.Eventually(t, func(ctx context.Context) error {
			if len(restarted) == 0 && env.Client.Get(ctx, client.ObjectKeyFromObject(f.catalog), f.catalog) == nil {
				return errors.New("the API server still answers")
			}
			return nil
		})
	})
	require.NoError(t, <-restarted)
	f.converge(t)
}
