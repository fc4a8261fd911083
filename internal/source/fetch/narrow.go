package fetch

import (
	"cmp"
	"io"
	"path"

	"github.com/waybill-dev/waybill/internal/fault"
)

// unwrap steps into the one folder that an archive of a repository wraps its files in.
//
// What cannot be read stays in a catalog, as Unreadable: only its .indexignore can tell whether it matters.
func (d *draft) unwrap() error {
	if d.kind == bundleKind {
		return d.narrowToBundle()
	}
	if err := d.keepAll(); err != nil {
		return err
	}
	if only := d.root.onlyFolder(); only != "" && len(d.root.Children) == 1 {
		d.root = d.root.Children[only]
	}
	return nil
}

// narrowToBundle keeps the two folders that a bundle consists of, where it has
// them, so that a base image or a repository's other files are not stored with it.
// If the scope turns out too narrow, it stops short with no error.
func (d *draft) narrowToBundle() error {
	top := d.bundleFolder()
	var err error
	switch {
	case d.root.find(path.Join(top, "manifests")) != nil:
		err = d.keep(top, "manifests", "metadata")
	case d.scope != nil && d.scope.dropped:
		d.scope.topMissing = true
	default:
		err = d.keepAll()
	}
	if err != nil || d.scope.tooNarrow() {
		return err
	}
	if err := refuseUnreadable(d.root, "."); err != nil {
		return err
	}
	for d.root.Children["manifests"] == nil && d.root.onlyFolder() != "" {
		d.root = d.root.Children[d.root.onlyFolder()]
	}
	return d.compact()
}

// bundleFolder names the folder that holds manifests, if any does.
func (d *draft) bundleFolder() string {
	if d.scope != nil && d.scope.dropped {
		return d.scope.top
	}
	top, folder := ".", d.root
	for folder.Children["manifests"] == nil && folder.onlyFolder() != "" {
		top = path.Join(top, folder.onlyFolder())
		folder = d.root.find(top)
	}
	return top
}

// compact moves the files to a new file on disk, if the old one holds more than them.
func (d *draft) compact() error {
	files := d.root.appendFiles(nil)
	var size int64
	for _, file := range files {
		size += file.Length
	}
	if size >= d.size {
		return nil
	}
	next, err := d.cache.draft(d.kind)
	if err != nil {
		return err
	}
	defer next.discard()
	for _, file := range files {
		content := io.NewSectionReader(d.file, file.Offset, file.Length)
		file.Offset = next.size
		if _, err := io.Copy(next, content); err != nil {
			return cmp.Or(fault.As(err), diskFault(err))
		}
	}
	d.file, next.file = next.file, d.file
	d.size, d.crc = next.size, next.crc
	return nil
}
