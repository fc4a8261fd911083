package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// drift is someone else's change to an object, which a repair undoes.
type drift struct {
	live.Key
	Deleted bool
	// Writers are the field managers that made the change. Whoever only removes something leaves no name.
	Writers []string
}

func (r drift) String() string {
	switch {
	case r.Deleted:
		return fmt.Sprintf("%s was deleted, and has been created again", r.Key)
	case len(r.Writers) == 0:
		return fmt.Sprintf("%s had lost fields, which have been restored", r.Key)
	}
	return fmt.Sprintf("%s was changed by %s, and has been restored", r.Key, strings.Join(r.Writers, " and "))
}

// begun describes the repair of a CRD that is not written yet.
func (r drift) begun() string {
	return fmt.Sprintf("%s was changed by %s, and is restored once its resources have passed the check", r.Key, cmp.Or(strings.Join(r.Writers, " and "), "someone else"))
}

// driftOf is for an object of which only the summary was read. existing may be nil.
func driftOf(key live.Key, existing *live.Object) *drift {
	found := &drift{Key: key, Deleted: existing == nil}
	if existing != nil && existing.WrittenSinceApplied {
		found.Writers = []string{existing.LastWriter}
	}
	return found
}

// An object that keeps drifting is being fought over. After freeRepairs in a
// row, the pause before the next doubles from a second up to longestPause. The
// count ends when a repair has been allowed for peace and none was needed.
const (
	freeRepairs  = 5
	longestPause = 5 * time.Minute
	peace        = time.Minute
)

// repairs counts recent repairs. It is not stored: after a restart a fight is found anew.
type repairs struct {
	mu      sync.Mutex
	byOwner map[string]map[live.Key]streak
}

type streak struct {
	count int
	next  time.Time
	rival string
}

func (r *repairs) allowed(owner string, key live.Key, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !now.Before(r.byOwner[owner][key].next)
}

func (r *repairs) note(owner string, found drift, now time.Time) {
	key := found.Key
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.byOwner[owner][key]
	if now.After(s.next.Add(peace)) {
		s = streak{}
	}
	s.count++
	s.next = now
	if s.count >= freeRepairs {
		s.next = now.Add(min(time.Second<<min(s.count-freeRepairs, 16), longestPause))
	}
	s.rival = cmp.Or(strings.Join(found.Writers, " and "), s.rival)
	if r.byOwner == nil {
		r.byOwner = map[string]map[live.Key]streak{}
	}
	if r.byOwner[owner] == nil {
		r.byOwner[owner] = map[live.Key]streak{}
	}
	r.byOwner[owner][key] = s
}

func (r *repairs) forget(owner string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byOwner, owner)
}

// contested describes the owner's objects that someone keeps changing, and says
// when that needs another look. It returns "" if there are none.
func (e *Engine) contested(owner string) (message string, next time.Time) {
	e.repairs.mu.Lock()
	defer e.repairs.mu.Unlock()
	now := e.clock.Now()
	var fights []string
	for key, s := range e.repairs.byOwner[owner] {
		due := s.next
		if !now.Before(due) {
			due = due.Add(peace)
		}
		if s.count < freeRepairs || !now.Before(due) {
			continue
		}
		fights = append(fights, fmt.Sprintf("%s keeps being changed by %s", key, cmp.Or(s.rival, "someone else")))
		next = release.Earliest(next, due)
	}
	if len(fights) == 0 {
		return "", next
	}
	slices.Sort(fights)
	return list(fights) + ". Repairs are backing off. Stop that writer, leave the field to it with install.ignoreDrift, or give the field its value with install.patches", next
}
