package publish

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"go.yaml.in/yaml/v3"

	"github.com/waybill-dev/waybill/internal/source/fetch"
	"github.com/waybill-dev/waybill/internal/yamldoc"
)

const configsFolder = "configs"

// bundleImage holds the given folders of fsys, and has its annotations as labels.
func bundleImage(fsys fs.FS, folders ...string) (v1.Image, error) {
	layer, err := newLayer(fsys, ".", folders...)
	if err != nil {
		return nil, err
	}
	return newImage(layer, annotations(fsys))
}

// catalogImage keeps the labels of the image that it follows, which may be nil.
func catalogImage(fsys fs.FS, earlier map[string]string) (v1.Image, error) {
	layer, err := newLayer(fsys, configsFolder, ".")
	if err != nil {
		return nil, err
	}
	labels := map[string]string{}
	maps.Copy(labels, earlier)
	labels[fetch.ConfigsLabel] = "/" + configsFolder
	return newImage(layer, labels)
}

// pinned returns the reference that image has in a repository.
func pinned(repository string, image v1.Image) (string, error) {
	digest, err := image.Digest()
	return repository + "@" + digest.String(), err
}

// annotations returns what can be read of them. Judging the file is bundle.Load's job.
func annotations(fsys fs.FS) map[string]string {
	file, err := fsys.Open(metadataFolder + "/annotations.yaml")
	if err != nil {
		return nil
	}
	defer file.Close()
	var document struct{ Annotations map[string]string }
	for decoder := yaml.NewDecoder(yamldoc.Text(io.LimitReader(file, 1<<20))); document.Annotations == nil; {
		if decoder.Decode(&document) != nil {
			break
		}
	}
	return document.Annotations
}

// newImage names one platform whatever the machine, so that the digest depends on the files alone.
func newImage(layer v1.Layer, labels map[string]string) (v1.Image, error) {
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: "amd64", RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Labels: labels},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// layer is a compressed layer in memory.
type layer struct {
	v1.Layer // takes its bytes for uncompressed ones, which the methods below put right
	diffID   v1.Hash
}

func (l layer) DiffID() (v1.Hash, error) { return l.diffID, nil }

func (l layer) Uncompressed() (io.ReadCloser, error) {
	compressed, err := l.Compressed()
	if err != nil {
		return nil, err
	}
	return gzip.NewReader(compressed)
}

// newLayer packs folders of fsys below prefix: in order, and with no times, owners or modes of their own.
func newLayer(fsys fs.FS, prefix string, folders ...string) (v1.Layer, error) {
	var compressed bytes.Buffer
	zipper, sum := gzip.NewWriter(&compressed), sha256.New()
	archive := tar.NewWriter(io.MultiWriter(zipper, sum))
	for _, folder := range folders {
		err := fs.WalkDir(fsys, folder, func(name string, entry fs.DirEntry, err error) error {
			switch target := path.Join(prefix, name); {
			case err != nil || target == ".":
				return err
			case entry.IsDir():
				return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: target + "/", Mode: 0o755})
			default:
				return addFile(archive, target, fsys, name)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	if err := zipper.Close(); err != nil {
		return nil, err
	}
	diffID := v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum.Sum(nil))}
	return layer{static.NewLayer(compressed.Bytes(), types.OCILayer), diffID}, nil
}

// addFile packs a link as the file that it leads to.
func addFile(archive *tar.Writer, target string, fsys fs.FS, name string) error {
	stat, err := fs.Stat(fsys, name)
	if err != nil || !stat.Mode().IsRegular() {
		return fmt.Errorf("%s is neither a file nor a link to one in the same bundle; put the file itself there", name)
	}
	file, err := fsys.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: target, Size: stat.Size(), Mode: 0o644}); err != nil {
		return err
	}
	_, err = io.Copy(archive, file)
	return err
}
