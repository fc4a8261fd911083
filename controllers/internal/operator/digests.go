package operator

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/background"
)

// digestOf looks up what a source holds, beside the reconcile. It may return background.ErrRunning.
//
// An answer is kept for as long as each decision asks for it, so the digest that
// status has named stays good for an approval though the tag moves on. An approval
// of another digest asks the source again: the person may have seen it later than we did.
func (r *Reconciler) digestOf(ctx context.Context, jobs *background.Scope, op *v1alpha1.Operator, source v1alpha1.BundleSource) (string, error) {
	key, err := json.Marshal(source)
	if err != nil {
		return "", err
	}
	job := background.Job[string]{
		Pool: background.Pulls, Name: source.Location(), Key: string(key), Keep: true,
		Work: func(ctx context.Context) (string, error) { return r.Loader.Digest(ctx, source) },
	}
	digest, err := background.Run(ctx, jobs, job)
	approved := op.Spec.Upgrade.ApprovedDigest
	if errors.Is(err, background.ErrRunning) || approved == "" || approved == digest || approved == op.Status.SpentDigest {
		return digest, err
	}
	job.Name += " " + approved
	return background.Run(ctx, jobs, job)
}
