package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/harness"
)

// keptByPurge are the resources that even a purge leaves, by design.
var keptByPurge = []string{"namespaces", "persistentvolumeclaims", "persistentvolumes"}

// try installs a subject with no setting but its version, and leaves the cluster as it was.
func (c *cluster) try(ctx context.Context, s *subject) result {
	if s.unreadable != nil {
		return result{s.id, refused, "it cannot be published: " + s.unreadable.Error()}
	} else if s.image == "" {
		return result{s.id, failed, "it was left out of the catalog"}
	}
	op := harness.NewOperator(s.pkg, s.version, catalogName)
	op.Name, op.Spec.Uninstall = strings.ToLower(s.pkg), v1alpha1.UninstallPurge
	r := result{id: s.id, outcome: throughOperator}
	refusal, err := c.cycle(ctx, s, op)
	if err == nil && refusal != nil && refusal.Reason == v1alpha1.ReasonDependencyUnsatisfiable {
		if c.everResolved(op) {
			return result{s.id, failed, "it resolved, and then did not: " + refusal.Message}
		}
		r.outcome, r.why = alone, refusal.Message
		deployment := &v1alpha1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Name: op.Name}}
		deployment.Spec.Source.Image, deployment.Spec.Uninstall = &v1alpha1.ImageSource{Ref: s.image}, v1alpha1.UninstallPurge
		refusal, err = c.cycle(ctx, s, deployment)
	}
	switch {
	case err != nil:
		return result{s.id, failed, err.Error()}
	case refusal != nil:
		return result{s.id, refused, explain(*refusal)}
	}
	return r
}

// everResolved tells a dependency that the corpus lacks from one that was lost on the way.
func (c *cluster) everResolved(op *v1alpha1.Operator) bool {
	history, _ := c.Contract.History(op)
	return slices.ContainsFunc(history, func(state *v1alpha1.Operator) bool { return state.Status.ResolvedVersion != "" })
}

// cycle creates an Operator or a BundleDeployment, and deletes it once it is
// Ready or Stalled. Stalled is a refusal if nothing was written, and else an error.
func (c *cluster) cycle(ctx context.Context, s *subject, obj client.Object) (refusal *metav1.Condition, err error) {
	if err := c.Client.Create(ctx, obj); err != nil {
		return nil, err
	}
	refusal, err = c.awaitReadyOrStalled(ctx, obj)
	if err == nil && refusal == nil {
		err = c.verify(ctx, s, obj)
	}
	written, removeErr := c.remove(ctx, obj)
	if refusal != nil {
		err = c.wroteNothing(ctx, s, written, *refusal)
	}
	return refusal, errors.Join(err, removeErr, c.eraseNamespaces(ctx, s.footprint))
}

// wroteNothing also looks for the install namespace, which is made in no owner's name.
func (c *cluster) wroteNothing(ctx context.Context, s *subject, written []string, stalled metav1.Condition) error {
	found, err := c.exists(ctx, namespacesPath+"/"+s.namespace)
	if len(written) > 0 || found && !builtIn(s.namespace) {
		return fmt.Errorf("it stalled half installed: %s", explain(stalled))
	}
	return err
}

// awaitReadyOrStalled waits for Ready or Stalled, and returns the latter.
func (c *cluster) awaitReadyOrStalled(ctx context.Context, obj client.Object) (stalled *metav1.Condition, err error) {
	err = c.await(ctx, func(ctx context.Context) error {
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return err
		}
		if found := condition(obj, v1alpha1.ConditionStalled); found.Status == metav1.ConditionTrue {
			stalled = &found
		} else if ready := condition(obj, v1alpha1.ConditionReady); ready.Status != metav1.ConditionTrue {
			return fmt.Errorf("neither Ready nor Stalled: %s", explain(ready))
		}
		return nil
	})
	return stalled, err
}

// verify checks what Ready claims.
func (c *cluster) verify(ctx context.Context, s *subject, obj client.Object) error {
	if op, ok := obj.(*v1alpha1.Operator); ok && op.Status.InstalledBundleSource != s.image {
		return fmt.Errorf("it is Ready with another bundle, %s", op.Status.InstalledBundleName)
	}
	written := c.writes.of(obj.GetName())
	for _, essential := range s.essentials {
		if found, err := c.exists(ctx, essential); !found || !slices.Contains(written, essential) {
			return errors.Join(fmt.Errorf("it is Ready without having applied %s", essential), err)
		}
	}
	return nil
}

// remove deletes obj, whose policy is Purge, and waits for it and its
// dependencies to go. It returns what was ever written for obj. What remains of
// that, or of the dependencies, is erased, and is an error unless it is data that must be kept.
func (c *cluster) remove(ctx context.Context, obj client.Object) (written []string, err error) {
	going := []client.Object{obj}
	if op, ok := obj.(*v1alpha1.Operator); ok {
		for _, dependency := range op.Status.Dependencies {
			going = append(going, &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: dependency.Name}})
		}
	}
	if err := c.Client.Delete(ctx, obj); err != nil {
		return nil, err
	}
	for _, o := range going {
		if err := c.awaitGone(ctx, o); err != nil {
			return nil, err
		}
	}
	written = c.writes.take(obj.GetName())
	err = c.eraseLeftovers(ctx, written, keptByPurge)
	for _, dependency := range going[1:] {
		// A dependency goes with KeepData.
		err = errors.Join(err, c.eraseLeftovers(ctx, c.writes.take(dependency.GetName()), append([]string{path.Base(crdsPath)}, keptByPurge...)))
	}
	return written, err
}

func (c *cluster) awaitGone(ctx context.Context, obj client.Object) error {
	return c.await(ctx, func(ctx context.Context) error {
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj); apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		return fmt.Errorf("%s is not uninstalled: %s", obj.GetName(), explain(condition(obj, v1alpha1.ConditionReady)))
	})
}

// eraseLeftovers erases those of the objects that still exist, and complains of any whose resource is not among mayStay.
func (c *cluster) eraseLeftovers(ctx context.Context, objects, mayStay []string) (err error) {
	for _, object := range objects {
		found, readErr := c.exists(ctx, object)
		err = errors.Join(err, readErr)
		if !found || path.Dir(object) == namespacesPath {
			continue
		}
		if !slices.Contains(mayStay, path.Base(path.Dir(object))) {
			err = errors.Join(err, fmt.Errorf("the uninstall left %s", object))
		}
		err = errors.Join(err, c.erase(ctx, object))
	}
	return err
}

func condition(obj client.Object, conditionType string) metav1.Condition {
	switch typed := obj.(type) {
	case *v1alpha1.Operator:
		return harness.Condition(typed.Status.Conditions, conditionType)
	case *v1alpha1.BundleDeployment:
		return harness.Condition(typed.Status.Conditions, conditionType)
	}
	return metav1.Condition{}
}

func explain(c metav1.Condition) string { return c.Reason + ": " + c.Message }
