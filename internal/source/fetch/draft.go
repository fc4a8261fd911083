package fetch

import (
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path"
	"strings"
	"sync"
)

// draft is content being unpacked. The bytes of all its files go into one file
// on disk, and their names stay in memory: no name from an archive ever
// reaches the operating system.
type draft struct {
	kind  *kind
	cache *cache
	file  *os.File // nil once the cache has taken it
	size  int64
	crc   uint32

	root   *node
	folder string // the part of an image that is kept, or "" for all
	scope  *scope // the part of a bundle's source that is sure to be kept
	layer  int

	kept, spare tally
	unpacked    budget // what is decompressed
	visits      budget // the work that whiteouts and links cause
}

// tally counts files against the limits.
type tally struct {
	nodes int
	links int
	bytes budget // what the files add up to, which holes and links can make more
}

func newDraft(kind *kind, cache *cache, file *os.File) *draft {
	size := budget{kind.unpacked, kind.tooLarge("the unpacked content", kind.unpacked)}
	visits := budget{int64(kind.files) * maxLayers, exceeded("it repeats its whiteouts or links too often; build it again")}
	return &draft{
		kind: kind, cache: cache, file: file, root: newFolder(), unpacked: size, visits: visits,
		kept:  tally{bytes: size},
		spare: tally{bytes: budget{kind.file, size.exceeded}},
	}
}

// discard deletes a draft that the cache has not taken.
func (d *draft) discard() {
	if d.file != nil {
		_ = d.file.Close()
		_ = os.Remove(d.file.Name())
	}
}

// Write appends to the file on disk.
func (d *draft) Write(p []byte) (int, error) {
	n, err := d.cache.write(d.file, p)
	for d.cache.madeRoom(err) {
		var more int
		more, err = d.cache.write(d.file, p[n:])
		n += more
	}
	d.size += int64(n)
	d.crc = crc32.Update(d.crc, crc32.IEEETable, p[:n])
	if err != nil {
		return n, diskFault(err)
	}
	return n, nil
}

var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// add stores a file, in place of whatever had its name.
func (d *draft) add(name string, content io.Reader) error {
	buffer := copyBuffers.Get().(*[32 << 10]byte)
	defer copyBuffers.Put(buffer)
	offset := d.size
	length, err := io.CopyBuffer(d, io.LimitReader(content, d.kind.file+1), buffer[:])
	if err != nil {
		return err
	}
	if length > d.kind.file {
		return d.fileTooLarge(name)
	}
	return d.put(name, &node{Offset: offset, Length: length})
}

func (d *draft) fileTooLarge(name string) error {
	return d.kind.tooLarge(fmt.Sprintf("the file %.100q", name), d.kind.file)
}

// put gives a name to a file or a link, and makes the folders above it.
func (d *draft) put(name string, leaf *node) error {
	tally := &d.kept
	if d.scope.isSpare(name) {
		tally = &d.spare
	}
	if err := tally.bytes.spend(leaf.Length); err != nil {
		return err
	}
	count := &tally.nodes
	if leaf.link != "" || leaf.Unreadable != "" {
		count = &tally.links
	}
	folders, base := path.Split(name)
	parent := d.root
	for element := range strings.FieldsFuncSeq(folders, func(r rune) bool { return r == '/' }) {
		if child := parent.Children[element]; child == nil || !child.IsDir() {
			folder := newFolder()
			if child != nil && child.link != "" && child.layer == d.layer {
				// Unpackers disagree on where such a file goes.
				folder.Unreadable = errLinkedPath.Error()
			}
			parent.Children[strings.Clone(element)] = folder
			*count++
		}
		parent = parent.Children[element]
	}
	leaf.layer = d.layer
	parent.Children[strings.Clone(base)] = leaf
	*count++
	switch {
	case tally.nodes > d.kind.files:
		return d.tooManyFiles()
	case tally.links > maxLinks:
		return exceeded("it has more than %d links and devices; make the %s smaller", maxLinks, d.kind.name)
	}
	return nil
}

func (d *draft) tooManyFiles() error {
	return exceeded("it has more than %d files and folders, the limit for a %s; make the %[2]s smaller", d.kind.files, d.kind.name)
}

// occupied says whether adding a file would replace anything.
func (d *draft) occupied(name string) bool {
	if d.root.find(name) != nil {
		return true
	}
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		if above := d.root.find(folder); above != nil {
			return !above.IsDir()
		}
	}
	return false
}

// relative turns a path in an image into one in the folder that is kept.
func (d *draft) relative(full string) (name string, inside bool) {
	if d.folder == "" {
		return full, full != ""
	}
	return strings.CutPrefix(full, d.folder+"/")
}

// hide obeys a whiteout: it removes what earlier layers put at or below a path of the image.
func (d *draft) hide(full string) error {
	if full == "" || strings.HasPrefix(d.folder+"/", full+"/") {
		return d.visits.spend(d.root.dropBefore(d.layer))
	}
	name, inside := d.relative(full)
	hidden := d.root.find(name)
	if !inside || hidden == nil {
		return nil
	}
	visited := hidden.dropBefore(d.layer)
	if hidden.goneBefore(d.layer) {
		d.root.remove(name)
	}
	return d.visits.spend(visited)
}
