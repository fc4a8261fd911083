// Package publish pushes bundle folders to a registry as images, together with
// a file-based catalog of them. The same folders always give the same digests.
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-dev/waybill/internal/printable"
)

// parallelism is how many bundles are read, or pushed, at once.
const parallelism = 4

// DefaultTag is the catalog's tag where Options names none.
const DefaultTag = "latest"

var tagPattern = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// Options says what to publish, and where. Credentials are the user's Docker or Podman logins.
type Options struct {
	// Dirs are bundle folders, or folders that hold some at any depth.
	Dirs []string
	// Registry is HOST/PREFIX. The prefix may be empty.
	Registry string
	// Tag is the catalog's.
	Tag string
	// Force lets Add replace other content under a bundle's name or version.
	Force bool
	// Prune makes Add drop all that the catalog holds besides these bundles.
	Prune bool
	// Insecure allows plain HTTP, which is otherwise used for loopback addresses only.
	Insecure bool
	// CAFile holds PEM certificates that are trusted beside the system's.
	CAFile string
	// SkipInvalid leaves out a bundle that cannot be read, with a warning.
	// Otherwise it is an error, and nothing is pushed.
	SkipInvalid bool
}

// Result is what was published.
type Result struct {
	// Catalog is the catalog's reference, by its tag.
	Catalog string `json:"catalog"`
	// Digest is that of the catalog image.
	Digest string `json:"digest"`
	// Bundles are ordered by package and then by version.
	Bundles  []Bundle `json:"bundles"`
	Warnings []string `json:"warnings,omitempty"`
}

// Bundle is one published bundle.
type Bundle struct {
	Package string `json:"package"`
	Name    string `json:"name"`
	Version string `json:"version"`
	// Image is the reference by digest, as the catalog spells it.
	Image string `json:"image"`
}

// publication is one run, whose bundles have been read.
type publication struct {
	Options
	prefix   string
	registry *registry
	// entries are in catalog order.
	entries         []*entry
	result          *Result
	catalogWarnings []string
}

// prepare sends nothing.
func prepare(ctx context.Context, options Options) (*publication, error) {
	p := &publication{Options: options, prefix: strings.TrimRight(options.Registry, "/"), result: &Result{}}
	tag := cmp.Or(options.Tag, DefaultTag)
	if !tagPattern.MatchString(tag) {
		return nil, fmt.Errorf("%q is not a tag; use at most 128 letters, digits, '_', '.' and '-', and begin with neither of the last two", tag)
	}
	p.result.Catalog = p.catalogRepository() + ":" + tag
	var err error
	if p.registry, err = connect(p.result.Catalog, options.CAFile, options.Insecure); err != nil {
		return nil, err
	}
	if p.entries, err = p.readAll(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *publication) catalogRepository() string { return p.prefix + "/catalog" }

// overwrite pushes the catalog after the bundles, so that it never names an image that is not there.
func (p *publication) overwrite(ctx context.Context) (*Result, error) {
	files, warnings, err := catalogFiles(p.entries)
	if err != nil {
		return nil, err
	}
	if err := p.pushBundles(ctx, byDigest); err != nil {
		return nil, err
	}
	pushed, err := p.registry.pushCatalog(ctx, files, p.result.Catalog)
	if err != nil {
		return nil, err
	}
	p.result.Digest, p.catalogWarnings = digestIn(pushed), warnings
	return p.finish(ctx)
}

func byDigest(e *entry) string { return e.Image }

func (p *publication) pushBundles(ctx context.Context, ref func(*entry) string) error {
	pushes, ctx := errgroup.WithContext(ctx)
	pushes.SetLimit(parallelism)
	for _, entry := range p.entries {
		pushes.Go(func() error {
			_, err := p.registry.push(ctx, entry.image, ref(entry))
			return err
		})
	}
	return pushes.Wait()
}

// finish tags the bundles, once the catalog has them.
func (p *publication) finish(ctx context.Context) (*Result, error) {
	if err := p.pushBundles(ctx, func(e *entry) string { return p.prefix + "/" + e.tagged() }); err != nil {
		return nil, err
	}
	p.result.Warnings = append(p.result.Warnings, p.catalogWarnings...)
	for _, entry := range p.entries {
		p.result.Bundles = append(p.result.Bundles, entry.Bundle)
	}
	return p.result, nil
}

// readAll returns the bundles in catalog order, and adds its warnings to the result.
func (p *publication) readAll(ctx context.Context) ([]*entry, error) {
	dirs, err := findBundles(p.Dirs)
	if err != nil {
		return nil, err
	}
	read, failures := make([]*entry, len(dirs)), make([]error, len(dirs))
	var readers errgroup.Group
	readers.SetLimit(parallelism)
	for i, dir := range dirs {
		readers.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			read[i], failures[i] = readEntry(dir, p.prefix)
			if failures[i] == nil {
				failures[i] = checkEntry(ctx, read[i])
			}
			return ctx.Err()
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}

	var entries []*entry
	for i, entry := range read {
		if failures[i] != nil {
			failures[i] = fmt.Errorf("%s: %s", printable.Line(dirs[i]), printable.Line(failures[i].Error()))
			p.result.Warnings = append(p.result.Warnings, "left out "+failures[i].Error())
			continue
		}
		entries = append(entries, entry)
		for _, warning := range entry.warnings {
			p.result.Warnings = append(p.result.Warnings, entry.dir+": "+warning)
		}
	}
	switch failure := errors.Join(failures...); {
	case len(entries) == 0:
		return nil, failure
	case failure != nil && !p.SkipInvalid:
		return nil, fmt.Errorf("%w\nnothing was published; mend the above, or publish the rest with --skip-invalid", failure)
	}
	return inOrder(entries)
}

// PushCatalog pushes files as the configs folder of a catalog image without
// judging them, and returns its reference by digest.
func PushCatalog(ctx context.Context, fsys fs.FS, ref string) (digestRef string, err error) {
	registry, err := connect(ref, "", false)
	if err != nil {
		return "", err
	}
	return registry.pushCatalog(ctx, fsys, ref)
}
