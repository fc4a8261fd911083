package live

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestListReplacesAllButALaterWrite(t *testing.T) {
	key := Key{GroupKind: Secret, Namespace: "a", Name: "b"}
	at := func(resourceVersion string) *Object { return &Object{Key: key, ResourceVersion: resourceVersion} }
	for name, c := range map[string]struct{ listed, want string }{
		"the list is from before our write": {"60", "70"},
		"the list is from after it":         {"80", "80"},
		"the server has gone back in time":  {"20", "20"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, err := New(t.Context(), &rest.Config{}, Events{})
			require.NoError(t, err)
			w := &kindWatch{cluster: cluster, kind: Secret, objects: map[Key]*Object{}, answer: func() {}}
			cluster.watches[Secret] = w
			require.NoError(t, w.Replace([]any{at("50")}, "50"))
			cluster.Wrote(at("70"))

			require.NoError(t, w.Replace([]any{at(c.listed)}, c.listed))
			assert.Equal(t, c.want, w.objects[key].ResourceVersion)
		})
	}
}
