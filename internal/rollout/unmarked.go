package rollout

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// reclaim puts the label and the claim back on the selected objects where someone has
// taken them off, so that they are removed like the others. No repair does that
// for a leftover, or during an uninstall.
func (r removal) reclaim(ctx context.Context, inventory *v1alpha1.Inventory, selected func(*entry) bool) error {
	var unmarked []live.Versioned
	for i := range inventory.Objects {
		en := &inventory.Objects[i]
		at := locate(en)
		if !selected(en) || NeverPruned(at.GroupKind) {
			continue
		}
		if o, err := r.live.Get(ctx, at.Key, at.Version); err == nil && !o.OwnedBy(r.owner) && !remembered(r.owner, o) {
			unmarked = append(unmarked, at)
		}
	}
	return each(unmarked, func(at live.Versioned) error {
		err := r.reclaimOne(ctx, at)
		if apierrors.IsNotFound(err) {
			return nil
		}
		return fault.API(err, "removing %s", at.Key)
	})
}

func (r removal) reclaimOne(ctx context.Context, at live.Versioned) error {
	resource, err := r.writer.resource(ctx, at)
	if err != nil {
		return err
	}
	found, err := resource.Get(ctx, at.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if err := checkMarks(live.Summarize(at.GroupKind, found)); err != nil {
		return err
	}
	marks := metav1.ObjectMeta{ResourceVersion: found.ResourceVersion}
	for _, meta := range []*metav1.ObjectMeta{&marks, &found.ObjectMeta} {
		metav1.SetMetaDataLabel(meta, v1alpha1.ManagedLabel, v1alpha1.ManagedValue)
		metav1.SetMetaDataAnnotation(meta, live.OwnerAnnotation(r.owner), "obsolete")
	}
	if !r.reclaims(live.Summarize(at.GroupKind, found)) {
		return nil
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: marks})
	if err != nil {
		return err
	}
	_, err = r.writer.patch(ctx, at, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// reclaims takes an object as it would be with its marks. The fields that the owner
// still manages tell it from one that someone has made in its place. Data that has
// lost its marks stays, also in a purge.
func (r retention) reclaims(o *live.Object) bool {
	if r.cause == purging {
		r.cause = keepingData
	}
	return o.Claim(r.owner).Fields != "" && (!o.OtherInstaller || r.adopted) && !r.holdsData(o)
}
