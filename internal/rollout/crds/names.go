package crds

import (
	"context"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// GiveUp takes short names off a CRD, so that another can have them. A forced apply of the CRD takes them back.
func (c *Client) GiveUp(ctx context.Context, name string, selected func(shortName string) bool) error {
	live, found, err := c.get(ctx, name)
	if !found || !slices.ContainsFunc(live.Spec.Names.ShortNames, selected) {
		return err
	}
	_, err = c.updateSpec(ctx, live, func(spec *apiextensionsv1.CustomResourceDefinitionSpec) {
		spec.Names.ShortNames = slices.DeleteFunc(spec.Names.ShortNames, selected)
	})
	return err
}
