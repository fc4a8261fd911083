package dashboard

import (
	"context"
	"sync"
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/source"
)

// retryAfter is how long a catalog that could not be read is left alone.
const retryAfter = 30 * time.Second

// catalogCache holds the indexes of the catalogs that pages have asked for. It reads
// them in the background, so that no page waits for a registry.
type catalogCache struct {
	ctx    context.Context // ends the reads, which outlive the requests that start them
	loader *source.Loader

	mu      sync.Mutex
	entries map[string]*catalogEntry
	changed chan struct{}
}

// catalogEntry is the latest read of one Catalog.
type catalogEntry struct {
	revision revision
	reading  bool
	ended    time.Time
	result   source.Catalog
}

// revision changes whenever a Catalog's content may have.
type revision struct {
	generation int64
	digest     string
}

func newCatalogCache(ctx context.Context, loader *source.Loader) *catalogCache {
	return &catalogCache{ctx: ctx, loader: loader, entries: map[string]*catalogEntry{}, changed: make(chan struct{})}
}

// get returns what has been read of c, or false while its content is being read for the first time.
func (s *catalogCache) get(c *v1alpha1.Catalog) (source.Catalog, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := revision{generation: c.Generation, digest: c.Status.Digest}
	at := s.entries[c.Name]
	if at == nil || at.revision != wanted {
		at = &catalogEntry{revision: wanted}
		s.entries[c.Name] = at
	}
	if !at.reading && at.result.Index == nil && time.Since(at.ended) > retryAfter {
		at.reading = true
		go s.read(c, at)
	}
	return at.result, !at.ended.IsZero()
}

func (s *catalogCache) read(c *v1alpha1.Catalog, into *catalogEntry) {
	result := s.loader.Catalogs(s.ctx, c)[0]
	s.mu.Lock()
	defer s.mu.Unlock()
	into.result, into.reading, into.ended = result, false, time.Now()
	close(s.changed)
	s.changed = make(chan struct{})
}

// outdated returns a channel that is closed when the next read ends.
func (s *catalogCache) outdated() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}
