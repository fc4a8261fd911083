package rollout

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// reservations are claims on objects that have passed Check and may not exist
// yet, so that two rollouts at once cannot both pass for one object.
type reservations struct {
	mu      sync.Mutex
	byKey   map[live.Key][]live.Claim
	byOwner map[string][]live.Key
}

// take replaces the owner's reservations with the manifest's objects and the
// names of some of its CRDs, unless another's are in the way.
func (r *reservations) take(ctx context.Context, m *Manifest, definitions []*object) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err // The owner may have been forgotten already.
	}
	for _, o := range m.objects {
		if rival := rivalOf(m.Owner, o, &live.Object{Claims: r.byKey[o.key]}); rival != "" {
			return collision(ownedByRival(o, rival))
		}
	}
	for _, crd := range definitions {
		for _, key := range nameKeys(crd) {
			for _, claim := range r.byKey[key] {
				if claim.Owner != m.Owner && claim.Content != crd.key.String() {
					return nameCollision(fmt.Sprintf("%s wants the name %s, which %s has (owned by %s)", crd.key, key.Name, claim.Content, claim.Owner))
				}
			}
		}
	}
	r.drop(m.Owner)
	if r.byKey == nil {
		r.byKey, r.byOwner = map[live.Key][]live.Claim{}, map[string][]live.Key{}
	}
	for _, o := range m.objects {
		r.add(m.Owner, o.key, o.content)
	}
	for _, crd := range definitions {
		for _, key := range nameKeys(crd) {
			r.add(m.Owner, key, crd.key.String())
		}
	}
	return nil
}

func (r *reservations) add(owner string, key live.Key, content string) {
	r.byKey[key] = append(r.byKey[key], live.Claim{Owner: owner, Content: content})
	r.byOwner[owner] = append(r.byOwner[owner], key)
}

func (r *reservations) drop(owner string) {
	for _, key := range r.byOwner[owner] {
		r.byKey[key] = slices.DeleteFunc(r.byKey[key], func(c live.Claim) bool { return c.Owner == owner })
		if len(r.byKey[key]) == 0 {
			delete(r.byKey, key)
		}
	}
	delete(r.byOwner, owner)
}

// Unreserve ends what Check reserved. Once objects exist, their claims do that work.
func (e *Engine) Unreserve(owner string) {
	e.reserved.mu.Lock()
	defer e.reserved.mu.Unlock()
	e.reserved.drop(owner)
}
