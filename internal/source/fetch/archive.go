package fetch

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

const (
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
	tarBlock       = 512
)

// addLayer lays an image layer over the files so far. Its errors are faults.
func (d *draft) addLayer(r io.Reader) error {
	d.layer++
	return archiveFault(d.decompress(r, d.addTar))
}

// addDownload reads all of an archive or a stream of documents. Its errors are faults.
func (d *draft) addDownload(r io.Reader) error {
	return archiveFault(d.decompress(r, func(r io.Reader) error {
		buffered := bufio.NewReader(r)
		head, err := buffered.Peek(tarBlock)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if isTar(head) {
			if err := d.addTar(buffered); err != nil {
				return err
			}
			return d.unwrap()
		}
		return d.addStream(head, buffered)
	}))
}

func isTar(head []byte) bool {
	const magicOffset = 257
	if len(head) < tarBlock {
		return false
	}
	magic := string(head[magicOffset : magicOffset+8])
	return magic == "ustar\x0000" || magic == "ustar  \x00" || len(bytes.Trim(head, "\x00")) == 0
}

func (d *draft) addStream(head []byte, r io.Reader) error {
	text := bytes.TrimSpace(trimBOM(head))
	switch {
	case len(head) == 0:
		return nil
	case bytes.HasPrefix(text, []byte("<")):
		return misconfigured("the server sent a web page; use the URL of the raw file, and check whether it needs authSecret")
	case slices.ContainsFunc([]string{"PK\x03\x04", "\xfd7zXZ", "BZh9"}, func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }):
		return invalid("it is a zip, xz or bzip2 archive; serve a .tar.gz, or one JSON or YAML stream")
	case d.kind == bundleKind:
		return d.add("manifests/manifests.yaml", r)
	case bytes.HasPrefix(text, []byte("{")):
		return d.add("catalog.json", r)
	}
	return d.add("catalog.yaml", r)
}

func archiveFault(err error) error {
	switch {
	case err == nil:
		return nil
	case fault.As(err) != nil:
		return fault.As(err)
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return exceeded("it needs a zstd window of more than %s; compress it with gzip, or without --long", formatSize(maxZstdWindow))
	}
	return invalid("the archive is damaged, or is not a tar archive (%v); build it again", err)
}

// decompress hands the plain bytes of r to read, and then reads on to the end,
// where the checksum is. It goes by content, as media types are often wrong.
func (d *draft) decompress(r io.Reader, read func(io.Reader) error) error {
	buffered := bufio.NewReaderSize(r, 16<<10)
	magic, err := buffered.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	var plain io.Reader = buffered
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		if plain, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxZstdWindow))
		if err != nil {
			return err
		}
		defer decoder.Close()
		plain = decoder
	}
	plain = d.unpacked.meter(plain)
	if err := read(plain); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, plain)
	return err
}

func (d *draft) addTar(r io.Reader) error {
	archive := tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		if err := d.addEntry(header, archive); err != nil {
			return err
		}
	}
}

func (d *draft) addEntry(header *tar.Header, content io.Reader) error {
	full, err := cleanPath(header.Name)
	if err != nil {
		return err
	}
	folder, base := path.Split(full)
	switch {
	case base == opaqueWhiteout:
		return d.hide(strings.TrimSuffix(folder, "/"))
	case strings.HasPrefix(base, whiteoutPrefix) && base != whiteoutPrefix:
		return d.hide(folder + base[len(whiteoutPrefix):])
	case strings.HasPrefix(base, "._"): // the resource forks that tar adds on macOS
		return nil
	}
	name, inside := d.relative(full)
	if !inside {
		if header.Typeflag != tar.TypeDir && strings.HasPrefix(d.folder+"/", full+"/") {
			d.root = newFolder() // A link or a file has taken the place of the folder that is kept.
		}
		return nil
	}
	// A link beside a wrapper does not make it less of one, unless it is the manifests.
	if header.Typeflag != tar.TypeDir && (header.Typeflag != tar.TypeSymlink || base == "manifests") {
		d.scope.noteFile(name)
	}
	if d.scope.isSpare(name) {
		return d.addSpare(name, header, content)
	}
	return d.addMember(name, header, content)
}

// addSpare holds an entry that is outside the scope. Past a limit, all such entries are dropped.
func (d *draft) addSpare(name string, header *tar.Header, content io.Reader) error {
	if d.scope.dropped {
		return nil
	}
	err := d.addMember(name, header, content)
	if f := fault.As(err); f == nil || f.Reason != v1alpha1.ReasonLimitExceeded || d.unpacked.left < 0 {
		return err
	}
	d.scope.dropped = true
	dropSpare(d.root, d.scope.wanted)
	return nil
}

func (d *draft) addMember(name string, header *tar.Header, content io.Reader) error {
	if err := checkLength(name); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		if header.Size > d.kind.file {
			return d.fileTooLarge(name)
		}
		return d.add(name, content)
	case tar.TypeLink:
		return d.addHardLink(name, header.Linkname)
	case tar.TypeSymlink:
		return d.addSymlink(name, header.Linkname)
	case tar.TypeDir:
		if existing := d.root.find(name); existing != nil && !existing.IsDir() {
			d.root.remove(name)
		}
		return nil
	}
	return d.put(name, unreadable(errSpecialFile))
}

// cleanPath returns a name as fs.FS spells it, but with "" for the top folder.
func cleanPath(name string) (string, error) {
	slashed := strings.ToValidUTF8(strings.ReplaceAll(name, `\`, "/"), string(utf8.RuneError))
	if strings.Contains("/"+slashed+"/", "/../") {
		return "", invalid("the path %.100q leads out of its folder; write it without \"..\"", name)
	}
	return path.Clean("/" + slashed)[1:], nil
}

func checkLength(name string) error {
	if len(name) > maxPathLength {
		return exceeded("the path %.60q is longer than %d bytes; shorten it", name, maxPathLength)
	}
	for element := range strings.SplitSeq(name, "/") {
		if len(element) > maxNameLength {
			return exceeded("the name %.60q is longer than %d bytes; shorten it", element, maxNameLength)
		}
	}
	return nil
}
