package release

import (
	"cmp"
	"encoding/json"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/shorthash"
)

// SpecHash identifies the part of a spec whose change is a rollout. Credentials and
// policies are left out. Hashes are stored, so the same spec must give the same
// one in every release.
func SpecHash(spec *v1alpha1.BundleDeploymentSpec) string {
	significant := v1alpha1.ReleaseSpec{
		Source: *spec.Source.DeepCopy(),
		Install: v1alpha1.InstallSettings{
			Namespace:          spec.Install.Namespace,
			WatchNamespaces:    spec.Install.WatchNamespaces,
			NamespaceLabels:    spec.Install.NamespaceLabels,
			TenantRoles:        spec.Install.TenantRoles,
			ServiceAccountName: spec.Install.ServiceAccountName,
			Workloads:          spec.Install.Workloads,
			Patches:            spec.Install.Patches,
		},
	}
	if image := significant.Source.Image; image != nil {
		*image = v1alpha1.ImageSource{Ref: image.Ref}
	}
	if file := significant.Source.HTTP; file != nil {
		*file = v1alpha1.HTTPSource{URL: file.URL}
	}
	if b := spec.Bundle; b != nil {
		significant.Bundle = &v1alpha1.BundleFacts{Package: b.Package, Name: b.Name, Version: b.Version, Catalog: b.Catalog, Digest: b.Digest}
	}
	data, _ := json.Marshal(significant) // It was decoded from JSON.
	return shorthash.Of(data)
}

// New describes the content b, fetched for bd's spec. occupied is
// the namespace of an earlier release, which an operator never moves out of.
func New(bd *v1alpha1.BundleDeployment, b *bundle.Bundle, digest, occupied string) *v1alpha1.Release {
	spec := bd.Spec.DeepCopy()
	name, version := Installation(bd), b.Version
	if spec.Bundle != nil {
		name, version = spec.Bundle.Package, spec.Bundle.Version
	}
	hash := SpecHash(spec)
	if file := spec.Source.HTTP; file != nil {
		file.URL = spec.Source.Location() // A query may be a credential, and a release is part of status.
	}
	return &v1alpha1.Release{
		Hash:      hash,
		Source:    spec.Source.Location(),
		Digest:    digest,
		Version:   version,
		Namespace: cmp.Or(spec.Install.Namespace, occupied, b.DefaultNamespace(name)),
		Spec:      v1alpha1.ReleaseSpec{Source: spec.Source, Bundle: spec.Bundle, Install: spec.Install},
	}
}

// SameBundle reports whether spec names the bundle that a release was made from, whatever the settings.
func SameBundle(spec *v1alpha1.BundleDeploymentSpec, release *v1alpha1.Release) bool {
	return release.Hash == SpecHash(&v1alpha1.BundleDeploymentSpec{Source: spec.Source, Bundle: spec.Bundle, Install: release.Spec.Install})
}

// Predecessor returns the release that next is an upgrade from. It is nil for a
// first install, and where next only changes the settings of installed or target.
func Predecessor(next, installed, target *v1alpha1.Release) *v1alpha1.Release {
	for _, release := range []*v1alpha1.Release{installed, target} {
		if release != nil && next.Digest == release.Digest {
			return nil
		}
	}
	return cmp.Or(installed, target)
}
