package bundledeployment

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/release"
)

// progressDelay is how long news of mere progress waits to be written. Most
// rollouts end sooner, and each status write costs another on the Operator.
const progressDelay = time.Second

// throttle delays the status writes that only say how far a rollout has come.
// Meanwhile it caches which objects have been applied. Without that, they would be applied once more.
type throttle struct {
	mu     sync.Mutex
	byName map[string]delayed
}

type delayed struct {
	// resourceVersion is that of the BundleDeployment that objects is newer than.
	resourceVersion string
	objects         []v1alpha1.InventoryObject
	until           time.Time
}

// latest returns a copy of bd whose inventory knows of every apply.
func (t *throttle) latest(bd *v1alpha1.BundleDeployment) *v1alpha1.BundleDeployment {
	t.mu.Lock()
	defer t.mu.Unlock()
	bd = bd.DeepCopy()
	if d := t.byName[bd.Name]; d.resourceVersion == bd.ResourceVersion {
		bd.Status.Inventory.Objects = d.objects
	} else {
		delete(t.byName, bd.Name)
	}
	return bd
}

// delay returns how long the write of status may wait, or 0.
func (t *throttle) delay(bd *v1alpha1.BundleDeployment, status *v1alpha1.BundleDeploymentStatus, f *release.Facts) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	d, found := t.byName[bd.Name]
	if !found {
		d = delayed{resourceVersion: bd.ResourceVersion, until: time.Now().Add(progressDelay)}
	}
	left := time.Until(d.until)
	if left <= 0 || !onlyProgress(&bd.Status, status, f) {
		delete(t.byName, bd.Name)
		return 0
	}
	if t.byName == nil {
		t.byName = map[string]delayed{}
	}
	d.objects = status.Inventory.Objects
	t.byName[bd.Name] = d
	return left
}

func (t *throttle) forget(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byName, name)
}

// onlyProgress reports whether status differs from the stored one, and only because the stored rollout has come further.
func onlyProgress(stored, status *v1alpha1.BundleDeploymentStatus, f *release.Facts) bool {
	return stored.Rollout != nil && stored.Request == nil && stored.Rollout.State == v1alpha1.RolloutProgressing &&
		f.Mode == release.Running && !f.Recorded() && len(f.Stored.Missing) == 0 && f.Failure() == nil && f.Objects.Err == nil &&
		stored.ObservedGeneration == status.ObservedGeneration && equality.Semantic.DeepEqual(stored.Attempted, status.Attempted) &&
		!equality.Semantic.DeepEqual(stored, status)
}
