package resolver

import "testing"

func TestEdgesOutrankVersions(t *testing.T) {
	const rebuilt = "a 1.0.0 \n a 1.0.1; replaces 1.0.0; skipRange <1.0.1 \n a 1.0.1-1; replaces 1.0.1 \n"
	run(t, []scenario{
		{name: "a first install", catalog: rebuilt, want: "1.0.1-1"},
		{name: "an upgrade", catalog: rebuilt, installed: "1.0.0", want: "1.0.1 > 1.0.1-1"},
		{name: "at the head", catalog: rebuilt, installed: "1.0.1-1", want: "stay at 1.0.1-1"},
		{name: "at the head, with edges ignored", catalog: rebuilt, installed: "1.0.1-1", ignore: true, want: "stay at 1.0.1-1"},
		{name: "a pin", catalog: rebuilt, version: "1.0.1", want: "1.0.1"},
		{name: "a range that leaves prereleases out", catalog: rebuilt, version: "1.x", want: "1.0.1"},
		{name: "a skipRange does not lead back", catalog: rebuilt, installed: "1.0.1-1", version: "1.0.1", want: `
			NoUpgradePath: a 1.0.1-1 is installed, and going to 1.0.1 would be a downgrade.
			Choose another version or channel, or set spec.upgrade.edges to Ignore to go there anyway.`},
		{name: "a skipRange leads on", catalog: rebuilt + "a 1.0.1-2; replaces 1.0.1-1; skipRange <=1.0.1", installed: "1.0.1", want: "1.0.1-2"},
		{name: "from a pruned bundle", catalog: "a 1.0.1-1; replaces 1.0.1", installed: "1.0.1", want: "1.0.1-1"},
		{name: "an edge from another channel", catalog: "a 1.0.1-1; replaces 1.0.1 \n a 1.0.1; in old", installed: "1.0.1", cameFrom: "old", want: "1.0.1-1"},
		{name: "each channel has its own head", catalog: "a 1.0.1; in stable fast \n a 1.0.1-1; in fast; replaces 1.0.1", want: "1.0.1"},
		{name: "among other channels", catalog: "a 0.1.0 \n a 1.0.1; in x \n a 1.0.1-1; in y; replaces 1.0.1", version: ">=1.0.0-0", want: "1.0.1-1 in y"},
		{name: "a lower release", catalog: "a 2021.1.0 \n a 1.0.0; replaces 2021.1.0 \n a 1.1.0; replaces 1.0.0", want: "1.1.0"},
		{name: "a dependency", pkg: "b", catalog: rebuilt + "b 1.0.0; needs a >=1.0.0", want: "1.0.0\nneed a 1.0.1-1"},
		{name: "the head cannot be had", catalog: rebuilt + "a 1.0.1-2; replaces 1.0.1-1; kube 1.99.0", kube: "1.34.0", want: `
			1.0.1-1
			a 1.0.1-2 needs Kubernetes 1.99.0 or newer, but the cluster runs 1.34.0.`},
		{name: "the head cannot be read", catalog: "a 1.0.1 \n a 1.0.1-1; replaces 1.0.1; bad", want: `
			1.0.1
			Catalog main lists a 1.0.1-1, but its entry cannot be read: catalog.json:4: package a: bundle a.v1.0.1-1 is left out: it has neither an image nor olm.bundle.object properties`},
		{name: "over an entry that cannot be read", catalog: "a 1.0.1 \n a 1.0.1-1; replaces 1.0.1; bad \n a 1.0.1-2; replaces 1.0.1-1", want: "1.0.1-2"},
	})
}

func TestSkippedComesLast(t *testing.T) {
	const text = "a 1.0.0 \n a 1.1.0; replaces 1.0.0 \n a 2.0.0; replaces 1.0.0; skips 1.1.0 \n"
	const note = "\na 1.1.0 is newer, but a later version skips it."
	run(t, []scenario{
		{name: "a first install", catalog: text, version: "1.x", want: "1.0.0" + note},
		{name: "an upgrade", catalog: text, version: "1.x", installed: "1.0.0", want: "stay at 1.0.0" + note},
		{name: "a dependency", pkg: "b", catalog: text + "b 1.0.0; needs a <2.0.0", want: "1.0.0\nneed a 1.0.0"},
		{name: "the only match", catalog: text, version: "1.1", installed: "1.0.0", want: "1.1.0"},
		{name: "a higher version than the head", catalog: "a 2.0.0 \n a 1.5.0; skips 2.0.0", installed: "2.0.0", want: "1.5.0"},
		{name: "after a deprecated one", catalog: "a 1.0.0; deprecated \n a 1.1.0 \n a 2.0.0; skips 1.1.0", version: "1.x", want: "1.0.0" + note + "\na 1.0.0 is deprecated: Move on."},
		{name: "no downgrade from it", catalog: text, version: "1.x", installed: "1.1.0", ignore: true, want: "stay at 1.1.0"},
	})
}
