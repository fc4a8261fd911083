package release

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/shorthash"
)

func hashOf(t *testing.T, text string) string {
	t.Helper()
	spec := &v1alpha1.BundleDeploymentSpec{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), spec))
	return SpecHash(spec)
}

// A hash that changed would roll every installation out again when Waybill is upgraded.
func TestHashIsThatOfStoredReleases(t *testing.T) {
	const hashed = `{"source":{"image":{"ref":"r"}},"bundle":{"package":"p","name":"n","version":"1.0.0","catalog":"c"},` +
		`"install":{"namespace":"ns","watchNamespaces":["a"],"serviceAccountName":"sa","workloads":{"env":[{"name":"A","value":"b"}],"replicas":2},` +
		`"patches":[{"target":{"kind":"Deployment"},"patch":"{}"}]}}`
	assert.Equal(t, shorthash.Of([]byte(hashed)), hashOf(t, hashed))
	assert.Equal(t, "e3b0c44298fc1c14", shorthash.Of(nil))
}

func TestCredentialsAndPoliciesAreNoRollout(t *testing.T) {
	assert.Equal(t, hashOf(t, "source: {image: {ref: r}}"), hashOf(t, `
source: {image: {ref: r, pullSecret: s, insecure: true}}
install: {adopt: true, timeout: 1m}
upgrade: {onFailure: Rollback}
paused: true
uninstall: Purge`))
	assert.NotEqual(t, hashOf(t, "source: {http: {url: 'https://h/f?v=1'}}"), hashOf(t, "source: {http: {url: 'https://h/f?v=2'}}"))
}

func TestLabelsAndRolesAreARollout(t *testing.T) {
	hashes := map[string]bool{}
	for _, install := range []string{"{}", "{tenantRoles: true}", "{tenantRoles: false}", "{namespaceLabels: {a: b}}"} {
		hashes[hashOf(t, "install: "+install)] = true
	}
	assert.Len(t, hashes, 4)
}

func TestPredecessor(t *testing.T) {
	of := func(ref, digest string) *v1alpha1.Release {
		source := v1alpha1.BundleSource{Source: v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: ref}}}
		return &v1alpha1.Release{Hash: SpecHash(&v1alpha1.BundleDeploymentSpec{Source: source}), Digest: digest, Spec: v1alpha1.ReleaseSpec{Source: source}}
	}
	a, b, c := of("a", "1"), of("b", "2"), of("c", "3")
	for name, row := range map[string]struct{ next, installed, target, want *v1alpha1.Release }{
		"a first install":               {a, nil, nil, nil},
		"an upgrade":                    {b, a, nil, a},
		"past a failed upgrade":         {c, a, b, a},
		"past a failed first install":   {b, nil, a, a},
		"settings of what is installed": {a, a, b, nil},
		"settings of a failed upgrade":  {b, a, b, nil},
		"other content from one source": {of("a", "4"), a, nil, a},
	} {
		assert.Same(t, row.want, Predecessor(row.next, row.installed, row.target), name)
	}
}
