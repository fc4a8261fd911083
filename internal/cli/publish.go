package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/waybill-dev/waybill/internal/cli/publish"
	"github.com/waybill-dev/waybill/internal/printable"
)

func newPublishCommand() *cobra.Command {
	var options publish.Options
	cmd := &cobra.Command{
		Use:   "publish DIR... --registry HOST/PREFIX",
		Short: "Push bundle folders as images, and a catalog of them",
		Long: `Push bundle folders as images, and a catalog of them.

Each DIR is a bundle folder, or holds some at any depth. The bundles are added
to the catalog at HOST/PREFIX/catalog:TAG, which is printed, and all else in it
stays. Other content under a version that is published takes --force.
Credentials are those of docker login or podman login.`,
		Example: "  waybill publish ./bundles --registry registry.example/team",
		Args:    cobra.MinimumNArgs(1),
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return nil, cobra.ShellCompDirectiveFilterDirs
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Registry, "registry", "", "`HOST/PREFIX` to push to")
	flags.StringVar(&options.Tag, "tag", publish.DefaultTag, "the catalog's `tag`")
	flags.BoolVar(&options.Force, "force", false, "replace other content that is published under the same version")
	flags.BoolVar(&options.Prune, "prune", false, "with --force, drop everything else from the catalog")
	flags.BoolVar(&options.Insecure, "insecure", false, "allow plain HTTP to a registry that is not on loopback")
	flags.StringVar(&options.CAFile, "ca-file", "", "PEM `file` of certificate authorities to trust beside the system's")
	flags.BoolVar(&options.SkipInvalid, "skip-invalid", false, "leave out bundles that cannot be read, with a warning")
	_ = cmd.MarkFlagRequired("registry") // fails only for a flag that does not exist
	output := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, dirs []string) error {
		if options.Prune && !options.Force {
			return usageErrorf("--prune drops every other package and version from the catalog, and so needs --force too")
		}
		if options.Tag == "" {
			return usageErrorf("--tag is empty; leave it out for %s", publish.DefaultTag)
		}
		options.Dirs = dirs
		result, err := publish.Add(cmd.Context(), options)
		if err != nil {
			return err
		}
		for _, warning := range result.Warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", printable.Line(warning))
		}
		if output.structured() {
			return output.write(cmd.OutOrStdout(), result)
		}
		for _, bundle := range result.Bundles {
			fmt.Fprintln(cmd.ErrOrStderr(), "published", printable.Line(bundle.Package+" "+bundle.Version))
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), result.Catalog)
		return err
	}
	return cmd
}
