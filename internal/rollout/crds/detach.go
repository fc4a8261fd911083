package crds

import (
	"cmp"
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
	if conversionFailed(err) {
		live, err = c.migrateBack(ctx, live, err)
	}
	stuck := webhookFailed(err) || fault.As(err) != nil && fault.As(err).Stalled
	switch {
	case stuck && !purging:
		return undetachable(name, err)
	case err != nil && !stuck:
		return err
	}
	return c.turnConversionOff(ctx, live)
}

// BypassConverter takes the error of a purge, which may be nil. If that comes from the conversion
// webhook, it changes the CRD to do without, and returns fault.ErrConflict for another try. Otherwise it returns cause.
//
// Where one version has all the resources, that becomes the storage version, which loses
// nothing. Only where they are mixed is conversion turned off, if mayLoseFields allows it.
func (c *Client) BypassConverter(ctx context.Context, name string, cause error, mayLoseFields func() (bool, error)) error {
	if !conversionFailed(cause) {
		return cause
	}
	live, found, err := c.get(ctx, name)
	if !found {
		return cmp.Or(err, cause)
	}
	version, err := c.firstReadable(ctx, live, append([]string{live.storage()}, live.outdated()...))
	switch {
	case err != nil, version == live.storage():
		return cmp.Or(err, cause)
	case version != "":
		_, err = c.storeIn(ctx, live, version)
		return cmp.Or[error](err, fault.ErrConflict)
	}
	if allowed, err := mayLoseFields(); err != nil || !allowed {
		return cmp.Or(err, cause)
	}
	return cmp.Or[error](c.turnConversionOff(ctx, live), fault.ErrConflict)
}

func (c *Client) turnConversionOff(ctx context.Context, live definition) error {
	_, err := c.updateSpec(ctx, live, func(spec *apiextensionsv1.CustomResourceDefinitionSpec) {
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
	version, err := c.firstReadable(ctx, live, live.outdated())
	if err != nil || version == "" {
		return live, cmp.Or(err, cause)
	}
	if live, err = c.storeIn(ctx, live, version); err != nil {
		return live, err
	}
	return c.migrate(ctx, live)
}

// firstReadable returns the first of versions in which all resources can be read with no failure to convert, or "".
func (c *Client) firstReadable(ctx context.Context, live definition, versions []string) (string, error) {
	for _, version := range versions {
		if !live.serves(version) {
			continue
		}
		err := c.eachMetadata(ctx, live, version, func(*metav1.ObjectMeta) error { return nil })
		if !conversionFailed(err) {
			return version, err
		}
	}
	return "", nil
}

func (c *Client) storeIn(ctx context.Context, live definition, version string) (definition, error) {
	return c.updateSpec(ctx, live, func(spec *apiextensionsv1.CustomResourceDefinitionSpec) {
		for i := range spec.Versions {
			spec.Versions[i].Storage = spec.Versions[i].Name == version
		}
	})
}

func undetachable(name string, cause error) error {
	why := cause.Error()
	if webhookFailed(cause) {
		why = "A webhook that this needs does not answer: get the pods behind it running" // Its error differs from try to try.
	}
	return fault.Blocked(v1alpha1.ReasonUnsafeCRDChange,
		"the resources of %s are stored in several versions, and must move into one before its conversion webhook goes. %s", name, why)
}
