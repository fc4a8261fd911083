package catalog

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"strings"

	"github.com/joelanford/ignore"
	"golang.org/x/sync/errgroup"

	"github.com/waybill-dev/waybill/internal/printable"
)

const (
	ignoreFile   = ".indexignore"
	maxDocuments = 500_000
	// maxParsers bounds memory: each holds a whole document, many times over.
	maxParsers = 4
)

// source is a blob and where it was found.
type source struct {
	*blob
	file     string
	line     int
	document digest
}

// Load reads all JSON and YAML in fsys that no .indexignore excludes. Documents
// that previous has seen are not parsed again; it may be nil.
//
// What is malformed is left out, affects only its own package, and shows in
// Problems. It is an error if that leaves no package at all, or if content
// cannot be read, so that nobody can tell which packages it is about.
//
// Load follows the symbolic links that fsys follows. For a local folder, pass
// the FS of an os.Root, which keeps them inside.
func Load(ctx context.Context, fsys fs.FS, previous *Index) (*Index, error) {
	l := &loader{fsys: fsys}
	if previous != nil {
		l.known = previous.blobs
	}
	l.parsers.SetLimit(min(runtime.GOMAXPROCS(0), maxParsers))
	walkErr := walkFiles(fsys, func(path string) error { return l.readFile(ctx, path) })
	if err := errors.Join(walkErr, l.parsers.Wait()); err != nil {
		return nil, err
	}
	x := assemble(l.sources)
	if len(x.packages) == 0 && len(x.problems) > 0 {
		return nil, fmt.Errorf("no package can be read: %s", x.problems[0])
	}
	return x, nil
}

type loader struct {
	fsys    fs.FS
	known   map[digest]*blob
	parsers errgroup.Group
	sources []*source
}

// walkFiles visits the files that a catalog's documents are in.
func walkFiles(fsys fs.FS, visit func(path string) error) error {
	fsys = linkedFolders{fsys}
	ignored, err := ignore.NewMatcher(fsys, ignoreFile)
	if err != nil {
		return fmt.Errorf("looking for %s files: %s", ignoreFile, printable.Line(err.Error()))
	}
	return fs.WalkDir(fsys, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.IsDir(), isLitter(entry.Name()), ignored.Match(path, false):
			return nil
		}
		if !entry.Type().IsRegular() {
			if ignored.Match(path, true) {
				return nil // A link may stand for a folder that is excluded.
			}
			if err := requireFile(fsys, path); err != nil {
				return err
			}
		}
		return visit(path)
	})
}

// isLitter reports whether a file is one that tools leave beside the content.
func isLitter(name string) bool {
	return name == ignoreFile || name == ".DS_Store" || strings.HasPrefix(name, "._")
}

func (l *loader) readFile(ctx context.Context, path string) error {
	f, err := l.fsys.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	for documents := newDocuments(f); ctx.Err() == nil; {
		document, err := documents.next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, errDocumentSize):
			return fmt.Errorf("%s:%d: %w", printable.Line(path), documents.line, err)
		case err != nil:
			return fmt.Errorf("reading %q: %w", path, err)
		case len(l.sources) >= maxDocuments:
			return fmt.Errorf("the catalog has more than %d documents; split it into several", maxDocuments)
		}
		l.add(document, path, documents.line)
	}
	return ctx.Err()
}

func (l *loader) add(document []byte, path string, line int) {
	s := &source{file: path, line: line, document: sha256.Sum256(document)}
	l.sources = append(l.sources, s)
	s.blob = l.known[s.document]
	if s.blob == nil {
		own := bytes.Clone(document)
		l.parsers.Go(func() error {
			s.blob, _ = parseBlob(own)
			return nil
		})
	}
}
