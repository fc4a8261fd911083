package store

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"

	"github.com/klauspost/compress/flate"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// maxBytes bounds a bundle's files together, and so the memory that its archive takes.
const maxBytes = 64 << 20

// Archive is the files of a bundle as a zip archive. Each file is decompressed
// as it is read, so an open bundle takes no more memory than a packed one.
type Archive []byte

// compressors bounds the memory of many bundles being packed at once: a
// compressor takes about a megabyte. They are made on first use.
var compressors = func() chan *flate.Writer {
	const count = 2
	idle := make(chan *flate.Writer, count)
	for range count {
		idle <- nil
	}
	return idle
}()

// Pack compresses the regular files of fsys. The same files give the same bytes.
// It refuses files that are too large together before it reads any.
func Pack(fsys fs.FS) (Archive, error) {
	names, err := listFiles(fsys)
	if err != nil {
		return nil, err
	}
	return compress(fsys, names)
}

func compress(fsys fs.FS, names []string) (_ Archive, err error) {
	compressor := <-compressors
	defer func() { compressors <- compressor }()

	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (_ io.WriteCloser, err error) {
		if compressor == nil {
			compressor, err = flate.NewWriter(w, flate.DefaultCompression)
			return compressor, err
		}
		compressor.Reset(w)
		return compressor, nil
	})
	buffer := make([]byte, 32<<10)
	for i := 0; err == nil && i < len(names); i++ {
		err = addFile(archive, fsys, names[i], buffer)
	}
	if err == nil {
		err = archive.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("packing the bundle: %w", err)
	}
	return bytes.Clone(packed.Bytes()), nil // without the buffer's spare room
}

func listFiles(fsys fs.FS) (names []string, _ error) {
	var size int64
	err := fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		size += info.Size()
		if size > maxBytes {
			return fault.Permanent(v1alpha1.ReasonLimitExceeded, "the bundle's files exceed the limit of %d MiB in all", maxBytes>>20)
		}
		names = append(names, name)
		return nil
	})
	return names, err
}

func addFile(archive *zip.Writer, fsys fs.FS, name string, buffer []byte) error {
	file, err := fsys.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	w, err := archive.Create(name)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(w, file, buffer)
	return err
}

// Digest names content that has no digest of its source's: a bundle that a catalog carries inline.
func (a Archive) Digest() string { return "sha256:" + checksum(a) }

// Files opens the archive.
func (a Archive) Files() (fs.FS, error) {
	files, err := zip.NewReader(bytes.NewReader(a), int64(len(a)))
	if err != nil {
		return nil, fmt.Errorf("opening the stored bundle: %w", err)
	}
	return files, nil
}
