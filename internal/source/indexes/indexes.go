// Package indexes reads a cluster's Catalogs from a person's machine. No server
// hands out what the controller has loaded, so each is fetched from its source.
package indexes

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/source/fetch"
	"github.com/waybill-dev/waybill/resolver"
)

// concurrency is how many catalogs are read at once.
const concurrency = 4

// Reader reads Catalogs with the controller's Secrets where the user may read
// those, and with the user's own registry logins. It is safe for concurrent use.
type Reader struct {
	// Fetcher fetches bundles with the same credentials.
	Fetcher *fetch.Fetcher
}

// Catalog is what was read of one.
type Catalog struct {
	// Its Index is nil where Err is set.
	resolver.Catalog
	// Err is a sentence that names the Catalog, and says why it cannot be read.
	Err error
	// Warning is set where the index is not of the content that the controller serves.
	Warning string
}

// NewReader takes the options of the controller's own fetcher, with the user's client as their Reader.
func NewReader(options fetch.Options) (*Reader, error) {
	options.UserKeychain = true
	fetcher, err := fetch.New(options)
	if err != nil {
		return nil, err
	}
	return &Reader{Fetcher: fetcher}, nil
}

// Read returns one Catalog for each of catalogs, in their order.
func (r *Reader) Read(ctx context.Context, catalogs ...*v1alpha1.Catalog) []Catalog {
	read := make([]Catalog, len(catalogs))
	var group errgroup.Group
	group.SetLimit(concurrency)
	for i, c := range catalogs {
		group.Go(func() error {
			read[i] = r.read(ctx, c)
			return nil
		})
	}
	_ = group.Wait() // each failure is in its Catalog
	return read
}

func (r *Reader) read(ctx context.Context, c *v1alpha1.Catalog) Catalog {
	read := Catalog{Catalog: resolver.Catalog{Name: c.Name, Priority: c.Spec.Priority}}
	content, err := r.Open(ctx, c)
	if err == nil {
		defer content.Close()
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

// Open returns a Catalog's files: those that the controller serves if a registry
// still has them, and else those that its source holds now.
func (r *Reader) Open(ctx context.Context, c *v1alpha1.Catalog) (*fetch.Content, error) {
	source := c.Spec.Source
	if source.Image != nil && c.Status.Digest != "" {
		pinned := source.DeepCopy()
		tagged, _, _ := strings.Cut(source.Image.Ref, "@")
		pinned.Image.Ref = tagged + "@" + c.Status.Digest
		content, err := r.Fetcher.Catalog(ctx, *pinned, "")
		if failure := fault.As(err); failure == nil || failure.Reason != v1alpha1.ReasonSourceNotFound {
			return content, err
		}
	}
	return r.Fetcher.Catalog(ctx, source, "")
}
