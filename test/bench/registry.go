package main

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/waybill-dev/waybill/test/controlplane"
)

// registry notes when a moved tag is first asked for. The clock of a catalog
// change starts then, which leaves out the wait for the next poll.
type registry struct {
	*controlplane.Registry

	mu sync.Mutex
	// noticed has, by path, the time of the first request for a manifest since it was pushed.
	noticed map[string]time.Time
	// downloads counts GET requests. A poll that finds nothing new is a HEAD.
	downloads count
}

func startRegistry() (r *registry, err error) {
	r = &registry{noticed: map[string]time.Time{}}
	r.Registry, err = controlplane.StartRegistry(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			path := request.URL.Path
			r.mu.Lock()
			if request.Method == http.MethodGet {
				r.downloads++
			}
			if !strings.Contains(path, "/manifests/") || strings.Contains(path, "sha256:") {
				r.mu.Unlock()
				next.ServeHTTP(w, request)
				return
			}
			defer r.mu.Unlock() // No poll may come between a push and its record.
			if request.Method == http.MethodPut {
				delete(r.noticed, path)
			} else if r.noticed[path].IsZero() {
				r.noticed[path] = time.Now()
			}
			next.ServeHTTP(w, request)
		})
	})
	return r, err
}

// sinceNoticed waits for the states, and returns when the push of a tag was noticed and how long they took from then.
func (r *registry) sinceNoticed(ctx context.Context, ref string, seen *stateWatcher, states ...state) (began time.Time, took span, err error) {
	ended, err := seen.await(ctx, states...)
	repository, tag, _ := strings.Cut(strings.TrimPrefix(ref, r.Host), ":")
	r.mu.Lock()
	defer r.mu.Unlock()
	began = r.noticed["/v2"+repository+"/manifests/"+tag]
	return began, between(began, ended), err
}

func (r *registry) downloaded() count {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.downloads
}
