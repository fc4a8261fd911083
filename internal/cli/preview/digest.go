package preview

import (
	"context"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/source/store"
)

// digestOf asks a source once, so that all of a preview is about the same content.
func (p *Previewer) digestOf(ctx context.Context, source v1alpha1.BundleSource) (string, error) {
	if digest, known := p.digests[source.Location()]; known {
		return digest, nil
	}
	digest, err := p.lookUp(ctx, source)
	if err != nil {
		return "", fromHere(err)
	}
	p.digests[source.Location()] = digest
	return digest, nil
}

func (p *Previewer) lookUp(ctx context.Context, source v1alpha1.BundleSource) (string, error) {
	if source.Catalog == nil {
		content, err := p.indexes.Fetcher.Bundle(ctx, source.Source, "")
		if err != nil {
			return "", err
		}
		defer content.Close()
		return content.Digest, nil
	}
	files, err := p.inline(ctx, source.Catalog)
	if err != nil {
		return "", err
	}
	archive, err := store.Pack(files)
	if err != nil {
		return "", err
	}
	return archive.Digest(), nil
}
