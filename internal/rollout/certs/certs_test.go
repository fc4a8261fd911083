package certs_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/internal/rollout/certs"
)

const day = 24 * time.Hour

var (
	names = []string{"hook.shop.svc", "hook.shop.svc.cluster.local"}
	epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
)

func advance(t *testing.T, data map[string][]byte, trusted bool, now time.Time) certs.State {
	t.Helper()
	before := maps.Clone(data)
	state, err := certs.Advance(data, names, trusted, now)
	require.NoError(t, err)
	require.Equal(t, before, data, "the input must stay as it was")
	require.True(t, state.Due.After(now))
	return state
}

// accept is what a client that trusts ca makes of a server that mounts data.
func accept(ca []byte, data map[string][]byte, now time.Time) error {
	pair, err := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: names[0], CurrentTime: now})
	return err
}

func countCAs(state certs.State) int {
	return bytes.Count(state.Data["ca.crt"], []byte("BEGIN CERTIFICATE"))
}

func TestIssue(t *testing.T) {
	state := advance(t, nil, false, epoch)
	require.ElementsMatch(t, []string{"ca.crt", "olmCAKey", "tls.crt", "tls.key"}, slices.Collect(maps.Keys(state.Data)))
	require.NoError(t, accept(state.Data["ca.crt"], state.Data, epoch.Add(-30*time.Minute)))
	require.Equal(t, epoch.Add(365*day), state.Expiry)

	pair, err := tls.X509KeyPair(state.Data["tls.crt"], state.Data["tls.key"])
	require.NoError(t, err)
	require.Equal(t, x509.ECDSA, pair.Leaf.PublicKeyAlgorithm)
	require.Equal(t, names, pair.Leaf.DNSNames)

	require.Equal(t, state, advance(t, state.Data, true, state.Due.Add(-time.Second)), "nothing changes before it is due")
}

func TestRotationWaitsForTrust(t *testing.T) {
	first := advance(t, nil, false, epoch)
	staged := advance(t, first.Data, true, first.Due)
	require.Equal(t, first.Serving, staged.Serving)
	require.NotEqual(t, first.Trust, staged.Trust)

	later := first.Due.Add(30 * day)
	require.Equal(t, staged.Data, advance(t, staged.Data, false, later).Data)

	settling := advance(t, staged.Data, true, later)
	require.Equal(t, first.Serving, settling.Serving, "trust that is new has not reached every API server")

	promoted := advance(t, settling.Data, true, settling.Due)
	require.NotEqual(t, first.Serving, promoted.Serving)
	require.Equal(t, staged.Trust, promoted.Trust)
	require.Len(t, promoted.Data, 4)
	require.Equal(t, promoted.Data["ca.crt"], promoted.Data["olmCAKey"])
}

// The controller is late, and at times cannot write the CA bundle. API servers
// see a bundle a minute after it is written, and pods keep a certificate for up
// to a month. Whatever any pod may serve, every API server accepts.
func TestNoMomentOfMistrust(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		upTo := func(limit time.Duration) time.Duration { return time.Duration(random.Int64N(int64(limit))) }

		now := epoch
		state := advance(t, nil, false, now)
		written, replaced, writtenAt := state.Data["ca.crt"], state.Data["ca.crt"], now
		mounted := map[string]certs.State{}
		lastCurrent := map[string]time.Time{}
		check := func() {
			mounted[state.Serving], lastCurrent[state.Serving] = state, now
			for serving, pod := range mounted {
				if now.Sub(lastCurrent[serving]) > 30*day {
					continue
				}
				require.NoError(t, accept(written, pod.Data, now), "seed %d at %s", seed, now)
				if now.Sub(writtenAt) < time.Minute {
					require.NoError(t, accept(replaced, pod.Data, now), "seed %d at %s", seed, now)
				}
			}
		}
		for now.Before(epoch.AddDate(5, 0, 0)) {
			wait := state.Due.Sub(now)
			now = now.Add([]time.Duration{upTo(time.Second), upTo(wait), wait, wait + upTo(7*day)}[random.IntN(4)])
			check()
			state = advance(t, state.Data, bytes.Equal(written, state.Data["ca.crt"]), now)
			check()
			if !bytes.Equal(written, state.Data["ca.crt"]) && random.IntN(2) == 0 {
				written, replaced, writtenAt = state.Data["ca.crt"], written, now
				check()
			}
			require.LessOrEqual(t, countCAs(state), 2)
		}
		require.GreaterOrEqual(t, len(mounted), 7, "seed %d", seed)
	}
}

func TestBrokenDataIsMended(t *testing.T) {
	good, other := advance(t, nil, false, epoch), advance(t, nil, false, epoch)
	elsewhere, err := certs.Advance(nil, []string{"other.shop.svc"}, false, epoch)
	require.NoError(t, err)

	for name, change := range map[string]map[string][]byte{
		"no key":                {"tls.key": nil},
		"another's key":         {"tls.key": other.Data["tls.key"]},
		"half a certificate":    {"tls.crt": good.Data["tls.crt"][:200]},
		"no CA":                 {"ca.crt": nil},
		"another's CA":          {"ca.crt": other.Data["ca.crt"]},
		"other names":           elsewhere.Data,
		"issued in the future":  advance(t, nil, false, epoch.Add(30*day)).Data,
		"expired long ago":      advance(t, nil, false, epoch.Add(-900*day)).Data,
		"expiring this instant": advance(t, nil, false, epoch.Add(-365*day)).Data,
	} {
		t.Run(name, func(t *testing.T) {
			data := maps.Clone(good.Data)
			maps.Copy(data, change)
			data["notes"] = []byte("kept")
			state := advance(t, data, false, epoch)
			require.NoError(t, accept(state.Data["ca.crt"], state.Data, epoch.Add(day)))
			require.Equal(t, "kept", string(state.Data["notes"]))
			require.Equal(t, state, advance(t, state.Data, true, epoch))
		})
	}
}

func TestMendingKeepsRunningPodsTrusted(t *testing.T) {
	state := advance(t, nil, false, epoch)
	for range 10 {
		running := maps.Clone(state.Data)
		delete(state.Data, "tls.key")
		state = advance(t, state.Data, true, epoch)
		require.NoError(t, accept(state.Data["ca.crt"], running, epoch))
		require.LessOrEqual(t, countCAs(state), 4)
	}
}

func TestExpiryPromotesWithoutTrust(t *testing.T) {
	first := advance(t, nil, false, epoch)
	staged := advance(t, first.Data, true, first.Due)
	for _, now := range []time.Time{first.Expiry, first.Expiry.Add(200 * day)} {
		state := advance(t, staged.Data, false, now)
		require.NoError(t, accept(staged.Data["ca.crt"], state.Data, now.Add(day)))
	}
}

func TestNamesComeFromTheData(t *testing.T) {
	first := advance(t, nil, false, epoch)
	later := first.Expiry.Add(day)
	state, err := certs.Advance(first.Data, nil, true, later)
	require.NoError(t, err)
	require.NoError(t, accept(state.Data["ca.crt"], state.Data, later))

	_, err = certs.Advance(nil, nil, true, epoch)
	require.ErrorContains(t, err, "DNS names")
}

func TestInject(t *testing.T) {
	object := func(text string) *unstructured.Unstructured {
		obj := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte("{"+text+"}"), obj))
		return obj
	}
	const (
		webhooks   = "apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, "
		apiService = "apiVersion: apiregistration.k8s.io/v1, kind: APIService, "
		crd        = "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, "
	)
	for _, c := range []struct{ kind, given, want string }{
		{webhooks,
			"webhooks: [{clientConfig: {service: {name: a}, caBundle: Cg==}}, {clientConfig: {url: b}}]",
			"webhooks: [{clientConfig: {service: {name: a}, caBundle: Y2E=}}, {clientConfig: {url: b}}]"},
		{apiService,
			"spec: {service: {name: a}, insecureSkipTLSVerify: true}",
			"spec: {service: {name: a}, caBundle: Y2E=}"},
		{crd,
			"spec: {conversion: {webhook: {clientConfig: {service: {name: a}}}}}",
			"spec: {conversion: {webhook: {clientConfig: {service: {name: a}, caBundle: Y2E=}}}}"},
		{crd, "spec: {conversion: {strategy: None}}", "spec: {conversion: {strategy: None}}"},
	} {
		obj := object(c.kind + c.given)
		require.NoError(t, certs.Inject(obj, []byte("ca")))
		require.Equal(t, object(c.kind+c.want), obj)
	}
	require.ErrorContains(t, certs.Inject(object("apiVersion: v1, kind: Service"), nil), "no place for a CA bundle")
}
