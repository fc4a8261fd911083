package rollout

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// Kubernetes deletes a Job that has a time to live whether it has succeeded or failed,
// and whether or not Waybill is running. So such a Job is created with a finalizer,
// which comes off once the stored status says how it ended.

// holdJob puts the finalizer on body, if that is such a Job.
func holdJob(body *unstructured.Unstructured, w *write) {
	_, expires, _ := unstructured.NestedFieldNoCopy(body.Object, "spec", "ttlSecondsAfterFinished")
	if w.key.GroupKind == live.Job && expires && !w.entry.Completed {
		body.SetFinalizers(append(body.GetFinalizers(), v1alpha1.JobOutcomeFinalizer))
	}
}

func jobHeld(o *live.Object) bool {
	return o != nil && slices.Contains(o.Finalizers, v1alpha1.JobOutcomeFinalizer)
}

// noteRun notes in en how a Job with the finalizer has ended. o may be nil.
func noteRun(owner string, en *entry, o *live.Object) {
	switch {
	case o == nil && en.Run == v1alpha1.RunAwaited:
		en.Run = v1alpha1.RunUnknown
	case en.Completed, o.Claim(owner).Content != en.Content, !jobHeld(o) && en.Run != v1alpha1.RunAwaited:
	case o.Health.State == live.Available:
		en.Run, en.Completed = "", true
	case !o.Deleting:
		en.Run = v1alpha1.RunAwaited
	case o.Health.State == live.Failed:
		en.Run = v1alpha1.RunFailed
	default:
		en.Run = "" // Someone has deleted it before its end, so it is made again.
	}
}

// jobSpent reports whether en is a Job that has had its run, and is gone or going. o may be nil.
func jobSpent(en *entry, o *live.Object) bool {
	return (en.Completed || jobSetback(en) != "") && (o == nil || o.Deleting)
}

// jobSetback says why a Job that is gone does not count as done, or is "".
func jobSetback(en *entry) string {
	const remedy = ". To run it again, set the annotation " + v1alpha1.RetryAnnotation + " to a new value"
	switch en.Run {
	case v1alpha1.RunFailed:
		return "it failed, and was deleted" + remedy
	case v1alpha1.RunUnknown:
		return "it was deleted, and how it ended is not known" + remedy
	}
	return ""
}

// jobMayGo reports whether o has the finalizer, and en needs nothing more from it. Both may be nil.
func jobMayGo(owner string, en *entry, o *live.Object) bool {
	if en == nil || !jobHeld(o) {
		return false
	}
	if o.Claim(owner).Content != en.Content {
		return o.Deleting // It is an earlier release's.
	}
	return en.Completed || o.Deleting && en.Run != v1alpha1.RunAwaited
}

// ReleaseJobs takes the finalizer off the Jobs whose outcome is in stored, which is
// the inventory as the API server has it. The others wait for the next write of status.
func (e *Engine) ReleaseJobs(ctx context.Context, owner string, stored, inventory *v1alpha1.Inventory) error {
	if stored == nil {
		return nil
	}
	was, is := byKey(stored), byKey(inventory)
	jobs, err := e.find(ctx, inventory, func(en *entry) bool { return locate(en).GroupKind == live.Job })
	if err != nil {
		return err
	}
	w := writer{live: e.live, client: e.metadata, owner: owner}
	return each(jobs, func(job held) error {
		before, now := was[job.Key], is[job.Key]
		if !jobMayGo(owner, now, job.Object) || before == nil || before.Content != now.Content || before.Completed != now.Completed || before.Run != now.Run {
			return nil
		}
		_, err := w.releaseJob(ctx, job)
		if err == nil {
			e.followOwnWrite(ctx, owner, now, job)
		}
		return fault.API(client.IgnoreNotFound(err), "taking the finalizer off %s", job.Key)
	})
}

func (w writer) releaseJob(ctx context.Context, job held) (*live.Object, error) {
	others := slices.DeleteFunc(slices.Clone(job.Finalizers), func(name string) bool { return name == v1alpha1.JobOutcomeFinalizer })
	return w.setFinalizers(ctx, job, others)
}

// releaseDoomedJobs is for objects that are about to be deleted, whose outcome no longer matters. It replaces each with what was written.
func (r removal) releaseDoomedJobs(ctx context.Context, objects []held) error {
	for i, o := range objects {
		if !jobHeld(o.Object) || r.dispose(o.Object) != deleted {
			continue
		}
		written, err := r.writer.releaseJob(ctx, o)
		if client.IgnoreNotFound(err) != nil {
			return fault.API(err, "deleting %s", o.Key)
		}
		if err == nil {
			objects[i].Object = written
		}
	}
	return nil
}
