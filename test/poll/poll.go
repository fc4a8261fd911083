// Package poll waits for a condition, in tests, benchmarks and the demo.
package poll

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Until calls check until it returns nil. If the timeout passes or ctx ends
// first, the error says which, and holds check's last error.
func Until(ctx context.Context, timeout time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %s", timeout))
	defer cancel()
	var last error
	backoff := wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.3, Cap: 250 * time.Millisecond, Steps: 100}
	err := backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := check(ctx)
		// A check that was cut off says less than the one before it.
		if ctx.Err() == nil || last == nil {
			last = err
		}
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("%w: %w", context.Cause(ctx), last)
	}
	return nil
}
