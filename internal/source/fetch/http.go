package fetch

import (
	"context"
	"crypto/sha256"
	"io"
	"net/http"
	"sync"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

func (f *Fetcher) fetchURL(ctx context.Context, source v1alpha1.HTTPSource, req request) (*Content, error) {
	etag := f.etags.lookUp(source.URL, req.have)
	resp, err := f.download(ctx, source, etag)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	tooLarge := req.kind.tooLarge("the download", req.kind.download)
	switch {
	case resp.StatusCode == http.StatusNotModified && etag != "":
		return nil, nil
	case refused(resp):
		return nil, f.downloadRefusal(source, resp)
	case resp.StatusCode != http.StatusOK:
		return nil, statusFault(resp.StatusCode)
	case resp.ContentLength > req.kind.download:
		return nil, tooLarge
	}

	draft, err := f.cache.draft(req.kind)
	if err != nil {
		return nil, err
	}
	defer draft.discard()
	draft.scope = req.scope
	sum := sha256.New()
	body := io.TeeReader((&budget{req.kind.download, tooLarge}).meter(resp.Body), sum)
	if err := draft.addDownload(body); err != nil {
		return nil, err
	}
	digest := formatDigest(sum)
	if req.kind == catalogKind {
		f.etags.remember(source.URL, digest, resp.Header.Get("ETag"))
	}
	return f.finish(draft, digest, req)
}

func (f *Fetcher) download(ctx context.Context, source v1alpha1.HTTPSource, etag string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, source.URL, nil)
	if err != nil || req.URL.Host == "" || req.URL.User != nil || req.URL.Scheme != "https" && req.URL.Scheme != "http" {
		return nil, invalid("it is not a valid URL; write https://HOST/PATH, and put credentials in authSecret")
	}
	if source.AuthSecret != "" {
		authorization, err := f.authSecret(ctx, source.AuthSecret)
		if err != nil {
			return nil, err
		}
		req.Header.Set("Authorization", authorization)
	}
	if etag != "" {
		req.Header.Set("If-None-Match", etag)
	}
	client := http.Client{
		Transport:     f.network.guard(req.URL.Host, source.Insecure),
		CheckRedirect: func(*http.Request, []*http.Request) error { return nil }, // The guard counts them.
	}
	resp, err := client.Do(req)
	if err != nil && fault.As(err) == nil {
		return nil, misconfigured("the server redirected to something that is not a URL; check the server")
	}
	return resp, err
}

func (f *Fetcher) downloadRefusal(source v1alpha1.HTTPSource, resp *http.Response) error {
	switch {
	case source.AuthSecret == "":
		return unauthorized("unauthorized: the server asks for credentials (%d); set authSecret", resp.StatusCode)
	case resp.Request.Header.Get("Authorization") == "":
		return unauthorized("unauthorized: the server redirected to %s, which asks for credentials; "+
			"they never follow a redirect, so use the final URL", resp.Request.URL.Hostname())
	}
	return unauthorized("unauthorized: the server refused the credentials in Secret %s/%s (%d); correct them",
		f.options.Namespace, source.AuthSecret, resp.StatusCode)
}

// etags remembers what each catalog URL last served, so that a poll need not download it again.
type etags struct {
	mu    sync.Mutex
	byURL map[string]tagged
}

type tagged struct{ digest, etag string }

// lookUp returns the ETag under which url served digest, or "".
func (e *etags) lookUp(url, digest string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	if last := e.byURL[url]; last.digest == digest {
		return last.etag
	}
	return ""
}

func (e *etags) remember(url, digest, etag string) {
	const capacity = 1024 // Nothing tells us when a URL falls out of use.
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byURL == nil || len(e.byURL) >= capacity {
		e.byURL = map[string]tagged{}
	}
	e.byURL[url] = tagged{digest, etag}
}
