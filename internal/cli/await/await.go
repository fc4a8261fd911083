// Package await waits for a verdict on an Operator's current spec.
package await

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/waybill-dev/waybill/internal/cli/cluster"
	"github.com/waybill-dev/waybill/internal/cli/report"
	"github.com/waybill-dev/waybill/internal/printable"
)

// ErrTimeout is in the chain of the error for a wait that ran out of time.
var ErrTimeout = errors.New("timed out")

// firstLook is the least time that the first read gets, so that a timeout of 0 means "look once".
const firstLook = 5 * time.Second

// Ready returns once the Operator is Ready at its current generation. It fails
// as soon as that generation is Stalled or the Operator is gone, and outlasts a
// connection that is lost after the first read. It writes a line to progress at each change.
func Ready(ctx context.Context, c *cluster.Client, name string, timeout time.Duration, progress io.Writer) (report.Operator, error) {
	expired := time.After(timeout)
	watching, cancel := context.WithCancel(ctx)
	defer cancel()

	giveUp := time.AfterFunc(max(timeout, firstLook), cancel)
	watch := c.Watch(watching, cluster.Scope{Name: name})
	if !giveUp.Stop() {
		return report.Operator{}, fmt.Errorf("cannot reach the cluster at %s (no answer): check that it is running, and the context", c.Server)
	}
	snapshot := watch.Snapshot()
	if err := snapshot.Operators.Err; err != nil {
		return report.Operator{}, err
	}
	if snapshot.Operators.Named(name) == nil {
		return report.Operator{}, c.NoOperator(ctx, name)
	}

	for said := ""; ; snapshot = watch.Snapshot() {
		op := snapshot.Operators.Named(name)
		if op == nil {
			return report.Operator{}, fmt.Errorf("the Operator %s was deleted", name)
		}
		r := report.OnOperator(op, nil)
		if done, err := verdict(r); done {
			return r, err
		}
		now := standing(r, snapshot.Operators.Err)
		if line := firstLine(now); line != said {
			fmt.Fprintf(progress, "%s: %s\n", name, line)
			said = line
		}
		select {
		case <-snapshot.Outdated:
		case <-expired:
			return r, fmt.Errorf("%w after %s waiting for generation %d of %s: %s", ErrTimeout, timeout, r.Generation, name, now)
		case <-ctx.Done():
			return r, fmt.Errorf("interrupted before %s was ready", name)
		}
	}
}

func verdict(r report.Operator) (done bool, err error) {
	switch r.State {
	case report.Stalled:
		return true, fmt.Errorf("%s is stalled at generation %d: %s: %s", r.Name, r.Generation, r.Reason, r.Message)
	case report.Deleting:
		return true, fmt.Errorf("%s is being deleted, so it will not become ready", r.Name)
	}
	return r.Ready, nil
}

func standing(r report.Operator, lost error) string {
	switch {
	case lost != nil:
		return printable.Line(lost.Error())
	case r.Reason == "":
		return r.Message
	}
	return r.Reason + ": " + r.Message
}

// firstLine keeps progress short where a message lists many objects.
func firstLine(text string) string {
	if first, rest, more := strings.Cut(strings.TrimSpace(text), "\n"); more {
		return fmt.Sprintf("%s (and %d more)", first, strings.Count(rest, "\n")+1)
	}
	return text
}
