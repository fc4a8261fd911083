package fetch

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/internal/printable"
)

// Links are followed once all layers are unpacked, and only in the folders that
// are kept. Each becomes a second name for what it leads to, so content never holds one.

var (
	errLinkOutside = errors.New("it is a link that leads out of the content")
	errLinkDangles = errors.New("it is a link to nothing in the content")
	errLinkLoops   = errors.New("it is a link that leads in a circle")
	errHardLink    = errors.New("it is a hard link to no earlier file of the content")
	errSpecialFile = errors.New("it is a device or a pipe")
	errLinkedPath  = errors.New("it is both a link and a folder with files")
)

func unreadable(why error) *node { return &node{Unreadable: why.Error()} }

// addSymlink notes a link. Its target may come later, even in a later layer.
func (d *draft) addSymlink(name, target string) error {
	if target == "" || len(target) > maxPathLength {
		return d.put(name, unreadable(errLinkDangles))
	}
	return d.put(name, &node{link: strings.Clone(target)})
}

// addHardLink adds a second name for a file that the archive has already given.
func (d *draft) addHardLink(name, target string) error {
	full, err := cleanPath(target)
	target, inside := d.relative(full)
	original := d.root.find(target)
	if err == nil && original == nil && !d.scope.isSpare(name) {
		d.scope.need(target)
	}
	if err != nil || !inside || original == nil || original.IsDir() {
		return d.put(name, unreadable(errHardLink))
	}
	second := *original
	return d.put(name, &second)
}

// target returns the path, free of links, that a path from the top of the content leads to.
func (d *draft) target(name string) (string, error) {
	var reached []string
	folders := []*node{d.root}
	ahead := strings.Split(name, "/")
	for hops := 0; len(ahead) > 0; {
		element := ahead[0]
		ahead = ahead[1:]
		child := folders[len(reached)].Children[element]
		switch {
		case element == "" || element == ".":
		case element == ".." && len(reached) == 0:
			return "", errLinkOutside
		case element == "..":
			reached, folders = reached[:len(reached)-1], folders[:len(reached)]
		case child == nil:
			d.scope.need(path.Join(slices.Concat(reached, []string{element}, beforeParent(ahead))...))
			return "", errLinkDangles
		case child.link == "":
			reached, folders = append(reached, element), append(folders, child)
		case hops == maxLinkHops:
			return "", errLinkLoops
		default:
			hops++
			next, err := d.linkFromContent(child.link, reached)
			if err != nil {
				return "", err
			}
			reached, folders = nil, folders[:1]
			ahead = append(strings.Split(next, "/"), ahead...)
		}
		if err := d.visits.spend(1); err != nil {
			return "", err
		}
	}
	found := path.Join(".", path.Join(reached...))
	d.scope.need(found)
	return found, nil
}

// beforeParent returns the elements of a path up to its first "..", past which only the folders on the way can tell where it leads.
func beforeParent(elements []string) []string {
	if i := slices.Index(elements, ".."); i >= 0 {
		return elements[:i]
	}
	return elements
}

// linkFromContent spells the target of a link in folder as a path from the top of the content.
func (d *draft) linkFromContent(link string, folder []string) (string, error) {
	if !path.IsAbs(link) {
		return strings.Join(folder, "/") + "/" + link, nil
	}
	inside, ok := strings.CutPrefix(link+"/", path.Join("/", d.folder))
	if !ok || (d.folder != "" && !strings.HasPrefix(inside, "/")) {
		return "", errLinkOutside
	}
	return inside, nil
}

// linkFollower copies nodes, and puts in place of each link what it leads to.
type linkFollower struct {
	*draft
	// open holds the folders that are being copied. A link to one of them is a circle.
	open map[*node]bool
	// copied counts the nodes that links add.
	copied int
}

// follow returns a copy of n, which is at name, with no link in it. length is that of the copy's path.
func (f *linkFollower) follow(n *node, name string, length int, behindLink bool) (*node, error) {
	if length > maxPathLength {
		return nil, exceeded("its links make a path longer than %d bytes; put the content itself there", maxPathLength)
	}
	if n.link != "" {
		target, err := f.target(name)
		if f.visits.left < 0 {
			return nil, err
		}
		if err != nil {
			return unreadable(err), nil
		}
		return f.follow(f.root.find(target), target, length, true)
	}
	if f.open[n] {
		return unreadable(errLinkLoops), nil
	}
	if behindLink {
		if err := f.countCopy(n); err != nil {
			return nil, err
		}
	}
	if !n.IsDir() || n.Unreadable != "" {
		return &node{Offset: n.Offset, Length: n.Length, Unreadable: n.Unreadable}, nil
	}
	f.open[n] = true
	defer delete(f.open, n)
	folder := newFolder()
	for _, base := range slices.Sorted(maps.Keys(n.Children)) {
		child, err := f.follow(n.Children[base], path.Join(name, base), length+len("/")+len(base), behindLink)
		if err != nil {
			return nil, err
		}
		folder.Children[base] = child
		if behindLink && child.Unreadable != "" {
			f.copied++ // A link that fails takes a node too.
		}
	}
	return folder, nil
}

func (f *linkFollower) countCopy(n *node) error {
	f.copied++
	if f.kept.nodes+f.copied > f.kind.files {
		return f.tooManyFiles()
	}
	return f.kept.bytes.spend(n.Length)
}

// keep makes the given children of a folder all of the content, and follows the links in them.
func (d *draft) keep(folder string, children ...string) error {
	follower := &linkFollower{draft: d, open: map[*node]bool{d.root: true}}
	kept := newFolder()
	for _, base := range children {
		name := path.Join(folder, base)
		original := d.root.find(name)
		if original == nil {
			continue
		}
		followed, err := follower.follow(original, name, len(base), false)
		if err != nil {
			return err
		}
		kept.Children[base] = followed
	}
	d.root = kept
	return nil
}

func (d *draft) keepAll() error { return d.keep(".", slices.Sorted(maps.Keys(d.root.Children))...) }

// refuseUnreadable fails for the first thing at or below n that is neither a file nor
// a folder, or whose name could forge a line in a message about it.
func refuseUnreadable(n *node, name string) error {
	if printable.Line(name) != name {
		return invalid("the name %.200q holds a line break or a control character; rename it", name)
	}
	if n.Unreadable != "" {
		return invalid("%.200q cannot be read: %s; put the content itself there", name, n.Unreadable)
	}
	for _, base := range slices.Sorted(maps.Keys(n.Children)) {
		if err := refuseUnreadable(n.Children[base], path.Join(name, base)); err != nil {
			return err
		}
	}
	return nil
}
