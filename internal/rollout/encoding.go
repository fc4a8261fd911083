package rollout

import (
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// manifestFormat is the newest format of a stored manifest that this release of Waybill reads, and the one it writes.
const manifestFormat = 1

// storedManifest is a Manifest as JSON. Every later release must be able to read it.
type storedManifest struct {
	Format int `json:"format"`
	// These identify the release that it is of.
	SpecHash  string `json:"specHash"`
	Digest    string `json:"digest"`
	Namespace string `json:"namespace"`
	// Rendering lets the releases that follow go on from this one where status is lost.
	Rendering v1alpha1.Rendering `json:"rendering,omitzero"`

	Objects         []storedObject       `json:"objects"`
	Certificates    []bundle.Certificate `json:"certificates,omitempty"`
	Provided        []storedKey          `json:"provided,omitempty"`
	Awaited         []string             `json:"awaited,omitempty"`
	NamespaceLabels map[string]string    `json:"namespaceLabels,omitempty"`
	LabelsNamespace bool                 `json:"labelsNamespace,omitempty"`
	Warnings        []string             `json:"warnings,omitempty"`
	// ShippedImages maps each place to its image.
	ShippedImages map[bundle.ImagePlace]string `json:"shippedImages,omitempty"`
	Private       []string                     `json:"private,omitempty"`
}

type storedObject struct {
	Phase       bundle.Phase               `json:"phase"`
	Certificate string                     `json:"certificate,omitempty"`
	Backends    []string                   `json:"backends,omitempty"`
	Object      *unstructured.Unstructured `json:"object"`
}

// storedKey names an object of the core group.
type storedKey struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Encode returns the form in which m is stored. The same manifest gives the same bytes.
func (m *Manifest) Encode() ([]byte, error) {
	r := m.Rendered
	stored := storedManifest{
		Format: manifestFormat, SpecHash: m.Release.Hash, Digest: m.Release.Digest, Namespace: m.Release.Namespace,
		Certificates: r.Certificates, Awaited: m.Awaited, NamespaceLabels: r.NamespaceLabels, Warnings: r.Warnings,
		ShippedImages: r.ShippedImages, Private: r.Private, Rendering: m.Release.Rendering, LabelsNamespace: m.labelsNamespace,
	}
	for _, o := range r.Objects {
		stored.Objects = append(stored.Objects, storedObject{o.Phase, o.Certificate, o.Backends, o.Unstructured})
	}
	for _, key := range m.provided {
		stored.Provided = append(stored.Provided, storedKey{key.Kind, key.Namespace, key.Name})
	}
	return json.Marshal(stored)
}

// DecodeManifest reads what Encode returned. Of its Release, only the hash, the digest, the namespace and the rendering are set.
func DecodeManifest(owner string, data []byte) (*Manifest, error) {
	var stored storedManifest
	err := json.Unmarshal(data, &stored)
	if stored.Format > manifestFormat {
		return nil, fault.Permanent(v1alpha1.ReasonUnknownFormat,
			"its stored manifest has format %d, which a later release of Waybill wrote. Run that release", stored.Format)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the stored manifest: %w", err)
	}
	m := &Manifest{
		Owner: owner, Awaited: stored.Awaited, Stored: true, labelsNamespace: stored.LabelsNamespace,
		Release: &v1alpha1.Release{Hash: stored.SpecHash, Digest: stored.Digest, Namespace: stored.Namespace, Rendering: stored.Rendering},
		Rendered: &bundle.Rendered{
			Certificates: stored.Certificates, NamespaceLabels: stored.NamespaceLabels, Warnings: stored.Warnings,
			ShippedImages: stored.ShippedImages, Private: stored.Private,
		},
	}
	for _, o := range stored.Objects {
		m.Rendered.Objects = append(m.Rendered.Objects, bundle.Object{Unstructured: o.Object, Phase: o.Phase, Certificate: o.Certificate, Backends: o.Backends})
	}
	for _, key := range stored.Provided {
		provided := live.Key{Namespace: key.Namespace, Name: key.Name}
		provided.Kind = key.Kind
		m.provided = append(m.provided, provided)
	}
	return m, m.index()
}
