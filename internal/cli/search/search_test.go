package search

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/resolver"
)

func TestLatestIsTheHead(t *testing.T) {
	const text = `{"schema": "olm.package", "name": "a", "defaultChannel": %q}
{"schema": "olm.channel", "package": "a", "name": "stable", "entries": [{"name": "old"}, {"name": "new", "replaces": "old"}]}
{"schema": "olm.bundle", "package": "a", "name": "old", "image": "example.com/a", "properties": [{"type": "olm.package", "value": {"version": "1.0.1"}}]}
{"schema": "olm.bundle", "package": "a", "name": "new", "image": "example.com/a", "properties": [{"type": "olm.package", "value": {"version": "1.0.1-1"}}]}`
	for _, defaultChannel := range []string{"stable", ""} {
		index, err := catalog.Load(t.Context(), fstest.MapFS{"catalog.json": {Data: fmt.Appendf(nil, text, defaultChannel)}}, nil)
		require.NoError(t, err)
		found := Find([]resolver.Catalog{{Name: "main", Index: index}}, "a")
		require.Len(t, found, 1)
		assert.Equal(t, "1.0.1-1", found[0].Latest)
		assert.Equal(t, []string{"1.0.1-1", "1.0.1"}, found[0].Channels[0].Versions)
	}
}
