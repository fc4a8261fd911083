package removal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/waybill-dev/waybill/test/harness"
)

// A silence keeps back what the controller's watch of CRDs would bring, from begin on.
type silence struct{ watching, begun atomic.Bool }

// begin waits until there is a watch, so that it starts from before any deletion.
func (s *silence) begin(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func(context.Context) error {
		if !s.watching.Load() {
			return errors.New("the controller does not watch CRDs")
		}
		return nil
	})
	s.begun.Store(true)
}

func (s *silence) transport(next http.RoundTripper) http.RoundTripper {
	return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err != nil {
			return nil, err
		}
		switch watch := r.URL.Query().Has("watch"); {
		case watch && strings.HasSuffix(r.URL.Path, "/customresourcedefinitions"):
			response.Body = &silencedBody{response.Body, s, r.Context().Done()}
		case watch && strings.HasSuffix(r.URL.Path, "/deployments"):
			s.watching.Store(true) // The controller looks a kind up among the CRDs before it watches it.
		}
		return response, nil
	})
}

type silencedBody struct {
	io.ReadCloser
	silence *silence
	ended   <-chan struct{}
}

func (b *silencedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.silence.begun.Load() {
		<-b.ended
		return 0, io.EOF
	}
	return n, err
}

// A refusal fails the controller's requests that match, until it is ended.
type refusal struct {
	matches func(*http.Request) bool
	count   atomic.Int64
	ended   atomic.Bool
}

// endAfter lets n more requests fail.
func (f *refusal) endAfter(t *testing.T, n int) {
	t.Helper()
	until := f.count.Load() + int64(n)
	harness.Eventually(t, func(context.Context) error {
		if left := until - f.count.Load(); left > 0 {
			return fmt.Errorf("the controller has stopped trying, %d requests short", left)
		}
		return nil
	})
	f.ended.Store(true)
}

func (f *refusal) transport(next http.RoundTripper) http.RoundTripper {
	return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
		if f.ended.Load() || !f.matches(r) {
			return next.RoundTrip(r)
		}
		f.count.Add(1)
		return nil, errors.New("the connection broke")
	})
}
