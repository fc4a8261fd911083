package fetch

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// node is a folder, or a file whose bytes lie in a cache entry.
type node struct {
	Children map[string]*node `json:"c,omitzero"` // nil for a file
	Offset   int64            `json:"o,omitzero"`
	Length   int64            `json:"l,omitzero"`
	// Unreadable says why there is no content: it is a device, say, or a link that cannot be followed.
	Unreadable string `json:"u,omitzero"`

	link  string // the target of a symbolic link, until it is followed
	layer int    // the image layer that a file came from
}

func newFolder() *node { return &node{Children: map[string]*node{}} }

func (n *node) IsDir() bool { return n.Children != nil }

// find returns the node at a path below n, or nil.
func (n *node) find(name string) *node {
	if name == "." {
		return n
	}
	for element := range strings.SplitSeq(name, "/") {
		n = n.Children[element]
		if n == nil {
			return nil
		}
	}
	return n
}

func (n *node) remove(name string) {
	if parent := n.find(path.Dir(name)); parent != nil {
		delete(parent.Children, path.Base(name))
	}
}

// appendFiles appends the files at or below n.
func (n *node) appendFiles(files []*node) []*node {
	if !n.IsDir() {
		return append(files, n)
	}
	for _, child := range n.Children {
		files = child.appendFiles(files)
	}
	return files
}

// dropBefore removes the files below n that are older than layer, and returns how many nodes it visited.
func (n *node) dropBefore(layer int) (visited int64) {
	for name, child := range n.Children {
		visited += 1 + child.dropBefore(layer)
		if child.goneBefore(layer) {
			delete(n.Children, name)
		}
	}
	return visited
}

// goneBefore says whether n is an empty folder, or a file older than layer.
func (n *node) goneBefore(layer int) bool { return len(n.Children) == 0 && n.layer < layer }

// onlyFolder returns the name of n's child if, links aside, it has just one, and that is a folder.
func (n *node) onlyFolder() string {
	only := ""
	for name, child := range n.Children {
		switch {
		case child.link != "" || child.Unreadable != "":
		case only != "" || !child.IsDir():
			return ""
		default:
			only = name
		}
	}
	return only
}

// tree is the fs.FS of a cache entry.
type tree struct {
	root *node
	data *os.File
	// skippedLinks is set for an entry of a release that did not follow them.
	skippedLinks bool
}

// Open implements fs.FS.
func (t *tree) Open(name string) (fs.File, error) {
	found := t.root.find(name)
	if found == nil || !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	if found.Unreadable != "" {
		return nil, &fs.PathError{Op: "open", Path: name, Err: errors.New(found.Unreadable)}
	}
	about := info{found, path.Base(name)}
	if found.IsDir() {
		return &openFolder{info: about, unread: slices.Sorted(maps.Keys(found.Children))}, nil
	}
	return &openFile{io.NewSectionReader(t.data, found.Offset, found.Length), about}, nil
}

// info is the fs.FileInfo of a node.
type info struct {
	*node
	name string
}

func (i info) Name() string     { return i.name }
func (i info) Size() int64      { return i.Length }
func (info) ModTime() time.Time { return time.Time{} }
func (info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	if i.IsDir() {
		return fs.ModeDir | 0o555
	}
	if i.Unreadable != "" {
		return fs.ModeIrregular
	}
	return 0o444
}

type openFile struct {
	*io.SectionReader
	info info
}

func (f *openFile) Stat() (fs.FileInfo, error) { return f.info, nil }
func (*openFile) Close() error                 { return nil }

type openFolder struct {
	info   info
	unread []string
}

func (f *openFolder) Stat() (fs.FileInfo, error) { return f.info, nil }
func (*openFolder) Close() error                 { return nil }

func (f *openFolder) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: f.info.name, Err: fs.ErrInvalid}
}

func (f *openFolder) ReadDir(count int) ([]fs.DirEntry, error) {
	if count > 0 && len(f.unread) == 0 {
		return nil, io.EOF
	}
	if count <= 0 || count > len(f.unread) {
		count = len(f.unread)
	}
	entries := make([]fs.DirEntry, count)
	for i, name := range f.unread[:count] {
		entries[i] = fs.FileInfoToDirEntry(info{f.info.Children[name], name})
	}
	f.unread = f.unread[count:]
	return entries, nil
}
