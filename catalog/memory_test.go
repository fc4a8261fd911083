package catalog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoDescriptionTakesMuchMoreMemoryThanLetters(t *testing.T) {
	const size = 15 << 20
	described := func(text string) (problems string, allocated uint64) {
		fsys := files("kiln.yaml", strings.Replace(kiln, "|\n  Fires pots.\n  ---\n  Hot & *fast*.", `"`+text+`"`, 1))
		allocated = allocatedBy(func() {
			x, err := Load(t.Context(), fsys, nil)
			require.NoError(t, err)
			problems = strings.Join(x.Problems(), "\n")
		})
		return problems, allocated
	}
	problems, letters := described(strings.Repeat("a", size))
	require.Empty(t, problems)
	for unit, refused := range map[string]bool{"&": true, "<": true, `\0`: true, "\n": true, "*": false, "a ": false} {
		problems, allocated := described("&a " + strings.Repeat(unit, size/len(unit)))
		assert.Equal(t, refused, strings.Contains(problems, "more than 1000000 line breaks"), unit)
		assert.Less(t, allocated, 2*letters, unit)
		t.Logf("%q: %d MiB allocated, against %d for letters", unit, allocated>>20, letters>>20)
	}
}

func TestLimitsOnWhatAnEntryKeeps(t *testing.T) {
	var apis strings.Builder
	for range 1500 {
		apis.WriteString("- {type: olm.gvk, value: {version: v1, kind: " + strings.Repeat("K", 200) + "}}\n")
	}
	for problem, text := range map[string]string{
		"its APIs and requirements are larger than 256 KiB": strings.Replace(kiln, "- {type: olm.gvk,", apis.String()+"- {type: olm.gvk,", 1),
		"the skipRange of kiln.v1.1.0 is longer than 4 KiB": strings.Replace(kiln, ">=0.9.0 ", strings.Repeat("1 ", 3000), 1),
	} {
		assert.Contains(t, strings.Join(load(t, "kiln.yaml", text).Problems(), "\n"), problem)
	}
}
