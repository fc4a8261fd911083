package rollout

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// InUse says which of the owner's APIs has resources beyond those in the inventory,
// which would be left with nothing to act on them. It is "" if none has.
func (e *Engine) InUse(ctx context.Context, owner string, inventory *v1alpha1.Inventory) (string, error) {
	for i := range inventory.Objects {
		if en := &inventory.Objects[i]; !leftover(en) && locate(en).GroupKind == live.APIService {
			return "APIService " + en.Name + " may hold resources", nil // They may exist nowhere but in its pods.
		}
	}
	definitions, err := e.find(ctx, inventory, func(en *entry) bool { return !leftover(en) && locate(en).GroupKind == live.CRD })
	if err != nil {
		return "", err
	}
	shipped := byKey(inventory)
	for _, crd := range definitions {
		d := crd.Definition
		if d == nil || len(d.Served) == 0 || !crd.OwnedBy(owner) {
			continue
		}
		resource := d.Kind.WithVersion(d.Readable()[0]).GroupVersion().WithResource(d.Plural)
		page, err := e.metadata.Resource(resource).List(ctx, metav1.ListOptions{Limit: int64(len(shipped)) + 1})
		if err != nil {
			return "", fault.API(err, "listing the resources of %s", crd.Key.Name)
		}
		for _, item := range page.Items {
			if shipped[live.Key{GroupKind: d.Kind, Namespace: item.Namespace, Name: item.Name}] == nil {
				return crd.Key.Name + " has resources", nil
			}
		}
	}
	return "", nil
}
