package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// session pulls from one repository for the length of one fetch. It begins
// anonymously, and reads Secrets only when the registry turns it away.
//
// Its Puller always gets a transport.Wrapper, to which remote adds no retries.
type session struct {
	repository name.Repository
	transport  *registryTransport
	puller     *remote.Puller
	keyring    func(context.Context) (*keyring, error)
	hasLogins  bool // a Secret or a keychain is configured
}

func (f *Fetcher) newSession(repository name.Repository, source v1alpha1.ImageSource) (*session, error) {
	host := repository.RegistryStr()
	s := &session{
		repository: repository,
		transport:  &registryTransport{guard: f.network.guard(host, source.Insecure), host: host},
		keyring:    func(ctx context.Context) (*keyring, error) { return f.keyring(ctx, source.PullSecret, repository) },
		hasLogins:  source.PullSecret != "" || f.options.GlobalPullSecret != "" || f.options.UserKeychain,
	}
	return s, s.use(authn.AuthConfig{})
}

// use has s.puller send a password or a token as it is, to the registry alone.
func (s *session) use(login authn.AuthConfig) error {
	authorized, err := transport.FromToken(s.repository.Registry, authn.FromConfig(login), s.transport, &transport.Challenge{}, nil)
	if err != nil {
		return err
	}
	s.puller, err = remote.NewPuller(remote.WithTransport(authorized))
	return err
}

// do runs call, which uses s.puller. If the registry asks for credentials, it runs call again with each login.
func (s *session) do(ctx context.Context, call func() error) error {
	err := call()
	status := statusOf(err)
	if s.hasLogins && (status == http.StatusForbidden || status == http.StatusNotFound) {
		// Some registries hide private repositories from strangers, and challenge only at their root.
		if _, pingErr := transport.Ping(ctx, s.repository.Registry, s.transport); pingErr == nil {
			status = s.transport.lastAnswer.Load().status
		}
	}
	if status != http.StatusUnauthorized {
		return registryFault(err)
	}
	return s.tryLogins(ctx, challenger(s.transport.lastAnswer.Load().header), call)
}

// tryLogins ends with an anonymous token, since a stale password should not keep a public image from being pulled.
func (s *session) tryLogins(ctx context.Context, registry challenger, call func() error) error {
	ring, err := s.keyring(ctx)
	if err != nil {
		return err
	}
	challenge, err := transport.Ping(ctx, s.repository.Registry, registry)
	if err != nil {
		return registryFault(err)
	}
	logins := ring.logins
	if strings.EqualFold(challenge.Scheme, "bearer") {
		logins = append(logins, login{})
	}
	challenge.Insecure = true // The guard decides where plain HTTP is allowed.

	failure := ring.refusal()
	for i, login := range logins {
		err := s.logIn(ctx, challenge, login.AuthConfig)
		if statusOf(err) == http.StatusBadRequest {
			continue // how OAuth refuses a token
		}
		if err == nil {
			err = call()
		}
		switch statusOf(err) {
		case http.StatusUnauthorized, http.StatusForbidden:
		case http.StatusNotFound:
			// The next login may see the repository. What a stranger is told counts only if there is no login.
			if i < len(ring.logins) || len(ring.logins) == 0 {
				failure = statusFault(http.StatusNotFound)
			}
		default:
			return registryFault(err)
		}
	}
	return failure
}

// logIn exchanges a login for a token, if the registry wants one.
func (s *session) logIn(ctx context.Context, challenge *transport.Challenge, login authn.AuthConfig) error {
	if !strings.EqualFold(challenge.Scheme, "bearer") || login.RegistryToken != "" {
		return s.use(login)
	}
	// The library trusts a private address only with the registry's own port, and a token service often has another.
	trusted := s.repository.Registry
	if realm, err := url.Parse(challenge.Parameters["realm"]); err == nil && hostnameOf(realm.Host) == s.transport.guard.hostname {
		trusted, _ = name.NewRegistry(realm.Host) // It has been parsed as a host.
	}
	scopes := slices.Compact(append(strings.Fields(challenge.Parameters["scope"]), s.repository.Scope(transport.PullScope)))
	token, err := transport.Exchange(ctx, trusted, authn.FromConfig(login), s.transport, scopes, challenge)
	switch {
	case err == nil:
		return s.use(authn.AuthConfig{RegistryToken: cmp.Or(token.Token, token.AccessToken)})
	case statusOf(err) != 0 || fault.As(err) != nil:
		return err
	case strings.Contains(err.Error(), "www-authenticate"): // The library has no type for this error.
		return misconfigured("the registry's token service is not at an HTTPS URL, or is at another private IP address; " +
			"give the service a host name and TLS")
	}
	return unavailable("the registry's token service gave no token; if this lasts, check the registry")
}

// blob returns a reader that fails at its end if the content does not match digest.
func (s *session) blob(ctx context.Context, digest string) (io.ReadCloser, error) {
	var body io.ReadCloser
	err := s.do(ctx, func() error {
		layer, err := s.puller.Layer(ctx, s.repository.Digest(digest))
		if err != nil {
			return err
		}
		body, err = layer.Compressed()
		return err
	})
	return blobReader{body}, err
}

// blobReader turns the library's errors into faults.
type blobReader struct{ io.ReadCloser }

func (r blobReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		return n, err
	}
	return n, registryFault(err)
}

// statusOf returns the HTTP status that caused err, or 0.
func statusOf(err error) int {
	if failure, ok := errors.AsType[*transport.Error](err); ok {
		return failure.StatusCode
	}
	return 0
}

// registryFault explains an error of the Puller without quoting it. The failures of
// the network are faults already, which leaves statuses, redirects and digests.
func registryFault(err error) error {
	status := statusOf(err)
	_, inRequest := errors.AsType[*url.Error](err)
	switch {
	case err == nil || fault.As(err) != nil:
		return err
	case status == http.StatusForbidden:
		return unauthorized("unauthorized: the registry denied access (%d); check pullSecret and the repository's name", status)
	case status != 0:
		return statusFault(status)
	case inRequest:
		return misconfigured("the registry pointed to a private IP address, to plain HTTP or to no valid address; " +
			"give its storage and its token service host names and TLS")
	}
	return errWrongDigest
}
