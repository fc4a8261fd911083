// Package fetch gets the files of bundles and catalogs from registries, web
// servers and ConfigMaps, and keeps them in a bounded cache on disk.
//
// It trusts neither the server nor the content, and tries nothing twice: every
// error is a *fault.Error that tells the caller whether and when to try again.
package fetch

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// DefaultCacheLimit is the size of the cache, in bytes, where Options names none.
const DefaultCacheLimit = 1 << 30

// Options configures a Fetcher. The zero value fetches public content and caches nothing.
type Options struct {
	// CacheDir holds unpacked content. If it is empty, content lives in a
	// temporary file until it is closed.
	CacheDir string
	// CacheLimit is the size in bytes past which closed content is evicted.
	CacheLimit int64
	// Reader reads Secrets and ConfigMaps. It should be uncached, and is nil with no cluster.
	Reader client.Reader
	// Namespace holds those Secrets and ConfigMaps.
	Namespace string
	// GlobalPullSecret is tried for every image, after the source's own secret.
	GlobalPullSecret string
	// CAFile holds PEM certificates that are trusted beside the system's.
	CAFile string
	// Mirrors redirects image pulls.
	Mirrors Mirrors
	// UserKeychain also tries the user's Docker or Podman logins.
	UserKeychain bool
}

// Fetcher fetches sources. It is safe for concurrent use, and no fetch waits for another.
type Fetcher struct {
	options Options
	network *network
	cache   *cache
	etags   etags
}

// Content is the files of one source. It stays on disk until it is closed.
type Content struct {
	// Digest names the content: an image's manifest or index, the body behind
	// a URL, or the files of ConfigMaps.
	Digest string
	// FS holds regular files, which implement io.Seeker and io.ReaderAt, and no links.
	// In a catalog, a link that could not be followed is an irregular file that fails to open.
	FS fs.FS

	release func() error
}

// Close lets go of the files. It may be called more than once, and on nil.
func (c *Content) Close() error {
	if c == nil || c.release == nil {
		return nil
	}
	return c.release()
}

// Intact reads all of the content from disk again, and says whether it is as it was written.
func (c *Content) Intact() bool {
	_, _, err := verifyEntry(c.FS.(*tree).data)
	return err == nil
}

func newContent(digest string, files fs.FS, release func() error) *Content {
	return &Content{Digest: digest, FS: files, release: sync.OnceValue(release)}
}

// New returns a Fetcher that takes up what an earlier one left in the cache.
func New(options Options) (*Fetcher, error) {
	network, err := newNetwork(options.CAFile)
	if err != nil {
		return nil, err
	}
	cache, err := openCache(options.CacheDir, cmp.Or(options.CacheLimit, DefaultCacheLimit))
	if err != nil {
		return nil, err
	}
	return &Fetcher{options: options, network: network, cache: cache}, nil
}

// Bundle returns a bundle's files. With a digest, it returns exactly that
// content, from the cache if it can, or fails. With none, it always asks the
// source, so that the cache never stands in for credentials.
func (f *Fetcher) Bundle(ctx context.Context, source v1alpha1.Source, digest string) (*Content, error) {
	return f.fetch(ctx, source, request{kind: bundleKind, want: digest, scope: newScope(1, ".", nil)})
}

// Catalog returns the files of a catalog's configs folder, or nil and no error
// if the source's digest equals have.
func (f *Fetcher) Catalog(ctx context.Context, source v1alpha1.Source, have string) (*Content, error) {
	return f.fetch(ctx, source, request{kind: catalogKind, have: have})
}

// CachedCatalog returns a catalog that was fetched earlier, if the cache holds it intact.
func (f *Fetcher) CachedCatalog(digest string) (*Content, bool) {
	for _, origin := range []origin{fromImage, fromConfigMaps, fromHTTP} {
		if content, ok := f.cache.open(request{kind: catalogKind, origin: origin}, digest); ok {
			return content, true
		}
	}
	return nil, false
}

// request says what is asked of a source.
type request struct {
	kind   *kind
	origin origin
	want   string // the only acceptable digest, if set
	have   string // a digest that needs no content, if set
	scope  *scope
}

func (f *Fetcher) fetch(ctx context.Context, source v1alpha1.Source, req request) (content *Content, err error) {
	switch {
	case source.Image != nil:
		req.origin = fromImage
	case source.HTTP != nil:
		req.origin = fromHTTP
	case len(source.ConfigMaps) > 0:
		req.origin = fromConfigMaps
	default:
		return nil, invalid("the source is empty; set one of image, http and configMaps")
	}
	if content, ok := f.cache.open(req, req.want); ok {
		return content, nil
	}

	ctx, cancel := context.WithTimeoutCause(ctx, req.kind.timeout, unavailable(
		"the download took longer than %s; check the network, or use a closer mirror", req.kind.timeout))
	defer cancel()
	content, err = f.read(ctx, source, req)
	for errors.Is(err, errReadAgain) {
		req.scope = req.scope.widened()
		content, err = f.read(ctx, source, req)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, f.report(source, err)
	}
	return content, nil
}

// read reads a source once. It relies on no earlier read, so the source may change in between.
func (f *Fetcher) read(ctx context.Context, source v1alpha1.Source, req request) (*Content, error) {
	switch req.origin {
	case fromImage:
		return f.fetchImage(ctx, *source.Image, req)
	case fromHTTP:
		return f.fetchURL(ctx, *source.HTTP, req)
	}
	return f.fetchConfigMaps(ctx, source.ConfigMaps, req)
}

// finish turns what was unpacked into the answer to req.
func (f *Fetcher) finish(draft *draft, digest string, req request) (*Content, error) {
	switch {
	case digest == req.have:
		return nil, nil
	case req.want != "" && digest != req.want:
		return nil, fault.Blocked(v1alpha1.ReasonSourceNotFound,
			"it no longer holds the content with digest %s; restore that content, or change the source", req.want)
	case draft.scope.tooNarrow():
		return nil, errReadAgain
	case len(draft.root.Children) == 0:
		return nil, invalid("it holds no files; check that it names a %s", req.kind.name)
	}
	return f.cache.commit(draft, req, digest)
}
