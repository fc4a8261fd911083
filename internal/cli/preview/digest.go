package preview

import (
	"context"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// digestOf asks a source once, so that all of a preview is about the same content.
func (p *Previewer) digestOf(ctx context.Context, source v1alpha1.BundleSource) (string, error) {
	if digest, known := p.digests[source.Location()]; known {
		return digest, nil
	}
	digest, err := p.preparer.Loader.Digest(ctx, source)
	if err != nil {
		return "", fromHere(err)
	}
	p.digests[source.Location()] = digest
	return digest, nil
}
