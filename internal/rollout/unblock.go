package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// Unblock lets the deletions finish that wait for an APIService or a finalizer which
// bd's operator cannot serve. It may return background.ErrRunning.
func (e *Engine) Unblock(ctx context.Context, jobs *background.Scope, bd *v1alpha1.BundleDeployment, notify Notify) error {
	found, inventory := e.obstruction(ctx, bd), bd.Status.Inventory
	r := e.removalFor(ctx, release.Installation(bd), pruning, nil)
	errs := []error{r.withdrawAPIs(ctx, found.apiServices, notify)}
	for _, o := range found.unfinalized {
		errs = append(errs, r.unfinalize(ctx, o, e.finalizerNames(ctx, inventory), notify))
	}
	if found.Down {
		// The operator cannot come back before its namespace has gone, and that waits for it.
		errs = append(errs, e.unfinalizeIn(ctx, jobs, bd, found.deletedHomes, notify))
	}
	return firstFailure(errs...)
}

// UnfinalizeNamespaces ends the wait of namespaces for an operator that stays down. It may return background.ErrRunning.
func (e *Engine) UnfinalizeNamespaces(ctx context.Context, jobs *background.Scope, bd *v1alpha1.BundleDeployment, notify Notify) error {
	return e.unfinalizeIn(ctx, jobs, bd, e.obstruction(ctx, bd).waiting, notify)
}

func (e *Engine) unfinalizeIn(ctx context.Context, jobs *background.Scope, bd *v1alpha1.BundleDeployment, namespaces map[string]live.Termination, notify Notify) error {
	r, inventory := e.removalFor(ctx, release.Installation(bd), pruning, bd.Spec.Bundle), bd.Status.Inventory
	r.adopted = bd.Spec.Install.Adopt
	definitions, err := e.find(ctx, inventory, func(en *entry) bool { return locate(en).GroupKind == live.CRD })
	if err != nil {
		return err
	}
	definitions = slices.DeleteFunc(definitions, func(crd held) bool {
		return crd.Definition == nil || !crd.Definition.Namespaced || !r.controls(crd.Object)
	})
	return each(slices.Sorted(maps.Keys(namespaces)), func(namespace string) error {
		// The namespace controller's news is what says that more resources are being deleted.
		job := r.unfinalizing(definitions, namespace, e.finalizerNames(ctx, inventory), notify)
		job.Key, job.Keep = fmt.Sprint(namespaces[namespace]), true
		_, err := background.Run(ctx, jobs, job)
		return err
	})
}

// UnfinalizePurged ends a purge's wait for an operator that stays down. confirmPurge
// is as for Uninstall. It may return background.ErrRunning.
func (e *Engine) UnfinalizePurged(
	ctx context.Context, jobs *background.Scope, bd *v1alpha1.BundleDeployment, confirmPurge func(context.Context) error, notify Notify,
) error {
	if err := confirmPurge(ctx); err != nil {
		return err
	}
	r := e.removalFor(ctx, release.Installation(bd), purging, bd.Spec.Bundle)
	r.adopted = bd.Spec.Install.Adopt
	definitions, err := e.find(ctx, bd.Status.Inventory, func(en *entry) bool { return locate(en).GroupKind == live.CRD })
	if err != nil {
		return err
	}
	definitions = slices.DeleteFunc(definitions, func(crd held) bool { return !r.purgeable(crd) })
	_, err = background.Run(ctx, jobs, r.unfinalizing(definitions, "", e.finalizerNames(ctx, bd.Status.Inventory), notify))
	return err
}

func (r removal) withdrawAPIs(ctx context.Context, apiServices []held, notify Notify) error {
	if _, err := r.delete(ctx, deletion{objects: apiServices}); err != nil {
		return err
	}
	for _, o := range apiServices {
		notify(v1alpha1.ReasonAPIServiceWithdrawn, o.Key,
			o.Key.String()+" is withdrawn, since no namespace can be deleted while it does not answer. It comes back with the operator's pods")
	}
	return nil
}

// unfinalizing is the job that takes the operator's finalizers off its resources, in one namespace or in all.
func (r removal) unfinalizing(definitions []held, namespace string, names finalizerNames, notify Notify) background.Job[struct{}] {
	work := func(ctx context.Context) (struct{}, error) {
		var errs []error
		for _, crd := range definitions {
			changed, err := r.crds.Unfinalize(ctx, crd.Key.Name, namespace, names.onResource)
			if len(changed) > 0 {
				notify(v1alpha1.ReasonFinalizersRemoved, crd.Key, fmt.Sprintf(
					"the operator has no ready pod, so its finalizers are taken off these resources of %s, which are being deleted: %s", crd.Key.Name, list(changed)))
			}
			errs = append(errs, fault.API(err, "taking the operator's finalizers off the resources of %s", crd.Key.Name))
		}
		return struct{}{}, firstFailure(errs...)
	}
	return background.Job[struct{}]{Pool: background.Purges, Name: "unfinalize " + namespace, Work: work}
}

// unfinalized returns the applied objects that are being deleted, hold no data, and have a finalizer of the operator's.
func (e *Engine) unfinalized(ctx context.Context, owner string, inventory *v1alpha1.Inventory) []held {
	r, names := e.removalFor(ctx, owner, keepingData, nil), e.finalizerNames(ctx, inventory)
	all, _ := e.find(ctx, inventory, every)
	return slices.DeleteFunc(all, func(o held) bool {
		ours := slices.ContainsFunc(o.Finalizers, names.onObject)
		// A Secret or a ConfigMap that is being deleted is past keeping.
		spent := r.dispose(o.Object) == deleted || live.HasKeys(o.Key.GroupKind) && ownedAlone(owner, o.Object)
		return !o.Deleting || !ours || !spent
	})
}

func (r removal) unfinalize(ctx context.Context, o held, names finalizerNames, notify Notify) error {
	others := slices.DeleteFunc(slices.Clone(o.Finalizers), names.onObject)
	if _, err := r.writer.setFinalizers(ctx, o, others); err != nil {
		return fault.API(client.IgnoreNotFound(err), "taking the operator's finalizers off %s", o.Key)
	}
	notify(v1alpha1.ReasonFinalizersRemoved, o.Key, "the operator has no ready pod, so its finalizers are taken off "+o.Key.String()+", which is being deleted")
	return nil
}
