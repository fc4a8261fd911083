package main

import (
	"net/http"
	"slices"
	"sync"

	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/test/harness"
)

// writeLog notes what the controller writes, from its requests, so that the checks
// need not believe its inventory.
type writeLog struct {
	mu sync.Mutex
	// paths holds the objects that each field manager has written.
	paths map[string][]string
}

func (l *writeLog) watch(next http.RoundTripper) http.RoundTripper {
	return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if query := r.URL.Query(); err == nil && response.StatusCode < http.StatusMultipleChoices && query.Has("fieldManager") && !query.Has("dryRun") {
			l.note(query.Get("fieldManager"), r.URL.Path)
		}
		return response, err
	})
}

func (l *writeLog) note(manager, path string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.paths[manager], path) {
		l.paths[manager] = append(l.paths[manager], path)
	}
}

// of returns the API paths of what was written for an owner.
func (l *writeLog) of(owner string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(slices.Values(l.paths[live.FieldManager(owner)]))
}

// take does the same for an owner that is gone, and forgets them.
func (l *writeLog) take(owner string) []string {
	paths := l.of(owner)
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.paths, live.FieldManager(owner))
	return paths
}
