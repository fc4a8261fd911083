package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
)

// linkedFolders shows a symbolic link to a folder as that folder, so that a walk
// enters it. Below such a link it shows no other, so no walk can go in circles.
type linkedFolders struct{ fs.FS }

// Stat implements fs.StatFS. Opening a named pipe to ask it would wait for a writer.
func (l linkedFolders) Stat(name string) (fs.FileInfo, error) { return fs.Stat(l.FS, name) }

// ReadDir implements fs.ReadDirFS.
func (l linkedFolders) ReadDir(folder string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(l.FS, folder)
	for i, entry := range entries {
		if entry.Type() != fs.ModeSymlink || l.behindLink(folder) {
			continue
		}
		if target, err := l.Stat(path.Join(folder, entry.Name())); err == nil && target.IsDir() {
			entries[i] = linkedFolder{entry}
		}
	}
	return entries, err
}

func (l linkedFolders) behindLink(folder string) bool {
	for ; folder != "."; folder = path.Dir(folder) {
		if info, err := fs.Lstat(l.FS, folder); err != nil || !info.IsDir() {
			return true
		}
	}
	return false
}

type linkedFolder struct{ fs.DirEntry }

func (linkedFolder) IsDir() bool       { return true }
func (linkedFolder) Type() fs.FileMode { return fs.ModeDir }

// requireFile returns nil if name is a file, or a link that fsys follows to one.
func requireFile(fsys fs.FS, name string) error {
	const remedy = "put the content itself there, or list it in " + ignoreFile
	target, err := fs.Stat(fsys, name)
	switch {
	case err != nil:
		return fmt.Errorf("%q cannot be read (%w); %s", name, pathCause(err), remedy)
	case target.IsDir():
		return fmt.Errorf("%q is a link to a folder, within a folder that is a link itself; %s", name, remedy)
	case !target.Mode().IsRegular():
		return fmt.Errorf("%q is not a file; %s", name, remedy)
	}
	return nil
}

// pathCause leaves out the path, which a caller has quoted.
func pathCause(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}
