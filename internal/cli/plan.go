package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli/cluster"
	"github.com/waybill-dev/waybill/internal/cli/preview"
	"github.com/waybill-dev/waybill/internal/cli/report"
	"github.com/waybill-dev/waybill/internal/printable"
)

// exitUnchecked is for a plan that found no refusal, and could not look everywhere.
const exitUnchecked = 3

func newPlanCommand(flags *clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan NAME | -f FILE",
		Short: "Show what would happen to an Operator, and change nothing",
		Long: `Show what the controller would do for an Operator, or for those in a file if it
were applied: the path, the dependencies, the objects added, changed and removed,
the permissions gained, and each CRD change with its verdict. Holds are named,
and looked past. The exit code is 1 if the Operator would stall, and 3 if
something could not be checked with your access.`,
		Example:           "  waybill plan keda\n  waybill plan -f keda.yaml -o json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: flags.completeOperator,
	}
	format, sources := addOutputFlag(cmd), addSourceFlags(cmd.Flags())
	file := cmd.Flags().StringP("filename", "f", "", "a file of Operators, or - for standard input")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if (len(args) == 1) == (*file != "") {
			return usageErrorf("give the name of an Operator, or -f FILE")
		}
		var written []*v1alpha1.Operator
		if *file != "" {
			var err error
			if written, err = readOperatorFile(*file, cmd.InOrStdin()); err != nil {
				return err
			}
		}
		c, err := flags.connect()
		if err != nil {
			return err
		}
		operators, err := operatorsToPlan(cmd.Context(), c, args, *file, written)
		if err != nil {
			return err
		}
		previewer, err := flags.previewer(cmd, c, sources)
		if err != nil {
			return err
		}
		for _, op := range operators {
			previewer.Assume(op)
		}
		previews := make([]*preview.Preview, len(operators))
		for i, op := range operators {
			if previews[i], err = previewer.Of(cmd.Context(), op); err != nil {
				return err
			}
		}
		return writePreviews(cmd.OutOrStdout(), format, previews...)
	}
	return cmd
}

func (f *clusterFlags) previewer(cmd *cobra.Command, c *cluster.Client, sources *sourceFlags) (*preview.Previewer, error) {
	config, err := f.restConfig()
	if err != nil {
		return nil, err
	}
	previewer, err := preview.New(cmd.Context(), config, c, sources.options, func(warning string) {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", printable.Line(warning))
	})
	if errors.Is(err, preview.ErrUnchecked) {
		return nil, &exitError{code: exitUnchecked, err: fmt.Errorf("%w. It takes the rights of the ClusterRole waybill-viewer", err)}
	}
	return previewer, err
}

// writePreviews fails if any of them would stall, or is incomplete.
func writePreviews(w io.Writer, format *outputFormat, previews ...*preview.Preview) (err error) {
	switch {
	case format.structured() && len(previews) == 1:
		err = format.write(w, previews[0])
	case format.structured():
		err = format.write(w, report.List[*preview.Preview]{Items: previews})
	default:
		for i, p := range previews {
			if i > 0 {
				fmt.Fprintln(w, "\n---")
			}
			fmt.Fprint(w, p)
		}
	}
	for _, p := range previews {
		if err == nil && p.Blocked() {
			err = fmt.Errorf("the Operator %s would stall", p.Operator)
		}
	}
	if err == nil && slices.ContainsFunc(previews, (*preview.Preview).Incomplete) {
		return &exitError{code: exitUnchecked, err: preview.ErrUnchecked}
	}
	return err
}

// operatorsToPlan returns the Operator that args names, or else those of a file as the cluster would hold them.
func operatorsToPlan(ctx context.Context, c *cluster.Client, args []string, file string, written []*v1alpha1.Operator) ([]*v1alpha1.Operator, error) {
	if file == "" {
		op, err := c.Operator(ctx, args[0])
		return []*v1alpha1.Operator{op}, err
	}
	operators := make([]*v1alpha1.Operator, len(written))
	for i, op := range written {
		var err error
		if operators[i], err = asIfApplied(ctx, c, op); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	return operators, nil
}

// asIfApplied returns op as the cluster would then hold it. The API server
// validates it by a dry run, for a user who may write Operators.
func asIfApplied(ctx context.Context, c *cluster.Client, op *v1alpha1.Operator) (*v1alpha1.Operator, error) {
	applied := &v1alpha1.Operator{}
	err := c.Get(ctx, client.ObjectKey{Name: op.Name}, applied)
	switch {
	case apierrors.IsNotFound(err) || op.Name == "":
		applied = &v1alpha1.Operator{Spec: op.Spec}
		applied.ObjectMeta = metav1.ObjectMeta{Name: op.Name, Labels: op.Labels, Generation: 1, CreationTimestamp: metav1.Now()}
		err = c.Create(ctx, applied, client.DryRunAll)
	case err != nil:
		return nil, err
	default:
		patch := client.MergeFrom(applied.DeepCopy())
		changed := !equality.Semantic.DeepEqual(applied.Spec, op.Spec)
		applied.Spec = op.Spec
		if err = c.Patch(ctx, applied, patch, client.DryRunAll); err != nil && changed {
			applied.Generation++
		}
	}
	if apierrors.IsForbidden(err) {
		return applied, nil
	}
	return applied, err
}
