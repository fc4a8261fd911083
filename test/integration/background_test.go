package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

// delaying holds the selected requests until they are cancelled, or released is closed.
func delaying(released <-chan struct{}, selected func(*http.Request) bool) harness.Controller {
	return refusing(func(r *http.Request) bool {
		if selected(r) {
			select {
			case <-released:
			case <-r.Context().Done():
			}
		}
		return false
	})
}

// There are more migrations than the controller has workers, and none of them ends.
func TestLongMigrationsHoldUpNeitherStatusNorRepair(t *testing.T) {
	const count = 17
	released := make(chan struct{})
	var migrating atomic.Bool
	env.Restart(t, delaying(released, func(r *http.Request) bool {
		rewrites := r.Method != http.MethodGet && strings.HasPrefix(r.URL.Path, "/apis/endless-")
		migrating.CompareAndSwap(false, rewrites)
		return rewrites
	}), nil)
	var bundles []fixture.Bundle
	var operators []*v1alpha1.Operator
	for i := range count {
		pkg := fmt.Sprint("endless-", i)
		versions := chain(pkg, "1.0.0", "2.0.0")
		versions[1].Extra[fixture.CRDPath] = crdFile(pkg, "v1: "+sized, "v2*: "+sized)
		bundles = append(bundles, versions...)
		operators = append(operators, harness.NewOperator(pkg, "1.0.0", "endless"))
		env.Create(t, operators[i])
	}
	env.Catalog(t, "endless", bundles...)
	for _, op := range operators {
		env.AwaitReady(t, op, "1.0.0")
		env.Create(t, widget(op.Name, "v1", "w", nil))
		setVersion(t, op, "2.0.0")
	}
	for _, op := range operators {
		env.AwaitReady(t, op, "2.0.0")
	}
	harness.Eventually(t, func(context.Context) error {
		if !migrating.Load() {
			return errors.New("no migration has begun")
		}
		return nil
	})

	first, last := operators[0], operators[count-1]
	report(t, first.Name, controlplane.StateFailing)
	env.AwaitReason(t, first, "Ready", v1alpha1.ReasonUnhealthy)
	env.Delete(t, workload(last.Name))
	awaitImage(t, last.Name, "2.0.0")

	report(t, first.Name, "")
	close(released)
	for _, op := range operators {
		crd := widgetCRD(op.Name)
		env.Await(t, crd, func() bool { return slices.Equal(crd.Status.StoredVersions, []string{"v2"}) })
	}
}

func TestLongCheckHoldsUpNoRepairAndYieldsToAnEdit(t *testing.T) {
	const pkg = "unchecked"
	env.Restart(t, delaying(nil, func(r *http.Request) bool {
		return r.URL.Query().Has("limit") && strings.HasPrefix(r.URL.Path, "/apis/"+pkg+".example.com/")
	}), nil)
	bundles := chain(pkg, "1.0.0", "2.0.0")
	bundles[1].Extra[fixture.CRDPath] = crdFile(pkg, "v1*: {size: {type: string}}")
	op := install(t, bundles)
	setVersion(t, op, "2.0.0")
	child := childOf(op)
	env.Await(t, child, func() bool { return child.Status.Request != nil })

	env.Delete(t, workload(pkg))
	awaitImage(t, pkg, "1.0.0")
	setVersion(t, op, "1.0.0")
	env.AwaitReady(t, op, "1.0.0")
}

func TestPurgeWatchesFinalizersAndWritesStatusSparingly(t *testing.T) {
	const pkg, count = "finalized", 200
	var lists, statusWrites atomic.Int64
	env.Restart(t, refusing(func(r *http.Request) bool {
		if r.Method == http.MethodGet && r.URL.Path == "/apis/"+pkg+".example.com/v1/widgets" && !r.URL.Query().Has("watch") {
			lists.Add(1)
		}
		if strings.HasSuffix(r.URL.Path, "/"+pkg+"/status") {
			statusWrites.Add(1)
		}
		return false
	}), nil)
	op := install(t, chain(pkg, "1.0.0"), purging)
	for i := range count {
		w := widget(pkg, "v1", fmt.Sprint("w", i), nil)
		w.SetFinalizers([]string{"example.com/slow"})
		require.NoError(t, env.Client.Create(t.Context(), w))
	}
	require.NoError(t, env.Client.Delete(t.Context(), op))
	env.Await(t, op, func() bool { return contains(message(op, "Ready"), fmt.Sprint("waiting for ", count)) })

	lists.Store(0)
	statusWrites.Store(0)
	finalized := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))
	for i := range count {
		require.NoError(t, env.Client.Patch(t.Context(), widget(pkg, "v1", fmt.Sprint("w", i), nil), finalized))
	}
	env.Gone(t, op)
	t.Logf("%d lists, %d status writes", lists.Load(), statusWrites.Load())
	assert.Less(t, lists.Load(), int64(count/4))
	assert.Less(t, statusWrites.Load(), int64(count/8))
}
