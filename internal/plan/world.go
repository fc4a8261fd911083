package plan

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// World is all that a decision rests on besides the Operator and its BundleDeployment.
type World struct {
	Catalogs []Catalog
	Index    Index
	// Serves reports whether the cluster serves an API with no Operator behind it.
	Serves func(catalog.API) bool
	// Recorded returns what the cluster's objects record of an Operator's package, or nil.
	Recorded    func(*v1alpha1.Operator) (*release.Record, error)
	KubeVersion string
	Now         time.Time
	// Digest looks up what a source holds now. It may return background.ErrRunning.
	Digest func(v1alpha1.BundleSource) (string, error)
	// Mirror, if set, gives the reference that an image is really pulled by.
	Mirror func(ref string) string
	// Subscribe, if set, is told of each Topic before a decision reads it.
	Subscribe func(Topic)
}

func (w *World) subscribe(topic Topic) {
	if w.Subscribe != nil {
		w.Subscribe(topic)
	}
}

// Observe returns the World of a cluster, but for its Catalogs, Digest and Mirror.
func Observe(ctx context.Context, cluster *live.Cluster, index Index, now time.Time) (World, error) {
	// If what is served cannot be known, that must not pass for "not served", which would install a provider.
	if _, err := cluster.Kind(ctx, live.Namespace.WithVersion("v1")); err != nil {
		return World{}, err
	}
	kubeVersion, err := cluster.Version(ctx)
	return World{
		Index: index, KubeVersion: kubeVersion, Now: now,
		Recorded: func(op *v1alpha1.Operator) (*release.Record, error) { return recorded(ctx, cluster, op) },
		Serves: func(api catalog.API) bool {
			kind, _ := cluster.Kind(ctx, schema.GroupVersionKind(api))
			return index.servedAlone(kind)
		},
	}, err
}

// servedAlone reports whether a served kind works with no Operator behind it. A
// CRD that an uninstall left behind has no one to act on its resources.
func (r Index) servedAlone(kind *live.Kind) bool {
	if kind == nil {
		return false
	}
	for _, claim := range kind.Provider.Claims {
		// A package that outlived its Operator needs one again.
		outlived := len(kind.Provider.Records) > 0 && named[*v1alpha1.BundleDeployment](r.bundleDeployments, claim.Owner) == nil
		if op := r.Operator(claim.Owner); !outlived && (op == nil || r.BundleDeployment(op) == nil) {
			return true
		}
	}
	return !kind.Provider.Managed
}
