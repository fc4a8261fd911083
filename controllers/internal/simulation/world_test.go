package simulation

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
)

// The package has the versions 1 to newest. Each replaces the one before, and may skip that one.
const newest = 6

func version(n int) string { return fmt.Sprintf("%d.0.0", n) }

// major is 0 for "".
func major(version string) int {
	n, _ := strconv.Atoi(strings.TrimSuffix(version, ".0.0"))
	return n
}

// world is an Operator, its catalog, and a cluster in which its bundle is one Deployment.
type world struct {
	t       *testing.T
	random  *rand.Rand
	indexes indexCache
	now     time.Time

	op *v1alpha1.Operator
	// bd is nil until the Operator has created it. cached is the last that the Operator's reconciler has seen.
	bd, cached *v1alpha1.BundleDeployment

	catalog   catalogState
	published int
	// skips has bit n set if version n may be reached from n-2.
	skips uint
	// The pods of a doomed version fail. A refused one does not pass its checks.
	doomed, refused map[int]bool
	faults          faults

	// workload is the release whose content the Deployment has, or nil.
	workload *v1alpha1.Release
	pods     podState
	failedAt time.Time
	// guarded is set where the operator's webhook covers its own Deployment. lifted is that webhook's state.
	guarded, lifted bool

	ghost         ghost
	trace, broken []string
}

type catalogState int

const (
	loaded catalogState = iota
	loading
	// unreachable follows a restart with the registry down.
	unreachable
	deleted
)

type podState int

const (
	starting podState = iota
	ready
	failed
)

// faults are what goes wrong in a reconcile.
type faults struct {
	// These last until they are mended.
	registryDown, watchFails, noWayBack bool
	// These are drawn for one reconcile.
	slowJob, lostWrite, lostStatus, staleCache bool
}

func newWorld(t *testing.T, random *rand.Rand, indexes indexCache) *world {
	w := &world{t: t, random: random, indexes: indexes, now: time.Unix(1.8e9, 0), published: 1, doomed: map[int]bool{}, refused: map[int]bool{}}
	w.op = &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "a", Generation: 1}, Spec: v1alpha1.OperatorSpec{PackageName: "a"}}
	w.op.Status.ObservedGeneration = -1
	if random.IntN(2) == 0 {
		w.op.Spec.Upgrade.OnFailure = v1alpha1.FailureRollback
	}
	w.guarded = random.IntN(3) == 0
	w.ghost = ghost{wasHealthy: map[string]bool{}, passable: map[int]bool{}}
	return w
}

func (w *world) log(format string, args ...any) {
	if len(w.broken) == 0 {
		w.trace = append(w.trace, fmt.Sprintf(format, args...))
	}
}

func (w *world) hasEdge(from, to int) bool {
	return to == from+1 || to == from+2 && w.skips&(1<<to) != 0
}

// indexCache holds the catalog's index for each content, since loading one takes longer than a hundred steps.
type indexCache map[[2]uint]*catalog.Index

func (w *world) index() *catalog.Index {
	key := [2]uint{uint(w.published), w.skips}
	if w.indexes[key] == nil {
		blobs, entries := []string{`{"schema": "olm.package", "name": "a", "defaultChannel": "stable"}`}, []string{`{"name": "a.v1"}`}
		for n := 1; n <= w.published; n++ {
			blobs = append(blobs, fmt.Sprintf(`{"schema": "olm.bundle", "package": "a", "name": "a.v%d", "image": "registry.example/a:%[1]d",
				"properties": [{"type": "olm.package", "value": {"packageName": "a", "version": "%[1]d.0.0"}}]}`, n))
			if n > 2 && w.hasEdge(n-2, n) {
				entries = append(entries, fmt.Sprintf(`{"name": "a.v%d", "replaces": "a.v%d", "skips": ["a.v%d"]}`, n, n-1, n-2))
			} else if n > 1 {
				entries = append(entries, fmt.Sprintf(`{"name": "a.v%d", "replaces": "a.v%d"}`, n, n-1))
			}
		}
		blobs = append(blobs, `{"schema": "olm.channel", "package": "a", "name": "stable", "entries": [`+strings.Join(entries, ",")+`]}`)
		index, err := catalog.Load(w.t.Context(), fstest.MapFS{"a.json": {Data: []byte(strings.Join(blobs, "\n"))}}, nil)
		require.NoError(w.t, err)
		w.indexes[key] = index
	}
	return w.indexes[key]
}
