// Package catalogcache keeps the index of each Catalog in memory, and polls its
// source. Content that cannot be fetched or read never replaces the last good one.
package catalogcache

import (
	"context"
	"io/fs"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/source/fetch"
)

const (
	defaultPollInterval = 10 * time.Minute
	// askInterval is the least time between two polls of one source that Ask brings about.
	askInterval = 5 * time.Second
)

// State is what is known of one Catalog.
type State struct {
	// Index is the last good content, or nil, and Digest is its digest.
	Index  *catalog.Index
	Digest string
	// Loading is set until the first try of the current source has ended.
	Loading bool
	// Err is why the latest try failed.
	Err error
	// TriedAt is when that try began.
	TriedAt time.Time
}

// Predates reports whether the source may have changed unseen before t, and can be
// asked. One that has said when to come back cannot.
func (s State) Predates(t time.Time) bool {
	if f := fault.As(s.Err); f != nil && f.RetryAfter > 0 {
		return false
	}
	return s.TriedAt.Before(t)
}

// Cache holds the Catalogs that it tracks.
type Cache struct {
	lifetime context.Context // Polling outlives the call that starts it.
	fetcher  *fetch.Fetcher
	polled   func(name string, before, after State)

	mu      sync.RWMutex
	entries map[string]*entry
}

type entry struct {
	uid     types.UID
	spec    v1alpha1.CatalogSpec
	state   State
	content *fetch.Content // the files of state.Index, or nil once they were found corrupt
	stop    context.CancelFunc
	refresh chan struct{}
	ask     chan struct{}
	// began is when the last try began, which may not have ended.
	began time.Time
}

// New returns an empty Cache. polled is called after each try of a source.
func New(lifetime context.Context, fetcher *fetch.Fetcher, polled func(name string, before, after State)) *Cache {
	return &Cache{lifetime: lifetime, fetcher: fetcher, polled: polled, entries: map[string]*entry{}}
}

// State returns what is known of a Catalog as it is now specified.
func (c *Cache) State(obj *v1alpha1.Catalog) State {
	c.mu.RLock()
	defer c.mu.RUnlock()
	e := c.entries[obj.Name]
	switch {
	case e == nil || e.uid != obj.UID:
		return State{Loading: true}
	case !equality.Semantic.DeepEqual(e.spec.Source, obj.Spec.Source):
		return State{Index: e.state.Index, Digest: e.state.Digest, Loading: true}
	}
	return e.state
}

// Track polls a Catalog's source from now on, as its spec says.
func (c *Cache) Track(obj *v1alpha1.Catalog) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[obj.Name]
	switch {
	case e == nil || e.uid != obj.UID:
		c.remove(obj.Name)
		e = &entry{uid: obj.UID, state: State{Loading: true}, refresh: make(chan struct{}, 1), ask: make(chan struct{}, 1)}
		c.entries[obj.Name] = e
	case equality.Semantic.DeepEqual(e.spec, obj.Spec):
		return
	default:
		e.stop()
		if !equality.Semantic.DeepEqual(e.spec.Source, obj.Spec.Source) {
			e.state.Loading, e.state.Err = true, nil
		}
	}
	ctx, stop := context.WithCancel(c.lifetime)
	e.spec, e.stop = *obj.Spec.DeepCopy(), stop
	p := &poller{Cache: c, entry: e, name: obj.Name, source: e.spec.Source, interval: defaultPollInterval, formerDigest: obj.Status.Digest}
	if obj.Spec.PollInterval != nil {
		p.interval = obj.Spec.PollInterval.Duration
	}
	go p.run(ctx)
}

// Refresh polls a Catalog's source now.
func (c *Cache) Refresh(name string) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if e := c.entries[name]; e != nil {
		select {
		case e.refresh <- struct{}{}:
		default:
		}
	}
}

// Ask has a Catalog's source polled soon, unless a try has begun since t.
func (c *Cache) Ask(name string, t time.Time) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if e := c.entries[name]; e != nil && e.began.Before(t) {
		select {
		case e.ask <- struct{}{}:
		default:
		}
	}
}

// Remove forgets a Catalog.
func (c *Cache) Remove(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(name)
}

func (c *Cache) remove(name string) {
	if e := c.entries[name]; e != nil {
		e.stop()
		_ = e.content.Close()
		delete(c.entries, name)
	}
}

// InlineBundle returns the files of a bundle that a Catalog carries inline. If
// the Catalog's files are corrupt on disk, it has them fetched again.
func (c *Cache) InlineBundle(ctx context.Context, source *v1alpha1.CatalogSource) (fs.FS, error) {
	files, corrupt, err := c.readInline(ctx, source)
	if corrupt == nil {
		return files, err
	}
	c.mu.Lock()
	if e := c.entries[source.Name]; e != nil && e.content == corrupt {
		_ = e.content.Close()
		e.content = nil
	}
	c.mu.Unlock()
	c.Refresh(source.Name)
	return nil, errRefetching(source.Name)
}

// readInline returns the Catalog's content too, if that is corrupt.
func (c *Cache) readInline(ctx context.Context, source *v1alpha1.CatalogSource) (_ fs.FS, corrupt *fetch.Content, _ error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	e := c.entries[source.Name]
	switch {
	case e == nil || e.state.Index == nil:
		return nil, nil, fault.Transient(v1alpha1.ReasonCatalogUnavailable, "catalog %s, which holds the bundle, has no content", source.Name)
	case e.content == nil:
		return nil, nil, errRefetching(source.Name)
	}
	files, err := Inline(ctx, e.state.Index, e.content.FS, source)
	if err != nil && ctx.Err() == nil && fault.As(err).Reason == v1alpha1.ReasonInvalidBundle && !e.content.Intact() {
		return nil, e.content, err
	}
	return files, nil, err
}

func errRefetching(name string) error {
	return fault.Transient(v1alpha1.ReasonCatalogUnavailable,
		"the cached copy of catalog %s, which holds the bundle, is corrupt and is being fetched again; if this lasts, see the Catalog's status", name)
}

// Inline returns the files of a bundle that a catalog, with the given index and files, carries inline.
func Inline(ctx context.Context, index *catalog.Index, files fs.FS, source *v1alpha1.CatalogSource) (fs.FS, error) {
	pkg := index.Package(source.Package)
	if pkg == nil || pkg.Bundle(source.Bundle) == nil {
		return nil, fault.Blocked(v1alpha1.ReasonSourceNotFound, "catalog %s has no bundle %s in package %s", source.Name, source.Bundle, source.Package)
	}
	manifests, err := pkg.Bundle(source.Bundle).Manifests(ctx, files)
	if err != nil {
		return nil, fault.Blocked(v1alpha1.ReasonInvalidBundle, "reading %s from catalog %s: %v", source.Bundle, source.Name, err)
	}
	return manifests, nil
}
