package fetch

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/waybill-dev/waybill/internal/fault"
)

// network is what all fetches share: connections, and what hosts have told us.
type network struct {
	transport *http.Transport
	silence   time.Duration
	now       func() time.Time
	plain     sync.Map // the registry hosts that were last reached without TLS

	mu     sync.Mutex
	pauses map[string]pause
}

// pause is a host's request to be left alone.
type pause struct {
	until  time.Time
	status int
}

func newNetwork(caFile string) (*network, error) {
	roots, err := loadRoots(caFile)
	if err != nil {
		return nil, err
	}
	proxy := httpproxy.FromEnvironment().ProxyFunc()
	return &network{
		silence: silenceTimeout,
		now:     time.Now,
		pauses:  map[string]pause{},
		transport: &http.Transport{
			Proxy:                  func(req *http.Request) (*url.URL, error) { return proxy(req.URL) },
			OnProxyConnectResponse: checkTunnel,
			DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
			TLSHandshakeTimeout:    connectTimeout,
			ResponseHeaderTimeout:  silenceTimeout,
			IdleConnTimeout:        30 * time.Second,
			MaxIdleConnsPerHost:    32,
			MaxResponseHeaderBytes: 256 << 10,
			DisableCompression:     true, // digests are of the bytes as they are served
			ForceAttemptHTTP2:      true,
			HTTP2:                  &http.HTTP2Config{SendPingTimeout: silenceTimeout},
		},
	}, nil
}

// tunnelRefused is the status with which a proxy declined to connect to a host.
type tunnelRefused int

func (t tunnelRefused) Error() string { return "the proxy answered " + strconv.Itoa(int(t)) }

func checkTunnel(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
	if resp.StatusCode != http.StatusOK {
		return tunnelRefused(resp.StatusCode)
	}
	return nil
}

// loadRoots returns nil, which stands for the system's roots, if there is no file.
func loadRoots(caFile string) (*x509.CertPool, error) {
	if caFile == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, invalid("cannot read the CA file: %v", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, invalid("the CA file %s holds no PEM certificate; it should have a BEGIN CERTIFICATE block", caFile)
	}
	return roots, nil
}

// Transport returns a transport for talking to host that keeps the rules of a
// fetch: proxies, time limits, and plain HTTP only on loopback or if insecure.
func Transport(host, caFile string, insecure bool) (http.RoundTripper, error) {
	network, err := newNetwork(caFile)
	if err != nil {
		return nil, err
	}
	return network.guard(host, insecure), nil
}

// IsLoopback says whether a host, with or without a port, is this machine.
// Names other than localhost do not count, whatever they resolve to.
func IsLoopback(host string) bool {
	host = (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.Unmap().IsLoopback()
}

// guard is the transport of one source. Every request passes it, redirects and
// token requests included. Its errors, and those of its bodies, are faults.
type guard struct {
	*network
	hostname string // the source's own, with no port
	insecure bool
}

func (n *network) guard(host string, insecure bool) *guard {
	return &guard{network: n, hostname: hostnameOf(host), insecure: insecure}
}

// allowsPlain keeps a server from sending us, or a login, to another host in the
// clear, and a remote one from sending us to a local port.
func (g *guard) allowsPlain(host string) bool {
	if IsLoopback(g.hostname) && IsLoopback(host) {
		return true
	}
	return g.insecure && hostnameOf(host) == g.hostname
}

func hostnameOf(host string) string { return strings.ToLower((&url.URL{Host: host}).Hostname()) }

// RoundTrip implements http.RoundTripper.
func (g *guard) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := g.check(req); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	host := req.URL.Hostname()
	ctx, cancel := context.WithCancel(req.Context())
	resp, err := g.transport.RoundTrip(outgoing(ctx, req))
	if err != nil {
		cancel()
		return nil, &connectionError{connectionFault(host, err), err}
	}
	resp.Body = watch(resp.Body, host, g.silence, cancel)
	if g.notePause(serverOf(req.URL), resp) {
		_ = resp.Body.Close()
		return nil, g.paused(serverOf(req.URL), resp.StatusCode)
	}
	return resp, nil
}

// check says why req must not be sent.
func (g *guard) check(req *http.Request) error {
	target := req.URL
	_, redirects := firstRequest(req)
	switch {
	case redirects > maxRedirects:
		return misconfigured("the server redirected more than %d times; check it for a loop", maxRedirects)
	case target.Scheme != "https" && target.Scheme != "http":
		return misconfigured("the server pointed to an address that is neither HTTPS nor HTTP; check the server")
	case target.Scheme == "http" && !g.allowsPlain(target.Host):
		return misconfigured("plain HTTP to %s is not allowed; use HTTPS, or set insecure, which is for the source's own host only", target.Hostname())
	}
	if pause, left := g.pauseOf(serverOf(target)); left > 0 {
		return retryAfter(pause.status, left)
	}
	return nil
}

// notePause remembers the Retry-After of resp, and says whether it has one.
func (n *network) notePause(host string, resp *http.Response) bool {
	if resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
		return false
	}
	now := n.now()
	wait := parseRetryAfter(resp.Header.Get("Retry-After"), now)
	if wait <= 0 {
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.pauses, func(_ string, p pause) bool { return !p.until.After(now) })
	if until := now.Add(wait); until.After(n.pauses[host].until) {
		n.pauses[host] = pause{until: until, status: resp.StatusCode}
	}
	return true
}

func (n *network) pauseOf(host string) (pause, time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	pause := n.pauses[host]
	return pause, pause.until.Sub(n.now())
}

func (n *network) paused(host string, status int) *fault.Error {
	_, left := n.pauseOf(host)
	return retryAfter(status, max(left, 0))
}

func retryAfter(status int, wait time.Duration) *fault.Error {
	err := statusFault(status)
	err.RetryAfter = wait
	return err
}

func parseRetryAfter(value string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(value); err == nil {
		return min(date.Sub(now), maxRetryAfter)
	}
	return 0
}

// connectionError is a fault that keeps its cause for errors.As, and out of its message.
type connectionError struct {
	fault *fault.Error
	cause error
}

func (e *connectionError) Error() string   { return e.fault.Message }
func (e *connectionError) Unwrap() []error { return []error{e.fault, e.cause} }

// watchedBody fails a read that gets nothing for too long.
type watchedBody struct {
	body    io.ReadCloser
	host    string
	silence time.Duration
	timer   *time.Timer
	cancel  context.CancelFunc
	err     error
}

func watch(body io.ReadCloser, host string, silence time.Duration, cancel context.CancelFunc) *watchedBody {
	timer := time.AfterFunc(silence, cancel)
	timer.Stop()
	return &watchedBody{body: body, host: host, silence: silence, timer: timer, cancel: cancel}
}

func (b *watchedBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	b.timer.Reset(b.silence)
	n, err := b.body.Read(p)
	switch inTime := b.timer.Stop(); {
	case err == nil || errors.Is(err, io.EOF):
		b.err = err
	case inTime:
		b.err = cutShort(b.host)
	default:
		b.err = silent(b.host)
	}
	return n, b.err
}

func (b *watchedBody) Close() error {
	defer b.cancel()
	return b.body.Close()
}

// firstRequest returns the request that led to req, and through how many redirects.
func firstRequest(req *http.Request) (first *http.Request, redirects int) {
	for req.Response != nil {
		req = req.Response.Request
		redirects++
	}
	return req, redirects
}

// outgoing returns a copy of req with the headers that its server may see. Left alone,
// net/http would take credentials to a subdomain or another port, and a signed URL along as the Referer.
func outgoing(ctx context.Context, req *http.Request) *http.Request {
	first, _ := firstRequest(req)
	req = req.Clone(ctx)
	req.Header.Set("User-Agent", "waybill")
	req.Header.Del("Referer")
	if !sameServer(first.URL, req.URL) {
		req.Header.Del("Authorization")
	} else if req.Header.Get("Authorization") == "" {
		req.Header["Authorization"] = first.Header["Authorization"]
	}
	return req
}

// sameServer says whether credentials meant for from may be sent to to.
func sameServer(from, to *url.URL) bool {
	return serverOf(from) == serverOf(to) && (from.Scheme == to.Scheme || to.Scheme == "https")
}

// serverOf returns a URL's host, with its port unless that is the scheme's own.
func serverOf(target *url.URL) string {
	if target.Scheme == "http" {
		return strings.TrimSuffix(strings.ToLower(target.Host), ":80")
	}
	return strings.TrimSuffix(strings.ToLower(target.Host), ":443")
}
