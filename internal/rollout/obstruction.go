package rollout

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// Notify tells people of something that was done to an object. It may be called from a job.
type Notify func(reason string, object live.Key, message string)

// obstruction is a release.Obstruction with the objects behind it.
type obstruction struct {
	release.Obstruction
	// deletedHomes are the terminating namespaces that the operator runs in.
	deletedHomes map[string]live.Termination
	// waiting are the terminating namespaces that wait for its resources.
	waiting map[string]live.Termination
	// apiServices keep namespaces from being deleted.
	apiServices []held
	// unfinalized are applied objects that hold no data, and wait for the operator to finalize them.
	unfinalized []held
	// next is when to look again with no event, or the zero time.
	next time.Time
}

// Obstruction says how bd's operator stands in the way, at the cost of no request.
// next is when to look again with no event, or the zero time.
func (e *Engine) Obstruction(ctx context.Context, bd *v1alpha1.BundleDeployment) (_ release.Obstruction, next time.Time) {
	found := e.obstruction(ctx, bd)
	return found.Obstruction, found.next
}

// obstruction concludes nothing from what cannot be read. Observe and Uninstall report that.
func (e *Engine) obstruction(ctx context.Context, bd *v1alpha1.BundleDeployment) (found obstruction) {
	owner, inventory := release.Installation(bd), bd.Status.Inventory
	if inventory == nil {
		found.Lifted = e.lifted(owner)
		return found
	}
	workloads, err := e.find(ctx, inventory, keepsRunning)
	found.Down = err == nil && len(homesOf(inventory)) > 0 && !slices.ContainsFunc(workloads, mayServe)
	for _, workload := range workloads {
		found.BlockingPods = append(found.BlockingPods, workload.Health.FailingWebhooks...)
	}
	terminating, _ := e.live.Terminating(ctx, owner, homesOf(inventory))
	found.deletedHomes = map[string]live.Termination{}
	for _, home := range homesOf(inventory) {
		if t, deleted := terminating[home]; deleted {
			found.deletedHomes[home], found.NamespaceDeleting = t, true
		}
	}
	found.waiting = maps.Clone(terminating)
	maps.DeleteFunc(found.waiting, func(_ string, t live.Termination) bool {
		return !slices.ContainsFunc(inventory.Objects, func(en entry) bool { return t.WaitsFor(locate(&en).Key) })
	})
	found.Awaited = len(found.waiting) > 0
	configurations, _ := e.find(ctx, inventory, func(en *entry) bool { return live.HasWebhooks(locate(en).GroupKind) })
	found.Lifted = e.lifted(owner)
	if len(configurations) > 0 {
		for _, t := range terminating {
			found.BlockingNamespaces = append(found.BlockingNamespaces, fault.FailingWebhooks(t.Failures)...)
		}
	}
	e.findUnservedAPIs(ctx, bd, terminating, &found)
	if found.Down && !bd.Spec.Paused {
		found.unfinalized = e.unfinalized(ctx, owner, inventory)
	}
	found.Holding = len(found.apiServices) > 0 || len(found.unfinalized) > 0 || found.Down && found.NamespaceDeleting
	return found
}

// findUnservedAPIs finds the APIServices to withdraw. While one does not answer, no
// namespace can finish deleting. If its own namespace is going, it never will. Otherwise
// it gets the time that a rollout would, since only it can delete its resources there.
func (e *Engine) findUnservedAPIs(ctx context.Context, bd *v1alpha1.BundleDeployment, terminating map[string]live.Termination, found *obstruction) {
	apiServices, _ := e.find(ctx, bd.Status.Inventory, func(en *entry) bool { return locate(en).GroupKind == live.APIService })
	for _, o := range apiServices {
		if !ownedAlone(release.Installation(bd), o.Object) || o.Deleting {
			continue
		}
		due := found.NamespaceDeleting && (found.Down || o.Health.State != live.Available)
		version, group, _ := strings.Cut(o.Key.Name, ".")
		for _, t := range terminating {
			if !found.Down || !strings.Contains(t.Failures, " "+group+"/"+version+":") {
				continue
			}
			if deadline := release.Deadline(bd, metav1.NewTime(t.Since)); e.clock.Now().Before(deadline) {
				found.next = release.Earliest(found.next, deadline)
			} else {
				due = true
			}
		}
		if due {
			found.apiServices = append(found.apiServices, o)
		}
	}
}

func ownedAlone(owner string, o *live.Object) bool { return o.OwnedBy(owner) && len(o.Claims) == 1 }

// keepsRunning selects the workloads that may be the operator.
func keepsRunning(en *entry) bool {
	kind := locate(en).GroupKind
	return live.IsWorkload(kind) && kind != live.Job
}

// mayServe is false only for a workload that is known to have no ready pod.
func mayServe(workload held) bool { return !workload.Health.NoReadyPod }

// homesOf returns the namespaces that the operator runs in.
func homesOf(inventory *v1alpha1.Inventory) (homes []string) {
	for i := range inventory.Objects {
		if en := &inventory.Objects[i]; keepsRunning(en) && !leftover(en) && !slices.Contains(homes, en.Namespace) {
			homes = append(homes, en.Namespace)
		}
	}
	return homes
}

// awaitNamespace fails while a write needs a namespace of the operator's that is
// being deleted. That also keeps an APIService away that was withdrawn for it.
func (a *application) awaitNamespace(ctx context.Context, pending []*write) error {
	homes := homesOf(a.inventory)
	terminating, _ := a.live.Terminating(ctx, a.Owner, homes) // The API server has the last word.
	for _, home := range homes {
		_, deleted := terminating[home]
		if deleted && slices.ContainsFunc(pending, func(w *write) bool { return w.key.Namespace == home || w.key.GroupKind == live.APIService }) {
			return fault.Transient(v1alpha1.ReasonAPIError,
				"namespace %s is being deleted. The operator is installed again once it has gone; the namespace's conditions say what it waits for", home)
		}
	}
	return nil
}
