package catalogcache

import (
	"context"
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/source/fetch"
)

// poller polls one source of one Catalog.
type poller struct {
	*Cache
	entry    *entry
	name     string
	source   v1alpha1.Source
	interval time.Duration
	// formerDigest is the content that was served before a restart.
	formerDigest string

	// have is the digest last fetched, and loadErr is why it could not be read, if so.
	have    string
	loadErr error
	// nextAsk is the earliest time for a poll that Ask brings about.
	nextAsk time.Time
}

func (p *poller) run(ctx context.Context) {
	for failures := 0; ; {
		pause := p.interval
		if err := fault.As(p.poll(ctx)); err != nil && err.Retry {
			pause = max(min(pause, background.Backoff(failures, err)), err.RetryAfter)
			if err.RetryAfter > time.Until(p.nextAsk) {
				p.nextAsk = time.Now().Add(err.RetryAfter)
			}
			failures++
		} else {
			failures = 0
		}
		if !p.wait(ctx, pause) {
			return
		}
	}
}

// wait returns when the next poll is due, or false once ctx has ended.
func (p *poller) wait(ctx context.Context, pause time.Duration) bool {
	regular := time.After(pause)
	var asked <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return false
		case <-p.entry.ask:
			asked = time.After(time.Until(p.nextAsk))
		case <-asked:
			p.nextAsk = time.Now().Add(askInterval)
			return true
		case <-p.entry.refresh:
			return true
		case <-regular:
			return true
		}
	}
}

func (p *poller) poll(ctx context.Context) error {
	p.mu.Lock()
	p.entry.began = time.Now()
	select {
	case <-p.entry.ask: // This try answers it.
	default:
	}
	previous := p.entry.state.Index
	if previous != nil && p.entry.content == nil {
		p.have = ""
	}
	p.mu.Unlock()

	// After a restart, the former content is opened before the fetch, which may evict what is not open.
	var former *fetch.Content
	if previous == nil {
		former, _ = p.fetcher.CachedCatalog(p.formerDigest)
	}

	var index *catalog.Index
	content, err := p.fetcher.Catalog(ctx, p.source, p.have)
	if content != nil {
		p.have = content.Digest
		index, p.loadErr = p.load(ctx, content, previous)
	}
	if err == nil {
		err = p.loadErr
	}
	if index == nil && former != nil {
		content = former
		index, _ = p.load(ctx, content, nil)
	} else {
		_ = former.Close()
	}
	p.publish(ctx, content, index, err)
	return err
}

// load closes content if it cannot be read.
func (p *poller) load(ctx context.Context, content *fetch.Content, previous *catalog.Index) (*catalog.Index, error) {
	index, err := catalog.Load(ctx, content.FS, previous)
	if err != nil {
		_ = content.Close()
		return nil, fault.Permanent(v1alpha1.ReasonInvalidCatalog, "%s is not a catalog that can be read: %v", p.source.Location(), err)
	}
	return index, nil
}

// publish records a try. index is nil if the content stays as it was.
func (p *poller) publish(ctx context.Context, content *fetch.Content, index *catalog.Index, err error) {
	p.mu.Lock()
	if ctx.Err() != nil {
		p.mu.Unlock()
		_ = content.Close()
		return
	}
	e := p.entry
	before := e.state
	e.state.Loading, e.state.Err, e.state.TriedAt = false, err, e.began
	if index != nil {
		_ = e.content.Close()
		e.content, e.state.Index, e.state.Digest = content, index, content.Digest
	}
	after := e.state
	p.mu.Unlock()
	p.polled(p.name, before, after)
}
