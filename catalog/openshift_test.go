package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMaxOpenShiftVersionIsStored(t *testing.T) {
	limit := Property{Type: "olm.maxOpenShiftVersion", Value: `"4.8"`}
	b, err := NewBundle("a", "a.v1", "1.0.0", "", []Property{limit, {Type: "other", Value: "1"}})
	require.NoError(t, err)
	assert.Equal(t, []Property{limit}, b.Properties())
}
