package rollout

import (
	"context"
	"fmt"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// AddedContainers describes the containers that others have put into the inventory's workloads. It costs no request.
func (e *Engine) AddedContainers(ctx context.Context, inventory *v1alpha1.Inventory) (messages []string) {
	for i := range inventory.Objects {
		en := &inventory.Objects[i]
		at := locate(en)
		if !live.HasPods(at.GroupKind) || leftover(en) {
			continue
		}
		if o, _ := e.live.Get(ctx, at.Key, at.Version); o != nil {
			for _, container := range o.AddedContainers {
				messages = append(messages, fmt.Sprintf("%s has the container %s, which %s added", at.Key, container.Name, container.Manager))
			}
		}
	}
	return messages
}
