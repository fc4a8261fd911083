package resolver

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestChannelThatItCameFrom(t *testing.T) {
	const newDefault = "a 2.0.0; in v2 \n a 1.0.0; in stable alpha \n a 1.2.0-rc; in alpha; replaces 1.0.0 \n"
	const fix = "a 1.1.0; replaces 1.0.0 \n"
	const noEdge = "\nNo upgrade edges lead from a 1.0.0 to 2.0.0 in channel v2."
	run(t, []scenario{
		{name: "not into another that lists it", catalog: newDefault, installed: "1.0.0", cameFrom: "stable", want: "stay at 1.0.0" + noEdge},
		{name: "on along its own", catalog: newDefault + fix, installed: "1.0.0", cameFrom: "stable", want: "1.1.0" + noEdge},
		{name: "along a channel of prereleases", catalog: newDefault + fix, installed: "1.0.0", cameFrom: "alpha", want: "1.2.0-rc in alpha" + noEdge},
		{name: "a range that it meets", catalog: newDefault + "a 1.5.0; in alpha; replaces 1.0.0", installed: "1.0.0", cameFrom: "stable", version: "1.x", want: "stay at 1.0.0"},
		{name: "a version that only another has", catalog: newDefault, installed: "1.0.0", cameFrom: "stable", version: "1.2.0-rc", want: "1.2.0-rc in alpha"},
		{name: "its bundle was pruned", catalog: "a 2.0.0; in v2 \n" + fix, installed: "1.0.0", cameFrom: "stable", want: "1.1.0" + noEdge},
		{
			name: "its channel is gone", catalog: "a 2.0.0; in v2 \n a 1.0.0; in beta \n a 1.5.0; in beta; replaces 1.0.0",
			installed: "1.0.0", cameFrom: "stable", want: "stay at 1.0.0" + noEdge,
		},
		{name: "none recorded: what all that list it have", installed: "1.0.0", want: "1.1.0" + noEdge,
			catalog: newDefault + "a 1.1.0; in stable alpha; replaces 1.0.0"},
		{name: "none recorded, and they part ways", catalog: newDefault + fix, installed: "1.0.0", want: "stay at 1.0.0" + noEdge + `
			It is not known which channel a 1.0.0 came from. Set spec.channel to follow alpha or stable.`},
		{name: "none recorded, and only prereleases follow", installed: "1.0.0",
			catalog: "a 2.0.0; in v2 \n a 1.0.0; in alpha \n a 1.2.0-rc; in alpha; replaces 1.0.0", want: "stay at 1.0.0" + noEdge + `
			It is not known which channel a 1.0.0 came from. Set spec.channel to follow alpha.`},
		{name: "a first install keeps to the default", catalog: "a 1.0.0; kube 1.99.0 \n a 2.0.0-rc; in alpha", kube: "1.34.0", want: `
			KubernetesTooOld: a 1.0.0 needs Kubernetes 1.99.0 or newer, but the cluster runs 1.34.0.
			Upgrade the cluster, or choose an older version of a.`},
	})
}

func TestEachHopNamesItsChannel(t *testing.T) {
	s := scenario{catalog: "a 2.0.0; in v2; replaces 1.1.0 \n a 1.0.0 \n a 1.1.0; in alpha stable; replaces 1.0.0", installed: "1.0.0", cameFrom: "stable"}
	plan, err := Resolve(t.Context(), s.request(t))
	if assert.NoError(t, err) && assert.Len(t, plan.Path, 2) {
		assert.Equal(t, []string{"stable", "v2"}, []string{plan.Path[0].Channel, plan.Path[1].Channel})
	}
}

func TestDependencyPrefersItsDependentsCatalog(t *testing.T) {
	type more = map[string]string
	run(t, []scenario{
		{name: "a package", catalog: "a 1.0.0; needs b \n b 1.0.0", more: more{"aaa 0": "b 2.0.0"}, want: "1.0.0\nneed b 1.0.0"},
		{name: "an API", catalog: "a 1.0.0; uses Pot \n z 1.0.0; provides Pot", more: more{"aaa 0": "b 2.0.0; provides Pot"}, want: "1.0.0\nneed z 1.0.0"},
		{name: "when installed", catalog: "a 1.0.0; needs b \n b 1.0.0", more: more{"aaa 0": "b 2.0.0"}, installed: "1.0.0", want: "stay at 1.0.0\nneed b 1.0.0"},
		{name: "a version that it lacks", catalog: "a 1.0.0; needs b 2.0.0 \n b 1.0.0", more: more{"aaa 0": "b 2.0.0"}, want: "1.0.0\nneed b 2.0.0 aaa"},
		{
			name: "each by its own dependent", catalog: "a 1.0.0; needs b \n c 1.0.0", more: more{"other 0": "b 1.0.0; needs c \n c 2.0.0"},
			want: "1.0.0\nneed c 2.0.0 other\nneed b 1.0.0 other",
		},
	})
}

func TestOrigin(t *testing.T) {
	more := map[string]string{"other 9": "a 1.0.0 \n a 3.0.0; replaces 1.0.0 \n b 1.0.0"}
	run(t, []scenario{
		{name: "binds a first install, and not its needs", catalog: "a 1.0.0; needs b", more: more, origin: "main", want: "1.0.0\nneed b 1.0.0 other"},
		{name: "takes the place of the installed bundle's catalog", catalog: "a 2.0.0; replaces 1.0.0", more: more, installed: "1.0.0 other", origin: "main", want: "2.0.0"},
	})
}
