package rollout

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// syncState is how one object compares with its entry.
type syncState int

const (
	inSync syncState = iota
	unapplied
	drifted
)

func compare(owner string, en *entry, o *live.Object) syncState {
	claim := o.Claim(owner)
	switch {
	case en.Frozen && o != nil, jobSpent(en, o):
		return inSync
	case en.Fields == "", o.Releasing():
		return unapplied
	case claim.Content != en.Content || claim.Fields != en.Fields:
		return drifted
	case slices.ContainsFunc(en.Yielded, func(key string) bool { return !slices.Contains(o.ForeignKeys, key) }):
		return drifted
	}
	return inSync
}

// Observe compares the inventory with the cluster, at the cost of no request, and
// notes in it the Jobs that have completed. next is when to look again with no event, or the zero time.
func (e *Engine) Observe(ctx context.Context, owner string, inventory *v1alpha1.Inventory) (_ *release.Objects, next time.Time) {
	s := &release.Objects{Expiry: map[string]time.Time{}}
	for i := range inventory.Objects {
		en := &inventory.Objects[i]
		at := locate(en)
		o, err := e.live.Get(ctx, at.Key, at.Version)
		s.Unmigrated = s.Unmigrated || unmigrated(owner, o)
		switch {
		case err != nil:
			s.Err = cmp.Or(s.Err, fault.API(err, "reading %s", at.Key))
		case leftover(en):
			s.Leftovers = s.Leftovers || !remembered(owner, o)
		default:
			noteRun(owner, en, o)
			state := compare(owner, en, o)
			observeObject(s, en, o, state)
			en.Completed = en.Completed || at.GroupKind == live.Job && state == inSync && o != nil && o.Health.State == live.Available
		}
		s.JobsEnded = s.JobsEnded || jobMayGo(owner, en, o)
	}
	s.Leftovers = s.Leftovers || inventory.Target != nil && len(e.strays(ctx, owner, inventory)) > 0
	s.Running = s.Running || s.Unapplied == 0 && s.Err == nil
	s.KindAppeared = e.anyServed(ctx, inventory.Awaited)
	s.Contested, next = e.contested(owner)
	return s, next
}

func observeObject(s *release.Objects, en *entry, o *live.Object, state syncState) {
	key := locate(en).Key
	unhealthy := func(message string) v1alpha1.UnhealthyObject {
		return v1alpha1.UnhealthyObject{Kind: key.Kind, Namespace: key.Namespace, Name: key.Name, Message: message}
	}
	switch state {
	case unapplied:
		s.Unapplied++
	case drifted:
		s.Drifted = append(s.Drifted, key.String())
	case inSync:
	}
	if setback := jobSetback(en); setback != "" {
		s.Running = true
		s.Unhealthy = append(s.Unhealthy, release.Unhealthy{UnhealthyObject: unhealthy(setback), Failed: true})
		return
	}
	if o == nil {
		if state == drifted && live.HasHealth(key.GroupKind) || state == unapplied && en.Existed {
			s.Unhealthy = append(s.Unhealthy, release.Unhealthy{UnhealthyObject: unhealthy("it was deleted")})
		}
		return
	}
	s.Running = s.Running || live.IsWorkload(key.GroupKind)
	s.NotUpgradeable = cmp.Or(s.NotUpgradeable, o.NotUpgradeable)
	if health := o.Health; health.State != live.Available {
		s.Unhealthy = append(s.Unhealthy, release.Unhealthy{
			UnhealthyObject: unhealthy(health.Message), Failed: state == inSync && health.State == live.Failed, FailedAt: health.FailedAt,
		})
	}
	if !o.Certificate.Expiry.IsZero() {
		s.Expiry[key.Name] = o.Certificate.Expiry
	}
}
