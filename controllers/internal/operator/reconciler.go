package operator

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/controllers/internal/conditions"
	"github.com/waybill-dev/waybill/controllers/internal/finalizer"
	"github.com/waybill-dev/waybill/controllers/internal/trigger"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/observe"
	"github.com/waybill-dev/waybill/internal/plan"
)

// Reconcile observes, decides, acts and reports.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	op := &v1alpha1.Operator{}
	if err := r.Client.Get(ctx, request.NamespacedName, op); apierrors.IsNotFound(err) {
		r.Trigger.Forget(request.Name)
		r.jobs.Forget(request.Name)
		r.edits.forget(request.Name)
		return reconcile.Result{}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	r.Trigger.Resubscribe(op.Name)
	facts, err := r.observe(ctx, op)
	if err != nil {
		return trigger.Result(ctx, err)
	}
	switch nextStep(facts) {
	case doNothing:
		return reconcile.Result{}, nil
	case removeFinalizer:
		return trigger.Result(ctx, r.removeFinalizer(ctx, facts))
	case adopt:
		facts.WriteErr = r.adopt(ctx, facts)
		if facts.WriteErr == nil {
			return reconcile.Result{}, nil
		}
		facts.Foreign = false // Status is to name the failed write.
		if err := r.decide(ctx, facts); err != nil {
			return trigger.Result(ctx, err)
		}
	case followPlan:
		if err := r.decide(ctx, facts); err != nil {
			return trigger.Result(ctx, err)
		}
		facts.WriteErr = r.act(ctx, facts)
	case uninstall:
		facts.Uninstalling = true
		facts.WriteErr = r.uninstall(ctx, facts)
	case reportUninstall:
		facts.Uninstalling = true
	}
	if facts.deleted || ctx.Err() != nil || errors.Is(facts.WriteErr, fault.ErrConflict) {
		return trigger.Result(ctx, facts.WriteErr)
	}
	return trigger.Result(ctx, r.report(ctx, facts), facts.WriteErr, facts.ReadErr, facts.lookupErr)
}

// observe reads what nextStep goes by.
func (r *Reconciler) observe(ctx context.Context, op *v1alpha1.Operator) (*Facts, error) {
	facts := &Facts{Operator: op, Now: r.Clock.Now()}
	facts.BundleDeployment, facts.ReadErr = r.readChild(ctx, op)
	if bd := facts.BundleDeployment; bd != nil && !metav1.IsControlledBy(bd, op) {
		facts.BundleDeployment, facts.Foreign = nil, true
		if r.index.CanAdopt(op, bd) {
			facts.orphan = bd
		}
	}
	if op.DeletionTimestamp == nil || !controllerutil.ContainsFinalizer(op, v1alpha1.UninstallFinalizer) {
		return facts, nil
	}
	r.Trigger.Subscribe(op.Name, plan.PackageTopic(op.Spec.PackageName))
	crd, err := finalizer.ReadCRD(ctx, r.APIReader, "Operator")
	if err != nil {
		return nil, err
	}
	facts.deletedWithCRD = finalizer.DeletedWithCRD(op, crd)
	facts.Blockers = r.index.Blockers(op)
	return facts, nil
}

// decide leaves the plan's decision in facts.
func (r *Reconciler) decide(ctx context.Context, facts *Facts) error {
	op := facts.Operator
	world, err := r.world(ctx, op)
	if err != nil {
		return err
	}
	facts.world = &world
	jobs := r.jobs.Begin(op.Name)
	world.Digest = func(source v1alpha1.BundleSource) (string, error) {
		digest, err := r.digestOf(ctx, jobs, op, source)
		if err != nil {
			facts.lookupErr = err
		}
		return digest, err
	}
	facts.Decision, err = plan.Decide(ctx, world, op, facts.BundleDeployment)
	jobs.End()
	if err != nil {
		return err
	}
	if err := world.Err(); err != nil {
		facts.lookupErr = err
	}
	r.Trigger.EnqueueAt(op.Name, facts.Decision.Revisit)
	r.followCatalogs(op, world.Catalogs, facts.Decision.Ask)
	if d := facts.Decision; !d.Announced(op) || !equality.Semantic.DeepEqual(d.Record, plan.LastDecision(op)) {
		log.FromContext(ctx).Info("Decided", "resolution", d.Resolution.Reason, "target", d.Resolution.Version,
			"path", d.Resolution.Path, "hold", plan.UpgradeHeld(&d.Record).Reason, "wait", d.Wait.Reason)
	}
	return nil
}

func (r *Reconciler) report(ctx context.Context, facts *Facts) error {
	op, before := facts.Operator, facts.Operator.Status.Conditions
	if err := conditions.WriteStatus(ctx, r.Client, op, &op.Status, Status(facts)); err != nil {
		return err
	}
	conditions.RecordTransitions(ctx, r.Recorder, op, before, op.Status.Conditions)
	return nil
}

// world is what op decides on. It is woken when a part that it read changes.
func (r *Reconciler) world(ctx context.Context, op *v1alpha1.Operator) (plan.World, error) {
	r.Trigger.Subscribe(op.Name, plan.AllCatalogs, plan.DefaultsTopic)
	defaults, err := r.Defaults(ctx)
	if err != nil {
		return plan.World{}, err
	}
	world := observe.World(ctx, r.Live, r.index, r.Clock.Now())
	world.Mirror, world.Defaults = r.Mirror, defaults
	world.Subscribe = func(topic plan.Topic) { r.Trigger.Subscribe(op.Name, topic) }
	var catalogs v1alpha1.CatalogList
	if err := r.cache.List(ctx, &catalogs, client.UnsafeDisableDeepCopy); err != nil {
		return world, err
	}
	for i := range catalogs.Items {
		world.Catalogs = append(world.Catalogs, r.catalog(op, &catalogs.Items[i]))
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
		return nil, nil
	case err != nil:
		return nil, fault.API(err, "reading BundleDeployment %s", op.Name)
	}
	return child, nil
}
