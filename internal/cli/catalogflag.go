package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/pflag"

	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/source"
	"github.com/waybill-dev/waybill/internal/source/fetch"
	"github.com/waybill-dev/waybill/resolver"
)

// catalogFlag is the repeatable --catalog, with the flags that go with it.
type catalogFlag struct {
	sources  []string
	ranked   bool
	insecure bool
}

func addCatalogFlag(flags *pflag.FlagSet) *catalogFlag {
	f := &catalogFlag{}
	flags.StringArrayVar(&f.sources, "catalog", nil, "a catalog's folder, file or image; repeatable")
	flags.BoolVar(&f.ranked, "ranked", false, "give each --catalog a higher priority than those after it")
	flags.BoolVar(&f.insecure, "insecure", false, "allow plain HTTP to a registry that is not on loopback")
	return f
}

func (f *catalogFlag) given() bool { return len(f.sources) > 0 }

// load reads the catalogs in the order given, names each as it was typed, and warns of their problems on stderr.
func (f *catalogFlag) load(ctx context.Context, options fetch.Options, stderr io.Writer) ([]resolver.Catalog, error) {
	loader, err := source.ForCommand(options)
	if err != nil {
		return nil, err
	}
	var catalogs []resolver.Catalog
	for i, location := range f.sources {
		if slices.Contains(f.sources[:i], location) {
			continue
		}
		c := resolver.Catalog{Name: location}
		if f.ranked {
			c.Priority = -int32(i)
		}
		c.Index, err = loader.CatalogAt(ctx, location, f.insecure)
		if err == nil && len(c.Index.Packages()) == 0 {
			err = errors.New("it has no packages; a catalog is JSON or YAML with olm.package, olm.channel and olm.bundle blobs")
		}
		if err != nil {
			return nil, fmt.Errorf("catalog %s: %w", location, err)
		}
		warnOfProblems(stderr, c)
		catalogs = append(catalogs, c)
	}
	return catalogs, nil
}

func warnOfProblems(stderr io.Writer, c resolver.Catalog) {
	const maxShown = 10
	problems := c.Index.Problems()
	for i, problem := range problems {
		if i == maxShown {
			problem = fmt.Sprintf("and %d more problems", len(problems)-maxShown)
		}
		if i <= maxShown {
			fmt.Fprintln(stderr, "warning:", printable.Line("catalog "+c.Name+": "+problem))
		}
	}
}
