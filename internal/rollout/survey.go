package rollout

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// Survey is how the objects that an inventory wants stand. It costs no request.
type Survey struct {
	// Work is set when Apply has something to do.
	Work bool
	// Unapplied counts the objects that have not had the wanted content yet.
	Unapplied int
	// Drifted are the objects that had it, and were changed or deleted since.
	Drifted []live.Key
	// Unhealthy are the applied objects that do not work.
	Unhealthy []Finding
	// Running is set once anything with a health of its own, or everything, is applied.
	Running bool
	// Leftovers is set when Prune has something to do.
	Leftovers bool
	// NotUpgradeable is the operator's own objection to an upgrade.
	NotUpgradeable string
	// Expiry is that of each certificate, by the name of its Secret.
	Expiry map[string]time.Time
	// Err is set if some object could not be looked at.
	Err error
}

// Finding is an object that does not work.
type Finding struct {
	Key    live.Key
	Health live.Health
	// Current is set when it holds the wanted content, so that its failure is that content's.
	Current bool
}

// Settled reports whether every object is as wanted, and works.
func (s *Survey) Settled() bool {
	return s.Err == nil && !s.Work && len(s.Unhealthy) == 0
}

// standing is how one object compares with its entry.
type standing int

const (
	inSync standing = iota
	unapplied
	drifted
)

func compare(owner string, en *entry, o *live.Object) standing {
	claim := o.Claim(owner)
	switch {
	case en.Frozen && o != nil, en.Completed && o == nil:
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

// Survey compares the inventory with the cluster, and notes in it the Jobs that have completed.
func (e *Engine) Survey(ctx context.Context, owner string, inventory *v1alpha1.Inventory) *Survey {
	s := &Survey{Expiry: map[string]time.Time{}}
	for i := range inventory.Objects {
		en := &inventory.Objects[i]
		at := locate(en)
		o, err := e.live.Get(ctx, at.Key, at.Version)
		switch {
		case err != nil:
			s.Err = cmp.Or(s.Err, fault.API(err, "reading %s", at.Key))
		case en.Content == "":
			s.Leftovers = s.Leftovers || !remembered(owner, o)
		default:
			stands := compare(owner, en, o)
			s.add(at.Key, o, stands)
			en.Completed = en.Completed || at.GroupKind == live.Job && stands == inSync && o.Health.State == live.Available
		}
	}
	s.Leftovers = s.Leftovers || inventory.Target != nil && len(e.strays(ctx, owner, inventory)) > 0
	s.Running = s.Running || s.Unapplied == 0 && s.Err == nil
	s.Work = s.Unapplied > 0 || len(s.Drifted) > 0 || e.anyServed(ctx, inventory.Awaited)
	return s
}

func (s *Survey) add(key live.Key, o *live.Object, stands standing) {
	switch stands {
	case unapplied:
		s.Unapplied++
	case drifted:
		s.Drifted = append(s.Drifted, key)
	case inSync:
	}
	if o == nil {
		if stands == drifted && live.HasHealth(key.GroupKind) {
			s.Unhealthy = append(s.Unhealthy, Finding{Key: key, Health: live.Health{State: live.Progressing, Message: "it was deleted"}})
		}
		return
	}
	s.Running = s.Running || live.IsWorkload(key.GroupKind)
	s.NotUpgradeable = cmp.Or(s.NotUpgradeable, o.NotUpgradeable)
	if o.Health.State != live.Available {
		s.Unhealthy = append(s.Unhealthy, Finding{key, o.Health, stands == inSync})
	}
	if !o.Certificate.Expiry.IsZero() {
		s.Expiry[key.Name] = o.Certificate.Expiry
	}
}
