package plan

import (
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/release"
)

// World is all that a decision rests on besides the Operator and its BundleDeployment.
type World struct {
	Catalogs []Catalog
	Index    Index
	Defaults Defaults
	// Serves, if set, reports whether the cluster serves an API with no Operator behind it.
	Serves func(catalog.API) bool
	// Recorded, if set, returns what the cluster's objects record of an Operator's package, in any order.
	Recorded    func(*v1alpha1.Operator) ([]*release.Record, error)
	KubeVersion string
	Now         time.Time
	// Digest looks up what a source holds now. It may return background.ErrRunning.
	Digest func(v1alpha1.BundleSource) (string, error)
	// Mirror, if set, gives the reference that an image is really pulled by.
	Mirror func(ref string) string
	// Err, if set, returns why the rest may be incomplete, or nil. A decision asks after its reads.
	Err func() error
	// Subscribe, if set, is told of each Topic before a decision reads it.
	Subscribe func(Topic)
}

func (w *World) subscribe(topic Topic) {
	if w.Subscribe != nil {
		w.Subscribe(topic)
	}
}

func (w *World) serves(api catalog.API) bool { return w.Serves != nil && w.Serves(api) }

func (w *World) readErr() error {
	if w.Err == nil {
		return nil
	}
	return w.Err()
}
