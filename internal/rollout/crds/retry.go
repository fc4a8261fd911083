package crds

import (
	"context"
	"net/http"
	"time"

	"github.com/waybill-dev/waybill/internal/fault"
)

// requestTimeout is a little longer than the API server's own.
const requestTimeout = 70 * time.Second

// retryDelays are the pauses between the tries of one request.
var retryDelays = []time.Duration{20 * time.Millisecond, 100 * time.Millisecond, 500 * time.Millisecond, time.Second}

// retryLost sends a request again if its reply is lost. Work that takes
// thousands of requests would otherwise never end on a poor network. The
// request must be safe to repeat.
func retryLost(ctx context.Context, request func(context.Context) error) error {
	for try := 0; ; try++ {
		tryCtx, cancel := context.WithTimeout(ctx, requestTimeout)
		err := request(tryCtx)
		cancel()
		if !lost(err) || try == len(retryDelays) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(retryDelays[try]):
		}
	}
}

// lost reports whether a request got no reply, or only one that says that a
// server on the way failed.
func lost(err error) bool {
	if err == nil || webhookFailed(err) || refused(err) {
		return false
	}
	code := fault.Status(err).Code
	return code == 0 || code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
}
