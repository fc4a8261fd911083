package store

import (
	"context"
	"io/fs"
	"maps"
	"slices"
	"testing/fstest"
)

// A manifest is stored as an archive of one file. The prefix tells its digest from that of a bundle.
const (
	manifestFile   = "manifest.json"
	manifestPrefix = "manifest:"
)

// ManifestDigest is the digest that an encoded manifest is stored under.
func ManifestDigest(data []byte) string { return manifestPrefix + "sha256:" + checksum(data) }

// Manifests asks the API server for the digests of an owner's manifests, in order.
func (s *Store) Manifests(ctx context.Context, owner string) ([]string, error) {
	chunks, err := s.list(ctx, owner)
	digests := slices.Sorted(maps.Keys(ContentsOf(chunks)))
	return slices.DeleteFunc(digests, func(digest string) bool { return kindOf(digest) != "manifest" }), err
}

// PutManifest stores an encoded manifest, and returns its digest.
func (s *Store) PutManifest(ctx context.Context, owner string, data []byte) (string, error) {
	archive, err := compress(fstest.MapFS{manifestFile: {Data: data}}, []string{manifestFile})
	if err != nil {
		return "", err
	}
	digest := ManifestDigest(data)
	return digest, s.Put(ctx, owner, digest, archive)
}

// GetManifest fails as Get does.
func (s *Store) GetManifest(ctx context.Context, owner, digest string) ([]byte, error) {
	archive, err := s.Get(ctx, owner, digest)
	if err != nil {
		return nil, err
	}
	files, err := archive.Files()
	if err != nil {
		return nil, ErrNotFound
	}
	data, err := fs.ReadFile(files, manifestFile)
	if err != nil || ManifestDigest(data) != digest {
		return nil, ErrNotFound
	}
	return data, nil
}
