package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

func TestReclaimRepairsOnlyWhatWasApplied(t *testing.T) {
	ignoring := func(fields, pointer string) entry {
		return entry{APIVersion: "v1", Kind: "Service", Name: "s", Content: "c", Fields: fields, Ignored: []string{pointer}}
	}
	inventory := &v1alpha1.Inventory{Objects: []entry{ignoring("f", "/named"), ignoring("f", "/gone"), ignoring("", "/gone")}}
	Reclaim(inventory, []v1alpha1.IgnoredFields{{Target: v1alpha1.PatchTarget{Kind: "Service"}, Paths: []string{"/named"}}})
	assert.Equal(t, []entry{ignoring("f", "/named"), ignoring(reclaimed, "/gone"), ignoring("", "/gone")}, inventory.Objects)
}
