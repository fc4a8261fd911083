package bundle_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/waybill-dev/waybill/bundle"
)

// Without its limit, each of these takes many times its size.
func TestSmallBundleCannotTakeMuchMemory(t *testing.T) {
	long := strings.Repeat("k", 256<<10)
	firing := func(spec string) string {
		return "{apiVersion: kiln.example.com/v1, kind: Firing, metadata: {name: a}, spec: " + spec + "}"
	}
	crd := func(spec string) string {
		return edit(sampleCRD, "{type: object}", "{type: object, properties: {spec: "+spec+"}}")
	}
	many := func(item string) string { return "[" + strings.Repeat(item+",", 2000) + "]" }
	var unknown strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&unknown, "u%d: 1, ", i)
	}
	defaults := "{type: object}"
	for range 7 {
		defaults = "{type: object, properties: {l: {type: array, default: [{},{},{},{},{},{},{},{},{}], items: " + defaults + "}}}"
	}
	for name, c := range map[string]struct{ crd, resource, refusal string }{
		"images below a long key":   {sampleCRD, firing("{? " + long + " : " + many("{image: a}") + "}"), "in the paths of their values"},
		"images below a long name":  {sampleCRD, firing("[{name: " + long + ", of: " + many("{image: a}") + "}]"), ""},
		"fields below a long key":   {crd("{properties: {? " + long + " : {" + unknown.String() + "}}}"), "", "in the paths of their values"},
		"a text of ampersands":      {sampleCRD, firing("'" + strings.Repeat("&", 2<<20) + "'"), "of the characters &, < and >"},
		"defaults within defaults":  {crd(defaults), firing("{}"), "500000 steps"},
		"many faults in each value": {crd("{type: array, items: {type: integer, allOf: " + many("{minimum: 2}") + "}}"), firing(many("1")), "500000 steps"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := tryRender(plain(c.crd, c.resource), bundle.Options{})
		runtime.ReadMemStats(&after)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(100<<20), name)
		if c.refusal == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, c.refusal, name)
		}
	}
}
