package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/rollout/access"
	"github.com/waybill-dev/waybill/internal/source"
	"github.com/waybill-dev/waybill/internal/source/fetch"
)

type renderCommand struct {
	options  bundle.Options
	fetch    fetch.Options
	insecure bool
	rbac     bool
	account  string
	format   *outputFormat
}

func newRenderCommand() *cobra.Command {
	c := &renderCommand{options: bundle.Options{Rendering: v1alpha1.Rendering{Revision: bundle.Revision}}}
	cmd := &cobra.Command{
		Use:   "render DIR|IMAGE",
		Short: "Print the objects that a bundle installs",
		Long: `Print the objects that a bundle installs, in the order that they are applied.
It needs no cluster, so it skips no optional kind. The install namespace and the
certificates are the controller's to make, and are not printed.`,
		Example: `  waybill render ./bundle --namespace ops --watch-namespace team-a
  waybill render registry.example/kiln-bundle:1.2.0 -o json
  waybill render ./bundle --rbac --service-account installer | kubectl apply -f -`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&c.options.Namespace, "namespace", "n", "", "the install namespace (default: the bundle's suggestion, or PACKAGE-system)")
	flags.StringSliceVar(&c.options.WatchNamespaces, "watch-namespace", nil, "a namespace for the operator to watch; repeatable (default: all, or its own)")
	flags.StringVar(&c.options.Name, "name", "", "the Operator's name, which generated names begin with (default: the package)")
	flags.BoolVar(&c.options.Rendering.TenantRoles, "tenant-roles", true, "add the operator's APIs to the roles admin, edit and view")
	flags.BoolVar(&c.rbac, "rbac", false, "print an account and the roles that suffice to install the bundle as that account")
	flags.StringVar(&c.account, "service-account", "installer", "the name of the account that --rbac prints")
	flags.BoolVar(&c.insecure, "insecure", false, "allow plain HTTP to a registry that is not on loopback")
	flags.StringVar(&c.fetch.CAFile, "ca-file", "", "PEM certificates to trust beside the system's")
	flags.Var(&c.fetch.Mirrors, "mirror", "use TO for images that start with FROM, the workloads' too; repeatable")
	c.format = addOutputFlag(cmd)
	return cmd
}

func (c *renderCommand) run(cmd *cobra.Command, location string) error {
	if len(validation.IsDNS1123Subdomain(c.account)) > 0 {
		return usageErrorf("--service-account: %q is not a name: use lower-case letters, digits and '-'", c.account)
	}
	loader, err := source.ForCommand(c.fetch)
	if err != nil {
		return err
	}
	b, err := loader.BundleAt(cmd.Context(), location, c.insecure)
	if err != nil {
		return err
	}
	c.options.Namespace = cmp.Or(c.options.Namespace, b.DefaultNamespace(c.options.Name))
	c.options.Image = c.fetch.Mirrors.Rewrite
	rendered, err := b.Render(c.options)
	if err != nil {
		return err
	}
	for _, warning := range rendered.Warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", printable.Line(warning))
	}
	if c.rbac {
		grants := access.Required(rendered, c.options.Namespace, nil)
		if b.Name != "" {
			grants = append(grants, access.ForCondition(c.options.Namespace)...)
		}
		return c.print(cmd.OutOrStdout(), access.Roles(grants, cmp.Or(c.options.Name, b.Package, "bundle"), c.options.Namespace, c.account))
	}
	objects := make([]runtime.Object, len(rendered.Objects))
	for i, object := range rendered.Objects {
		objects[i] = object.Unstructured
	}
	return c.print(cmd.OutOrStdout(), objects)
}

func (c *renderCommand) print(w io.Writer, objects []runtime.Object) error {
	if *c.format == outputJSON {
		return c.format.write(w, struct {
			metav1.TypeMeta `json:",inline"`
			Items           []runtime.Object `json:"items"`
		}{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, objects})
	}
	for _, object := range objects {
		if _, err := io.WriteString(w, "---\n"); err != nil {
			return err
		}
		if err := c.format.write(w, object); err != nil {
			return err
		}
	}
	return nil
}
