package crds

import (
	"context"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// Detach makes a CRD independent of its conversion webhook, which is about to
// go. It moves every resource into one version, turns conversion off, and serves
// only that version.
//
// If the resources cannot be moved, conversion stays on and the error says why:
// read with no conversion they would lack fields, and the next write would make
// that permanent. With purging they are about to be deleted, and it goes ahead.
//
// A forced server-side apply of the bundle's CRD undoes it.
func (c *Client) Detach(ctx context.Context, name string, purging bool) error {
	live, found, err := c.get(ctx, name)
	if !found || !live.converts() {
		return err
	}
	live, err = c.migrate(ctx, live)
	if conversionFailed(err) && !purging {
		live, err = c.migrateBack(ctx, live, err)
	}
	stuck := webhookFailed(err) || fault.As(err) != nil && fault.As(err).Stalled
	switch {
	case stuck && !purging:
		return undetachable(name, err)
	case err != nil && !stuck:
		return err
	}
	_, err = c.updateSpec(ctx, live, func(spec *apiextensionsv1.CustomResourceDefinitionSpec) {
		spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
		for i := range spec.Versions {
			spec.Versions[i].Served = spec.Versions[i].Storage
		}
	})
	return err
}

// migrateBack is for a webhook that never worked, as after a failed upgrade. The
// resources are then all in an earlier version, and can be read in that one with
// no webhook. It becomes the storage version again. Where there is no such
// version, migrateBack returns cause.
func (c *Client) migrateBack(ctx context.Context, live definition, cause error) (definition, error) {
	for _, version := range live.outdated() {
		if !live.serves(version) {
			continue
		}
		err := c.eachMetadata(ctx, live, version, func(*metav1.ObjectMeta) error { return nil })
		if conversionFailed(err) {
			continue
		}
		if err != nil {
			return live, err
		}
		live, err = c.updateSpec(ctx, live, func(spec *apiextensionsv1.CustomResourceDefinitionSpec) {
			for i := range spec.Versions {
				spec.Versions[i].Storage = spec.Versions[i].Name == version
			}
		})
		if err != nil {
			return live, err
		}
		return c.migrate(ctx, live)
	}
	return live, cause
}

func undetachable(name string, cause error) error {
	why := cause.Error()
	if webhookFailed(cause) {
		why = "A webhook that this needs does not answer: get the pods behind it running" // Its error differs from try to try.
	}
	return fault.Blocked(v1alpha1.ReasonUnsafeCRDChange,
		"the resources of %s are stored in several versions, and must move into one before its conversion webhook goes. %s", name, why)
}
