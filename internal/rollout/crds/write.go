package crds

import (
	"context"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// Write is the only way in which a bundle's CRD reaches the cluster, for an
// install, an upgrade and a repair alike. It checks the resources as they are
// now, moves them out of the versions that go, and calls apply.
//
// apply must make its write conditional on resourceVersion, which is that of the
// CRD that was checked. Where that is "", there was none, and apply must fail if one has appeared.
func (c *Client) Write(
	ctx context.Context, wanted *apiextensionsv1.CustomResourceDefinition, safety v1alpha1.Enforcement,
	apply func(resourceVersion string) error,
) error {
	ch, found, err := c.changeTo(ctx, wanted)
	if err != nil {
		return err
	}
	if !found {
		return apply("")
	}
	if ch.migrates() || ch.dropsVersion() {
		if err := c.enforce(ctx, ch, safety); err != nil {
			return err
		}
		prepared, err := c.prepare(ctx, ch)
		if err != nil {
			return err
		}
		// That takes a while. The resources may have changed, so they are checked
		// again. If the CRD has, another writer may have applied a later release.
		if ch, found, err = c.changeTo(ctx, wanted); err != nil {
			return err
		}
		if !found || !prepared.sameSpec(ch.live) {
			return fault.ErrConflict
		}
	}
	if err := c.enforce(ctx, ch, safety); err != nil {
		return err
	}
	return apply(ch.live.ResourceVersion)
}

func (c *Client) enforce(ctx context.Context, ch change, safety v1alpha1.Enforcement) error {
	if safety == v1alpha1.Ignore {
		return nil // prepare and the API server still refuse what no setting allows.
	}
	verdict, err := c.check(ctx, ch)
	if err != nil {
		return err
	}
	return Refusal(verdict.Findings)
}

// Refusal is the error for a change with these findings, or nil if there are none.
func Refusal(findings []Finding) error {
	if len(findings) == 0 {
		return nil
	}
	return fault.Blocked(v1alpha1.ReasonUnsafeCRDChange, "%s", Summary(findings))
}

func (ch change) dropsVersion() bool {
	return slices.ContainsFunc(ch.live.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return !ch.wanted.has(v.Name)
	})
}
