package fetch

import (
	"errors"
	"path"
	"slices"
	"strings"
)

// A bundle shares its image or archive with whatever it was built on. Which files
// are its own is known only at the end: a folder may wrap it, and a link may lead
// anywhere. So the other files are held as spare while they are few and small, and
// dropped once they are not. If one of them was needed after all, the source is
// read again with a wider scope.

// maxScopedReads is how often a source is read before all of it is held to the limits.
const maxScopedReads = 4

// errReadAgain says that the scope was too narrow. It never leaves the package.
var errReadAgain = errors.New("files that were dropped are needed")

// scope is the part of a source that one read is sure to keep. A nil scope is all of it.
type scope struct {
	reads int
	// top is the folder that is thought to hold manifests and metadata.
	top string
	// paths are those that links have led to in earlier reads.
	paths []string
	// wanted holds all of these as a tree. A leaf stands for everything at and below it.
	wanted *node

	// dropped is set once spare files are no longer held.
	dropped bool
	// shared is the deepest folder that holds all files so far, or "" before the first.
	shared string
	// missing are the paths that links lead to, and that may have been dropped.
	missing []string
	// topMissing is set if files were dropped, and top turns out to have no manifests.
	topMissing bool
}

// newScope returns nil if the paths alone are past a bundle's limit.
func newScope(reads int, top string, paths []string) *scope {
	s := &scope{reads: reads, top: top, paths: paths, wanted: newFolder()}
	nodes := 0
	for _, name := range append([]string{path.Join(top, "manifests"), path.Join(top, "metadata")}, paths...) {
		nodes += s.want(name)
		if name == "." || nodes > bundleKind.files {
			return nil
		}
	}
	return s
}

// want adds a path, and returns how many nodes that took.
func (s *scope) want(name string) (added int) {
	at := s.wanted
	for element := range strings.SplitSeq(name, "/") {
		if !at.IsDir() {
			return added
		}
		if at.Children[element] == nil {
			at.Children[element] = newFolder()
			added++
		}
		at = at.Children[element]
	}
	at.Children = nil
	return added
}

// lookUp returns a leaf for a path that is wanted whole, a folder for one on the way to such a path, or nil.
func (s *scope) lookUp(name string) *node {
	at := s.wanted
	for element := range strings.SplitSeq(name, "/") {
		if at == nil || !at.IsDir() {
			break
		}
		at = at.Children[element]
	}
	return at
}

func (s *scope) isSpare(name string) bool { return s != nil && s.lookUp(name) == nil }

// noteFile keeps shared up to date.
func (s *scope) noteFile(name string) {
	if s == nil {
		return
	}
	if s.shared == "" {
		s.shared = path.Dir(name[:min(len(name), maxPathLength)])
	}
	for s.shared != "." && !strings.HasPrefix(name, s.shared+"/") {
		s.shared = path.Dir(s.shared)
	}
}

// need notes that a link leads to a path, in case some of that was dropped.
func (s *scope) need(name string) {
	if s == nil || !s.dropped || len(name) > maxPathLength || len(s.missing) > bundleKind.files {
		return
	}
	if found := s.lookUp(name); found == nil || found.IsDir() {
		s.missing = append(s.missing, strings.Clone(name))
	}
}

func (s *scope) tooNarrow() bool { return s != nil && (s.topMissing || len(s.missing) > 0) }

// widened returns the scope for the next read.
func (s *scope) widened() *scope {
	switch {
	case s.reads == maxScopedReads:
		return nil
	case !s.topMissing:
		return newScope(s.reads+1, s.top, slices.Concat(s.paths, s.missing))
	}
	// Only folders that hold all the files can be a wrapper.
	wrapper, _, _ := strings.Cut("/"+s.shared+"/", "/manifests/")
	wrapper = path.Join(".", wrapper)
	if wrapper == s.top {
		return nil
	}
	return newScope(s.reads+1, wrapper, nil)
}

// dropSpare removes from a folder all that is not wanted.
func dropSpare(folder, wanted *node) {
	if !wanted.IsDir() {
		return
	}
	for name, child := range folder.Children {
		if below := wanted.Children[name]; below != nil {
			dropSpare(child, below)
		} else {
			delete(folder.Children, name)
		}
	}
}
