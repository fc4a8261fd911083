package rollout

import (
	"context"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// CheckMarks fails if a later release has marked one of the objects that the
// owner could write or delete. Who claims that object is then not known.
func (e *Engine) CheckMarks(ctx context.Context, owner string, inventory *v1alpha1.Inventory) error {
	var objects []live.Versioned
	if inventory != nil {
		for i := range inventory.Objects {
			objects = append(objects, locate(&inventory.Objects[i]))
		}
	}
	for _, at := range append(objects, e.live.OwnedBy(owner)...) {
		o, _ := e.live.Get(ctx, at.Key, at.Version) // What cannot be read is not written either.
		if err := checkMarks(o); err != nil {
			return err
		}
	}
	return nil
}

// marksAreKnown keeps a release from taking over what a later one installed.
func (p *preflight) marksAreKnown(context.Context) error {
	for _, o := range p.objects {
		if err := checkMarks(p.existing[o.key]); err != nil {
			return err
		}
	}
	return nil
}

// checkMarks passes for nil.
func checkMarks(o *live.Object) error {
	if o == nil || !o.LaterMarks {
		return nil
	}
	return fault.Blocked(v1alpha1.ReasonUnknownFormat, "the label %s of %s says that a later release of Waybill wrote it. Run that release", v1alpha1.ManagedLabel, o.Key)
}
