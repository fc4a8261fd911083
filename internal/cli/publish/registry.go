package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/source/fetch"
)

const pushTimeout = 10 * time.Minute

// registry reads and pushes images on one host.
type registry struct {
	transport http.RoundTripper
	pusher    *remote.Pusher
	naming    []name.Option
}

// connect prepares for pushing to the host of ref. It sends nothing.
func connect(ref, caFile string, insecure bool) (*registry, error) {
	host, _, _ := strings.Cut(ref, "/")
	// The library would take a missing host for Docker Hub, and a bare localhost for a user there.
	parsed, err := name.ParseReference(ref)
	if err != nil || !strings.ContainsAny(host, ".:") || strings.Contains(ref, "//") {
		return nil, errors.New("the registry must be HOST/PREFIX, such as registry.example/team or localhost:5000, " +
			"in lower case and with no scheme, password or tag")
	}
	guarded, err := fetch.Transport(parsed.Context().RegistryStr(), caFile, insecure)
	if err != nil {
		return nil, err
	}
	r := &registry{transport: guarded}
	if insecure || fetch.IsLoopback(host) {
		r.naming = []name.Option{name.Insecure}
	}
	r.pusher, err = remote.NewPusher(
		remote.WithTransport(guarded), remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithUserAgent("waybill"))
	return r, err
}

// push returns the image's reference by digest.
func (r *registry) push(ctx context.Context, image v1.Image, ref string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	parsed, err := name.ParseReference(ref, r.naming...)
	if err != nil {
		return "", err
	}
	digest, err := image.Digest()
	if err != nil {
		return "", err
	}
	if err := r.pusher.Push(ctx, parsed, image); err != nil {
		return "", fmt.Errorf("cannot push %s: %w", ref, explain(err, parsed.Context().RegistryStr()))
	}
	repository := strings.TrimSuffix(strings.TrimSuffix(ref, ":"+parsed.Identifier()), "@"+parsed.Identifier())
	return repository + "@" + digest.String(), nil
}

func (r *registry) pushCatalog(ctx context.Context, fsys fs.FS, ref string) (string, error) {
	image, err := catalogImage(fsys, nil)
	if err != nil {
		return "", err
	}
	return r.push(ctx, image, ref)
}

// readOptions ask for the right to push too. Asked only for the right to pull,
// many registries answer for a repository that does not exist as for a private one.
func (r *registry) readOptions(ctx context.Context, repository name.Repository) ([]remote.Option, error) {
	login, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	if err != nil {
		return nil, err
	}
	base := transport.NewUserAgent(transport.NewRetry(r.transport), "waybill")
	authorized, err := transport.NewWithContext(ctx, repository.Registry, login, base, []string{repository.Scope(transport.PushScope)})
	return []remote.Option{remote.WithContext(ctx), remote.WithTransport(authorized)}, err
}

// get returns nil and no error if the registry says that it has no such image.
func (r *registry) get(ctx context.Context, ref string) (*remote.Descriptor, error) {
	parsed, err := name.ParseReference(ref, r.naming...)
	if err != nil {
		return nil, err
	}
	options, err := r.readOptions(ctx, parsed.Context())
	var found *remote.Descriptor
	if err == nil {
		found, err = remote.Get(parsed, options...)
	}
	if answer, ok := errors.AsType[*transport.Error](err); ok && answer.StatusCode == http.StatusNotFound {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", ref, explain(err, parsed.Context().RegistryStr()))
	}
	return found, nil
}

// digest returns "" only if the registry says that there is no such tag.
func (r *registry) digest(ctx context.Context, ref string) (string, error) {
	found, err := r.get(ctx, ref)
	if found == nil {
		return "", err
	}
	return found.Digest.String(), nil
}

func (r *registry) config(ctx context.Context, ref string) (*v1.Config, error) {
	found, err := r.get(ctx, ref)
	if found == nil {
		return nil, cmp.Or(err, fmt.Errorf("%s is gone", ref))
	}
	image, err := found.Image()
	if err != nil {
		return nil, err
	}
	file, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	return &file.Config, nil
}

func explain(err error, host string) error {
	answer, ok := errors.AsType[*transport.Error](err)
	switch {
	case ok && (answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden):
		return fmt.Errorf("unauthorized (%d); run docker login %s with an account that may push there", answer.StatusCode, host)
	case !ok && fault.As(err) != nil:
		return fault.As(err)
	}
	return err
}
