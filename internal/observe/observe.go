// Package observe reads from a cluster what package plan decides on. The
// controller and `waybill plan` both use it, so that they see the same.
package observe

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// World returns the World of a cluster, but for its Catalogs, Digest and Mirror.
// Its Err is the first read that failed. It is for one goroutine.
func World(ctx context.Context, cluster *live.Cluster, index plan.Index, now time.Time) plan.World {
	kubeVersion, failed := cluster.Version(ctx)
	return plan.World{
		Index: index, KubeVersion: kubeVersion, Now: now,
		Err:      func() error { return fault.API(failed, "looking up what it serves") },
		Recorded: func(op *v1alpha1.Operator) ([]*release.Record, error) { return recorded(ctx, cluster, op) },
		Serves: func(api catalog.API) bool {
			// An error must not pass for "not served", which would install a provider.
			kind, err := cluster.Kind(ctx, schema.GroupVersionKind(api))
			if failed == nil {
				failed = err
			}
			return servedAlone(index, kind)
		},
	}
}

// servedAlone reports whether a served kind works with no Operator behind it. A
// CRD that an uninstall left behind has no one to act on its resources.
func servedAlone(index plan.Index, kind *live.Kind) bool {
	if kind == nil {
		return false
	}
	for _, claim := range kind.Provider.Claims {
		// A package that outlived its Operator needs one again.
		outlived := len(kind.Provider.Records) > 0 && index.BundleDeployments.Get(claim.Owner) == nil
		if op := index.Operator(claim.Owner); !outlived && (op == nil || index.BundleDeployment(op) == nil) {
			return true
		}
	}
	return !kind.Provider.Managed
}

// recorded returns what the cluster's objects record of op's package.
// Only the first kind that has a record counts.
func recorded(ctx context.Context, cluster *live.Cluster, op *v1alpha1.Operator) ([]*release.Record, error) {
	pkg := op.Spec.PackageName
	// Whoever may write in some other namespace must have no say in what is installed.
	trusted := []string{"", op.Spec.Install.Namespace, pkg + "-system"}
	for _, kind := range []schema.GroupKind{live.CRD, live.ClusterRole, live.Deployment, live.PersistentVolumeClaim} {
		objects, err := cluster.Recorded(ctx, kind, pkg)
		// The controller may read all of them. A person who previews needs to read only CRDs.
		if err != nil && (kind == live.CRD || !apierrors.IsForbidden(err)) {
			return nil, fault.API(err, "looking for what is left of %s", pkg)
		}
		var records []*release.Record
		for _, o := range objects {
			record := release.ParseRecord(o.Records[release.RecordAnnotation(pkg)])
			if record != nil && record.Package == pkg && slices.Contains(trusted, o.Key.Namespace) {
				records = append(records, record)
			}
		}
		if len(records) > 0 {
			return records, nil
		}
	}
	return nil, nil
}
