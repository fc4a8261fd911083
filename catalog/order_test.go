package catalog

import (
	"slices"
	"strings"
	"testing"

	"github.com/blang/semver/v4"
	"github.com/stretchr/testify/assert"
)

func TestOrder(t *testing.T) {
	// An entry is VERSION<REPLACED<SKIPPED..., and each case is in its right order.
	for name, text := range map[string]string{
		"no edges":                     "1.0.0 1.0.1-1 1.0.1 2.0.0",
		"a rebuild":                    "1.0.0 1.0.1<1.0.0 1.0.1-1<1.0.1 1.0.1-2<1.0.1-1 1.0.2<1.0.1-2",
		"skips":                        "1.0.0 3.0.0<1.0.0 2.0.0<1.0.0<3.0.0",
		"no lower than what it ousts":  "1.0.1-rc.1 1.0.1 1.0.1-1<1.0.1 1.0.2",
		"two that replace one":         "1.0.1 1.0.1-1<1.0.1 1.0.1-2<1.0.1",
		"a circle":                     "1.0.0<2.0.0 2.0.0<1.0.0 0.5.0<2.0.0 3.0.0",
		"itself, and what is not here": "1.0.0<1.0.0 2.0.0<9.0.0",
	} {
		t.Run(name, func(t *testing.T) {
			var entries []Entry
			var want []*Bundle
			for word := range strings.FieldsSeq(text) {
				names := append(strings.Split(word, "<"), "")
				b := &Bundle{Name: names[0], Version: semver.MustParse(names[0])}
				entries = append(entries, Entry{Bundle: b, Replaces: names[1], Skips: names[2:]})
				want = append(want, b)
			}
			for range 2 {
				slices.Reverse(entries)
				got := slices.SortedFunc(slices.Values(want), (*Bundle).Compare)
				slices.SortFunc(got, NewOrder(entries).Compare)
				assert.Equal(t, want, got)
			}
		})
	}
}
