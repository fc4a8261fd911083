package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/internal/yamldoc"
)

// maxLinks bounds the symbolic links on the way to one file, and so ends a loop.
const maxLinks = 40

// listFiles returns the files under root, less the stray ones.
func listFiles(fsys fs.FS, root string) ([]*manifestFile, error) {
	files, _, err := walk(fsys, root)
	return files, err
}

// walk returns the files under root that are to be read, and the names of the
// stray ones. It fails for anything else that is not a folder.
func walk(fsys fs.FS, root string) (files []*manifestFile, strays []string, err error) {
	if _, err := statWithin(fsys, root); err != nil {
		return nil, nil, err
	}
	var size int64
	err = fs.WalkDir(fsys, root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == root:
			return err
		case entry.IsDir() && (name == "metadata" || isStrayFolder(root, entry.Name())):
			return fs.SkipDir
		case entry.IsDir() || name == "metadata":
			return nil
		case slices.ContainsFunc(strings.Split(name, "/"), isStray):
			strays = append(strays, name)
			return nil
		}
		info, err := statWithin(fsys, name)
		switch {
		case err != nil:
			return err
		case info.IsDir():
			return fmt.Errorf("%s: is a symbolic link to a folder: put the folder itself there", name)
		case !info.Mode().IsRegular():
			return fmt.Errorf("%s: is a pipe, a socket or a device: put a file there, or remove it", name)
		}
		files = append(files, &manifestFile{name: name})
		size += info.Size()
		if size > maxBytes || len(files) > maxFiles {
			return fmt.Errorf("%s: the manifests exceed the limit of %d files and %d MiB", name, maxFiles, maxBytes>>20)
		}
		return nil
	})
	return files, strays, err
}

// statWithin is fs.Stat, but for refusing a symbolic link that leads out of fsys.
func statWithin(fsys fs.FS, name string) (fs.FileInfo, error) {
	reached, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(reached, rest[0])
		rest = rest[1:]
		if !fs.ValidPath(next) {
			return nil, leadsOut(name)
		}
		info, err := fs.Lstat(fsys, next)
		if links > 0 && errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: is a symbolic link to %s, which the bundle does not have", name, next)
		} else if err != nil {
			return nil, err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			reached = next
			continue
		}
		target, err := fs.ReadLink(fsys, next)
		links++
		switch {
		case err != nil:
			return nil, err
		case path.IsAbs(target):
			return nil, leadsOut(name)
		case links > maxLinks:
			return nil, fmt.Errorf("%s: its symbolic links form a loop: put the file itself there", name)
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return fs.Stat(fsys, reached)
}

func leadsOut(name string) error {
	return fmt.Errorf("%s: is a symbolic link that is absolute or leads out of the bundle: put the file itself there", name)
}

func isStray(name string) bool { return strings.HasPrefix(name, ".") || isLeftover(name) }

// isLeftover recognizes documents, and what editors and archivers leave behind.
func isLeftover(name string) bool {
	return strings.HasSuffix(name, "~") || name == "__MACOSX" || slices.Contains([]string{".bak", ".md", ".orig", ".rej", ".swp"}, path.Ext(name))
}

// isStrayFolder recognizes the folders that are not worth a look. The root of a
// plain bundle may be that of a repository, with hidden folders for its tools.
// A mounted ConfigMap keeps a second copy of its files in one that begins with two dots.
func isStrayFolder(root, name string) bool {
	return name == "__MACOSX" || name == ".git" || strings.HasPrefix(name, "..") || root == "." && strings.HasPrefix(name, ".")
}

// checkStrays gives each stray file a warning, and a hidden manifest a refusal.
func checkStrays(fsys fs.FS, names []string) []*manifestFile {
	// Reading them must not use up what the manifests are allowed.
	var budget yamldoc.Budget
	var files []*manifestFile
	for _, name := range names[:min(len(names), maxFiles)] {
		file := &manifestFile{name: name, warnings: []string{fmt.Sprintf("skipped %s: it is hidden, a backup or a document", name)}}
		if isHiddenManifest(fsys, name, &budget) {
			file.refusal = fmt.Errorf("%s: holds Kubernetes objects, and is hidden: take the leading dot out of its path, or remove it", name)
		}
		files = append(files, file)
	}
	return files
}

func isHiddenManifest(fsys fs.FS, name string, budget *yamldoc.Budget) bool {
	if !promisesObjects(name) || slices.ContainsFunc(strings.Split(name, "/"), isLeftover) {
		return false
	}
	if info, err := statWithin(fsys, name); err != nil || !info.Mode().IsRegular() {
		return false
	}
	documents, _ := readDocuments(fsys, name, budget)
	return slices.ContainsFunc(documents, func(document any) bool {
		t, _ := document.(tree)
		return t["kind"] != nil && (t["metadata"] != nil || t["items"] != nil)
	})
}
