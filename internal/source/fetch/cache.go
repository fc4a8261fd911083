package fetch

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const draftPrefix = "waybill-draft-"

// entryName matches our own files. The cache leaves all others in its folder alone.
var entryName = regexp.MustCompile(`^(bundle|catalog)-(image|http|configmaps)-[0-9a-f]{64}$`)

// cache keeps content on disk by digest. Past its limit, or when the disk is full, it
// evicts the entries that have been closed the longest. With no folder, it keeps nothing.
type cache struct {
	dir   string
	limit int64
	write func(*os.File, []byte) (int, error) // Tests put a small disk here.

	mu      sync.Mutex
	entries map[string]*entry
	size    int64
}

type entry struct {
	size    int64
	used    time.Time
	readers int
}

func openCache(dir string, limit int64) (*cache, error) {
	c := &cache{dir: dir, limit: limit, write: (*os.File).Write, entries: map[string]*entry{}}
	if dir == "" {
		return c, nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, diskFault(err)
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, diskFault(err)
	}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), draftPrefix) {
			_ = os.Remove(c.path(file.Name()))
		} else if stat, err := file.Info(); err == nil && entryName.MatchString(file.Name()) {
			c.entries[file.Name()] = &entry{size: stat.Size(), used: stat.ModTime()}
			c.size += stat.Size()
		}
	}
	// Nothing is evicted yet: the catalogs that were in use get their chance to be opened.
	return c, nil
}

func (c *cache) path(key string) string { return filepath.Join(c.dir, key) }

// origin is the sort of source that a digest belongs to. It is part of an entry's
// key, or a web server could take an image's place by serving its manifest.
type origin string

const (
	fromImage      origin = "image"
	fromHTTP       origin = "http"
	fromConfigMaps origin = "configmaps"
)

func cacheKey(req request, digest string) string {
	return req.kind.name + "-" + string(req.origin) + "-" + strings.TrimPrefix(digest, "sha256:")
}

// open returns cached content if it is intact, and deletes it if it is not.
func (c *cache) open(req request, digest string) (*Content, bool) {
	key := cacheKey(req, digest)
	c.mu.Lock()
	held := c.entries[key]
	if held == nil {
		c.mu.Unlock()
		return nil, false
	}
	held.readers++
	c.mu.Unlock()

	file, err := os.Open(c.path(key))
	if err == nil {
		var files *tree
		if files, err = readEntry(file, key); err == nil {
			return newContent(digest, files, func() error { return c.release(held, file) }), true
		}
		_ = file.Close()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	held.readers--
	if c.entries[key] == held {
		c.remove(key)
	}
	return nil, false
}

func (c *cache) draft(kind *kind) (*draft, error) {
	file, err := os.CreateTemp(c.dir, draftPrefix)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(c.dir, 0o700) == nil {
		file, err = os.CreateTemp(c.dir, draftPrefix)
	}
	for c.madeRoom(err) {
		file, err = os.CreateTemp(c.dir, draftPrefix)
	}
	if err != nil {
		return nil, diskFault(err)
	}
	return newDraft(kind, c, file), nil
}

// madeRoom evicts one entry if err says that the disk is full. It says whether to try again.
func (c *cache) madeRoom(err error) bool {
	if !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	before := len(c.entries)
	c.evict(c.size - 1)
	return len(c.entries) < before
}

// commit takes over a draft's file, and returns its content, open.
func (c *cache) commit(draft *draft, req request, digest string) (*Content, error) {
	key, file := cacheKey(req, digest), draft.file
	if err := draft.seal(key); err != nil {
		return nil, err
	}
	draft.file = nil
	files := &tree{root: draft.root, data: file}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dir == "" || os.Rename(file.Name(), c.path(key)) != nil {
		return newContent(digest, files, func() error {
			defer os.Remove(file.Name())
			return file.Close()
		}), nil
	}
	held := c.entries[key]
	if held == nil {
		held = &entry{}
		c.entries[key] = held
	}
	c.size += draft.size - held.size
	held.size = draft.size
	held.readers++
	c.evict(c.limit)
	return newContent(digest, files, func() error { return c.release(held, file) }), nil
}

func (c *cache) release(held *entry, file *os.File) error {
	err := file.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	held.readers--
	held.used = time.Now()
	c.evict(c.limit)
	return err
}

// evict and remove need c.mu held.
func (c *cache) evict(limit int64) {
	if c.size <= limit {
		return
	}
	byAge := func(a, b string) int { return c.entries[a].used.Compare(c.entries[b].used) }
	for _, key := range slices.SortedFunc(maps.Keys(c.entries), byAge) {
		if c.size > limit && c.entries[key].readers == 0 {
			c.remove(key)
		}
	}
}

func (c *cache) remove(key string) {
	_ = os.Remove(c.path(key))
	c.size -= c.entries[key].size
	delete(c.entries, key)
}
