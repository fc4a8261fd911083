package lease

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

type record = resourcelock.LeaderElectionRecord

// slowLock is a lease whose answers take a while. Time in these tests is simulated.
type slowLock struct {
	resourcelock.Interface
	stored record
	delay  time.Duration
}

func (l *slowLock) Identity() string { return "us" }

func (l *slowLock) Get(context.Context) (*record, []byte, error) { return &l.stored, nil, nil }

func (l *slowLock) Update(_ context.Context, r record) error {
	l.stored = r
	time.Sleep(l.delay)
	return nil
}

func renew(term *Term) error {
	return term.Update(context.Background(), record{HolderIdentity: "us", RenewTime: metav1.Now()})
}

func TestTermEndsForGood(t *testing.T) {
	for name, happen := range map[string]func(*Term, *slowLock){
		"a pause between renewals": func(*Term, *slowLock) { time.Sleep(RenewDeadline) },
		"a pause before a renewal's answer": func(term *Term, lock *slowLock) {
			lock.delay = RenewDeadline
			_ = renew(term)
		},
		"another holder": func(term *Term, lock *slowLock) {
			lock.stored.HolderIdentity = "them"
			_, _, _ = term.Get(t.Context())
		},
		"an earlier renewal comes back": func(term *Term, lock *slowLock) {
			lock.stored.RenewTime.Time = time.Now().Add(-time.Second)
			_, _, _ = term.Get(t.Context())
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var ends int
				lock := &slowLock{}
				term := NewTerm(lock, func(error) { ends++ })
				require.ErrorIs(t, term.Check(), errStandby)
				for range 3 {
					time.Sleep(RenewDeadline - time.Second)
					require.NoError(t, renew(term))
					_, _, _ = term.Get(t.Context())
					require.NoError(t, term.Check())
				}

				happen(term, lock)
				require.ErrorIs(t, term.Check(), ErrLost)
				require.ErrorIs(t, renew(term), ErrLost)
				require.ErrorIs(t, term.Update(t.Context(), record{}), ErrLost, "it must not free another's lease")
				assert.Equal(t, 1, ends)
			})
		})
	}
}

func TestStandbyNoticesThatTheLeaseHasGoneBack(t *testing.T) {
	lock := &slowLock{stored: record{HolderIdentity: "them", RenewTime: metav1.Now()}}
	term := NewTerm(lock, func(error) {})
	_, _, _ = term.Get(t.Context())
	require.NoError(t, term.Err())
	lock.stored.RenewTime.Time = time.Now().Add(-time.Hour)
	_, _, _ = term.Get(t.Context())
	require.ErrorIs(t, term.Err(), ErrLost)
}

// slowConnection reads a request's body after a delay.
type slowConnection time.Duration

func (c slowConnection) RoundTrip(r *http.Request) (*http.Response, error) {
	time.Sleep(time.Duration(c))
	_, err := io.ReadAll(r.Body)
	return nil, err
}

func TestFence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		term := NewTerm(&slowLock{}, func(error) {})
		send := func(method string, delay time.Duration) error {
			request := httptest.NewRequestWithContext(t.Context(), method, "/", strings.NewReader("{}"))
			_, err := term.Fence(slowConnection(delay)).RoundTrip(request)
			return err
		}
		require.ErrorIs(t, send(http.MethodPost, 0), errStandby)
		require.NoError(t, renew(term))
		require.NoError(t, send(http.MethodPatch, 0))
		require.ErrorIs(t, send(http.MethodPatch, RenewDeadline), ErrLost)
		require.ErrorIs(t, send(http.MethodDelete, 0), ErrLost)
		require.NoError(t, send(http.MethodGet, 0))
	})
}
