package rollout

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// format1 has every field of the format. Clusters hold such manifests, so it must never be edited.
var format1 = strings.NewReplacer("\n", "", "\t", "").Replace(`{"format":1,"specHash":"abc","digest":"sha256:1","namespace":"n","objects":[
	{"phase":0,"object":{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"n"}}},
	{"phase":2,"certificate":"tls","object":{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"a","namespace":"n"},"spec":{"replicas":2}}},
	{"phase":3,"certificate":"theirs","backends":["a"],"object":{"apiVersion":"apiregistration.k8s.io/v1","kind":"APIService","metadata":{"name":"v1.a"}}},
	{"phase":4,"object":{"apiVersion":"a.example/v1","kind":"Widget","metadata":{"name":"w"},"spec":{"big":9007199254740993,"half":0.5,"none":null,"text":"\u003cé"}}}],
	"certificates":[{"secret":"tls","dnsNames":["a.n.svc"]},{"secret":"theirs","dnsNames":["b.n.svc"],"optional":true}],
	"provided":[{"kind":"Secret","namespace":"n","name":"theirs"},{"kind":"Namespace","name":"n"}],
	"awaited":["b.example/v1/Gadget"],"namespaceLabels":{"k":"v"},"warnings":["w"],
	"shippedImages":{"[\"apps\",\"Deployment\",\"a\",\"image\"]":"a:1"},"private":["p"]}`)

func TestManifestOfFormat1KeepsOpening(t *testing.T) {
	m, err := DecodeManifest("a", []byte(format1))
	require.NoError(t, err)
	assert.Equal(t, &v1alpha1.Release{Hash: "abc", Digest: "sha256:1", Namespace: "n"}, m.Release)

	// Inventories and applied objects hold these hashes. With others, nothing would be repaired.
	assert.Equal(t, &v1alpha1.Inventory{Format: 1, Awaited: []string{"b.example/v1/Gadget"}, Objects: []entry{
		{APIVersion: "v1", Kind: "Secret", Namespace: "n", Name: "tls", Content: "4ba3d57dd5af22ed", Certificate: "tls"},
		{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "n", Name: "a", Content: "6b5652d47c9897e2", Certificate: "tls"},
		{APIVersion: "apiregistration.k8s.io/v1", Kind: "APIService", Name: "v1.a", Content: "495d27d024e08432"},
		{APIVersion: "a.example/v1", Kind: "Widget", Name: "w", Content: "b0e26f8075c932c4"},
	}}, m.Inventory())

	// A manifest is stored under the digest of these bytes.
	encoded, err := m.Encode()
	require.NoError(t, err)
	assert.Equal(t, format1, string(encoded))
}

func TestManifestOfALaterFormatIsRefused(t *testing.T) {
	for _, later := range []string{`{"format":2,"objects":[]}`, `{"objects":{"of":"another shape"},"format":2}`, `{"format":2,"objects":[{"object":"packed"}]}`} {
		_, err := DecodeManifest("a", []byte(later))
		assert.Equal(t, v1alpha1.ReasonUnknownFormat, fault.Of(err).Reason, later)
	}
}
