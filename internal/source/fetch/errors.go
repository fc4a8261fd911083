package fetch

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"syscall"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// No message here quotes a server or the network stack. What they say holds
// ports, request ids and signed URLs, and may echo a credential.

// userinfo matches the user and password that someone may put before the host of a URL or an image.
var userinfo = regexp.MustCompile(`^(\w+://)[^/]*@|^[^/]*@([^/]*/)`)

// report returns err as a fault that names the source.
func (f *Fetcher) report(source v1alpha1.Source, err error) *fault.Error {
	location := userinfo.ReplaceAllString(source.Location(), "$1$2")
	if source.Image != nil {
		if mirrored := f.options.Mirrors.Rewrite(location); mirrored != location {
			location += " from its mirror " + mirrored
		}
	}
	cause := fault.As(err)
	if cause == nil {
		cause = unavailable("the fetch was interrupted")
	}
	reported := *cause
	reported.Message = "cannot fetch " + location + ": " + cause.Message
	return &reported
}

func invalid(format string, args ...any) *fault.Error {
	return fault.Permanent(v1alpha1.ReasonInvalidSource, format, args...)
}

func unavailable(format string, args ...any) *fault.Error {
	return fault.Transient(v1alpha1.ReasonFetchFailed, format, args...)
}

func unauthorized(format string, args ...any) *fault.Error {
	return fault.Blocked(v1alpha1.ReasonUnauthorized, format, args...)
}

func misconfigured(format string, args ...any) *fault.Error {
	return fault.Blocked(v1alpha1.ReasonFetchFailed, format, args...)
}

// statusFault explains an answer other than 200 that is not about credentials.
func statusFault(code int) *fault.Error {
	answer := http.StatusText(code)
	switch {
	case code == http.StatusNotFound || code == http.StatusGone:
		return fault.Blocked(v1alpha1.ReasonSourceNotFound, "not found (%d); publish it, or correct its name", code)
	case code == http.StatusTooManyRequests:
		return unavailable("the server limits the rate of requests (429 %s); if this lasts, use credentials or a mirror", answer)
	case code == http.StatusRequestTimeout || code >= http.StatusInternalServerError:
		return unavailable("the server answered %d %s; if this lasts, check the server", code, answer)
	}
	return misconfigured("the server answered %d %s; check the address and any proxy on the way", code, answer)
}

func refused(resp *http.Response) bool {
	return resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden
}

// connectionFault explains why an exchange with host failed.
func connectionFault(host string, err error) *fault.Error {
	if known := fault.As(err); known != nil {
		return known
	}
	if answer, ok := errors.AsType[tunnelRefused](err); ok {
		return unavailable("%v when asked for %s; check the proxy, HTTPS_PROXY and NO_PROXY", answer, host)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "proxyconnect" {
		host = "the proxy for " + host
	}
	if rejected, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificateFault(host, rejected)
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return unavailable("cannot look up %s; check the name, DNS and the proxy settings", host)
	}
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case speaksPlainHTTP(err):
		return misconfigured("%s does not speak TLS; give it a certificate, or set insecure to allow plain HTTP. "+
			"A Catalog passes that on to its own host only", host)
	case errors.Is(err, context.Canceled):
		return unavailable("the fetch was interrupted")
	case timeout != nil && timeout.Timeout():
		return silent(host)
	case errors.Is(err, syscall.ECONNREFUSED):
		return unavailable("connection refused by %s; check the address, and that the server is running", host)
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return cutShort(host)
	}
	return unavailable("the connection to %s failed; check the network and the proxy settings", host)
}

func silent(host string) *fault.Error {
	return unavailable("%s did not answer in time; check the server, the network and the proxy settings", host)
}

func cutShort(host string) *fault.Error {
	return unavailable("%s broke off its answer; if this lasts, check the server and any proxy on the way", host)
}

func certificateFault(host string, err error) *fault.Error {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return misconfigured("the TLS certificate of %s is for another name; use that name, or reissue the certificate", host)
	}
	if bad, ok := errors.AsType[x509.CertificateInvalidError](err); ok && bad.Reason == x509.Expired {
		return misconfigured("the TLS certificate of %s has expired or is not valid yet; renew it, or check the clock", host)
	}
	return misconfigured("the TLS certificate of %s is not signed by a trusted authority; name its CA with --ca-file", host)
}

func speaksPlainHTTP(err error) bool {
	_, ok := errors.AsType[tls.RecordHeaderError](err)
	return ok
}

// diskFault explains a failure of the cache, without the temporary file's name.
func diskFault(err error) *fault.Error {
	cause := "input/output error"
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		cause = errno.Error()
	}
	return unavailable("cannot write to the cache: %s; give --cache-dir a writable folder with room for the catalogs that are in use", cause)
}

// apiFault explains why an object could not be read from the cluster.
func apiFault(object string, err error) *fault.Error {
	if apierrors.IsForbidden(err) {
		return fault.Blocked(v1alpha1.ReasonPermissionDenied, "not allowed to read %s; grant get on it", object)
	}
	return fault.Transient(v1alpha1.ReasonAPIError, "cannot read %s; if this lasts, check the API server", object)
}
