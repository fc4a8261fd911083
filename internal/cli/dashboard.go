package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/waybill-dev/waybill/internal/cli/dashboard"
)

func newDashboardCommand(flags *clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve a live, read-only page of Operators and Catalogs",
		Long: `Serve a live, read-only page of Operators and Catalogs on this machine, and
print its URL. It shows what your kubeconfig may read.`,
		Args: cobra.NoArgs,
	}
	listen := cmd.Flags().String("listen", "127.0.0.1:8480", "loopback address to serve on; port 0 takes any free one")
	sources := addSourceFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		listener, err := dashboard.Listen(*listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer listener.Close()
		c, err := flags.connect()
		if err != nil {
			return err
		}
		loader, err := sources.loader(c)
		if err != nil {
			return err
		}
		d, err := dashboard.New(cmd.Context(), c, loader)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "http://%s\n", listener.Addr())
		return d.Serve(cmd.Context(), listener)
	}
	return cmd
}
