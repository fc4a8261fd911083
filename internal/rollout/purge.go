package rollout

import (
	"context"
	"fmt"
	"slices"

	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/crds"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// purgeable reports whether o is a CRD that goes, with its resources.
func (r removal) purgeable(o held) bool {
	return o.Key.GroupKind == live.CRD && r.dispose(o.Object) == deleted
}

// purgeResources deletes every resource of the purgeable CRDs, and names those that stay.
func (r removal) purgeResources(ctx context.Context, all []held) (Wait, error) {
	var wait Wait
	var count int
	var examples []string
	var kinds []crds.Remaining
	for _, crd := range all {
		if !r.purgeable(crd) || crd.Definition == nil {
			continue
		}
		remaining, err := r.crds.Purge(ctx, crd.Key.Name, r.confirmPurge)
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
			"remove their finalizers, or set uninstall: KeepData", count, list(examples))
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
	if wait, err := r.purgeResources(ctx, all); err != nil || wait.Message != "" {
		return wait, err
	}
	doomed := slices.DeleteFunc(slices.Clone(all), func(o held) bool { return !r.purgeable(o) })
	_, err := r.delete(ctx, deletion{objects: doomed})
	return r.lingering(ctx, doomed), err
}
