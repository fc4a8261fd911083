package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/release"
)

// fixture holds the inputs of Decide for an Operator of the package a, and carries
// what one decision leaves over to the next.
type fixture struct {
	t     *testing.T
	world World
	op    *v1alpha1.Operator
	bd    *v1alpha1.BundleDeployment
	// tags maps a reference to the name of its content, or to "slow" or "down".
	// Any other holds content of its own name.
	tags map[string]string
	// names maps digests back to the names of content.
	names map[string]string
	// record is what the cluster's objects say, and retired is what one of them says that a later version no longer shipped.
	record, retired *release.Record
}

func newFixture(t *testing.T) *fixture {
	s := &fixture{t: t, tags: map[string]string{}, names: map[string]string{}}
	s.op = &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "a", Generation: 1}, Spec: v1alpha1.OperatorSpec{PackageName: "a"}}
	s.world = World{
		Index: NewIndex(nil, nil), Now: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC),
		Recorded: func(*v1alpha1.Operator) ([]*release.Record, error) {
			return slices.DeleteFunc([]*release.Record{s.retired, s.record}, func(r *release.Record) bool { return r == nil }), nil
		},
		Serves: func(catalog.API) bool { return false },
		Digest: func(source v1alpha1.BundleSource) (string, error) {
			switch content := cmp.Or(s.tags[source.Location()], source.Location()); content {
			case "slow":
				return "", background.ErrRunning
			case "down":
				return "", errors.New("the registry is down")
			default:
				return s.digest(content), nil
			}
		},
	}
	return s
}

func (s *fixture) digest(content string) string {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))
	s.names[digest] = content
	return digest
}

// publish adds or replaces a Catalog. A bundle is "VERSION [<REPLACED] [^SKIPPED] [@IMAGE]
// [#CHANNEL]... [+NEEDED]", of the package a. Its image is a:VERSION, and its channel stable.
// It needs 1.0.0 of the package NEEDED.
// The first channel is the default. With no bundle, the catalog has 1.0.0 of the package z.
func (s *fixture) publish(name string, bundles ...string) *v1alpha1.Catalog {
	pkg := "a"
	if len(bundles) == 0 {
		pkg, bundles = "z", []string{"1.0.0"}
	}
	type object = map[string]any
	var blobs []object
	entries := map[string][]object{}
	for i, line := range bundles {
		words := strings.Fields(line)
		entry, image := object{"name": "a.v" + words[0]}, "a:"+words[0]
		var channels []string
		properties := []object{{"type": "olm.package", "value": object{"version": words[0]}}}
		for _, word := range words[1:] {
			switch word[0] {
			case '<':
				entry["replaces"] = "a.v" + word[1:]
			case '^':
				entry["skips"] = []string{"a.v" + word[1:]}
			case '@':
				image = word[1:]
			case '+':
				properties = append(properties, object{"type": "olm.package.required", "value": object{"packageName": word[1:], "versionRange": "1.0.0"}})
			case '#':
				channels = append(channels, word[1:])
			}
		}
		if len(channels) == 0 {
			channels = []string{"stable"}
		}
		for _, channel := range channels {
			entries[channel] = append(entries[channel], entry)
		}
		if i == 0 {
			blobs = append(blobs, object{"schema": "olm.package", "name": pkg, "defaultChannel": channels[0]})
		}
		blobs = append(blobs, object{"schema": "olm.bundle", "package": pkg, "name": entry["name"], "image": image, "properties": properties})
	}
	for channel, listed := range entries {
		blobs = append(blobs, object{"schema": "olm.channel", "package": pkg, "name": channel, "entries": listed})
	}
	files := fstest.MapFS{}
	for i, blob := range blobs {
		data, err := json.Marshal(blob)
		require.NoError(s.t, err)
		files[fmt.Sprintf("%d.json", i)] = &fstest.MapFile{Data: data}
	}
	index, err := catalog.Load(s.t.Context(), files, nil)
	require.NoError(s.t, err)
	c := &v1alpha1.Catalog{ObjectMeta: metav1.ObjectMeta{Name: name}}
	c.Spec.Source.Image = &v1alpha1.ImageSource{Ref: "registry.example/" + name}
	s.remove(name)
	s.world.Catalogs = append(s.world.Catalogs, Catalog{Catalog: c, Index: index})
	return c
}

func (s *fixture) remove(name string) {
	s.world.Catalogs = slices.DeleteFunc(s.world.Catalogs, func(c Catalog) bool { return c.Name == name })
}

func (s *fixture) rename(from, to string) { s.world.catalog(from).Name = to }

func (s *fixture) edit(change func(*v1alpha1.OperatorSpec)) {
	change(&s.op.Spec)
	s.op.Generation++
}

func (s *fixture) selectOnly(names ...string) {
	s.edit(func(spec *v1alpha1.OperatorSpec) {
		spec.CatalogSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: names},
		}}
	})
}

// decide decides once, and stores the BundleDeployment and what later decisions read from status.
func (s *fixture) decide() *Decision {
	d, err := Decide(s.t.Context(), s.world, s.op, s.bd)
	require.NoError(s.t, err)
	status := &s.op.Status
	status.ObservedGeneration, status.ResolvedVersion, status.UpgradePath = s.op.Generation, d.Resolution.Version, d.Resolution.Path
	status.Origin, status.InstalledChannel, status.SpentDigest = d.Origin, d.InstalledChannel, d.SpentDigest
	status.Decision, status.Dependencies = d.Record.DeepCopy(), d.Dependencies
	status.ResolvedCatalog, status.DefaultNamespace = d.Resolution.Catalog, d.DefaultNamespace
	if s.bd != nil && s.bd.Status.Installed != nil {
		rel := s.bd.Status.Installed
		status.InstalledVersion, status.InstalledBundleSource, status.InstalledDigest = rel.Version, rel.Source, rel.Digest
		status.InstalledBundleName, status.InstalledCatalog = rel.Spec.Bundle.Name, rel.Spec.Bundle.Catalog
	}
	if d.BundleDeployment == nil {
		return d
	}
	if s.bd == nil {
		s.bd = d.BundleDeployment.DeepCopy()
	}
	if !equality.Semantic.DeepEqual(s.bd.Spec, d.BundleDeployment.Spec) {
		s.bd.Generation++
	}
	s.bd.Spec = d.BundleDeployment.Spec
	for key, value := range d.BundleDeployment.Annotations {
		s.bd.Annotations[key] = value
	}
	return d
}

// begin has the BundleDeployment fetch what its spec names, and start to apply it.
func (s *fixture) begin() {
	spec, status := s.bd.Spec.DeepCopy(), &s.bd.Status
	digest := release.InheritedDigest(s.bd)
	if status.Installed != nil && release.SameBundle(spec, status.Installed) {
		digest = status.Installed.Digest
	}
	if digest == "" {
		var err error
		digest, err = s.world.Digest(spec.Source)
		require.NoError(s.t, err)
	}
	rel := &v1alpha1.Release{
		Hash: release.SpecHash(spec), Source: spec.Source.Location(), Digest: digest, Version: spec.Bundle.Version,
		Namespace: cmp.Or(spec.Install.Namespace, "a-system"),
		Spec:      v1alpha1.ReleaseSpec{Source: spec.Source, Bundle: spec.Bundle, Install: spec.Install},
	}
	status.Inventory = &v1alpha1.Inventory{Target: rel}
	progress := v1alpha1.Progress{Hash: rel.Hash, Digest: digest, Generation: s.bd.Generation}
	status.Rollout = &v1alpha1.Rollout{Progress: progress, Retry: s.bd.Annotations[v1alpha1.RetryAnnotation]}
	s.setRollout(v1alpha1.RolloutProgressing)
}

func (s *fixture) setRollout(state v1alpha1.RolloutState) {
	status := &s.bd.Status
	status.ObservedGeneration, status.Rollout.State = s.bd.Generation, state
	status.Attempted = &v1alpha1.Attempt{Progress: status.Rollout.Progress, Outcome: v1alpha1.Outcome(state)}
}

func (s *fixture) finish() {
	status := &s.bd.Status
	status.Installed, status.Inventory = status.Inventory.Target, &v1alpha1.Inventory{}
	status.Request, status.Rollout, status.Attempted = nil, nil, nil
}

func (s *fixture) refuse() {
	s.bd.Status.Request = &v1alpha1.Request{State: v1alpha1.RequestRefused, Progress: v1alpha1.Progress{Hash: release.SpecHash(&s.bd.Spec)}}
}

func (s *fixture) fail() { s.setRollout(v1alpha1.RolloutFailed) }

func (s *fixture) rollBack() {
	s.setRollout(v1alpha1.RolloutRolledBack)
	s.bd.Status.Inventory = &v1alpha1.Inventory{}
}

// settle lets every rollout succeed, and returns the decision that asks for no other.
func (s *fixture) settle() *Decision {
	for range 10 {
		d := s.decide()
		if s.bd == nil {
			return d
		}
		status := &s.bd.Status
		if status.Installed != nil && status.Attempted == nil && status.Installed.Hash == release.SpecHash(&s.bd.Spec) {
			return d
		}
		if status.Attempted == nil || status.Attempted.Hash != release.SpecHash(&s.bd.Spec) {
			s.begin()
		}
		s.finish()
	}
	require.FailNow(s.t, "the decisions do not settle")
	return nil
}

// asReleased forgets all that the first release of Waybill did not record.
func (s *fixture) asReleased() {
	s.op.Status.Origin, s.op.Status.InstalledChannel = nil, ""
	delete(s.bd.Annotations, v1alpha1.VersionsAnnotation)
	s.bd.Spec.Bundle.Channel = ""
	if installed := s.bd.Status.Installed; installed != nil {
		installed.Spec.Bundle.Channel = ""
	}
}

// expect settles, and compares "CONTENT from CATALOG[, REASON]...". The reasons are
// those of a resolution that is not True, and of a hold.
func (s *fixture) expect(want string) *Decision {
	s.t.Helper()
	d := s.settle()
	parts := []string{"nothing"}
	if status := &s.op.Status; status.InstalledVersion != "" {
		parts[0] = s.names[status.InstalledDigest] + " from " + status.InstalledCatalog
	}
	if !d.Resolved() {
		parts = append(parts, d.Resolution.Reason)
	}
	if d.Hold.Reason != "" {
		parts = append(parts, d.Hold.Reason)
	}
	assert.Equal(s.t, want, strings.Join(parts, ", "), "%s\n%s", d.Resolution.Message, d.Hold.Message)
	return d
}

// story is a change to a fixture, and what comes of it.
type story struct {
	name string
	then func(*fixture)
	want string
}

func tell(t *testing.T, given func(*fixture), stories []story) {
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) {
			s := newFixture(t)
			given(s)
			story.then(s)
			s.expect(story.want)
		})
	}
}
