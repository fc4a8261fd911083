package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/controllers"
	"github.com/waybill-dev/waybill/internal/source/fetch"
)

func newRunCommand(cluster *clusterFlags) *cobra.Command {
	var options controllers.Options
	var mirrors fetch.Mirrors
	cacheLimit := resource.QuantityValue{Quantity: *resource.NewQuantity(fetch.DefaultCacheLimit, resource.BinarySI)}
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the controller",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := cluster.restConfig()
			if err != nil {
				return err
			}
			logger := logr.FromSlogHandler(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			log.SetLogger(logger)
			klog.SetLogger(logger)
			options.Mirrors, options.CacheLimit = mirrors, cacheLimit.Value()
			options.CacheDir = cmp.Or(options.CacheDir, defaultCacheDir())
			return controllers.Run(cmd.Context(), config, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&options.Namespace, "namespace", "n", "waybill-system", "namespace of stored bundles, the lease, and the Secrets and ConfigMaps that sources name; created if absent")
	flags.StringVar(&options.CacheDir, "cache-dir", "", "folder for fetched catalogs and bundles (default waybill/content in the user's cache folder)")
	flags.Var(&cacheLimit, "cache-limit", "size past which unused content is evicted from the cache")
	flags.StringVar(&options.PullSecret, "pull-secret", "", "name of a pull secret that is tried for every image")
	flags.StringVar(&options.CAFile, "ca-file", "", "file of PEM certificates to trust beside the system's")
	flags.Var(&mirrors, "mirror", "replace a prefix of image references, in pulls and in workloads; repeatable")
	flags.StringVar(&options.MetricsAddress, "metrics-bind-address", "127.0.0.1:8080", "address to serve metrics on, or 0 for none")
	flags.BoolVar(&options.MetricsSecure, "metrics-secure", false, "serve metrics over TLS, behind Kubernetes authentication")
	flags.StringVar(&options.ProbeAddress, "health-probe-bind-address", "127.0.0.1:8081", "address to serve /healthz and /readyz on, or 0 for none")
	flags.BoolVar(&options.LeaderElect, "leader-elect", false, "work only while holding the lease, so that several replicas can run")
	return cmd
}

func defaultCacheDir() string {
	if dir, err := os.UserCacheDir(); err == nil {
		return filepath.Join(dir, "waybill", "content")
	}
	return filepath.Join(os.TempDir(), fmt.Sprintf("waybill-%d", os.Getuid()))
}
