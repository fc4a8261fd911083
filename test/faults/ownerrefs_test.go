package faults

import (
	"context"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/internal/rollout/ownerrefs"
	"github.com/waybill-dev/waybill/test/harness"
)

func TestSharedReadOfOwnersOutlivesTheCallerThatBeganIt(t *testing.T) {
	cluster, err := live.New(t.Context(), env.Config, live.Events{})
	require.NoError(t, err)
	begun, released := make(chan struct{}), make(chan struct{})
	begin := sync.OnceFunc(func() { close(begun) })
	config := rest.CopyConfig(env.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
			begin()
			<-released
			return next.RoundTrip(r)
		})
	})
	owners := ownerrefs.NewClient(metadata.NewForConfigOrDie(config), cluster)

	// While one read is under way, the next two callers share another.
	go owners.Read(t.Context())
	<-begun
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	assert.NotEmpty(t, owners.Read(cancelled).Unreadable)
	go close(released)
	assert.NotContains(t, owners.Read(t.Context()).Unreadable, live.Secret)
}
