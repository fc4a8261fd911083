package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/internal/shorthash"
)

// Manifest is a release, rendered for this cluster.
type Manifest struct {
	Owner    string
	Release  *v1alpha1.Release
	Rendered *bundle.Rendered

	objects []*object
	// awaited are the kinds that rendering asked about and the cluster lacks.
	awaited []string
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

// Render renders b as release says, for the kinds that the cluster now serves.
// It is for a release that has been admitted, so it makes none of Admit's checks.
func (e *Engine) Render(ctx context.Context, owner string, release *v1alpha1.Release, b *bundle.Bundle) (*Manifest, error) {
	return e.render(ctx, owner, release, b, true)
}

func (e *Engine) render(ctx context.Context, owner string, release *v1alpha1.Release, b *bundle.Bundle, admitted bool) (*Manifest, error) {
	m := &Manifest{Owner: owner, Release: release}
	settings := release.Spec.Install
	var lookupErr error
	rendered, err := b.Render(bundle.Options{
		Name:            owner,
		Namespace:       release.Namespace,
		WatchNamespaces: settings.WatchNamespaces,
		Workloads:       settings.Workloads,
		Patches:         settings.Patches,
		Version:         release.Version,
		Admitted:        admitted,
		Image:           e.image,
		Scope: func(gvk schema.GroupVersionKind) (bool, bool) {
			kind, err := e.live.Kind(ctx, gvk)
			if lookupErr = cmp.Or(lookupErr, err); kind == nil {
				m.awaited = append(m.awaited, gvk.GroupVersion().String()+"/"+gvk.Kind)
				return false, false
			}
			return kind.Namespaced, true
		},
	})
	if lookupErr != nil {
		return nil, fault.API(lookupErr, "looking up the bundle's kinds")
	}
	if err != nil {
		refusal := invalidBundle(release, err)
		refusal.Retry = len(m.awaited) > 0 // A kind that the cluster lacks may be the cause.
		return nil, refusal
	}
	slices.Sort(m.awaited)
	m.awaited, m.Rendered = slices.Compact(m.awaited), rendered

	for i := range rendered.Certificates {
		if err := e.addCertificate(ctx, m, &rendered.Certificates[i]); err != nil {
			return nil, err
		}
	}
	for _, o := range rendered.Objects {
		if err := e.addObject(ctx, m, o); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (e *Engine) addCertificate(ctx context.Context, m *Manifest, certificate *bundle.Certificate) error {
	secret := newSecret(m.Release.Namespace, certificate.Secret)
	o := &object{
		Object:  bundle.Object{Unstructured: secret, Certificate: certificate.Secret},
		key:     live.KeyOf(secret),
		version: "v1",
		content: shorthash.Of([]byte(strings.Join(certificate.DNSNames, " "))),
		issues:  certificate,
	}
	if certificate.Optional {
		if existing, err := e.lookUp(ctx, o); err != nil || existing != nil && !existing.Managed {
			return err
		}
	}
	m.objects = append(m.objects, o)
	return nil
}

func (e *Engine) addObject(ctx context.Context, m *Manifest, rendered bundle.Object) error {
	data, err := json.Marshal(rendered.Object)
	if err != nil {
		return fmt.Errorf("encoding %s: %w", live.KeyOf(rendered.Unstructured), err)
	}
	o := &object{Object: rendered, key: live.KeyOf(rendered.Unstructured), version: rendered.GroupVersionKind().Version, content: shorthash.Of(data)}
	if m.certificate(o.Certificate) == nil {
		o.Certificate = "" // Someone else provides it.
	}
	// A namespace that someone else made is used as it is.
	if o.key.GroupKind == live.Namespace && !m.Release.Spec.Install.Adopt {
		if existing, err := e.lookUp(ctx, o); err != nil || existing != nil && !existing.Managed {
			return err
		}
	}
	m.objects = append(m.objects, o)
	return nil
}

// certificate returns the Secret of that name among the certificates, or nil.
func (m *Manifest) certificate(name string) *object {
	for _, o := range m.objects {
		if o.issues != nil && o.key.Name == name {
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

// Outdated reports whether rendering again would give another result: a kind
// that was awaited is served now, or one that was served is gone.
func (e *Engine) Outdated(ctx context.Context, m *Manifest) bool {
	return e.anyServed(ctx, m.awaited) || slices.ContainsFunc(m.objects, func(o *object) bool {
		kind, err := e.live.Kind(ctx, o.GroupVersionKind())
		return kind == nil && err == nil && m.definition(o.key.GroupKind) == nil
	})
}

func (e *Engine) anyServed(ctx context.Context, awaited []string) bool {
	return slices.ContainsFunc(awaited, func(text string) bool {
		kind, _ := e.live.Kind(ctx, ParseKind(text))
		return kind != nil
	})
}

// ParseKind reads one of an inventory's awaited kinds.
func ParseKind(text string) schema.GroupVersionKind {
	cut := strings.LastIndexByte(text, '/')
	return schema.FromAPIVersionAndKind(text[:max(cut, 0)], text[cut+1:])
}
