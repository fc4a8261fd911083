package catalog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"testing/fstest"

	"github.com/operator-framework/operator-registry/alpha/declcfg"
	"github.com/operator-framework/operator-registry/alpha/property"

	"github.com/waybill-dev/waybill/internal/printable"
)

// csvFacts is what the index keeps of a ClusterServiceVersion, in the shape of
// the olm.csv.metadata property.
type csvFacts struct {
	MinKubeVersion string `json:"minKubeVersion"`
	DisplayName    string `json:"displayName"`
	Annotations    struct {
		Description string `json:"description"`
	} `json:"annotations"`
}

// readObject fills in what is still unknown from an olm.bundle.object property,
// if that holds the CSV.
func (c *csvFacts) readObject(value json.RawMessage) error {
	const kind = "ClusterServiceVersion"
	var object property.BundleObject
	if err := unmarshal(value, &object); err != nil {
		return err
	}
	if !bytes.Contains(object.Data, []byte(kind)) {
		return nil
	}
	var csv struct {
		Kind     string   `json:"kind"`
		Metadata csvFacts `json:"metadata"`
		Spec     csvFacts `json:"spec"`
	}
	// Objects are nearly always JSON, which is the quicker to read. One that
	// cannot be read at all is reported when the bundle is rendered.
	readable := unmarshal(object.Data, &csv) == nil
	if !readable && checkDocument(object.Data) == nil {
		normal, err := normalize(object.Data)
		readable = err == nil && unmarshal(normal, &csv) == nil
	}
	if readable && csv.Kind == kind {
		c.MinKubeVersion = cmp.Or(c.MinKubeVersion, csv.Spec.MinKubeVersion)
		c.DisplayName = cmp.Or(c.DisplayName, csv.Spec.DisplayName)
		c.Annotations.Description = cmp.Or(c.Annotations.Description, csv.Metadata.Annotations.Description)
	}
	return nil
}

// Manifests returns the bundle's olm.bundle.object properties as files in a
// manifests folder. It reads them from fsys, which the index was loaded from.
func (b *Bundle) Manifests(ctx context.Context, fsys fs.FS) (fs.FS, error) {
	document, err := b.findDocument(ctx, fsys)
	if err != nil {
		return nil, fmt.Errorf("reading the manifests of %s: %w", b, err)
	}
	var raw declcfg.Bundle
	if err := readDocument(document, func(meta *declcfg.Meta) error { return unmarshal(meta.Blob, &raw) }); err != nil {
		return nil, fmt.Errorf("reading the manifests of %s: %w", b, err)
	}
	files := fstest.MapFS{}
	for _, p := range raw.Properties {
		if p.Type != property.TypeBundleObject {
			continue
		}
		var object property.BundleObject
		if err := unmarshal(p.Value, &object); err != nil {
			return nil, fmt.Errorf("reading the manifests of %s: %w", b, err)
		}
		extension := "yaml"
		if isJSON(object.Data) {
			extension = "json"
		}
		files[fmt.Sprintf("manifests/%04d.%s", len(files), extension)] = &fstest.MapFile{Data: object.Data, Mode: 0o444}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("the catalog holds no manifests of %s", b)
	}
	return files, nil
}

func (b *Bundle) findDocument(ctx context.Context, fsys fs.FS) ([]byte, error) {
	if b.file == "" {
		return nil, errors.New("it was not loaded from a catalog")
	}
	f, err := fsys.Open(b.file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	for documents := newDocuments(f); ctx.Err() == nil; {
		document, err := documents.next()
		switch {
		case errors.Is(err, io.EOF):
			return nil, fmt.Errorf("%s has changed since the catalog was loaded", printable.Line(b.file))
		case err != nil:
			return nil, err
		case sha256.Sum256(document) == b.document:
			return document, nil
		}
	}
	return nil, ctx.Err()
}
