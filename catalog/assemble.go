package catalog

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/operator-registry/alpha/declcfg"
)

// assemble joins blobs into packages. The result does not depend on their order.
func assemble(sources []*source) *Index {
	x := &Index{
		byName: map[string]*Package{}, providers: map[API][]*Package{}, labelled: map[string][]*Package{},
		blobs: make(map[digest]*blob, len(sources)),
	}
	byPackage := map[string][]*source{}
	for _, s := range sources {
		x.blobs[s.document] = s.blob
		if s.pkg != "" {
			byPackage[s.pkg] = append(byPackage[s.pkg], s)
		} else if s.err != nil {
			x.problems = append(x.problems, s.problem("%s is left out: %v", s.subject(), s.err))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byPackage)) {
		x.add(assemblePackage(name, byPackage[name]))
	}
	return x
}

func (x *Index) add(p *Package) {
	x.packages = append(x.packages, p)
	x.byName[p.Name] = p
	x.bundles += len(p.Bundles)
	x.problems = append(x.problems, p.Problems...)
	for _, b := range p.Bundles {
		for _, api := range b.Provides {
			x.providers[api] = appendOnce(x.providers[api], p)
		}
		for _, label := range b.labels {
			x.labelled[label] = appendOnce(x.labelled[label], p)
		}
	}
}

// appendOnce relies on each package being added in one go.
func appendOnce(known []*Package, p *Package) []*Package {
	if len(known) > 0 && known[len(known)-1] == p {
		return known
	}
	return append(known, p)
}

func (s *source) problem(format string, args ...any) string {
	text := fmt.Sprintf(format, args...)
	if s.pkg != "" && s.schema != declcfg.SchemaPackage {
		text = "package " + s.pkg + ": " + text
	}
	return shorten(fmt.Sprintf("%s:%d: %s", s.file, s.line, text), maxMessageBytes)
}

// assembly is a package being put together.
type assembly struct {
	*Package
	// usable holds the blobs by schema, each sorted by name.
	usable map[string][]*source
	// leftOut holds, by name, the bundles that a problem already accounts for.
	leftOut map[string]*LeftOut
}

func assemblePackage(name string, sources []*source) *Package {
	a := assembly{
		Package: &Package{Name: name, byName: map[string]*Bundle{}},
		usable:  map[string][]*source{},
		leftOut: map[string]*LeftOut{},
	}
	a.sift(sources)
	a.addBundles()
	for _, s := range a.usable[declcfg.SchemaChannel] {
		a.addChannel(s)
	}
	for _, s := range a.usable[declcfg.SchemaDeprecation] {
		a.deprecate(s)
	}
	a.describe(sources[0])
	return a.Package
}

// report adds a problem, and returns it.
func (a *assembly) report(s *source, format string, args ...any) string {
	problem := s.problem(format, args...)
	a.Problems = append(a.Problems, problem)
	return problem
}

// sift sorts out the blobs that are malformed or contradict each other. A copy of
// a blob does no harm.
func (a *assembly) sift(sources []*source) {
	slices.SortStableFunc(sources, func(s, t *source) int {
		return cmp.Or(strings.Compare(s.schema, t.schema), strings.Compare(s.name, t.name), bytes.Compare(s.content[:], t.content[:]))
	})
	sources = slices.CompactFunc(slices.Clone(sources), func(s, t *source) bool { return s.err == nil && s.content == t.content })
	hash := sha256.New()
	for i, s := range sources {
		hash.Write(s.content[:])
		hasTwin := func(j int) bool {
			return j >= 0 && j < len(sources) && sources[j].schema == s.schema && sources[j].name == s.name
		}
		switch {
		case s.err != nil:
			a.leaveOut(s, s.err.Error())
		case s.schema != declcfg.SchemaDeprecation && (hasTwin(i-1) || hasTwin(i+1)):
			a.leaveOut(s, "it is defined more than once, in different ways")
		default:
			a.usable[s.schema] = append(a.usable[s.schema], s)
			for _, warning := range s.warnings {
				a.report(s, "%s: %s", s.subject(), warning)
			}
		}
	}
	hash.Sum(a.digest[:0])
}

func (a *assembly) leaveOut(s *source, why string) {
	problem := a.report(s, "%s is left out: %s", s.subject(), why)
	switch s.schema {
	case declcfg.SchemaBundle:
		a.leftOut[s.name] = newLeftOut(s.name, s.bundle, problem)
	case declcfg.SchemaPackage, declcfg.SchemaChannel:
		a.Broken = true
	}
}

func (a *assembly) addBundles() {
	sources := a.usable[declcfg.SchemaBundle]
	slices.SortFunc(sources, func(s, t *source) int { return s.bundle.Compare(t.bundle) })
	for _, s := range sources {
		b := *s.bundle // the blob's own is shared with other indexes
		b.file, b.document = s.file, s.document
		a.Bundles = append(a.Bundles, &b)
		a.byName[b.Name] = &b
		a.Description = cmp.Or(s.description, a.Description)
	}
}

func (a *assembly) addChannel(s *source) {
	skipped := map[string]bool{}
	for _, e := range s.entries {
		for _, name := range e.Skips {
			skipped[name] = skipped[name] || name != e.name
		}
	}
	c := &Channel{Name: s.name, Entries: make([]Entry, 0, len(s.entries))}
	listed := map[string]bool{}
	for _, e := range s.entries {
		e.Bundle, e.Skipped = a.byName[e.name], skipped[e.name]
		switch {
		case listed[e.name]:
			a.report(s, "%s lists %s twice; the first entry counts", s.subject(), e.name)
		case e.Bundle != nil:
			c.Entries = append(c.Entries, e.Entry)
		default:
			e.Bundle = a.listLeftOut(s, e.name).Placeholder(a.Name)
			c.leftOut = append(c.leftOut, e.Entry)
		}
		listed[e.name] = true
	}
	if len(c.Entries) > 0 {
		c.sort()
		a.Channels = append(a.Channels, c)
	}
}

// listLeftOut notes that a channel lists a bundle that cannot be used.
func (a *assembly) listLeftOut(channel *source, name string) *LeftOut {
	l := a.leftOut[name]
	if l == nil {
		l = newLeftOut(name, nil, a.report(channel, "%s lists %q, but there is no such bundle", channel.subject(), name))
		a.leftOut[name] = l
	}
	if len(l.Channels) == 0 {
		a.LeftOut = append(a.LeftOut, l)
	}
	l.Channels = append(l.Channels, channel.name)
	return l
}

func (a *assembly) deprecate(s *source) {
	for _, entry := range s.deprecations {
		// What a deprecation names may since have been pruned.
		switch name := entry.Reference.Name; entry.Reference.Schema {
		case declcfg.SchemaPackage:
			a.Deprecation = entry.Message
		case declcfg.SchemaChannel:
			if c := a.Channel(name); c != nil {
				c.Deprecation = entry.Message
			}
		case declcfg.SchemaBundle:
			if b := a.Bundle(name); b != nil {
				b.Deprecation = entry.Message
			}
		default:
			a.report(s, "a deprecation of the unknown schema %q is ignored", entry.Reference.Schema)
		}
	}
}

// describe applies the olm.package blob. Where there is none, the problem is
// reported at some other blob of the package.
func (a *assembly) describe(some *source) {
	declared := a.usable[declcfg.SchemaPackage]
	if len(declared) == 0 {
		if !a.Broken {
			a.report(some, "it has no olm.package blob")
		}
		a.Broken = true
		return
	}
	s := declared[0]
	a.Description = cmp.Or(s.description, a.Description)
	switch {
	case a.Channel(s.defaultChannel) != nil:
		a.DefaultChannel = s.defaultChannel
	case s.defaultChannel == "" && len(a.Channels) > 0:
		// With no default, the newest bundle of any channel is the best.
	case !a.Broken:
		// Another channel's bundles must not stand in for the lost ones.
		a.Broken = true
		a.report(s, "%s has no usable bundle in its default channel %q", s.subject(), s.defaultChannel)
	}
}
