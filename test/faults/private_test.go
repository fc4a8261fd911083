package faults

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

const (
	user          = "reader"
	wrongPassword = "password-mistyped"
	firstPassword = "password-of-spring"
	laterPassword = "password-of-autumn"
)

// requirePassword makes the registry private. Like some real ones, it quotes what it refuses.
func requirePassword(t *testing.T, wanted string) {
	t.Helper()
	intercept(t, func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		name, password, _ := r.BasicAuth()
		if name == user && password == wanted {
			registry.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="private"`)
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = fmt.Fprintf(w, `{"errors":[{"code":"UNAUTHORIZED","message":%q}]}`, "refused "+password+" in "+r.Header.Get("Authorization"))
	})
}

func encodedLogin(password string) string {
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

func dockerConfig(password string) map[string][]byte {
	return map[string][]byte{corev1.DockerConfigJsonKey: fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, env.Registry.Host, encodedLogin(password))}
}

// A transcript is all that a controller has sent to the API server: every status and Event, and all else.
type transcript struct {
	mu          sync.Mutex
	all, events strings.Builder
}

func (s *transcript) transport(next http.RoundTripper) http.RoundTripper {
	return harness.RoundTripper(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		body := bodyOf(r)
		s.mu.Lock()
		s.all.Write(body)
		if strings.Contains(r.URL.Path, "/events") {
			s.events.Write(body)
		}
		s.mu.Unlock()
		return next.RoundTrip(r)
	})
}

// once returns the transcript once an Event has said what.
func (s *transcript) once(t *testing.T, what string) (text string) {
	t.Helper()
	harness.Eventually(t, func(context.Context) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		text = s.all.String()
		if !strings.Contains(s.events.String(), what) {
			return errors.New("no Event says " + what)
		}
		return nil
	})
	return text
}

func podOf(t *testing.T, pkg string) corev1.PodSpec {
	t.Helper()
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: pkg + "-system", Name: pkg}}
	require.True(t, env.Exists(t, d))
	return d.Spec.Template.Spec
}

func TestPrivateCatalogBundlesAndPods(t *testing.T) {
	published := env.Publish(t, "private",
		fixture.Bundle{Package: "private", Version: "1.0.0"},
		fixture.Bundle{Package: "private", Version: "2.0.0", Replaces: "1.0.0"})
	requirePassword(t, firstPassword)
	var sent transcript
	controller := useBinary(t, sent.transport)()

	c, op := unpolledCatalog("private", published.Catalog), harness.NewOperator("private", "1.0.0")
	c.Spec.Source.Image.PullSecret = "login"
	op.Spec.Install.Workloads = &v1alpha1.Workloads{ImagePullSecrets: []corev1.LocalObjectReference{{Name: "for-pods"}}}
	env.Create(t, c, op)
	assert.Contains(t, env.AwaitReason(t, c, v1alpha1.ConditionStalled, v1alpha1.ReasonUnauthorized), "waybill-system/login does not exist")

	const refusal = "refused the credentials in Secret waybill-system/login"
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: harness.Namespace, Name: "login"},
		Type:       corev1.SecretTypeDockerConfigJson, Data: dockerConfig(wrongPassword),
	}
	env.Create(t, secret)
	env.Await(t, c, func() bool {
		return strings.Contains(harness.Condition(c.Status.Conditions, v1alpha1.ConditionStalled).Message, refusal)
	})

	env.Edit(t, secret, func() { secret.Data = dockerConfig(firstPassword) })
	env.AwaitReady(t, op, "1.0.0")
	assert.Equal(t, op.Spec.Install.Workloads.ImagePullSecrets, podOf(t, "private").ImagePullSecrets)

	// The catalog is not polled again, so it is the bundle's pull that meets the new password.
	requirePassword(t, laterPassword)
	env.Edit(t, op, func() { op.Spec.Version = "2.0.0" })
	assert.Contains(t, env.AwaitReason(t, op, v1alpha1.ConditionStalled, v1alpha1.ReasonUnauthorized), refusal)
	assert.Equal(t, "1.0.0", op.Status.InstalledVersion)
	env.Edit(t, secret, func() { secret.Data = dockerConfig(laterPassword) })
	env.AwaitReady(t, op, "2.0.0")

	written := sent.once(t, refusal)
	logged, err := controller.Output()
	require.NoError(t, err)
	require.Contains(t, string(logged), refusal)
	for _, password := range []string{wrongPassword, firstPassword, laterPassword} {
		for _, credential := range []string{password, encodedLogin(password), base64.StdEncoding.EncodeToString(dockerConfig(password)[corev1.DockerConfigJsonKey])} {
			assert.NotContains(t, written, credential)
			assert.NotContains(t, string(logged), credential)
		}
	}
}

func TestMirrorServesPullsAndRenderedImages(t *testing.T) {
	published := env.Publish(t, "origin", fixture.Bundle{Package: "mirrored", Version: "1.0.0", Edit: func(csv *operatorsv1alpha1.ClusterServiceVersion) {
		pod := &csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Spec.Template.Spec
		pod.Containers[0].Env = []corev1.EnvVar{{Name: "RELATED_IMAGE_AGENT", Value: "registry.example/agent:1"}}
		pod.InitContainers = []corev1.Container{{Name: "near", Image: "registry.example/setup:1"}, {Name: "far", Image: "other.example/setup:1"}}
	}})
	var strayed atomic.Bool
	intercept(t, func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/v2/origin/") {
			strayed.Store(true)
		}
		r.URL.Path = strings.Replace(r.URL.Path, "/v2/copy/", "/v2/origin/", 1)
		registry.ServeHTTP(w, r)
	})
	useBinary(t, nil, "--mirror="+env.Registry.Host+"/origin="+env.Registry.Host+"/copy", "--mirror=registry.example=mirror.example/all")()

	op := harness.NewOperator("mirrored", "")
	env.Create(t, unpolledCatalog("mirrored", published.Catalog), op)
	env.AwaitReady(t, op, "1.0.0")
	assert.False(t, strayed.Load(), "the origin was asked")
	assert.Equal(t, published.Bundles[0].Image, op.Status.InstalledBundleSource, "status spells it as the catalog does")

	pod := podOf(t, "mirrored")
	assert.Equal(t, "mirror.example/all/mirrored:1.0.0", pod.Containers[0].Image)
	assert.Contains(t, pod.Containers[0].Env, corev1.EnvVar{Name: "RELATED_IMAGE_AGENT", Value: "mirror.example/all/agent:1"})
	assert.Equal(t, "mirror.example/all/setup:1", pod.InitContainers[0].Image)
	assert.Equal(t, "other.example/setup:1", pod.InitContainers[1].Image)
}
