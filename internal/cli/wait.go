package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-dev/waybill/internal/cli/await"
	"github.com/waybill-dev/waybill/internal/cli/report"
	"github.com/waybill-dev/waybill/internal/printable"
)

const exitTimeout = 2

func newWaitCommand(flags *clusterFlags) *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wait NAME",
		Short: "Wait until an Operator's current spec is installed and healthy",
		Long: `Wait until an Operator is Ready at its current generation, and show its progress.

The exit code is 0 when it is Ready, 2 when the time runs out, and 1 as soon as
that generation is Stalled, however long ago it failed.`,
		Example:           "  kubectl apply -f keda.yaml && waybill wait keda --timeout 5m",
		Args:              operatorName,
		ValidArgsFunction: flags.completeOperator,
		RunE: func(cmd *cobra.Command, args []string) error {
			if timeout < 0 {
				return usageErrorf("--timeout must not be negative")
			}
			c, err := flags.connect()
			if err != nil {
				return err
			}
			r, err := await.Ready(cmd.Context(), c, args[0], timeout, cmd.ErrOrStderr())
			if errors.Is(err, await.ErrTimeout) {
				// Said here, since Main would take this exit code for a mistake in the command line.
				fmt.Fprintln(cmd.ErrOrStderr(), "error:", printable.Text(err.Error()))
				return &exitError{code: exitTimeout}
			}
			if err != nil {
				return err
			}
			if r.State != report.Ready {
				fmt.Fprintf(cmd.ErrOrStderr(), "%s: %s: %s\n", r.Name, r.Reason, printable.Line(r.Message))
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is ready: %s is installed\n", r.Name, r.InstalledVersion)
			return nil
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 15*time.Minute, "how long to wait; 0 looks once")
	return cmd
}
