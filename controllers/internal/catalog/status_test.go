package catalog

import (
	"fmt"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/source/catalogcache"
)

func TestStatus(t *testing.T) {
	index, err := catalog.Load(t.Context(), fstest.MapFS{"a.json": {Data: []byte(`
		{"schema": "olm.package", "name": "a", "defaultChannel": "stable"}
		{"schema": "olm.channel", "package": "a", "name": "stable", "entries": [{"name": "a.v1"}]}
		{"schema": "olm.bundle", "package": "a", "name": "a.v1", "image": "a:1", "properties": [{"type": "olm.package", "value": {"version": "1.0.0"}}]}`)}}, nil)
	require.NoError(t, err)
	type states = []catalogcache.State
	loading, loaded := catalogcache.State{Loading: true}, catalogcache.State{Index: index, Digest: "one"}
	outage, invalid := fault.Transient(v1alpha1.ReasonFetchFailed, "down"), fault.Permanent(v1alpha1.ReasonInvalidCatalog, "bad")
	for name, c := range map[string]struct {
		states states
		// edited has the spec change before the last state.
		edited bool
		want   string
	}{
		"loading":                {states{loading}, false, "False@1 Loading, 0 bundles"},
		"loaded":                 {states{loading, loaded}, false, "True@1 Loaded, 1 bundles, loaded at 1"},
		"the same content":       {states{loaded, loaded}, false, "True@1 Loaded, 1 bundles, loaded at 0"},
		"new content":            {states{loaded, {Index: index, Digest: "two"}}, false, "True@1 Loaded, 1 bundles, loaded at 1"},
		"down":                   {states{{Err: outage}}, false, "False@1 FetchFailed, 0 bundles"},
		"down, with old content": {states{loaded, {Index: index, Digest: "one", Err: outage}}, false, "False@1 FetchFailed, 1 bundles, loaded at 0"},
		"invalid":                {states{{Err: invalid}}, false, "False@1 InvalidCatalog, 0 bundles, stalled"},
		"mended":                 {states{{Err: invalid}, loaded}, false, "True@1 Loaded, 1 bundles, loaded at 1"},
		"loaded, and a restart":  {states{loaded, loading}, false, "True@1 Loaded, 1 bundles, loaded at 0"},
		"invalid, and a restart": {states{{Err: invalid}, loading}, false, "False@1 InvalidCatalog, 0 bundles, stalled"},
		"another source":         {states{loaded, {Index: index, Digest: "one", Loading: true}}, true, "False@2 Loading, 1 bundles, loaded at 0"},
	} {
		obj := &v1alpha1.Catalog{}
		obj.Generation = 1
		for i, state := range c.states {
			if c.edited && i == len(c.states)-1 {
				obj.Generation++
			}
			obj.Status = Status(obj, state, time.Unix(int64(i), 0))
		}
		ready := meta.FindStatusCondition(obj.Status.Conditions, v1alpha1.ConditionReady)
		got := fmt.Sprintf("%s@%d %s, %d bundles", ready.Status, ready.ObservedGeneration, ready.Reason, obj.Status.Bundles)
		if at := obj.Status.LoadedAt; at != nil {
			got += fmt.Sprint(", loaded at ", at.Unix())
		}
		if meta.IsStatusConditionTrue(obj.Status.Conditions, v1alpha1.ConditionStalled) {
			got += ", stalled"
		}
		assert.Equal(t, c.want, got, name)
	}
}
