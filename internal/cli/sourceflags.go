package cli

import (
	"github.com/spf13/pflag"

	"github.com/waybill-dev/waybill/internal/cli/cluster"
	"github.com/waybill-dev/waybill/internal/source"
	"github.com/waybill-dev/waybill/internal/source/fetch"
)

// sourceFlags let a command reach the sources of a cluster's Catalogs as the
// controller does. They have the names of the flags of `waybill run`.
type sourceFlags struct {
	options fetch.Options
}

func addSourceFlags(flags *pflag.FlagSet) *sourceFlags {
	f := &sourceFlags{}
	flags.StringVarP(&f.options.Namespace, "namespace", "n", "waybill-system", "the controller's namespace, which holds the Secrets and ConfigMaps that Catalogs name")
	flags.StringVar(&f.options.GlobalPullSecret, "pull-secret", "", "a Secret in that namespace to try for every image")
	flags.StringVar(&f.options.CAFile, "ca-file", "", "PEM certificates to trust beside the system's")
	flags.Var(&f.options.Mirrors, "mirror", "pull images that start with FROM from TO; repeatable")
	return f
}

func (f *sourceFlags) loader(c *cluster.Client) (*source.Loader, error) {
	options := f.options
	options.Reader = c
	return source.ForCommand(options)
}
