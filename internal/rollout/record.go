package rollout

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// recordOf returns the record of one of bd's releases, or nil if that came from no catalog.
func recordOf(bd *v1alpha1.BundleDeployment, rel *v1alpha1.Release) *release.Record {
	record := release.NewRecord(rel.Spec.Bundle, rel.Digest)
	origin := &v1alpha1.Origin{}
	if record != nil && json.Unmarshal([]byte(bd.Annotations[v1alpha1.OriginAnnotation]), origin) == nil && origin.Catalog == record.Catalog {
		record.Origin = origin
	}
	return record
}

// lastInstalled is the record that an uninstall leaves on the data. It is nil
// where a first install never finished, so that the next need not pass through it.
func lastInstalled(bd *v1alpha1.BundleDeployment) *release.Record {
	if installed := bd.Status.Installed; installed != nil {
		return recordOf(bd, installed)
	}
	if resumed := release.ParseRecord(bd.Annotations[v1alpha1.ResumedAnnotation]); resumed != nil {
		return resumed
	}
	if _, digest, lost := strings.Cut(bd.Annotations[v1alpha1.StoredAnnotation], "@"); lost {
		return recordOf(bd, &v1alpha1.Release{Digest: digest, Spec: v1alpha1.ReleaseSpec{Bundle: bd.Spec.Bundle}})
	}
	return nil
}

// UpdateRecords has the objects that an Operator with no status goes by record
// the release, where no apply has done so: they are the same as in the release
// before, a rollback has frozen them, or they date from before there were records.
// Those are the CRDs and claims or, with no CRD, the ClusterRoles and Deployments.
// It reports whether it wrote anything.
func (e *Engine) UpdateRecords(ctx context.Context, bd *v1alpha1.BundleDeployment) (bool, error) {
	owner, inventory := release.Installation(bd), bd.Status.Inventory
	record := recordOf(bd, release.Current(bd))
	if record == nil {
		return false, nil
	}
	hasCRDs := slices.ContainsFunc(inventory.Objects, func(en entry) bool { return !leftover(&en) && locate(&en).GroupKind == live.CRD })
	objects, err := e.find(ctx, inventory, func(en *entry) bool {
		switch locate(en).GroupKind {
		case live.CRD, live.PersistentVolumeClaim:
			return !leftover(en)
		case live.ClusterRole, live.Deployment:
			return !leftover(en) && !hasCRDs
		}
		return false
	})
	key, value := release.RecordAnnotation(record.Package), record.String()
	outdated := slices.DeleteFunc(objects, func(o held) bool { return !o.OwnedBy(owner) || o.Deleting || o.Records[key] == value })
	if err != nil || len(outdated) == 0 {
		return false, err
	}
	w := writer{live: e.live, client: e.metadata, owner: owner}
	return true, each(outdated, func(o held) error {
		_, err := w.annotate(ctx, o, map[string]string{key: value})
		return fault.API(err, "recording the version on %s", o.Key)
	})
}
