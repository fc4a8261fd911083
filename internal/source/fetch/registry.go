package fetch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// session reads from one repository for the length of one fetch.
//
// It stands in for go-containerregistry's remote package, which spends a round
// trip on a ping, sleeps between retries, and falls back to plain HTTP for
// private addresses. A session logs in only when the registry asks.
type session struct {
	guard      *guard
	repository name.Repository
	keyring    func(context.Context) (*keyring, error)
	hasLogins  bool // a Secret or a keychain is configured

	scheme        string // empty until the registry has answered
	authorization string
}

// get returns the registry's 200 answer for a path below the repository.
func (s *session) get(ctx context.Context, method, path string) (*http.Response, error) {
	path = "/v2/" + s.repository.RepositoryStr() + "/" + path
	resp, err := s.send(ctx, method, path)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		return resp, nil
	}
	discard(resp)
	if challenge, ok := s.challengeFor(ctx, resp); ok {
		return s.logIn(ctx, challenge, method, path)
	}
	return nil, s.failure(resp)
}

func (s *session) failure(resp *http.Response) error {
	if resp.StatusCode == http.StatusBadRequest {
		s.guard.plain.Delete(s.repository.RegistryStr()) // how a TLS server answers plain HTTP
	}
	switch {
	case refused(resp) && !s.fromRegistry(resp):
		return unauthorized("the registry redirected to %s, which refused access; credentials never follow a redirect, "+
			"so name that host in the source, or check the registry's storage", resp.Request.URL.Hostname())
	case refused(resp):
		return unauthorized("unauthorized: the registry denied access (%d); check pullSecret and the repository's name", resp.StatusCode)
	}
	return statusFault(resp.StatusCode)
}

func (s *session) fromRegistry(resp *http.Response) bool {
	return sameServer(&url.URL{Scheme: s.scheme, Host: s.repository.RegistryStr()}, resp.Request.URL)
}

// send uses HTTPS, unless plain HTTP is allowed and the host offers nothing better.
func (s *session) send(ctx context.Context, method, path string) (*http.Response, error) {
	if s.scheme != "" {
		return s.sendOver(ctx, s.scheme, method, path)
	}
	host := s.repository.RegistryStr()
	mayBePlain := s.guard.allowsPlain(host)
	if _, known := s.guard.plain.Load(host); !known || !mayBePlain {
		resp, err := s.sendOver(ctx, "https", method, path)
		if err == nil || !mayBePlain || !lacksTLS(err) {
			s.scheme = "https"
			return resp, err
		}
	}
	s.scheme = "http"
	resp, err := s.sendOver(ctx, s.scheme, method, path)
	if err != nil {
		s.guard.plain.Delete(host)
		return nil, err
	}
	s.guard.plain.Store(host, true)
	return resp, nil
}

// lacksTLS says whether nothing listens for HTTPS. A bad certificate is no reason to do without one.
func lacksTLS(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	_, proxied := errors.AsType[tunnelRefused](err)
	return speaksPlainHTTP(err) || proxied || ok && op.Op == "dial"
}

const manifestTypes = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, " +
	"application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json, */*"

func (s *session) sendOver(ctx context.Context, scheme, method, path string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, scheme+"://"+s.repository.RegistryStr()+path, nil)
	if err != nil {
		return nil, errBadReference
	}
	req.Header.Set("Accept", manifestTypes)
	if s.authorization != "" {
		req.Header.Set("Authorization", s.authorization)
	}
	return s.guard.send(req)
}

// challenge is how a registry wants us to log in: with a token from realm, or else with a password.
type challenge struct {
	realm, service string
}

// challengeFor says whether logging in might turn resp into a success, and how to.
func (s *session) challengeFor(ctx context.Context, resp *http.Response) (challenge, bool) {
	hidden := resp.StatusCode == http.StatusForbidden || resp.StatusCode == http.StatusNotFound
	if hidden && s.hasLogins && s.authorization == "" {
		// Some registries hide private repositories from strangers, and challenge only at their root.
		root, err := s.send(ctx, http.MethodGet, "/v2/")
		if err != nil {
			return challenge{}, false
		}
		discard(root)
		resp = root
	}
	if resp.StatusCode != http.StatusUnauthorized {
		return challenge{}, false
	}
	return parseChallenge(resp.Header.Values("WWW-Authenticate")), s.fromRegistry(resp)
}

var (
	bearerScheme       = regexp.MustCompile(`(?i)(?:^|,)\s*bearer\s+(.*)`)
	challengeParameter = regexp.MustCompile(`(\w+)\s*=\s*(?:"([^"]*)"|([^\s,]*))`)
)

func parseChallenge(headers []string) challenge {
	var parsed challenge
	bearer := bearerScheme.FindStringSubmatch(strings.Join(headers, ","))
	if bearer == nil {
		return parsed
	}
	for _, parameter := range challengeParameter.FindAllStringSubmatch(bearer[1], -1) {
		switch value := parameter[2] + parameter[3]; strings.ToLower(parameter[1]) {
		case "realm":
			parsed.realm = cmp.Or(parsed.realm, value)
		case "service":
			parsed.service = cmp.Or(parsed.service, value)
		}
	}
	return parsed
}

// logIn repeats a request with each login in turn, and last as a stranger,
// since a stale password should not keep a public image from being pulled.
func (s *session) logIn(ctx context.Context, challenge challenge, method, path string) (*http.Response, error) {
	ring, err := s.keyring(ctx)
	if err != nil {
		return nil, err
	}
	for i, login := range append(ring.logins, login{}) {
		if s.authorization, err = s.authorize(ctx, challenge, login.AuthConfig); err != nil {
			return nil, err
		}
		if s.authorization == "" {
			continue
		}
		resp, err := s.send(ctx, method, path)
		if err != nil || resp.StatusCode == http.StatusOK {
			return resp, err
		}
		discard(resp)
		hidden := resp.StatusCode == http.StatusNotFound && i > 0 && i == len(ring.logins)
		if !hidden && (!refused(resp) || !s.fromRegistry(resp)) {
			return nil, s.failure(resp)
		}
	}
	return nil, ring.refusal()
}

// authorize returns the Authorization header for a login, or "" if that login is of no use.
func (s *session) authorize(ctx context.Context, challenge challenge, login authn.AuthConfig) (string, error) {
	switch {
	case login.RegistryToken != "":
		return "Bearer " + login.RegistryToken, nil
	case challenge.realm == "" && login.Username == "" && login.Password == "":
		return "", nil
	case challenge.realm == "":
		return basic(login.Username, login.Password), nil
	}
	req, err := s.tokenRequest(ctx, challenge, login)
	if err != nil {
		return "", misconfigured("the registry names a token service that is not a URL; check the registry")
	}
	resp, err := s.guard.send(req)
	if err != nil {
		return "", err
	}
	if resp.StatusCode != http.StatusOK {
		discard(resp)
		if refused(resp) || resp.StatusCode == http.StatusBadRequest {
			return "", nil
		}
		return "", statusFault(resp.StatusCode)
	}
	return readToken(resp)
}

func (s *session) tokenRequest(ctx context.Context, challenge challenge, login authn.AuthConfig) (*http.Request, error) {
	form := url.Values{"scope": {s.repository.Scope("pull")}}
	if challenge.service != "" {
		form.Set("service", challenge.service)
	}
	if login.IdentityToken != "" {
		form.Set("grant_type", "refresh_token")
		form.Set("refresh_token", login.IdentityToken)
		form.Set("client_id", "waybill")
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, challenge.realm, strings.NewReader(form.Encode()))
		if err != nil {
			return nil, err
		}
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		return req, nil
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, challenge.realm, nil)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = strings.TrimPrefix(req.URL.RawQuery+"&"+form.Encode(), "&")
	if login.Username != "" || login.Password != "" {
		req.Header.Set("Authorization", basic(login.Username, login.Password))
	}
	return req, nil
}

func readToken(resp *http.Response) (string, error) {
	data, err := readDocument(resp, "the registry's token")
	if err != nil {
		return "", err
	}
	var answer struct {
		Token       string `json:"token"`
		AccessToken string `json:"access_token"`
	}
	if json.Unmarshal(data, &answer) != nil || answer.Token+answer.AccessToken == "" {
		return "", unavailable("the registry's token service gave no token; if this lasts, check the registry")
	}
	return "Bearer " + cmp.Or(answer.Token, answer.AccessToken), nil
}
