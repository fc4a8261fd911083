package integration

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/harness"
)

// outage makes the registry answer 503 for one catalog's image.
func outage(name string) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/v2/"+name+"/catalog/") {
				w.WriteHeader(http.StatusServiceUnavailable)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	}
}

func TestCatalogThatIsDown(t *testing.T) {
	high := env.Catalog(t, "down", chain("down", "1.0.0")...)
	env.Edit(t, high, func() { high.Spec.Priority = 10 })
	env.Catalog(t, "down-low", slices.Concat(chain("down", "1.0.0", "2.0.0"), chain("outranked", "1.0.0"))...)
	op := harness.NewOperator("down", "", "down", "down-low")
	env.Create(t, op)
	env.AwaitReady(t, op, "1.0.0")

	undo := env.InterceptRegistry(t, outage("down"))
	assert.Contains(t, env.AwaitReason(t, high, "Ready", v1alpha1.ReasonFetchFailed), "last good content")
	env.AwaitRow(t, op, "True@1 1.0.0 | True@1 1.0.0 | True | - | Current")

	env.Restart(t, harness.Controller{}, nil) // With no cache, the last good content is lost.
	env.AwaitRow(t, op, "Unknown@1 1.0.0 | True@1 1.0.0 | True | - | Current")
	setVersion(t, op, "1.x")
	env.AwaitRow(t, op, "Unknown@2 1.0.0 | True@2 1.0.0 | True | - | Current")
	outranked := harness.NewOperator("outranked", "", "down", "down-low")
	env.Create(t, outranked)
	env.AwaitReason(t, outranked, "Resolved", v1alpha1.ReasonCatalogUnavailable)

	undo()
	env.AwaitRow(t, op, "True@2 1.0.0 | True@2 1.0.0 | True | - | Current")
	env.AwaitReady(t, outranked, "1.0.0")
	assert.Equal(t, []string{"1.0.0"}, env.InstalledVersions(t, op))
}

func TestPinIsRaisedBeforeTheNextPoll(t *testing.T) {
	t.Parallel()
	bundles := chain("pushed", "1.0.0", "2.0.0")
	c := harness.NewCatalog("pushed", env.Publish(t, "pushed", bundles[0]).Catalog)
	c.Spec.PollInterval.Duration = time.Hour
	op := harness.NewOperator("pushed", "1.0.0")
	env.Create(t, c, op)
	env.AwaitReady(t, op, "1.0.0")

	env.Publish(t, "pushed", bundles...)
	setVersion(t, op, "2.0.0")
	env.AwaitReady(t, op, "2.0.0")
	for _, state := range env.History(t, op) {
		assert.Empty(t, message(state, "Stalled"))
	}

	setVersion(t, op, "3.0.0")
	env.AwaitRow(t, op, "False@3 - | True@2 2.0.0 | False | True@3 | Failed")
}

func TestLastGoodContentSurvivesARestartInTheCache(t *testing.T) {
	cached := harness.Controller{CacheDir: t.TempDir()}
	env.Restart(t, cached, nil)
	op := install(t, chain("cached", "1.0.0", "2.0.0"))
	env.InterceptRegistry(t, outage("cached"))
	env.Restart(t, cached, nil)
	setVersion(t, op, "2.0.0")
	env.AwaitRow(t, op, "True@2 2.0.0 | True@2 2.0.0 | True | - | Current")

	setVersion(t, op, "3.0.0") // The catalog is asked, and does not answer.
	env.AwaitRow(t, op, "False@3 - | True@2 2.0.0 | False | True@3 | Failed")
}

func TestInstalledOperatorStaysWithItsCatalog(t *testing.T) {
	t.Parallel()
	env.Catalog(t, "loyal", chain("loyal", "1.0.0")...)
	op := harness.NewOperator("loyal", "", "loyal", "usurper")
	env.Create(t, op)
	env.AwaitReady(t, op, "1.0.0")

	usurper := env.Catalog(t, "usurper", chain("loyal", "1.0.0", "2.0.0")...)
	env.Edit(t, usurper, func() { usurper.Spec.Priority = 100 })
	setVersion(t, op, "*")
	env.AwaitRow(t, op, "True@2 1.0.0 | True@2 1.0.0 | True | - | Current")

	env.Edit(t, op, func() { op.Spec.CatalogSelector.MatchExpressions[0].Values = []string{"usurper"} })
	env.AwaitReady(t, op, "2.0.0")
	assert.Equal(t, "usurper", op.Status.InstalledCatalog)
}

func TestPinStepsAcrossRestarts(t *testing.T) {
	op := install(t, chain("steps", "0.1.0", "0.2.0", "0.3.0"))
	for _, version := range []string{"0.2.0", "0.3.0"} {
		env.Restart(t, harness.Controller{}, func() { setVersion(t, op, version) })
		env.AwaitReady(t, op, version)
	}
	assert.Equal(t, []string{"0.1.0", "0.2.0", "0.3.0"}, env.InstalledVersions(t, op))
}

func TestRestartThatFindsAllWellWritesNothing(t *testing.T) {
	bundles := chain("restful", "1.0.0", "2.0.0")
	bundles[0].Edit, bundles[1].Edit = withAdmission, withAdmission
	op := install(t, bundles, func(spec *v1alpha1.OperatorSpec) {
		spec.Version, spec.Upgrade.Approval, spec.Upgrade.ApprovedVersion = "", v1alpha1.ApprovalManual, "1.0.0"
	})
	env.AwaitReason(t, op, "UpgradeHeld", v1alpha1.ReasonApprovalRequired)
	env.Catalog(t, "witness", chain("witness", "1.0.0")...)

	var mu sync.Mutex
	var writes []string
	env.Restart(t, refusing(func(r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "restful") {
			writes = append(writes, r.Method+" "+r.URL.Path)
		}
		return false
	}), nil)
	// Whatever existed at the start is queued before this, and needs less work.
	witness := harness.NewOperator("witness", "", "witness", "restful")
	env.Create(t, witness)
	env.AwaitReady(t, witness, "1.0.0")
	env.Delete(t, witness)

	mu.Lock()
	defer mu.Unlock()
	assert.Empty(t, writes)
}

func TestCatalogChangeWakesOnlyItsOwnOperators(t *testing.T) {
	const bystanders = 30
	bundles := chain("woken", "1.0.0")
	var ops []*v1alpha1.Operator
	for i := range bystanders {
		pkg := "asleep-" + string(rune('a'+i/26)) + string(rune('a'+i%26))
		bundles = append(bundles, chain(pkg, "1.0.0")...)
		ops = append(ops, harness.NewOperator(pkg, "", "woken"))
	}
	env.Catalog(t, "woken", bundles...)
	woken := harness.NewOperator("woken", "")
	for _, op := range append(ops, woken) {
		op.Spec.Paused = true // They resolve, and install nothing.
		env.Create(t, op)
		env.AwaitReason(t, op, "UpgradeHeld", v1alpha1.ReasonPaused)
	}

	before := operatorReconciles(t)
	env.Publish(t, "woken", append(bundles, chain("woken", "1.0.0", "2.0.0")[1])...)
	env.Await(t, woken, func() bool { return woken.Status.ResolvedVersion == "2.0.0" })
	assert.Less(t, operatorReconciles(t)-before, float64(bystanders/2))
}

func operatorReconciles(t *testing.T) (total float64) {
	t.Helper()
	families, err := ctrlmetrics.Registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if family.GetName() == "controller_runtime_reconcile_total" && metric.GetLabel()[0].GetValue() == "operator" {
				total += metric.GetCounter().GetValue()
			}
		}
	}
	require.Positive(t, total)
	return total
}

func TestOperatorMovesToAnotherCatalog(t *testing.T) {
	t.Parallel()
	op := install(t, chain("mover", "1.0.0"))
	env.Catalog(t, "mover-new", chain("mover", "1.0.0")...)
	selectCatalog := func(name string) {
		env.Edit(t, op, func() { op.Spec.CatalogSelector.MatchExpressions[0].Values = []string{name} })
	}
	selectCatalog("typo")
	env.AwaitRow(t, op, "Unknown@2 1.0.0 | True@1 1.0.0 | False | - | InProgress")

	selectCatalog("mover-new")
	env.AwaitReady(t, op, "1.0.0")
	assert.Equal(t, "mover-new", op.Status.InstalledCatalog)
	assert.Contains(t, op.Status.InstalledBundleSource, "/mover-new/")
}

func TestEditDoesNotConvergeWhileItsCatalogLoads(t *testing.T) {
	op := install(t, chain("loading", "1.0.0"))
	next := env.Publish(t, "loading-next", chain("loading", "1.0.0")...).Catalog
	answer := make(chan struct{})
	env.InterceptRegistry(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-answer:
				next.ServeHTTP(w, r)
			case <-r.Context().Done():
			}
		})
	})
	c := &v1alpha1.Catalog{ObjectMeta: named("loading")}
	env.Edit(t, c, func() { c.Spec.Source.Image.Ref = next })
	env.AwaitReason(t, c, "Ready", v1alpha1.ReasonLoading)
	env.Edit(t, op, func() { op.Spec.Channel = "absent" })
	env.AwaitRow(t, op, "Unknown@2 1.0.0 | True@1 1.0.0 | False | - | InProgress")

	close(answer)
	env.AwaitRow(t, op, "False@2 - | True@1 1.0.0 | False | True@2 | Failed")
}

func TestHeadThatNeedsALaterKubernetes(t *testing.T) {
	t.Parallel()
	bundles := chain("modern", "1.0.0", "2.0.0")
	bundles[1].Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) { csv.Spec.MinKubeVersion = "1.99.0" }
	op := install(t, bundles, unpinned)
	assert.Contains(t, message(op, "Resolved"), "1.99")
	setVersion(t, op, "2.0.0")
	env.AwaitReason(t, op, "Stalled", v1alpha1.ReasonKubernetesTooOld)
}
