package dashboard

import (
	"context"
	"sync"
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/source/indexes"
)

// retryAfter is how long a catalog that could not be read is left alone.
const retryAfter = 30 * time.Second

// shelf holds the indexes of the catalogs that pages have asked for. It reads
// them in the background, so that no page waits for a registry.
type shelf struct {
	ctx    context.Context // ends the reads, which outlive the requests that start them
	reader *indexes.Reader

	mu      sync.Mutex
	slots   map[string]*slot
	changed chan struct{}
}

// slot is the latest read of one Catalog.
type slot struct {
	edition edition
	reading bool
	ended   time.Time
	result  indexes.Catalog
}

// edition changes whenever a Catalog's content may have.
type edition struct {
	generation int64
	digest     string
}

func newShelf(ctx context.Context, reader *indexes.Reader) *shelf {
	return &shelf{ctx: ctx, reader: reader, slots: map[string]*slot{}, changed: make(chan struct{})}
}

// get returns what has been read of c, or false while its content is being read for the first time.
func (s *shelf) get(c *v1alpha1.Catalog) (indexes.Catalog, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := edition{generation: c.Generation, digest: c.Status.Digest}
	at := s.slots[c.Name]
	if at == nil || at.edition != wanted {
		at = &slot{edition: wanted}
		s.slots[c.Name] = at
	}
	if !at.reading && at.result.Index == nil && time.Since(at.ended) > retryAfter {
		at.reading = true
		go s.read(c, at)
	}
	return at.result, !at.ended.IsZero()
}

func (s *shelf) read(c *v1alpha1.Catalog, into *slot) {
	result := s.reader.Read(s.ctx, c)[0]
	s.mu.Lock()
	defer s.mu.Unlock()
	into.result, into.reading, into.ended = result, false, time.Now()
	close(s.changed)
	s.changed = make(chan struct{})
}

// outdated returns a channel that is closed when the next read ends.
func (s *shelf) outdated() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}
