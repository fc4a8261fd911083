package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-dev/waybill/internal/cli/report"
	"github.com/waybill-dev/waybill/internal/cli/search"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/resolver"
)

func newSearchCommand(flags *clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "search [TEXT]",
		Short: "List the packages, channels and versions that catalogs offer",
		Long: `List the packages whose name or description has every word of TEXT, from the
cluster's Catalogs, or with no cluster from --catalog. A search for a package's
whole name also lists its versions by channel.

The cluster's Catalogs are fetched from their sources, so this machine must be
able to reach those.`,
		Example:           "  waybill search\n  waybill search kafka\n  waybill search keda --catalog ./catalog -o json",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format, given, sources := addOutputFlag(cmd), addCatalogFlag(cmd.Flags()), addSourceFlags(cmd.Flags())
	versions := cmd.Flags().Bool("versions", false, "list the versions of every package found")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var catalogs []resolver.Catalog
		var err error
		if given.given() {
			catalogs, err = given.load(cmd.Context(), sources.options, cmd.ErrOrStderr())
		} else {
			catalogs, err = clusterCatalogs(cmd.Context(), flags, sources, cmd.ErrOrStderr())
		}
		if err != nil {
			return err
		}

		text := strings.Join(args, " ")
		found := search.Find(catalogs, text)
		switch {
		case format.structured():
			return format.write(cmd.OutOrStdout(), report.List[search.Package]{Items: found})
		case len(found) == 0:
			fmt.Fprintf(cmd.ErrOrStderr(), "No package matches %q.\n", text)
		default:
			search.Write(cmd.OutOrStdout(), found, *versions)
		}
		return nil
	}
	return cmd
}

// clusterCatalogs returns the Catalogs that can be read, and warns of the others. It fails if there are none.
func clusterCatalogs(ctx context.Context, flags *clusterFlags, sources *sourceFlags, stderr io.Writer) ([]resolver.Catalog, error) {
	c, err := flags.connect()
	if err != nil {
		return nil, fmt.Errorf("%w; to search with no cluster, pass --catalog", err)
	}
	all, err := c.Catalogs(ctx)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, errors.New("the cluster has no Catalog: apply one, or pass --catalog")
	}
	loader, err := sources.loader(c)
	if err != nil {
		return nil, err
	}
	var catalogs []resolver.Catalog
	for _, read := range loader.Catalogs(ctx, all...) {
		if read.Err != nil {
			fmt.Fprintln(stderr, "warning:", printable.Line(read.Err.Error()))
			continue
		}
		if read.Warning != "" {
			fmt.Fprintln(stderr, "warning:", read.Warning)
		}
		catalogs = append(catalogs, read.Catalog)
	}
	if len(catalogs) == 0 {
		return nil, errors.New("none of the cluster's Catalogs can be read from this machine; pass a copy of one with --catalog")
	}
	return catalogs, nil
}
