package resolver

import (
	"fmt"
	"slices"
	"strings"

	masterminds "github.com/Masterminds/semver/v3"
	"github.com/blang/semver/v4"
)

// Range is the set of versions that a user asks for. The zero Range holds every
// version, prereleases included.
type Range struct {
	text        string
	constraints *masterminds.Constraints
	pin         *semver.Version
	// rebuilds is set where the pin also holds its version with any build metadata.
	rebuilds bool
}

// Only returns the range that holds one version, and none of its rebuilds.
func Only(v semver.Version) Range { return Range{text: v.String(), pin: &v} }

// ParseRange reads an exact version or a range as Helm does: 1.2.3, v1.2.3, 1.2,
// 1.x, ~1.2, ^1, ">=1, <2" and alternatives joined by ||. A range leaves
// prereleases out unless it names one. An exact version with no build metadata
// holds all its rebuilds.
func ParseRange(text string) (Range, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return Range{}, nil
	}
	bare := strings.TrimPrefix(strings.TrimSpace(strings.TrimPrefix(text, "=")), "v")
	if pin, err := semver.Parse(bare); err == nil {
		return Range{text: text, pin: &pin, rebuilds: len(pin.Build) == 0}, nil
	}
	constraints, err := masterminds.NewConstraint(text)
	if err != nil {
		return Range{}, fmt.Errorf("%q is neither a version such as 1.2.3 nor a range such as 1.x, ~1.2 or '>=1.2 <2'", text)
	}
	return Range{text: text, constraints: constraints}, nil
}

// Contains reports whether v is in the range.
func (r Range) Contains(v semver.Version) bool {
	switch {
	case r.pin != nil:
		return r.pin.Equals(v) && (r.rebuilds || slices.Equal(r.pin.Build, v.Build))
	case r.constraints == nil:
		return true
	}
	pre := make([]string, len(v.Pre))
	for i, part := range v.Pre {
		pre[i] = part.String()
	}
	return r.constraints.Check(masterminds.New(v.Major, v.Minor, v.Patch, strings.Join(pre, "."), ""))
}

// Exact reports whether the range is one version.
func (r Range) Exact() bool { return r.pin != nil }

// String returns the range as it was written.
func (r Range) String() string { return r.text }

// withPrereleases returns the range with no special rule for prereleases.
func (r Range) withPrereleases() Range {
	if r.constraints != nil {
		wider := *r.constraints
		wider.IncludePrerelease = true
		r.constraints = &wider
	}
	return r
}
