package fetch

import (
	"errors"
	"io"
	"net"
	"net/http"
	"path"
	"regexp"
	"strings"
	"sync/atomic"
)

// registryTransport lies below the Puller of one session. It chooses between HTTPS and plain HTTP,
// because the library would race the two, and would try plain HTTP after a bad certificate.
type registryTransport struct {
	guard      *guard
	host       string
	scheme     string // set by the session's first request
	lastAnswer atomic.Pointer[answer]
}

// answer is what the library does not pass on of a response.
type answer struct {
	status int
	header http.Header
}

// RoundTrip implements http.RoundTripper.
func (t *registryTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	first, _ := firstRequest(req)
	elsewhere := !sameServer(first.URL, req.URL)
	if elsewhere && req.Method == http.MethodPost {
		return nil, redirectRefused(req) // The body holds an identity token.
	}
	resp, err := t.send(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode >= http.StatusBadRequest {
		discard(resp) // The library loses the status if the body is long.
		resp.Body = http.NoBody
	}
	switch {
	case elsewhere && refused(resp):
		return nil, redirectRefused(req)
	case resp.StatusCode == http.StatusBadRequest:
		t.guard.plain.Delete(t.host) // how a TLS server answers plain HTTP
	case resp.StatusCode == http.StatusMethodNotAllowed && req.Method == http.MethodPost:
		resp.StatusCode = http.StatusNotFound // Only then does the library ask for the token with GET.
	case path.Base(path.Dir(first.URL.Path)) != "blobs":
		resp.Body = limitDocument(resp.Body, "the manifest")
	}
	t.lastAnswer.Store(&answer{resp.StatusCode, resp.Header})
	return resp, nil
}

func redirectRefused(req *http.Request) error {
	return unauthorized("the registry redirected to %s, which needs credentials; credentials never follow a redirect, "+
		"so name that host in the source, or check the registry's storage", req.URL.Hostname())
}

// send uses HTTPS for the registry, unless plain HTTP is allowed and the host offers nothing better.
// It sets the scheme in req itself, against which net/http resolves a relative redirect.
func (t *registryTransport) send(req *http.Request) (*http.Response, error) {
	if req.Response != nil || req.URL.Host != t.host {
		return t.guard.RoundTrip(req)
	}
	if t.scheme != "" {
		req.URL.Scheme = t.scheme
		return t.guard.RoundTrip(req)
	}
	mayBePlain := t.guard.allowsPlain(t.host)
	if _, known := t.guard.plain.Load(t.host); !known || !mayBePlain {
		t.scheme = "https"
		resp, err := t.send(req)
		if err == nil || !mayBePlain || !lacksTLS(err) {
			return resp, err
		}
	}
	t.scheme = "http"
	resp, err := t.send(req)
	if err != nil {
		t.guard.plain.Delete(t.host)
		return nil, err
	}
	t.guard.plain.Store(t.host, true)
	return resp, nil
}

// lacksTLS says whether nothing listens for HTTPS. A bad certificate is no reason to do without one.
func lacksTLS(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	_, proxied := errors.AsType[tunnelRefused](err)
	return speaksPlainHTTP(err) || proxied || ok && op.Op == "dial"
}

// challenger answers the library's ping with the headers that the registry has already sent. That
// saves a request, and serves a registry that challenges for a repository but not at its root.
type challenger http.Header

var bearerChallenge = regexp.MustCompile(`(?i)(?:^|,)\s*(bearer\s.*)`)

// RoundTrip implements http.RoundTripper.
func (c challenger) RoundTrip(*http.Request) (*http.Response, error) {
	header := http.Header{}
	// The library would take the first challenge, and only a token admits strangers. With none, it sends the password.
	if match := bearerChallenge.FindStringSubmatch(strings.Join(c["Www-Authenticate"], ",")); match != nil {
		header.Set("WWW-Authenticate", match[1])
	}
	return &http.Response{StatusCode: http.StatusUnauthorized, Header: header, Body: http.NoBody}, nil
}

// limitDocument bounds a body that will be held in memory.
func limitDocument(body io.ReadCloser, what string) io.ReadCloser {
	limit := &budget{maxDocument,
		exceeded("%s is larger than the limit of %s; check that the source names an image", what, formatSize(maxDocument))}
	return struct {
		io.Reader
		io.Closer
	}{limit.meter(body), body}
}

// discard closes an answer, keeping its connection for reuse if the body is short.
func discard(resp *http.Response) {
	if resp.ContentLength >= 0 && resp.ContentLength <= 4<<10 {
		_, _ = io.Copy(io.Discard, resp.Body)
	}
	_ = resp.Body.Close()
}
