package catalogcache

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/source/fetch"
)

func TestManyQuestionsShareOnePoll(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = io.WriteString(w, inlineCatalog)
	}))
	t.Cleanup(server.Close)
	fetcher, err := fetch.New(fetch.Options{CacheDir: t.TempDir()})
	require.NoError(t, err)
	catalogs := New(t.Context(), fetcher, func(string, State, State) {})
	c := &v1alpha1.Catalog{ObjectMeta: metav1.ObjectMeta{Name: "team"}}
	c.Spec.Source.HTTP = &v1alpha1.HTTPSource{URL: server.URL}
	catalogs.Track(c)
	require.Eventually(t, func() bool { return !catalogs.State(c).Loading }, time.Minute, time.Millisecond)

	var tries []time.Time
	for range 2 {
		since := time.Now()
		require.Eventually(t, func() bool {
			catalogs.Ask(c.Name, since)
			return !catalogs.State(c).Predates(since)
		}, time.Minute, time.Millisecond)
		tries = append(tries, catalogs.State(c).TriedAt)
	}
	assert.EqualValues(t, 3, requests.Load())
	assert.Greater(t, tries[1].Sub(tries[0]), askInterval/2, "the second waits")
}

func TestSourceThatSaidWhenToComeBackIsNotWaitedFor(t *testing.T) {
	assert.True(t, State{Err: &fault.Error{Retry: true}}.Predates(time.Now()))
	assert.False(t, State{Err: &fault.Error{Retry: true, RetryAfter: time.Hour}}.Predates(time.Now()))
}
