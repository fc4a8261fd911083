package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/crds"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// purgeable reports whether o is a CRD that goes, with its resources.
func (r removal) purgeable(o held) bool {
	return o.Key.GroupKind == live.CRD && r.dispose(o.Object) == deleted
}

// purgeResources deletes every resource of the purgeable CRDs beside the reconcile,
// and names those that stay. It may return background.ErrRunning.
func (r removal) purgeResources(ctx context.Context, job string, all []held) (Wait, error) {
	definitions := slices.DeleteFunc(slices.Clone(all), func(o held) bool { return !r.purgeable(o) || o.Definition == nil })
	if len(definitions) == 0 {
		return Wait{}, nil
	}
	var key string
	for _, crd := range definitions {
		key += string(crd.UID)
	}
	return follow(ctx, r.jobs, job, key, func(ctx context.Context) (Wait, error) { return r.purge(ctx, definitions) })
}

// follow does work beside the reconcile, and again each time that the watch which it
// returns has news. It may return background.ErrRunning.
func follow(ctx context.Context, jobs *background.Scope, job, key string, work func(context.Context) (Wait, error)) (Wait, error) {
	for {
		wait, err := background.Run(ctx, jobs, background.Job[Wait]{Pool: background.Purges, Name: job, Key: key, Keep: true, Work: work})
		if err != nil || wait.Watch == nil {
			return wait, err
		}
		// What the work found stands for as long as the watch has nothing to say.
		_, err = background.Run(ctx, jobs, background.Job[struct{}]{
			Pool: background.Watches, Name: job + " watch", Key: key,
			Work: func(ctx context.Context) (struct{}, error) { return struct{}{}, wait.Watch(ctx) },
		})
		if errors.Is(err, background.ErrRunning) {
			return Wait{Message: wait.Message}, nil
		}
		jobs.Cancel(job)
		jobs.Cancel(job + " watch")
		if err != nil {
			return Wait{}, fault.API(err, "watching the resources that are being deleted")
		}
	}
}

func (r removal) purge(ctx context.Context, definitions []held) (Wait, error) {
	var wait Wait
	var count int
	var examples []string
	var kinds []crds.Remaining
	for _, crd := range definitions {
		remaining, err := r.crds.Purge(ctx, crd.Key.Name, r.confirmPurge)
		err = r.crds.BypassConverter(ctx, crd.Key.Name, err, func() (bool, error) { return r.mayLoseFields(ctx, crd) })
		if err != nil {
			return Wait{}, fault.API(err, "deleting the resources of %s", crd.Key.Name)
		}
		if remaining.Count == 0 {
			continue
		}
		count += remaining.Count
		for _, example := range remaining.Examples {
			examples = append(examples, crd.Definition.Kind.Kind+" "+example)
		}
		kinds = append(kinds, remaining)
	}
	if count > 0 {
		wait.Watch = func(ctx context.Context) error { return waitForAny(ctx, kinds) }
		wait.Message = fmt.Sprintf("waiting for %d custom resources to go, among them: %s. If the operator cannot finalize them, "+
			"remove their finalizers, or set uninstall: KeepData. Its own are removed once it has had no ready pod for install.timeout", count, list(examples))
	}
	return wait, nil
}

// waitForAny returns when the wait for one of the kinds does.
func waitForAny(ctx context.Context, kinds []crds.Remaining) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan error, len(kinds))
	for _, remaining := range kinds {
		go func() { results <- remaining.Wait(ctx) }()
	}
	return <-results
}

// purgeDefinitions deletes the purgeable CRDs, once they have no resources.
func (r removal) purgeDefinitions(ctx context.Context, all []held) (Wait, error) {
	if wait, err := r.purgeResources(ctx, "purge what is left", all); err != nil || wait.Message != "" {
		return wait, err
	}
	definitions := slices.DeleteFunc(slices.Clone(all), func(o held) bool { return !r.purgeable(o) })
	_, err := r.delete(ctx, deletion{objects: definitions})
	return r.lingering(ctx, definitions), err
}
