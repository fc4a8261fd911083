package release

import "github.com/waybill-dev/waybill/api/v1alpha1"

// Action is one thing that a reconcile does.
type Action string

// The actions, in the order in which a reconcile does those that are due.
const (
	// Prepare loads, renders, checks and stores the request, and puts its release on the inventory.
	Prepare Action = "Prepare"
	// Apply writes the objects that are unapplied or have drifted, from the stored manifest.
	Apply             Action = "Apply"
	RenewCertificates Action = "RenewCertificates"
	// UpdateRecords has the objects that outlive an Operator name the current release.
	UpdateRecords Action = "UpdateRecords"
	// Prune removes the objects that only earlier releases had.
	Prune Action = "Prune"
	// Complete ends a rollout or a rollback. It changes only status.
	Complete Action = "Complete"
	// RollBack puts the installed release on the inventory again, but for its CRDs.
	RollBack Action = "RollBack"
	// Restore stores again what is missing from the store, and Sweep deletes what no release needs.
	Restore Action = "Restore"
	Sweep   Action = "Sweep"
	// Migrate rewrites custom resources in their CRD's storage version.
	Migrate   Action = "Migrate"
	Uninstall Action = "Uninstall"
	// ReleaseJobs lets the Jobs expire whose outcome is stored.
	ReleaseJobs Action = "ReleaseJobs"
	// Unblock takes away the APIServices and finalizers that a deletion waits for in vain.
	Unblock Action = "Unblock"
	// Unfinalize takes the finalizers of an operator that stays down off the resources that a purge or a namespace waits for.
	Unfinalize Action = "Unfinalize"
	// LiftWebhooks lifts the operator's dead webhooks that the other actions have met, and restores the rest.
	LiftWebhooks Action = "LiftWebhooks"
)

// Next returns the first action that is due and has not been tried in this reconcile, or "".
func Next(bd *v1alpha1.BundleDeployment, f *Facts) Action {
	for _, action := range due(bd, f) {
		if _, tried := f.Results[action]; !tried {
			return action
		}
	}
	return ""
}

func due(bd *v1alpha1.BundleDeployment, f *Facts) (actions []Action) {
	add := func(action Action, when bool) {
		if when {
			actions = append(actions, action)
		}
	}
	state, objects := StateOf(bd, f), f.Objects
	running := state.Mode == Running
	switch {
	case state.Mode == Uninstalling:
		if f.finished(Uninstall) {
			return nil
		}
		add(Uninstall, true)
		add(Unblock, f.Obstruction.Holding)
		add(Unfinalize, downTooLong(bd, f))
		add(LiftWebhooks, mustLiftOrRestore(bd, f))
		return actions
	case !running && state.Mode != Paused, f.Recorded():
		return nil
	}
	add(Prepare, running && state.Request != "" && f.Source.Err == nil && !EditedByOthers(bd) && !hopIsOutdated(bd))
	if objects == nil || Current(bd) == nil {
		// An earlier BundleDeployment may have left a webhook that is in the way of Prepare.
		add(LiftWebhooks, mustLiftOrRestore(bd, f))
		return actions
	}
	rollingOut, settled := state.Step != "", running && objects.settled()
	add(Apply, running && objects.NeedWrites())
	add(RenewCertificates, true)
	add(UpdateRecords, objects.Unapplied == 0 && (running || !rollingOut))

	// A hop is not done until its data says so.
	ending := settled && (f.finished(UpdateRecords) || !rollingOut)
	add(Prune, ending && objects.Leftovers)
	pruned := ending && (!objects.Leftovers || f.finished(Prune))
	add(Complete, pruned && rollingOut)
	add(RollBack, running && rollingOut && !pruned && mustRollBack(bd, f))
	add(Restore, len(f.Stored.Missing) > 0)

	// These wait for a status that has the release as installed.
	_, completed := f.Results[Complete]
	atRest := pruned && !rollingOut && !completed
	// What Prepare or Restore has just stored looks like a surplus until status names it.
	add(Sweep, atRest && state.Request == "" && len(f.Stored.Missing) == 0 && f.Stored.Surplus)
	add(Migrate, atRest && objects.Unmigrated)

	add(ReleaseJobs, objects.JobsEnded)
	add(Unblock, f.Obstruction.Holding)
	add(Unfinalize, downTooLong(bd, f))
	add(LiftWebhooks, mustLiftOrRestore(bd, f))
	return actions
}

// Done takes the result of an action into bd's status, and into the facts.
func Done(bd *v1alpha1.BundleDeployment, f *Facts, action Action, result Result) {
	if action == RollBack && result.Release != nil {
		beginRollback(bd, f, result.Release) // It reads the failure from the facts as they were.
	}
	if f.Results == nil {
		f.Results = map[Action]Result{}
	}
	f.Results[action] = result

	switch {
	case action == Prepare && result.Release != nil:
		bd.Status.Inventory.Target = result.Release
		bd.Status.Request, bd.Status.Rollout = nil, newRollout(bd, f.Now)
	case action == Complete:
		complete(bd)
	case action == Uninstall && result.Finished():
		bd.Status.Installed, bd.Status.Inventory = nil, nil
		bd.Status.Request, bd.Status.Rollout = nil, nil
	}
}
