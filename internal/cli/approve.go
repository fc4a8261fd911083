package cli

import (
	"fmt"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/internal/plan"
)

func newApproveCommand(flags *clusterFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve NAME",
		Short: "Show an Operator's held upgrade, and approve it",
		Long: `Show what 'waybill plan' shows, and set spec.upgrade.approvedVersion to the
version that the Operator resolves to, and approvedDigest to its content. Nothing
is approved that would stall (exit code 1), or that could not be checked with
your access (exit code 3).
Where Git holds the Operator, make that edit there.`,
		Example:           "  waybill approve keda\n  waybill approve keda --version 2.5.0",
		Args:              operatorName,
		ValidArgsFunction: flags.completeOperator,
	}
	format, sources := addOutputFlag(cmd), addSourceFlags(cmd.Flags())
	upTo := cmd.Flags().String("version", "", "approve no further than this version, which must be on the path")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, version := cmd.Context(), strings.TrimPrefix(*upTo, "v")
		if _, err := semver.Parse(version); err != nil && cmd.Flags().Changed("version") {
			return usageErrorf("--version must be one version, such as 1.2.3, and is %q", *upTo)
		}
		c, err := flags.connect()
		if err != nil {
			return err
		}
		op, err := c.Operator(ctx, args[0])
		if err != nil {
			return err
		}
		if !plan.NeedsApproval(op) {
			return fmt.Errorf("the Operator %s needs no approval: its spec.upgrade.approval is not Manual, and it has no approvedVersion", op.Name)
		}
		previewer, err := flags.previewer(cmd, c, sources)
		if err != nil {
			return err
		}
		shown, err := previewer.Approving(ctx, op, version)
		if err != nil {
			return err
		}
		if err := writePreviews(cmd.OutOrStdout(), format, shown); err != nil {
			return fmt.Errorf("%w, so nothing was approved", err)
		}
		if shown.Approves == "" {
			fmt.Fprintln(cmd.ErrOrStderr(), "There is nothing to approve.")
			return nil
		}
		// What was shown holds only for the spec that it was made from.
		patch := fmt.Sprintf(`[{"op": "test", "path": "/metadata/generation", "value": %d},
			{"op": "add", "path": "/spec/upgrade/approvedVersion", "value": %q},
			{"op": "add", "path": "/spec/upgrade/approvedDigest", "value": %q}]`, op.Generation, shown.Approves, shown.ApprovesDigest)
		if err := c.Patch(ctx, op, client.RawPatch(types.JSONPatchType, []byte(patch))); apierrors.IsInvalid(err) {
			return fmt.Errorf("the Operator %s has changed meanwhile, so nothing was approved; run this again", op.Name)
		} else if err != nil {
			return err
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "\nApproved %s up to %s.\n", op.Name, shown.Approves)
		return nil
	}
	return cmd
}
