package bundle

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/internal/printable"
)

// readNativeAPIs passes over what is not an API, since bundles that hold such an entry are installed already.
func readNativeAPIs(spec tree) (apis []schema.GroupVersionKind) {
	for _, entry := range each(spec, "nativeAPIs") {
		api := schema.GroupVersionKind{Group: text(entry, "group"), Version: text(entry, "version"), Kind: text(entry, "kind")}
		if api.Version != "" && api.Kind != "" && !slices.Contains(apis, api) && len(apis) < maxEntries {
			apis = append(apis, api)
		}
	}
	return apis
}

// NativeAPIs are the kinds that the bundle needs the cluster to serve, and does not provide itself.
func (b *Bundle) NativeAPIs() []schema.GroupVersionKind {
	if b.csv == nil {
		return nil
	}
	defined := definedKinds(b.manifests)
	return slices.DeleteFunc(slices.Clone(b.csv.nativeAPIs), func(api schema.GroupVersionKind) bool {
		return alwaysServed(api) || servedVersion(defined[api.GroupKind()], api.Version) != nil ||
			slices.ContainsFunc(b.csv.Spec.APIServices.Owned, func(owned apiDescription) bool {
				return owned.Group == api.Group && owned.Version == api.Version
			})
	})
}

// warnOfMaxOpenShiftVersion stands in for OLM, which keeps OpenShift from being upgraded past that version.
func (r *renderer) warnOfMaxOpenShiftVersion() error {
	const limit = "olm.maxOpenShiftVersion"
	if r.Rendering.Revision < revisionOLM {
		return nil
	}
	var versions []string
	for _, property := range r.Properties {
		if property.Type == limit {
			versions = append(versions, strings.Trim(property.Value, `"`)) // It is a string or a number.
		}
	}
	// OLM goes by the catalog's entry, which may set a limit after the bundle was built.
	if len(versions) == 0 && r.csv != nil {
		properties, _ := r.bundle.declaredProperties() // Publishing reports what cannot be read.
		for _, property := range properties {
			if property["type"] == limit {
				versions = append(versions, text(property, "value"))
			}
		}
	}
	for _, version := range versions {
		if version != "" {
			r.warn(fmt.Sprintf("the vendor supports this version up to OpenShift %.32s (%s), and nothing keeps the cluster from being upgraded past that",
				printable.Line(version), limit))
		}
	}
	return nil
}
