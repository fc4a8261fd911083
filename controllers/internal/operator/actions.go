package operator

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/conditions"
	"github.com/waybill-dev/waybill/controllers/internal/finalizer"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/release"
)

// act writes what the decision asks for.
func (r *Reconciler) act(ctx context.Context, facts *Facts) error {
	op := facts.Operator
	if op.DeletionTimestamp == nil && r.index.Unneeded(op) {
		if err := r.deleteUnneeded(ctx, facts); facts.deleted {
			return err
		}
	}
	if facts.ReadErr != nil || facts.Foreign {
		return nil
	}
	// A dependency that cannot be created must not keep settings from rolling out.
	dependencyErr := r.createDependencies(ctx, op, facts.Decision)
	write := r.writeChild
	if facts.Decision.NeedsTurn {
		write = r.writeChildInTurn
	}
	childErr := write(ctx, facts)
	if dependencyErr != nil {
		return dependencyErr
	}
	return childErr
}

// adopt makes the Operator the owner of the BundleDeployment that an earlier one left.
// The event of that write brings the next reconcile.
func (r *Reconciler) adopt(ctx context.Context, facts *Facts) error {
	op, bd := facts.Operator, facts.orphan
	// The cache may not show yet that this is the very Operator whose deletion has orphaned it.
	current := &v1alpha1.Operator{}
	if err := r.APIReader.Get(ctx, client.ObjectKeyFromObject(op), current); err != nil {
		return fault.API(client.IgnoreNotFound(err), "reading Operator %s", op.Name)
	}
	if current.ResourceVersion != op.ResourceVersion {
		return fault.ErrConflict
	}
	if err := finalizer.Add(ctx, r.Client, op); err != nil {
		return err
	}
	log.FromContext(ctx).Info("Adopting the BundleDeployment that an earlier Operator left")
	patch := conditions.LockedPatch(bd)
	bd.OwnerReferences = append(bd.OwnerReferences, plan.OwnerReference(op))
	delete(bd.Annotations, v1alpha1.DismissedAnnotation)
	return fault.API(client.IgnoreNotFound(r.Client.Patch(ctx, bd, patch)), "adopting BundleDeployment %s", bd.Name)
}

// createDependencies waits until status lists them: that is what keeps them from being removed as unneeded.
func (r *Reconciler) createDependencies(ctx context.Context, op *v1alpha1.Operator, decision *plan.Decision) error {
	if !decision.Announced(op) {
		return nil
	}
	for _, dependency := range decision.Missing {
		log.FromContext(ctx).Info("Creating a dependency", "operator", dependency.Name, "package", dependency.Spec.PackageName)
		if err := client.IgnoreAlreadyExists(r.Client.Create(ctx, dependency)); err != nil {
			return fault.API(err, "creating Operator %s", dependency.Name)
		}
	}
	return nil
}

// writeChild makes the BundleDeployment what the decision says, and leaves the result in facts.
func (r *Reconciler) writeChild(ctx context.Context, facts *Facts) error {
	op, child, wanted := facts.Operator, facts.BundleDeployment, facts.Decision.BundleDeployment.DeepCopy()
	if wanted == nil {
		r.unclaim(op)
		return nil
	}
	if child == nil && !r.claim(op) {
		return fault.ErrConflict
	}
	if err := finalizer.Add(ctx, r.Client, op); err != nil {
		return err
	}
	if child == nil {
		log.FromContext(ctx).Info("Creating the BundleDeployment", "source", wanted.Spec.Source.Location())
		wanted.Finalizers = []string{v1alpha1.UninstallFinalizer}
		if err := r.Client.Create(ctx, wanted); apierrors.IsAlreadyExists(err) {
			return fault.ErrConflict
		} else if err != nil {
			return fault.API(err, "creating BundleDeployment %s", op.Name)
		}
		facts.BundleDeployment = wanted
		return nil
	}
	return r.editChild(ctx, facts, wanted.Spec, wanted.Annotations)
}

func (r *Reconciler) editChild(ctx context.Context, facts *Facts, spec v1alpha1.BundleDeploymentSpec, annotations map[string]string) error {
	edited := facts.BundleDeployment.DeepCopy()
	edited.Spec = spec
	if edited.Annotations == nil {
		edited.Annotations = map[string]string{}
	}
	maps.Copy(edited.Annotations, annotations)
	if equality.Semantic.DeepEqual(spec, facts.BundleDeployment.Spec) && maps.Equal(edited.Annotations, facts.BundleDeployment.Annotations) {
		return nil
	}
	if err := release.CheckFormat(facts.BundleDeployment); err != nil {
		return err // This release may not have read its spec whole.
	}
	log.FromContext(ctx).Info("Updating the BundleDeployment", "source", spec.Source.Location(), "hash", release.SpecHash(&spec))
	if err := r.Client.Patch(ctx, edited, conditions.LockedPatch(facts.BundleDeployment)); apierrors.IsNotFound(err) {
		return fault.ErrConflict
	} else if err != nil {
		return fault.API(err, "updating BundleDeployment %s", edited.Name)
	}
	facts.BundleDeployment = edited
	return nil
}

// claim reports whether op may be the one to install its package.
func (r *Reconciler) claim(op *v1alpha1.Operator) bool {
	r.claimsMu.Lock()
	defer r.claimsMu.Unlock()
	if holder, claimed := r.claims[op.Spec.PackageName]; claimed && holder != op.Name {
		if other := r.index.Operator(holder); other != nil && other.Spec.PackageName == op.Spec.PackageName {
			return false
		}
	}
	r.claims[op.Spec.PackageName] = op.Name
	return true
}

func (r *Reconciler) unclaim(op *v1alpha1.Operator) {
	r.claimsMu.Lock()
	defer r.claimsMu.Unlock()
	if r.claims[op.Spec.PackageName] == op.Name {
		delete(r.claims, op.Spec.PackageName)
	}
}

// uninstall has the BundleDeployment remove its objects, and go.
func (r *Reconciler) uninstall(ctx context.Context, facts *Facts) error {
	child := facts.BundleDeployment
	spec := child.Spec
	spec.Uninstall = facts.Operator.Spec.Uninstall
	if err := r.editChild(ctx, facts, spec, map[string]string{v1alpha1.DismissedAnnotation: "true"}); err != nil || child.DeletionTimestamp != nil {
		return err
	}
	log.FromContext(ctx).Info("Deleting the BundleDeployment", "uninstall", spec.Uninstall)
	err := r.Client.Delete(ctx, facts.BundleDeployment, client.Preconditions{UID: &child.UID})
	return fault.API(client.IgnoreNotFound(err), "deleting BundleDeployment %s", child.Name)
}

func (r *Reconciler) removeFinalizer(ctx context.Context, facts *Facts) error {
	log.FromContext(ctx).Info("Removing the finalizer", "uninstalled", plan.Uninstalling(facts.Operator), "deletedWithCRD", facts.deletedWithCRD)
	r.unclaim(facts.Operator)
	return finalizer.Remove(ctx, r.Client, facts.Operator)
}
