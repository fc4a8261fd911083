package rollout

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/internal/shorthash"
)

// Manifest is a release, rendered for this cluster. It is immutable.
type Manifest struct {
	Owner    string
	Release  *v1alpha1.Release
	Rendered *bundle.Rendered
	// Awaited are the kinds, as group/version/Kind, that rendering asked about and the cluster lacked.
	Awaited []string

	// Values is about how many its objects have.
	Values int
	// Stored is set if it was read from the store.
	Stored bool

	// provided are the namespaces and certificates that someone else had made, and that are used as they are.
	provided []live.Key
	objects  []*object
	// labelsNamespace is set where the install namespace is among the objects only for install.namespaceLabels.
	labelsNamespace bool

	// ungrantable are the grants that the release's account could not give. It is not stored.
	ungrantable []string
	// fitting is a cache of the schemaIDs that the resources are known to fit.
	fitting *sync.Map
}

// object is a rendered object, or the Secret of a certificate.
type object struct {
	bundle.Object
	key     live.Key
	version string
	// content is a hash of the object before any mark or certificate is added.
	content string
	// issues is set on a certificate's Secret.
	issues *bundle.Certificate
}

// index lists the objects that are to be applied.
func (m *Manifest) index() error {
	m.fitting = &sync.Map{}
	for i := range m.Rendered.Certificates {
		if o := certificateSecret(m.Release.Namespace, &m.Rendered.Certificates[i]); !slices.Contains(m.provided, o.key) {
			m.objects = append(m.objects, o)
		}
	}
	for _, rendered := range m.Rendered.Objects {
		o := newObject(rendered)
		data, err := json.Marshal(rendered.Object)
		if err != nil {
			return fmt.Errorf("encoding %s: %w", o.key, err)
		}
		m.Values += CountValues(data)
		// Someone else provides the others.
		issued := slices.DeleteFunc(bundle.SplitCertificates(o.Certificate), func(name string) bool { return m.certificate(name) == nil })
		o.Certificate = bundle.JoinCertificates(issued)
		if len(issued) > 1 || o.key.GroupKind == live.ConfigMap {
			data = append(data, o.Certificate...) // Nothing in the object says which it trusts.
		}
		o.content = shorthash.Of(data)
		if !slices.Contains(m.provided, o.key) {
			m.objects = append(m.objects, o)
		}
	}
	return nil
}

// CountValues is about how many values there are in JSON. Text with commas or brackets counts for too many.
func CountValues(data []byte) int {
	return bytes.Count(data, []byte(",")) + bytes.Count(data, []byte("{")) + bytes.Count(data, []byte("["))
}

func newObject(rendered bundle.Object) *object {
	return &object{Object: rendered, key: live.KeyOf(rendered.Unstructured), version: rendered.GroupVersionKind().Version}
}

func certificateSecret(namespace string, certificate *bundle.Certificate) *object {
	o := newObject(bundle.Object{Unstructured: newSecret(namespace, certificate.Secret), Certificate: certificate.Secret})
	o.content, o.issues = shorthash.Of([]byte(strings.Join(certificate.DNSNames, " "))), certificate
	return o
}

// Amend returns m with what has changed between two renderings of its release: one
// for the kinds that m was rendered for, and one for the cluster as it is now. Objects
// come and go with their kinds. None that m has is changed, unless the cluster would reject it.
func (e *Engine) Amend(ctx context.Context, m, before, after *Manifest) (*Manifest, error) {
	has := func(manifest *Manifest, o bundle.Object) bool {
		key := live.KeyOf(o.Unstructured)
		return slices.ContainsFunc(manifest.Rendered.Objects, func(other bundle.Object) bool { return live.KeyOf(other.Unstructured) == key })
	}
	misfits := e.misfits(ctx, m)
	misfit := func(o bundle.Object) bool { return slices.Contains(misfits, live.KeyOf(o.Unstructured)) }
	rendered := *m.Rendered
	rendered.Warnings = after.Rendered.Warnings
	rendered.Objects = slices.DeleteFunc(slices.Clone(rendered.Objects), func(o bundle.Object) bool { return has(before, o) && !has(after, o) || misfit(o) })
	for _, o := range after.Rendered.Objects {
		if !has(before, o) && !has(m, o) || misfit(o) {
			rendered.Objects = append(rendered.Objects, o)
		}
	}
	slices.SortStableFunc(rendered.Objects, func(a, b bundle.Object) int { return cmp.Compare(a.Phase, b.Phase) })
	amended := &Manifest{
		Owner: m.Owner, Release: m.Release.DeepCopy(), Rendered: &rendered, Awaited: after.Awaited,
		provided: m.provided, labelsNamespace: m.labelsNamespace,
	}
	if m.labelsNamespace && !after.labelsNamespace {
		amended.dropNamespace()
	}
	return amended, amended.index()
}

// warn adds a warning about the user's settings to a manifest that is being made. Those come first.
func (m *Manifest) warn(warning string) {
	m.Rendered.Warnings = slices.Insert(m.Rendered.Warnings, 0, warning)
}

// certificate returns the Secret of an object's certificate, or nil. Of several, it
// returns the first: Apply stamps the object with that, and Rotate then adds the others.
func (m *Manifest) certificate(names string) *object {
	for _, o := range m.objects {
		if o.issues != nil && slices.Contains(bundle.SplitCertificates(names), o.key.Name) {
			return o
		}
	}
	return nil
}

// definition returns the manifest's CRD for a kind, or nil.
func (m *Manifest) definition(kind schema.GroupKind) *object {
	for _, o := range m.objects {
		if o.key.GroupKind == live.CRD && o.defines() == kind {
			return o
		}
	}
	return nil
}

// defines returns the kind of a CRD.
func (o *object) defines() schema.GroupKind {
	return schema.GroupKind{Group: o.text("spec", "group"), Kind: o.text("spec", "names", "kind")}
}

func (o *object) text(path ...string) string {
	value, _, _ := unstructured.NestedString(o.Object.Object, path...)
	return value
}
