package operator

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/conditions"
	"github.com/waybill-dev/waybill/controllers/internal/finalizer"
	"github.com/waybill-dev/waybill/controllers/internal/trigger"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/observe"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/release"
)

// Reconcile observes, decides, acts and reports.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	op := &v1alpha1.Operator{}
	if err := r.Client.Get(ctx, request.NamespacedName, op); apierrors.IsNotFound(err) {
		r.Trigger.Forget(request.Name)
		r.jobs.Forget(request.Name)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	r.Trigger.Resubscribe(op.Name)
	facts := &Facts{Operator: op, Now: r.Clock.Now()}
	facts.BundleDeployment, facts.ReadErr = r.readChild(ctx, op)
	if facts.BundleDeployment != nil && !metav1.IsControlledBy(facts.BundleDeployment, op) {
		facts.BundleDeployment, facts.Foreign = nil, true
	}

	var done bool
	var err error
	if op.DeletionTimestamp != nil {
		done, err = r.finalize(ctx, facts)
	} else {
		done, err = r.pursue(ctx, facts)
	}
	if done || ctx.Err() != nil || errors.Is(err, fault.ErrConflict) {
		return trigger.Result(ctx, err)
	}
	facts.WriteErr = err
	return trigger.Result(ctx, r.report(ctx, facts), err, facts.ReadErr, facts.lookupErr)
}

// pursue decides, and acts on the decision. It is done if there is no status to write.
func (r *Reconciler) pursue(ctx context.Context, facts *Facts) (done bool, err error) {
	op := facts.Operator
	world, err := r.world(ctx, op.Name)
	if err != nil {
		return true, err
	}
	jobs := r.jobs.Begin(op.Name)
	world.Digest = func(source v1alpha1.BundleSource) (digest string, err error) {
		digest, err = r.digestOf(ctx, jobs, op, source)
		if err != nil {
			facts.lookupErr = err
		}
		return digest, err
	}
	facts.Decision, err = plan.Decide(ctx, world, op, facts.BundleDeployment)
	jobs.End()
	if err != nil {
		return true, err
	}
	r.Trigger.EnqueueAt(op.Name, facts.Decision.Revisit)
	// The indexes were taken before the decision said which packages it reads.
	if slices.ContainsFunc(world.Catalogs, func(c plan.Catalog) bool { return r.Catalogs.State(c.Catalog).Index != c.Index }) {
		r.Trigger.Enqueue(op.Name)
	}
	if op.DeletionTimestamp == nil && r.index.Unneeded(op) {
		if deleted, err := r.collect(ctx, facts); deleted {
			return true, err
		}
	}
	if facts.ReadErr != nil || facts.Foreign {
		return false, nil
	}
	return false, cmp.Or(r.createDependencies(ctx, op, facts.Decision), r.writeChild(ctx, facts))
}

func (r *Reconciler) report(ctx context.Context, facts *Facts) error {
	op, before := facts.Operator, facts.Operator.Status.Conditions
	if err := conditions.WriteStatus(ctx, r.Client, op, &op.Status, Status(facts)); err != nil {
		return err
	}
	conditions.RecordTransitions(ctx, r.Recorder, op, before, op.Status.Conditions)
	return nil
}

// world is what the named Operator decides on. It is woken when a part that it read changes.
func (r *Reconciler) world(ctx context.Context, name string) (plan.World, error) {
	r.Trigger.Subscribe(name, plan.AllCatalogs)
	world, err := observe.World(ctx, r.Live, r.index, r.Clock.Now())
	if err != nil {
		return world, err
	}
	world.Mirror = r.Mirror
	world.Subscribe = func(topic plan.Topic) { r.Trigger.Subscribe(name, topic) }
	var catalogs v1alpha1.CatalogList
	if err := r.cache.List(ctx, &catalogs, client.UnsafeDisableDeepCopy); err != nil {
		return world, err
	}
	for i := range catalogs.Items {
		state := r.Catalogs.State(&catalogs.Items[i])
		world.Catalogs = append(world.Catalogs, plan.Catalog{Catalog: &catalogs.Items[i], Index: state.Index, Loading: state.Loading})
	}
	return world, nil
}

// readChild returns the BundleDeployment of op's name, whoever owns it, or nil if there is none.
func (r *Reconciler) readChild(ctx context.Context, op *v1alpha1.Operator) (*v1alpha1.BundleDeployment, error) {
	if err := r.ChildWatch.Err(); err != nil {
		return nil, fault.API(err, "reading BundleDeployment %s", op.Name)
	}
	child := &v1alpha1.BundleDeployment{}
	switch err := r.Client.Get(ctx, client.ObjectKeyFromObject(op), child); {
	case apierrors.IsNotFound(err):
		child = nil
	case err != nil:
		return nil, fault.API(err, "reading BundleDeployment %s", op.Name)
	}
	return child, nil
}

// createDependencies waits until status lists them: that is what keeps them from being removed as unneeded.
func (r *Reconciler) createDependencies(ctx context.Context, op *v1alpha1.Operator, decision *plan.Decision) error {
	if !decision.Announced(op) {
		return nil
	}
	for _, dependency := range decision.Missing {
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
	if edited.Spec = spec; edited.Annotations == nil {
		edited.Annotations = map[string]string{}
	}
	maps.Copy(edited.Annotations, annotations)
	if equality.Semantic.DeepEqual(spec, facts.BundleDeployment.Spec) && maps.Equal(edited.Annotations, facts.BundleDeployment.Annotations) {
		return nil
	}
	if err := release.CheckFormat(facts.BundleDeployment); err != nil {
		return err // This release may not have read its spec whole.
	}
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
