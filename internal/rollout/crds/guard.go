package crds

import (
	"context"
	"time"
)

// A guard's check holds for this many writes, and for this long.
const (
	guardWrites = 100
	guardPeriod = time.Second
)

// A guard keeps a long run of writes from outliving its reason, where that
// reason lies in another object and so cannot be a precondition. The limit on
// time stops a process that wakes from a pause.
type guard struct {
	check func(context.Context) error

	writesLeft int
	expiry     time.Time
}

// write sends a write as retryLost does. Before each try it repeats the check,
// if that is due.
func (g *guard) write(ctx context.Context, request func(context.Context) error) error {
	var stop error
	err := retryLost(ctx, func(ctx context.Context) error {
		stop = g.allow(ctx)
		if stop != nil {
			return nil
		}
		return request(ctx)
	})
	if stop != nil {
		return stop
	}
	return err
}

func (g *guard) allow(ctx context.Context) error {
	if g.writesLeft == 0 || time.Now().After(g.expiry) {
		began := time.Now()
		if err := g.check(ctx); err != nil {
			return err
		}
		g.writesLeft = guardWrites
		g.expiry = began.Add(guardPeriod)
	}
	g.writesLeft--
	return ctx.Err()
}

// expire has the check repeated before the next write.
func (g *guard) expire() { g.writesLeft = 0 }
