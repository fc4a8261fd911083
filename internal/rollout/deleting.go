package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// ExplainDeletions has each of the unhealthy CRDs that is being deleted say what it waits for.
func (e *Engine) ExplainDeletions(ctx context.Context, jobs *background.Scope, objects *release.Objects) {
	for i := range objects.Unhealthy {
		unhealthy := &objects.Unhealthy[i]
		if unhealthy.Kind != live.CRD.Kind {
			continue
		}
		crd, _ := e.live.Get(ctx, live.Key{GroupKind: live.CRD, Name: unhealthy.Name}, "v1")
		if crd == nil || !crd.Deleting {
			continue
		}
		wait, err := follow(ctx, jobs, "deletion of "+crd.Key.Name, fmt.Sprint(crd.UID, crd.Finalizers),
			func(ctx context.Context) (Wait, error) { return e.deletionWait(ctx, crd) })
		if err == nil { // Otherwise it is still true that it is being deleted.
			unhealthy.Message = wait.Message
		}
	}
}

func (e *Engine) deletionWait(ctx context.Context, crd *live.Object) (Wait, error) {
	remaining, err := e.crds.Remaining(ctx, crd.Key.Name)
	if err != nil {
		return Wait{}, fault.API(err, "listing the resources of %s", crd.Key.Name)
	}
	if remaining.Count > 0 {
		return Wait{Watch: remaining.Wait, Message: fmt.Sprintf(
			"being deleted, and waits for %d resources, among them: %s. It is created again once they have been finalized, or their finalizers removed",
			remaining.Count, list(remaining.Examples))}, nil
	}
	others := slices.DeleteFunc(slices.Clone(crd.Finalizers), func(name string) bool { return name == apiextensionsv1.CustomResourceCleanupFinalizer })
	if len(others) > 0 {
		return Wait{Message: "being deleted, and waits for its finalizer " + strings.Join(others, ", ") + ". It is created again once that is removed"}, nil
	}
	return Wait{Message: "being deleted"}, nil
}

// noForeignDeletion waits for another's CRD that is going anyway, where a collision would ask for it to be deleted.
func (p *preflight) noForeignDeletion(ctx context.Context) error {
	for _, o := range p.changingCRDs() {
		crd := p.existing[o.key]
		if !isForeign(crd) || !crd.Deleting || crd.OwnedBy(p.Owner) || p.spec.Install.Adopt {
			continue
		}
		wait, err := p.deletionWait(ctx, crd)
		if err != nil {
			return err
		}
		return fault.Transient(v1alpha1.ReasonRollingOut, "%s: %s", o.key, wait.Message)
	}
	return nil
}

// awaitsOperator reports whether o is a CRD that is being deleted, and still served. Its
// resources may need the operator to finalize them, so workloads do not wait for it.
func (a *application) awaitsOperator(ctx context.Context, o *object) bool {
	crd, _ := a.live.Get(ctx, o.key, o.version)
	return crd != nil && crd.Deleting && crd.Definition != nil && len(crd.Definition.Served) > 0 && crd.Claim(a.Owner).Content == o.content
}
