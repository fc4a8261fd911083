// Package cli runs the scripts in testdata against a real API server and registry.
//
// A script is in testscript's language, with waybill and kubectl on its PATH and
// the commands of commands_test.go besides. $KUBECONFIG is an administrator's,
// $SERVER the API server's URL, $REGISTRY the registry's host, and $ROOT the
// checkout. No controller runs unless the script says `controller`.
//
// Scripts take turns at one cluster, and each finds none of Waybill's objects there.
package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli"
	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/test/controlplane"
)

var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	testscript.Main(withCluster{m}, map[string]func(){
		"waybill": func() { os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) },
	})
}

// withCluster starts the servers for the tests only, and not when this binary runs as waybill.
type withCluster struct{ *testing.M }

func (m withCluster) Run() int {
	code, err := m.run()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

func (m withCluster) run() (code int, err error) {
	ctx := context.Background()
	if plane, err = controlplane.Start(ctx, controlplane.Options{StandIn: true}); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, plane.Stop()) }()
	plane.Registry.Intercept(withPrivatePrefix)
	if err := plane.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "waybill-system"}}); err != nil {
		return 0, err
	}
	return m.M.Run(), nil
}

// withPrivatePrefix lets only reader:secret pull from $REGISTRY/private.
func withPrivatePrefix(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		if r.Method == http.MethodGet && strings.HasPrefix(r.URL.Path, "/v2/private/") && user+":"+password != "reader:secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="private"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func TestScripts(t *testing.T) {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	var turn sync.Mutex
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		Cmds:                commands,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			turn.Lock()
			env.Defer(turn.Unlock)
			env.Setenv("PATH", env.Getenv("PATH")+string(filepath.ListSeparator)+filepath.Dir(plane.Kubectl))
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("KUBECONFIG", plane.Kubeconfig)
			env.Setenv("SERVER", plane.Config.Host)
			env.Setenv("REGISTRY", plane.Registry.Host)
			env.Setenv("ROOT", root)
			_, err := deleteAll(t.Context(), true)
			return errors.Join(err, forgetVersions(t.Context()))
		},
	})
}

// forgetVersions takes the records off what earlier scripts installed, so that a
// package of the same name is a first install.
func forgetVersions(ctx context.Context) (err error) {
	for _, kind := range []schema.GroupKind{live.CRD, live.ClusterRole, live.Deployment, live.PersistentVolumeClaim} {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(kind.WithVersion("v1"))
		err = errors.Join(err, plane.Client.List(ctx, &list, client.HasLabels{v1alpha1.ManagedLabel}))
		for _, obj := range list.Items {
			patch := client.MergeFrom(obj.DeepCopy())
			for key := range live.Summarize(kind, &obj).Records {
				delete(obj.Annotations, key)
			}
			err = errors.Join(err, client.IgnoreNotFound(plane.Client.Patch(ctx, &obj, patch)))
		}
	}
	return err
}

// deleteAll deletes Waybill's objects, by force with no regard to finalizers, and says how many there were.
func deleteAll(ctx context.Context, force bool) (count int, err error) {
	noFinalizers := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	for _, kind := range []string{"OperatorList", "BundleDeploymentList", "CatalogList"} {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
		err = errors.Join(err, plane.Client.List(ctx, &list))
		for _, obj := range list.Items {
			count++
			err = errors.Join(err, client.IgnoreNotFound(plane.Client.Delete(ctx, &obj)))
			if force {
				err = errors.Join(err, client.IgnoreNotFound(plane.Client.Patch(ctx, &obj, noFinalizers)))
			}
		}
	}
	return count, err
}
