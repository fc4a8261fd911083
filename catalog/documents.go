package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
)

// Document is a blob and its place in a catalog's files, for editing it there.
type Document struct {
	Schema, Package, Name string
	// JSON is the blob as Load reads it. It is nil for one that Load leaves out.
	JSON []byte
	File string
	// Start and End are offsets in the file's text as UTF-8, with no byte-order mark.
	Start, End int
}

// Documents returns the blobs of the given packages.
func Documents(ctx context.Context, fsys fs.FS, packages []string) ([]Document, error) {
	var found []Document
	err := walkFiles(fsys, func(path string) error {
		f, err := fsys.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		for documents := newDocuments(f); ctx.Err() == nil; {
			text, err := documents.next()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return fmt.Errorf("reading %q: %w", path, err)
			}
			if b, data := parseBlob(text); slices.Contains(packages, b.pkg) {
				found = append(found, Document{
					Schema: b.schema, Package: b.pkg, Name: b.name, JSON: data,
					File: path, Start: documents.end - len(text), End: documents.end,
				})
			}
		}
		return ctx.Err()
	})
	return found, err
}
