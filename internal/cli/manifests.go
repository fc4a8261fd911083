package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/waybill-dev/waybill/internal/cli/manifests"
)

func newManifestsCommand() *cobra.Command {
	var options manifests.Options
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print the manifests that install Waybill",
		Example: `  # Install or upgrade Waybill
  waybill manifests --image registry.example/waybill:v1 | kubectl apply --server-side -f -

  # Prepare a cluster for "waybill run" on this machine
  waybill manifests --crds-only | kubectl apply --server-side -f -`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Image, "image", manifests.PlaceholderImage, "the controller's image, as pushed by \"make image\"")
	flags.StringVarP(&options.Namespace, "namespace", "n", manifests.DefaultNamespace, "namespace to run the controller in")
	flags.BoolVar(&options.CRDsOnly, "crds-only", false, "print only the CustomResourceDefinitions")
	flags.BoolVar(&options.OperatorConditions, "operator-conditions", false, "add the OperatorCondition CRD, for a cluster without OLM")
	output := addOutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		objects, err := manifests.Objects(options)
		if err != nil {
			return err
		}
		if !options.CRDsOnly && options.Image == manifests.PlaceholderImage {
			fmt.Fprintf(cmd.ErrOrStderr(), "Warning: the image %s is a placeholder. Push one with \"make image IMAGE=...\", and pass it as --image.\n", options.Image)
		}
		return output.writeObjects(cmd.OutOrStdout(), objects)
	}
	return cmd
}

// writeObjects prints objects as kubectl reads them: a YAML stream, or a List in JSON.
func (f *outputFormat) writeObjects(w io.Writer, objects []*unstructured.Unstructured) error {
	if *f == outputJSON {
		return f.write(w, struct {
			APIVersion string                       `json:"apiVersion"`
			Kind       string                       `json:"kind"`
			Items      []*unstructured.Unstructured `json:"items"`
		}{"v1", "List", objects})
	}
	for _, object := range objects {
		if _, err := io.WriteString(w, "---\n"); err != nil {
			return err
		}
		if err := f.write(w, object); err != nil {
			return err
		}
	}
	return nil
}
