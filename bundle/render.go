package bundle

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// renderer holds the state of one call of Render.
type renderer struct {
	Options
	bundle *Bundle
	csv    *csv
	// targets are the watched namespaces, or nil for all.
	targets []string
	objects map[identity]*manifest
	// certificates is keyed by Secret, and secrets gives the Secret of a Service.
	certificates map[string]*Certificate
	secrets      map[string]string
	// awaited are the objects that are skipped until the cluster serves their kind.
	awaited []*manifest
	// unpatched holds each object that a patch has changed, as it was before the first.
	unpatched     map[identity]*manifest
	shippedImages map[ImagePlace]string
	overrides     map[ImagePlace]override
	grants        []Grant
	private       []string
	warnings      []string
}

// identity tells objects apart, whatever their API version.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func identify(u *unstructured.Unstructured) identity {
	return identity{u.GroupVersionKind().GroupKind(), u.GetNamespace(), u.GetName()}
}

// Render returns the bundle's objects. The same options give the same result,
// which shares nothing with the Bundle or with another result.
func (b *Bundle) Render(options Options) (*Rendered, error) {
	if b.refusal != nil && !options.Accepted {
		return nil, b.refusal
	}
	r := &renderer{
		Options: options, bundle: b, csv: b.csv, warnings: slices.Clone(b.warnings),
		objects: map[identity]*manifest{}, certificates: map[string]*Certificate{}, secrets: map[string]string{},
		unpatched: map[identity]*manifest{}, shippedImages: map[ImagePlace]string{}, overrides: map[ImagePlace]override{},
	}
	r.Version = cmp.Or(r.Version, b.Version)
	r.Namespace = cmp.Or(r.Namespace, b.DefaultNamespace(r.Name))
	r.Name = cmp.Or(r.Name, b.Package, r.Namespace)
	for _, namespace := range append([]string{r.Namespace}, r.WatchNamespaces...) {
		if !isLabel(namespace) {
			return nil, fmt.Errorf("%q is not a namespace name: use at most 63 lower-case letters, digits and '-'", namespace)
		}
	}
	for _, step := range []func() error{
		r.addShipped, r.addOperator, r.redirectReferences, r.recordImages, r.configureWorkloads,
		r.applyPatches, r.checkResources, r.trimResources, r.addOpenShiftCertificates, r.guardOwnAPI, r.warnOfMaxOpenShiftVersion,
	} {
		if err := step(); err != nil {
			return nil, oneLine(err)
		}
	}
	r.linkBackends()
	return r.result(), nil
}

// addShipped adds the bundle's manifests, each in its namespace.
func (r *renderer) addShipped() error {
	defined := definedKinds(r.bundle.manifests)
	for _, shipped := range r.bundle.manifests {
		namespaced, served := r.scopeOf(shipped.GroupVersionKind(), defined)
		if !served && optional(shipped.kind()) {
			r.warn(shipped.sayf("skipped, because the cluster does not serve this kind in %s", shipped.GetAPIVersion()))
			r.awaited = append(r.awaited, shipped)
			continue
		} else if !served {
			return shipped.errorf("neither the cluster nor the bundle serves this kind in %s: install what provides it", shipped.GetAPIVersion())
		}
		m := newManifest(shipped.file, runtime.DeepCopyJSON(shipped.tree()))
		switch {
		case !namespaced:
			m.SetNamespace("")
		case m.GetNamespace() == "":
			m.SetNamespace(r.Namespace)
		case r.csv != nil && m.GetNamespace() != r.Namespace:
			r.warn(m.sayf("goes to the install namespace, not to %s", m.GetNamespace()))
			m.SetNamespace(r.Namespace)
		}
		if isBareDefaultAccount(m) {
			continue
		}
		if earlier := r.objects[identify(m.Unstructured)]; earlier != nil && !reflect.DeepEqual(earlier.tree(), m.tree()) {
			if r.csv == nil || !r.Accepted {
				return m.errorf("%s defines it differently: remove one of the two", earlier.file)
			}
			r.warn(m.sayf("replaces the one in %s", earlier.file))
		}
		r.objects[identify(m.Unstructured)] = m
	}
	return nil
}

// isBareDefaultAccount recognizes the account that every namespace has anyway, and that could only collide.
func isBareDefaultAccount(m *manifest) bool {
	return m.kind() == kindServiceAccount && m.GetName() == defaultAccount &&
		m.tree()["imagePullSecrets"] == nil && m.tree()["automountServiceAccountToken"] == nil && len(m.GetAnnotations()) == 0
}

func (r *renderer) scopeOf(gvk schema.GroupVersionKind, defined map[schema.GroupKind]tree) (namespaced, served bool) {
	if spec, own := defined[gvk.GroupKind()]; own {
		return spec["scope"] != "Cluster", servedVersion(spec, gvk.Version) != nil
	}
	if r.Scope == nil || alwaysServed(gvk) {
		return !clusterScoped(gvk.GroupKind()), true
	}
	return r.Scope(gvk)
}

// serves is false where there is no cluster to ask.
func (r *renderer) serves(gvk schema.GroupVersionKind) bool {
	if r.Scope == nil {
		return false
	}
	_, served := r.Scope(gvk)
	return served
}

// generate adds an object that the ClusterServiceVersion calls for. body
// points to a struct with the fields beside apiVersion, kind and metadata.
func (r *renderer) generate(gvk schema.GroupVersionKind, namespace, name string, body any) (*manifest, error) {
	m, err := r.build(gvk, namespace, name, body)
	if err != nil {
		return nil, err
	}
	return m, r.add(m)
}

// build makes such an object, and does not add it.
func (r *renderer) build(gvk schema.GroupVersionKind, namespace, name string, body any) (*manifest, error) {
	t, err := runtime.DefaultUnstructuredConverter.ToUnstructured(body)
	if err != nil {
		return nil, r.csv.errorf("%s %s: %v", gvk.Kind, name, err)
	}
	m := newManifest(r.csv.file, t)
	m.SetGroupVersionKind(gvk)
	m.SetNamespace(namespace)
	m.SetName(name)
	if _, err := m.normalize(); err != nil {
		return nil, m.errorf("%v", err)
	}
	return m, nil
}

// add adds an object of the ClusterServiceVersion's.
func (r *renderer) add(m *manifest) error {
	if shipped := r.objects[identify(m.Unstructured)]; shipped != nil {
		if err := r.refuse(shipped.errorf("the ClusterServiceVersion calls for one of the same name: remove one of the two")); err != nil {
			return err
		}
	}
	r.objects[identify(m.Unstructured)] = m
	return nil
}

// refuse returns err, which may be nil and says that something asked for would
// be dropped. For a release that was accepted with that fault, it is a warning.
func (r *renderer) refuse(err error) error {
	if err != nil && r.Accepted {
		r.warn(err.Error())
		return nil
	}
	return err
}

// local returns an object of the install namespace, or nil.
func (r *renderer) local(kind schema.GroupKind, name string) *manifest {
	return r.objects[identity{kind, r.Namespace, name}]
}

// all returns the objects of some kinds, or of all, in the order that they are applied in.
func (r *renderer) all(kinds ...schema.GroupKind) []*manifest {
	var ids []identity
	for id, m := range r.objects {
		if len(kinds) == 0 || slices.Contains(kinds, id.kind) {
			m.Phase = phaseOf(m.GroupVersionKind())
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b identity) int {
		return cmp.Or(
			cmp.Compare(r.objects[a].Phase, r.objects[b].Phase), cmp.Compare(rank(a.kind), rank(b.kind)),
			cmp.Compare(a.kind.Kind, b.kind.Kind), cmp.Compare(a.kind.Group, b.kind.Group),
			cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	})
	found := make([]*manifest, len(ids))
	for i, id := range ids {
		found[i] = r.objects[id]
	}
	return found
}

func (r *renderer) warn(warning string) { r.warnings = append(r.warnings, warning) }

func (r *renderer) result() *Rendered {
	rendered := &Rendered{ShippedImages: r.shippedImages, overrides: r.overrides, Private: r.privateValues(), Grants: r.grants}
	if r.csv != nil {
		_, rendered.NamespaceLabels = r.csv.suggestion()
	}
	for _, m := range r.all() {
		rendered.Objects = append(rendered.Objects, m.Object)
	}
	for _, secret := range slices.Sorted(maps.Keys(r.certificates)) {
		rendered.Certificates = append(rendered.Certificates, *r.certificates[secret])
	}
	// What concerns the user's own settings comes first, in case a reader shows only a few.
	slices.Sort(r.warnings)
	r.warnings = slices.Compact(r.warnings)
	for _, ofSettings := range []bool{true, false} {
		for _, warning := range r.warnings {
			if strings.HasPrefix(warning, settingsPrefix) == ofSettings {
				rendered.Warnings = append(rendered.Warnings, warning)
			}
		}
	}
	return rendered
}
