package catalog

import (
	"regexp"

	"github.com/blang/semver/v4"
)

// LeftOut is a bundle that a channel lists, and that cannot be used: its entry
// is bad, or missing. It marks the place, so that nothing else takes it unnoticed.
type LeftOut struct {
	Name string
	// Version is nil where neither the entry nor the name gives one.
	Version *semver.Version
	// Channels are the names of those that list it, sorted.
	Channels []string
	// Problem is its line of Package.Problems.
	Problem string
}

// Placeholder stands for the bundle in comparisons. Its version is 0.0.0 where none is known.
func (l *LeftOut) Placeholder(pkg string) *Bundle {
	b := &Bundle{Package: pkg, Name: l.Name}
	if l.Version != nil {
		b.Version = *l.Version
	}
	return b
}

// versionInName matches the end of names such as kiln.v1.2.3 and kiln-1.2.3-rc.1.
var versionInName = regexp.MustCompile(`[._-]v?(\d+\.\d+\.\d+(?:[-+].*)?)$`)

// newLeftOut takes the version from as much of the bundle as was read, which may
// be nil, or else from its name.
func newLeftOut(name string, read *Bundle, problem string) *LeftOut {
	l := &LeftOut{Name: name, Problem: problem}
	if read != nil && !read.Version.Equals(semver.Version{}) {
		l.Version = &read.Version
	} else if match := versionInName.FindStringSubmatch(name); match != nil {
		if version, err := semver.Parse(match[1]); err == nil {
			l.Version = &version
		}
	}
	return l
}
