package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

var keepData = client.RawPatch(types.MergePatchType, []byte(`{"spec": {"uninstall": "KeepData"}}`))

func createWidgets(t *testing.T, pkg string, count int) {
	t.Helper()
	for i := range count {
		require.NoError(t, env.Client.Create(t.Context(), widget(pkg, "v1", fmt.Sprint("w", i), nil)))
	}
}

func countWidgets(t *testing.T, pkg string) int {
	t.Helper()
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: pkg + ".example.com/v1", Kind: "WidgetList"}}
	require.NoError(t, env.Client.List(t.Context(), list))
	return len(list.Items)
}

func deletesWidget(r *http.Request, pkg string) bool {
	return r.Method == http.MethodDelete && strings.HasPrefix(r.URL.Path, "/apis/"+pkg+".example.com/")
}

func TestPurgeStopsWithinAPageOfBeingCalledOff(t *testing.T) {
	const pkg = "reprieved"
	var deletions atomic.Int64
	env.Restart(t, refusing(func(r *http.Request) bool {
		if deletesWidget(r, pkg) && deletions.Add(1) == 10 {
			assert.NoError(t, env.Client.Patch(r.Context(), operatorNamed(pkg), keepData))
		}
		return false
	}), nil)
	op := install(t, chain(pkg, "1.0.0"), purging)
	createWidgets(t, pkg, 250)
	env.Delete(t, op)
	assert.GreaterOrEqual(t, countWidgets(t, pkg), 150)
}

func TestPurgeThatWasCalledOffDoesNotResumeAfterARestart(t *testing.T) {
	const pkg = "pardoned"
	env.Restart(t, refusing(func(r *http.Request) bool { return deletesWidget(r, pkg) }), nil)
	op := install(t, chain(pkg, "1.0.0"), purging)
	createWidgets(t, pkg, 3)
	require.NoError(t, env.Client.Delete(t.Context(), op))
	env.Await(t, op, func() bool { return contains(message(op, "Ready"), "deleting the resources") })

	// The edit reaches the BundleDeployment only after that has been reconciled under its old policy.
	var asked atomic.Bool
	env.Restart(t, refusing(func(r *http.Request) bool {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/operators/"+pkg) {
			asked.Store(true)
		}
		return r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/bundledeployments/"+pkg) && !asked.Load()
	}), func() { require.NoError(t, env.Client.Patch(t.Context(), op, keepData)) })
	env.Gone(t, op)
	assert.Equal(t, 3, countWidgets(t, pkg))
}

func TestPurgeSparesWhatAnotherPackageKept(t *testing.T) {
	t.Parallel()
	first, second := chain("sibling", "1.0.0"), chain("sibling-too", "1.0.0")
	second[0].NoCRD = true
	second[0].Extra[fixture.CRDPath] = string(first[0].Files()[fixture.CRDPath].Data)
	keeper := install(t, first)
	createWidgets(t, "sibling", 1)
	env.Delete(t, keeper)

	env.Catalog(t, "sibling-too", second...)
	purger := harness.NewOperator("sibling-too", "")
	purging(&purger.Spec)
	env.Create(t, purger)
	env.AwaitReady(t, purger, "1.0.0")
	env.Delete(t, purger)
	assert.Equal(t, 1, countWidgets(t, "sibling"))
}
