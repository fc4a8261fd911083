package catalog

import (
	"errors"
	"slices"
)

// Property types that OLM v0 reads, and that package property has no names for.
const (
	typeLabel         = "olm.label"
	typeLabelRequired = "olm.label.required"
	typeDeprecated    = "olm.deprecated"

	typeMaxOpenShiftVersion = "olm.maxOpenShiftVersion"
)

// parseLabel reads the value of an olm.label or an olm.label.required property.
func parseLabel(value string) (string, error) {
	var parsed struct {
		Label string `json:"label"`
	}
	if err := unmarshal([]byte(value), &parsed); err != nil {
		return "", err
	}
	if parsed.Label == "" {
		return "", errors.New("it has no label")
	}
	return parsed.Label, nil
}

func (b *Bundle) hasLabel(label string) bool { return slices.Contains(b.labels, label) }
