package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-dev/waybill/internal/cli/cluster"
)

// completionTimeout keeps a shell from hanging on a cluster that does not answer.
const completionTimeout = 2 * time.Second

func (f *clusterFlags) connect() (*cluster.Client, error) {
	config, err := f.restConfig()
	if err != nil {
		return nil, err
	}
	return cluster.New(config)
}

// completeOperator completes the one argument of a command that takes an Operator's name.
func (f *clusterFlags) completeOperator(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	c, err := f.connect()
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	operators, _ := c.Operators(ctx) // a completion has nowhere to report an error
	var names []cobra.Completion
	for _, op := range operators {
		if strings.HasPrefix(op.Name, prefix) {
			names = append(names, op.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// operatorName accepts one argument, which is not empty: an unset variable in a
// script must not be taken for any Operator.
func operatorName(_ *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return usageErrorf("give the name of one Operator")
	}
	return nil
}
