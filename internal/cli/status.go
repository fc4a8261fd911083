package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/waybill-dev/waybill/internal/cli/cluster"
	"github.com/waybill-dev/waybill/internal/cli/report"
	"github.com/waybill-dev/waybill/internal/printable"
)

// statusCommand is one run of `waybill status`.
type statusCommand struct {
	client         *cluster.Client
	name           string // empty for all
	format         *outputFormat
	stdout, stderr io.Writer

	table report.Table // of a watch
}

func newStatusCommand(flags *clusterFlags) *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show what is installed, what is wanted and what is stuck",
		Long: `Show all Operators, those that need attention first, or one in detail: its
conditions, upgrade path, dependencies and unhealthy objects.`,
		Example:           "  waybill status\n  waybill status keda --watch\n  waybill status keda -o json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: flags.completeOperator,
	}
	format := addOutputFlag(cmd)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "go on to show each change")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s := &statusCommand{format: format, stdout: cmd.OutOrStdout(), stderr: cmd.ErrOrStderr()}
		if len(args) > 0 {
			if err := operatorName(cmd, args); err != nil {
				return err
			}
			s.name = args[0]
		}
		var err error
		if s.client, err = flags.connect(); err != nil {
			return err
		}
		switch {
		case watch:
			return s.watch(cmd.Context())
		case s.name != "":
			return s.one(cmd.Context())
		}
		return s.all(cmd.Context())
	}
	return cmd
}

func (s *statusCommand) all(ctx context.Context) error {
	operators, err := s.client.Operators(ctx)
	if err != nil {
		return err
	}
	switch {
	case s.format.structured():
		bundleDeployments, err := s.client.BundleDeployments(ctx)
		s.warnOfDeployments(err)
		return s.format.write(s.stdout, report.List[report.Operator]{Items: report.OnOperators(operators, bundleDeployments)})
	case len(operators) == 0:
		fmt.Fprintln(s.stderr, "There are no Operators. 'waybill search' lists the packages that can be installed.")
	default:
		report.WriteOperators(s.stdout, report.OnOperators(operators, nil))
	}
	return nil
}

func (s *statusCommand) one(ctx context.Context) error {
	op, err := s.client.Operator(ctx, s.name)
	if err != nil {
		return err
	}
	bd, err := s.client.BundleDeployment(ctx, s.name)
	s.warnOfDeployments(err)
	r := report.OnOperator(op, bd)
	if s.format.structured() {
		return s.format.write(s.stdout, r)
	}
	_, err = io.WriteString(s.stdout, r.Detail())
	return err
}

// watch runs until it is interrupted, which is no failure.
func (s *statusCommand) watch(ctx context.Context) error {
	asTable := s.name == "" && !s.format.structured()
	watch := s.client.Watch(ctx, cluster.Scope{Name: s.name, BundleDeployments: !asTable})
	snapshot := watch.Snapshot()
	if err := snapshot.Operators.Err; err != nil {
		return err
	}
	if s.name != "" && snapshot.Operators.Named(s.name) == nil {
		return s.client.NoOperator(ctx, s.name)
	}
	s.warnOfDeployments(snapshot.BundleDeployments.Err)

	var changes report.Changes
	for connected := true; ctx.Err() == nil; snapshot = watch.Snapshot() {
		if err := snapshot.Operators.Err; connected && err != nil {
			fmt.Fprintf(s.stderr, "warning: %s. Trying again.\n", printable.Line(err.Error()))
		} else if !connected && err == nil {
			fmt.Fprintln(s.stderr, "Connected again.")
		}
		connected = snapshot.Operators.Err == nil

		changed := changes.Next(report.OnOperators(snapshot.Operators.Items, snapshot.BundleDeployments.Items))
		if asTable {
			s.table.WriteChanges(s.stdout, changed)
		} else if err := s.writeDocuments(changed); err != nil {
			return err
		}
		select {
		case <-snapshot.Outdated:
		case <-ctx.Done():
		}
	}
	return nil
}

func (s *statusCommand) writeDocuments(changed []report.Operator) error {
	for _, r := range changed {
		if *s.format != outputJSON {
			fmt.Fprintln(s.stdout, "---")
		}
		if !s.format.structured() {
			fmt.Fprint(s.stdout, r.Detail())
		} else if err := s.format.write(s.stdout, r); err != nil {
			return err
		}
	}
	return nil
}

func (s *statusCommand) warnOfDeployments(err error) {
	if err != nil {
		fmt.Fprintln(s.stderr, "warning: unhealthy objects are not shown:", printable.Line(err.Error()))
	}
}
