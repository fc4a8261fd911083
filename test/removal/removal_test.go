package removal

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/harness"
)

var (
	ownCRDs   = []string{"catalogs", "operators", "bundledeployments"}
	operators = []string{"keeps", "purges", "needed"}
)

func TestOneCRDGoesAndComesBackUnderARunningController(t *testing.T) {
	for _, plural := range ownCRDs {
		t.Run(plural, func(t *testing.T) {
			c := newCluster(t)
			c.startGarbageCollector()
			c.Delete(t, ownCRD(plural))
			switch plural {
			case "operators":
				c.awaitDeploymentsGone()
			case "catalogs":
				for _, name := range operators {
					op := operator(name)
					c.Await(t, op, func() bool { return !meta.IsStatusConditionTrue(op.Status.Conditions, v1alpha1.ConditionResolved) })
				}
			}
			c.requireUntouched()
			c.applyManifests()
			c.requireTakenUp()
		})
	}
}

// A controller that took the CRD's state from a watch would never hear of the deletion.
func TestCRDsGoInTurnWhileTheirWatchIsSilent(t *testing.T) {
	for _, order := range [][]string{{"operators", "bundledeployments", "catalogs"}, {"catalogs", "bundledeployments", "operators"}} {
		t.Run(strings.Join(order, ","), func(t *testing.T) {
			c := newCluster(t)
			c.stopController()
			var silence silence
			c.RunController(harness.Controller{Transport: silence.transport})
			silence.begin(t)
			for _, plural := range order {
				c.Delete(t, ownCRD(plural))
				c.requireUntouched()
			}
			c.stopController()
			c.applyManifests()
			c.applyWanted()
			c.RunController(harness.Controller{})
			c.requireTakenUp()
		})
	}
}

func TestManifestsAreDeletedUnderARunningController(t *testing.T) {
	c := newCluster(t)
	c.startGarbageCollector()
	c.deleteManifests()
	c.awaitWaybillGone()
	c.requireUntouched()

	c.stopController()
	c.applyManifests()
	c.applyWanted()
	c.RunController(harness.Controller{})
	c.requireTakenUp()
}

func TestManifestsAreDeletedWithTheControllerStopped(t *testing.T) {
	c := newCluster(t)
	c.startGarbageCollector()
	c.stopController()
	c.deleteManifests()
	c.Gone(t, ownCRD("catalogs"))
	c.Gone(t, controllerNamespace())
	c.awaitDeletionsAsked()

	c.RunController(harness.Controller{})
	c.awaitWaybillGone()
	c.requireUntouched()
	c.applyManifests()
	c.requireTakenUp()
}

func TestWaybillComesBackBeforeItsCRDsHaveGone(t *testing.T) {
	c := newCluster(t)
	c.stopController()
	for _, plural := range ownCRDs {
		require.NoError(t, c.Client.Delete(t.Context(), ownCRD(plural)))
	}
	c.Gone(t, ownCRD("catalogs"))
	c.awaitDeletionsAsked()
	c.applyManifests()

	c.RunController(harness.Controller{})
	c.Gone(t, ownCRD("operators"))
	c.Gone(t, ownCRD("bundledeployments"))
	c.requireUntouched()
	c.applyManifests()
	c.requireTakenUp()
}

func TestTheCollectorDeletesBundleDeploymentsWhileTheControllerIsStopped(t *testing.T) {
	c := newCluster(t)
	c.startGarbageCollector()
	c.stopController()
	for _, name := range operators {
		op, child := operator(name), deployment(name)
		c.Edit(t, op, func() { op.Finalizers = nil })
		c.Delete(t, op)
		c.Await(t, child, func() bool { return child.DeletionTimestamp != nil })
	}
	c.Delete(t, ownCRD("operators"))

	c.applyManifests()
	c.applyWanted()
	c.RunController(harness.Controller{})
	c.requireTakenUp()
}

func TestNewOperatorsFindTheBundleDeploymentsOfTheOld(t *testing.T) {
	c := newCluster(t)
	c.stopController()
	for _, name := range operators {
		op := operator(name)
		c.Edit(t, op, func() { op.Finalizers = nil })
	}
	c.Delete(t, ownCRD("operators"))

	c.applyManifests()
	c.applyWanted()
	c.RunController(harness.Controller{})
	c.requireTakenUp()
}

func TestAHangingCRDDeletionIsForced(t *testing.T) {
	c := newCluster(t)
	c.stopController()
	forced := []string{"operators", "bundledeployments"}
	for _, plural := range forced {
		require.NoError(t, c.Client.Delete(t.Context(), ownCRD(plural)))
	}
	c.awaitDeletionsAsked()
	for _, plural := range forced {
		crd := ownCRD(plural)
		c.Edit(t, crd, func() { crd.Finalizers = nil })
		c.Gone(t, crd)
	}
	c.applyManifests()
	c.awaitDeletionsAsked() // They have reappeared, under CRDs that are not being deleted.

	c.RunController(harness.Controller{})
	for _, name := range operators {
		c.Gone(t, operator(name))
	}
	c.Gone(t, deployment("lone"))
	c.requireTakenUp()
}

func TestTheNamespaceGoesWithTheStoredBundles(t *testing.T) {
	c := newCluster(t)
	c.startGarbageCollector()
	c.Delete(t, controllerNamespace())
	c.requireUntouched()
	c.applyManifests()
	c.requireTakenUp()
}

func TestNothingIsUninstalledWhileTheCRDCannotBeRead(t *testing.T) {
	c := newCluster(t)
	c.stopController()
	refusal := refusal{matches: func(r *http.Request) bool {
		return strings.Contains(r.URL.Path, "/customresourcedefinitions/") && strings.HasSuffix(r.URL.Path, v1alpha1.GroupVersion.Group)
	}}
	c.RunController(harness.Controller{Transport: refusal.transport})
	for _, plural := range []string{"operators", "bundledeployments"} {
		require.NoError(t, c.Client.Delete(t.Context(), ownCRD(plural)))
	}
	c.awaitDeletionsAsked()
	refusal.endAfter(t, 4*len(packages))
	c.Gone(t, ownCRD("operators"))
	c.Gone(t, ownCRD("bundledeployments"))
	c.requireUntouched()
}

func controllerNamespace() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: harness.Namespace}}
}

func (c *cluster) awaitWaybillGone() {
	c.t.Helper()
	for _, plural := range ownCRDs {
		c.Gone(c.t, ownCRD(plural))
	}
	c.Gone(c.t, controllerNamespace())
}

// awaitDeploymentsGone waits for the BundleDeployments that Operators made.
func (c *cluster) awaitDeploymentsGone() {
	c.t.Helper()
	for _, name := range operators {
		c.Gone(c.t, deployment(name))
	}
}

// awaitDeletionsAsked waits until every Operator and BundleDeployment waits for its finalizer.
func (c *cluster) awaitDeletionsAsked() {
	c.t.Helper()
	objects := []client.Object{deployment("lone")}
	for _, name := range operators {
		objects = append(objects, operator(name), deployment(name))
	}
	for _, obj := range objects {
		c.Await(c.t, obj, func() bool { return obj.GetDeletionTimestamp() != nil })
	}
}
