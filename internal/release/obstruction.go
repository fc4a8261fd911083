package release

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// Obstruction is how an operator stands in the way of its own repair or removal, or of a namespace's.
type Obstruction struct {
	// Down is set if it has workloads, and none has a ready pod.
	Down bool
	// NamespaceDeleting is set while a namespace that it runs in is being deleted.
	NamespaceDeleting bool
	// Holding is set if a deletion waits for an APIService or a finalizer that it cannot serve.
	Holding bool
	// Awaited is set while any namespace that is being deleted waits for its resources.
	Awaited bool
	// BlockingPods are the webhooks whose failure keeps its pods from being created, and
	// BlockingNamespaces those that keep a namespace from being deleted. They may be anyone's.
	BlockingPods, BlockingNamespaces []string
	// Lifted names its webhooks that are lifted now.
	Lifted []string
}

// Lifting says which of an operator's webhooks are in the way. Only one that has no ready pod is lifted for that.
type Lifting struct {
	All   bool
	Names []string
	// Keep is set while the work that a webhook was lifted for may be unfinished.
	Keep bool
}

// Wants reports whether a webhook is in the way. One that is lifted no longer shows that by failing.
func (l Lifting) Wants(name string, lifted bool) bool {
	return l.All || slices.Contains(l.Names, name) || lifted && l.Keep
}

// LiftingOf goes by what the actions of this reconcile have met.
func LiftingOf(bd *v1alpha1.BundleDeployment, f *Facts) Lifting {
	l := Lifting{All: f.Obstruction.NamespaceDeleting, Names: slices.Clone(f.Obstruction.BlockingNamespaces)}
	if f.Mode == Paused {
		return l
	}
	l.Names = append(l.Names, f.Obstruction.BlockingPods...)
	for action, result := range f.Results {
		if result.Err != nil {
			l.Names = append(l.Names, fault.FailingWebhooks(result.Err.Error())...)
		}
		// Apply waits only for pods, and a repair may do so for ever.
		l.Keep = l.Keep || result.Err != nil || result.Waiting != "" && action != Apply
	}
	// Kubernetes' controllers, and the new pods, have writes of their own to make before a pod is ready.
	if rollout := bd.Status.Rollout; rollout != nil {
		l.Keep = l.Keep || rollout.State == v1alpha1.RolloutProgressing || rollout.State == v1alpha1.RolloutRollingBack
	}
	return l
}

func mustLiftOrRestore(bd *v1alpha1.BundleDeployment, f *Facts) bool {
	l := LiftingOf(bd, f)
	return l.All || len(l.Names) > 0 || len(f.Obstruction.Lifted) > 0
}

// noteDowntime keeps the time since which a purge or a namespace has had no operator to finalize its resources.
func noteDowntime(bd *v1alpha1.BundleDeployment, f *Facts) {
	purging := f.Mode == Uninstalling && bd.Spec.Uninstall == v1alpha1.UninstallPurge
	awaited := purging || f.Mode == Running && f.Obstruction.Awaited
	switch inventory := bd.Status.Inventory; {
	case inventory == nil:
	case !awaited || !f.Obstruction.Down:
		inventory.DownSince = nil
	case inventory.DownSince == nil:
		inventory.DownSince = new(metav1.NewTime(f.Now))
	}
}

// downTooLong reports whether that has waited for the operator as long as a rollout would.
func downTooLong(bd *v1alpha1.BundleDeployment, f *Facts) bool {
	inventory := bd.Status.Inventory
	return inventory != nil && inventory.DownSince != nil && !f.Now.Before(Deadline(bd, *inventory.DownSince))
}

// runJobsAgain forgets the Jobs that went without having succeeded, so that they are applied.
func runJobsAgain(inventory *v1alpha1.Inventory) {
	for i := range inventory.Objects {
		if en := &inventory.Objects[i]; en.Run == v1alpha1.RunFailed || en.Run == v1alpha1.RunUnknown {
			en.Run, en.Fields, en.Existed = "", "", false
		}
	}
}
