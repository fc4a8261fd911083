package fetch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"golang.org/x/net/http/httpguts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/internal/fault"
)

// keyring is the logins to try for one repository, and why there are no others.
type keyring struct {
	logins []login
	notes  []string
}

type login struct {
	authn.AuthConfig
	origin string // for messages
}

// keyring gathers logins afresh. As with the kubelet, a Secret that is missing
// or broken matters only if the registry then refuses.
func (f *Fetcher) keyring(ctx context.Context, pullSecret string, repository name.Repository) (*keyring, error) {
	ring := &keyring{}
	for _, secretName := range slices.Compact([]string{pullSecret, f.options.GlobalPullSecret}) {
		if secretName == "" {
			continue
		}
		secret, err := f.secret(ctx, secretName)
		if err != nil && !fault.As(err).Stalled {
			return nil, err
		}
		if err != nil {
			ring.notes = append(ring.notes, err.Error())
			continue
		}
		ring.addSecret(secret, repository)
	}
	if f.options.UserKeychain {
		ring.addUser(ctx, repository)
	}
	return ring, nil
}

func (k *keyring) addSecret(secret *corev1.Secret, repository name.Repository) {
	origin := fmt.Sprintf("Secret %s/%s", secret.Namespace, secret.Name)
	entries, ok := dockerConfig(secret)
	if !ok {
		k.notes = append(k.notes, fmt.Sprintf("%s has no valid %s; make it with kubectl create secret docker-registry",
			origin, corev1.DockerConfigJsonKey))
		return
	}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(entries)), func(key string) bool { return !covers(key, repository) })
	if len(keys) == 0 {
		k.notes = append(k.notes, fmt.Sprintf("%s has no entry for %s; add one", origin, repository.RegistryStr()))
	}
	slices.SortStableFunc(keys, func(a, b string) int { return cmp.Compare(len(entryPrefix(b)), len(entryPrefix(a))) })
	for _, key := range keys {
		k.logins = append(k.logins, login{entries[key], origin})
	}
}

func (k *keyring) addUser(ctx context.Context, repository name.Repository) {
	var config *authn.AuthConfig
	authenticator, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	if err == nil {
		config, err = authn.Authorization(ctx, authenticator)
	}
	switch {
	case err != nil:
		k.notes = append(k.notes, "your Docker configuration or its credential helper is broken; run docker login "+repository.RegistryStr())
	case *config == authn.AuthConfig{}:
		k.notes = append(k.notes, "you are not logged in; run docker login "+repository.RegistryStr())
	default:
		k.logins = append(k.logins, login{*config, "your Docker configuration"})
	}
}

// refusal explains that the registry accepted none of the logins.
func (k *keyring) refusal() *fault.Error {
	var origins []string
	for _, login := range k.logins {
		origins = append(origins, login.origin)
	}
	parts := []string{"unauthorized: the registry asks for credentials, or hides that the repository does not exist"}
	switch {
	case len(origins) > 0:
		parts[0] = fmt.Sprintf("unauthorized: the registry refused the credentials in %s; correct them, or check the repository's name",
			strings.Join(slices.Compact(origins), " and "))
	case len(k.notes) == 0:
		parts = append(parts, "set pullSecret, or check the repository's name")
	}
	return unauthorized("%s", strings.Join(append(parts, k.notes...), "; "))
}

func dockerConfig(secret *corev1.Secret) (map[string]authn.AuthConfig, bool) {
	var config struct {
		Auths map[string]authn.AuthConfig `json:"auths"`
	}
	var err error
	if legacy, ok := secret.Data[corev1.DockerConfigKey]; ok {
		err = json.Unmarshal(trimBOM(legacy), &config.Auths)
	} else {
		err = json.Unmarshal(trimBOM(secret.Data[corev1.DockerConfigJsonKey]), &config)
	}
	return config.Auths, err == nil
}

func trimBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

// entryPrefix strips the scheme and API version that docker login leaves on a key.
func entryPrefix(key string) string {
	if _, rest, ok := strings.Cut(key, "://"); ok {
		key = rest
	}
	key = strings.TrimRight(key, "/")
	if host, folder, _ := strings.Cut(key, "/"); folder == "v1" || folder == "v2" {
		key = host
	}
	return canonical(key)
}

// covers says whether a key of a Docker configuration applies to a repository.
// The key may hold a path, and a * within any label of its host.
func covers(key string, repository name.Repository) bool {
	pattern, folder, _ := strings.Cut(entryPrefix(key), "/")
	if folder != "" && !strings.HasPrefix(repository.RepositoryStr()+"/", folder+"/") {
		return false
	}
	host := canonical(repository.RegistryStr())
	labels := strings.NewReplacer(".", "/", ":", "/:")
	matched, _ := path.Match(labels.Replace(pattern), labels.Replace(host))
	return pattern == host || matched && strings.Contains(pattern, "*")
}

// authSecret returns the Authorization header that an http source's Secret stands for.
func (f *Fetcher) authSecret(ctx context.Context, secretName string) (string, error) {
	secret, err := f.secret(ctx, secretName)
	if err != nil {
		return "", err
	}
	// A value made with echo or from a file ends in a newline that nobody meant.
	value := func(key string) string { return strings.TrimRight(string(trimBOM(secret.Data[key])), "\r\n") }
	switch token, username := value("token"), value("username"); {
	case token != "" && httpguts.ValidHeaderFieldValue(token):
		return "Bearer " + token, nil
	case username != "":
		return basic(username, value("password")), nil
	}
	return "", unauthorized("Secret %s/%s needs the keys username and password, or a token of one line", secret.Namespace, secret.Name)
}

func basic(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}

func (f *Fetcher) secret(ctx context.Context, secretName string) (*corev1.Secret, error) {
	if f.options.Reader == nil {
		return nil, invalid("Secret %s cannot be read without a cluster", secretName)
	}
	key, secret := client.ObjectKey{Namespace: f.options.Namespace, Name: secretName}, &corev1.Secret{}
	switch err := f.options.Reader.Get(ctx, key, secret); {
	case apierrors.IsNotFound(err):
		return nil, unauthorized("Secret %s does not exist; create it in that namespace", key)
	case err != nil:
		return nil, apiFault("Secret "+key.String(), err)
	}
	return secret, nil
}
