package crds

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestGuardStopsWritesWhoseReasonHasGone(t *testing.T) {
	for name, c := range map[string]struct {
		pause      time.Duration
		wantWrites int
	}{
		"in a quick run": {wantWrites: guardWrites},
		"after a pause":  {pause: time.Minute, wantWrites: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var calledOff error
				g := &guard{check: func(context.Context) error { return calledOff }}
				writes := 0
				write := func(context.Context) error {
					writes++
					calledOff = errors.New("called off")
					return nil
				}
				for writes <= guardWrites && g.write(t.Context(), write) == nil {
					time.Sleep(c.pause) // on synctest's clock
				}
				require.Equal(t, c.wantWrites, writes)
			})
		})
	}
}
