package bundle_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/bundle"
)

func metadataWith(t *testing.T, file, content string) *bundle.Metadata {
	t.Helper()
	b, err := bundle.Load(with(operator(sampleCSV), "metadata/"+file, content))
	require.NoError(t, err)
	metadata, err := b.Metadata()
	require.NoError(t, err)
	return metadata
}

func TestSlipThatWouldCostADependency(t *testing.T) {
	for want, content := range map[string]string{
		`the type "olm.pakage"`:          "dependencies: [{type: olm.pakage, value: {packageName: clay, version: 1.0.0}}]",
		"under the key version":          "dependencies: [{type: olm.package, value: {packageName: clay, versionRange: 1.0.0}}]",
		"line 2 repeats a key of line 1": "dependencies: [{type: olm.package, value: {packageName: clay}}]\ndependencies: []",
		"line 4 repeats a key of line 2": "dependencies:\n- type: olm.package\n  value: {packageName: clay}\n  type: olm.package\n  value: {packageName: sand}",
	} {
		assert.Contains(t, strings.Join(metadataWith(t, "dependencies.yaml", content).Warnings, "\n"), want)
	}
}

func TestDependencyOnALabelIsNoLabel(t *testing.T) {
	metadata := metadataWith(t, "dependencies.yaml", "dependencies: [{type: olm.label, value: {label: hot}}]")
	assert.Contains(t, metadata.Properties, bundle.Property{Type: "olm.label.required", Value: []byte(`{"label":"hot"}`)})
}

func TestProseInMetadataIsNoFault(t *testing.T) {
	const prose = "Note: see: the terms"
	assert.Empty(t, metadataWith(t, "LICENSE", prose).Warnings)
	assert.NotEmpty(t, metadataWith(t, "dependencies", prose).Warnings)
	assert.NotEmpty(t, metadataWith(t, "more.yaml", prose).Warnings)
}
