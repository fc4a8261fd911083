package source

import (
	"context"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/source/catalogcache"
	"github.com/waybill-dev/waybill/internal/source/fetch"
	"github.com/waybill-dev/waybill/resolver"
)

// catalogsAtOnce is how many catalogs a command reads at once.
const catalogsAtOnce = 4

// Catalog is what a command has read of one of a cluster's Catalogs.
type Catalog struct {
	// Its Index is nil where Err is set.
	resolver.Catalog
	// Err is a sentence that names the Catalog, and says why it cannot be read.
	Err error
	// Digest is that of the content that was read.
	Digest string
	// Warning is set where the index is not of the content that the controller serves.
	Warning string
}

// Catalogs returns one Catalog for each of catalogs, in their order. No server hands
// out what the controller has loaded, so each is fetched from its source.
func (l *Loader) Catalogs(ctx context.Context, catalogs ...*v1alpha1.Catalog) []Catalog {
	read := make([]Catalog, len(catalogs))
	var group errgroup.Group
	group.SetLimit(catalogsAtOnce)
	for i, c := range catalogs {
		group.Go(func() error {
			read[i] = l.catalog(ctx, c, c.Status.Digest)
			return nil
		})
	}
	_ = group.Wait() // each failure is in its Catalog
	return read
}

// LatestCatalog reads what a Catalog's source holds now, as the controller's next poll will.
func (l *Loader) LatestCatalog(ctx context.Context, c *v1alpha1.Catalog) Catalog {
	return l.catalog(ctx, c, "")
}

func (l *Loader) catalog(ctx context.Context, c *v1alpha1.Catalog, digest string) Catalog {
	read := Catalog{Catalog: resolver.Catalog{Name: c.Name, Priority: c.Spec.Priority}}
	content, err := l.openCatalog(ctx, c.Spec.Source, digest)
	if err == nil {
		defer content.Close()
		read.Digest = content.Digest
		read.Index, err = catalog.Load(ctx, content.FS, nil)
	}
	switch {
	case err != nil:
		read.Err = fmt.Errorf("cannot read Catalog %s from this machine: %w", c.Name, err)
	case c.Status.Digest == "":
		read.Warning = fmt.Sprintf("The controller has not loaded Catalog %s; this is what its source holds.", c.Name)
	case c.Status.Digest != content.Digest:
		read.Warning = fmt.Sprintf("The source of Catalog %s has changed since the controller loaded it; this is what it holds now.", c.Name)
	}
	return read
}

// InlineBundle returns the files of a bundle that c, whose index Catalogs has returned, carries inline.
func (l *Loader) InlineBundle(ctx context.Context, c *v1alpha1.Catalog, index *catalog.Index, source *v1alpha1.CatalogSource) (fs.FS, error) {
	content, err := l.openCatalog(ctx, c.Spec.Source, c.Status.Digest)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return catalogcache.Inline(ctx, index, content.FS, source)
}

// openCatalog returns a Catalog's files: those of a digest, which may be "", if a registry
// still has them, and else those that its source holds now.
func (l *Loader) openCatalog(ctx context.Context, source v1alpha1.Source, digest string) (*fetch.Content, error) {
	if source.Image != nil && digest != "" {
		pinned := source.DeepCopy()
		tagged, _, _ := strings.Cut(source.Image.Ref, "@")
		pinned.Image.Ref = tagged + "@" + digest
		content, err := l.Fetcher.Catalog(ctx, *pinned, "")
		if failure := fault.As(err); failure == nil || failure.Reason != v1alpha1.ReasonSourceNotFound {
			return content, err
		}
	}
	return l.Fetcher.Catalog(ctx, source, "")
}
