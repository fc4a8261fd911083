package fetch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash"
	"io"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// ConfigsLabel is the image label that names a catalog's folder.
const ConfigsLabel = "operators.operatorframework.io.index.configs.v1"

// databaseLabel marks a catalog in the SQLite format that came before file-based ones.
const databaseLabel = "operators.operatorframework.io.index.database.v1"

var (
	errBadReference = invalid("it is not an image reference; write HOST/PATH:TAG or HOST/PATH@sha256:DIGEST, " +
		"with the path in lower case and no scheme or password")
	errWrongDigest = unavailable("the registry sent content that does not match its digest; " +
		"if this lasts, push the image again, and check any proxy on the way")

	digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
)

// manifest is an image manifest or an index of them.
type manifest struct {
	SchemaVersion int          `json:"schemaVersion"`
	Config        descriptor   `json:"config"`
	Layers        []descriptor `json:"layers"`
	Manifests     []descriptor `json:"manifests"`
}

type descriptor struct {
	Digest   string `json:"digest"`
	Size     int64  `json:"size"`
	Platform struct {
		OS           string `json:"os"`
		Architecture string `json:"architecture"`
	} `json:"platform"`
}

func (f *Fetcher) fetchImage(ctx context.Context, source v1alpha1.ImageSource, req request) (*Content, error) {
	ref, err := name.ParseReference(f.options.Mirrors.Rewrite(source.Ref))
	if err != nil || strings.Contains(source.Ref, "//") {
		return nil, errBadReference
	}
	if req.want != "" {
		ref = ref.Context().Digest(req.want)
	}
	if _, pinned := ref.(name.Digest); pinned && !digestPattern.MatchString(ref.Identifier()) {
		return nil, errBadReference // a digest that we could not verify
	}
	registry, err := f.newSession(ref.Context(), source)
	if err != nil {
		return nil, err
	}
	if req.have != "" {
		if same, err := registry.stillHas(ctx, ref, req.have); same || err != nil {
			return nil, err
		}
	}
	top, digest, err := registry.manifest(ctx, ref)
	if err != nil || digest == req.have {
		return nil, err
	}
	if content, ok := f.cache.open(req, digest); ok {
		if files, _ := content.FS.(*tree); !files.skippedLinks {
			return content, nil
		}
		_ = content.Close()
	}
	draft, err := f.cache.draft(req.kind)
	if err != nil {
		return nil, err
	}
	defer draft.discard()
	draft.scope = req.scope
	if err := registry.unpack(ctx, top, draft); err != nil {
		return nil, err
	}
	return f.finish(draft, digest, req)
}

// stillHas asks with HEAD, which registries do not count against their pull limits.
func (s *session) stillHas(ctx context.Context, ref name.Reference, digest string) (bool, error) {
	var head *v1.Descriptor
	err := s.do(ctx, func() (err error) {
		head, err = s.puller.Head(ctx, ref)
		return err
	})
	if err == nil {
		return head.Digest.String() == digest, nil
	}
	if failure := fault.As(err); failure == errWrongDigest || failure.Stalled && failure.Reason == v1alpha1.ReasonFetchFailed {
		return false, nil // It may not know HEAD, or name no digest there. If more is wrong, GET says so.
	}
	return false, err
}

// manifest gets a manifest by tag or digest, and returns its verified digest too.
func (s *session) manifest(ctx context.Context, ref name.Reference) (*manifest, string, error) {
	var got *remote.Descriptor
	err := s.do(ctx, func() (err error) {
		got, err = s.puller.Get(ctx, ref)
		return err
	})
	if err != nil {
		return nil, "", err
	}
	// The library does not check a manifest that was asked for by tag, or that is served as schema 1.
	claimed, digest := ref.Identifier(), digestOf(got.Manifest)
	if !digestPattern.MatchString(claimed) {
		claimed = s.transport.lastAnswer.Load().header.Get("Docker-Content-Digest")
	}
	parsed := &manifest{}
	malformed := json.Unmarshal(got.Manifest, parsed) != nil
	switch {
	case parsed.SchemaVersion == 1:
		return nil, "", invalid("the image has a manifest of the obsolete schema 1; push it again with a current tool")
	case digestPattern.MatchString(claimed) && claimed != digest:
		return nil, "", errWrongDigest
	case malformed || parsed.SchemaVersion != 2:
		return nil, "", misconfigured("the answer is not an image manifest; check that the host is a registry")
	}
	for _, part := range slices.Concat(parsed.Layers, parsed.Manifests) {
		if !digestPattern.MatchString(part.Digest) || part.Size < 0 {
			return nil, "", invalid("the manifest lists a part with no sha256 digest or no size; build the image again")
		}
	}
	return parsed, digest, nil
}

// image follows an index to the image for this platform, or else to any
// image, since the files that we read are the same on all of them.
func (s *session) image(ctx context.Context, current *manifest) (*manifest, error) {
	rank := func(d descriptor) int {
		switch {
		case d.Platform.OS == "linux" && d.Platform.Architecture == runtime.GOARCH:
			return 0
		case d.Platform.OS == "unknown": // an attestation
			return 2
		}
		return 1
	}
	for depth := 0; len(current.Manifests) > 0; depth++ {
		if depth == maxIndexDepth {
			return nil, exceeded("its indexes are nested more than %d deep; name an image directly", maxIndexDepth)
		}
		best := slices.MinFunc(current.Manifests, func(a, b descriptor) int { return rank(a) - rank(b) })
		var err error
		if current, _, err = s.manifest(ctx, s.repository.Digest(best.Digest)); err != nil {
			return nil, err
		}
	}
	return current, nil
}

func (s *session) unpack(ctx context.Context, top *manifest, draft *draft) error {
	image, err := s.image(ctx, top)
	if err != nil {
		return err
	}
	if len(image.Layers) > maxLayers {
		return exceeded("the image has more than %d layers; build it with fewer", maxLayers)
	}
	if slices.ContainsFunc(image.Layers, func(layer descriptor) bool { return layer.Size > draft.kind.download }) {
		return draft.kind.tooLarge("a layer", draft.kind.download)
	}
	if draft.kind == catalogKind {
		if draft.folder, err = s.configsFolder(ctx, image.Config); err != nil {
			return err
		}
	}
	for _, layer := range image.Layers {
		if err := s.unpackLayer(ctx, layer, draft); err != nil {
			return err
		}
	}
	if draft.kind == bundleKind {
		return draft.narrowToBundle()
	}
	if len(draft.root.Children) == 0 {
		return fault.Permanent(v1alpha1.ReasonInvalidCatalog,
			"the image has no files in %.100q, which its label %s names; correct the label, which cannot name a link",
			"/"+draft.folder, ConfigsLabel)
	}
	return draft.keepAll()
}

// configsFolder returns the folder of a catalog image, with no slash at either end.
func (s *session) configsFolder(ctx context.Context, config descriptor) (string, error) {
	errBadConfig := invalid("the image has no valid configuration; build it again")
	if !digestPattern.MatchString(config.Digest) {
		return "", errBadConfig
	}
	blob, err := s.blob(ctx, config.Digest)
	if err != nil {
		return "", err
	}
	defer blob.Close()
	data, err := io.ReadAll(limitDocument(blob, "the image configuration"))
	if err != nil {
		return "", err
	}
	var parsed struct {
		Config struct{ Labels map[string]string }
	}
	if json.Unmarshal(data, &parsed) != nil {
		return "", errBadConfig
	}
	switch labels := parsed.Config.Labels; {
	case labels[ConfigsLabel] != "":
		return path.Clean("/" + labels[ConfigsLabel])[1:], nil
	case labels[databaseLabel] != "":
		return "", fault.Permanent(v1alpha1.ReasonInvalidCatalog, "it is a SQLite catalog; convert it to a file-based one with opm migrate")
	}
	return "", fault.Permanent(v1alpha1.ReasonInvalidCatalog,
		"the image lacks the label %s; check that it is a catalog, and set the label to the catalog's folder", ConfigsLabel)
}

func (s *session) unpackLayer(ctx context.Context, layer descriptor, draft *draft) error {
	blob, err := s.blob(ctx, layer.Digest)
	if err != nil {
		return err
	}
	defer blob.Close()
	body := (&budget{layer.Size, errWrongDigest}).meter(blob)

	unpackErr := draft.addLayer(body)
	if unpackErr != nil && fault.As(unpackErr).Reason != v1alpha1.ReasonInvalidSource {
		return unpackErr
	}
	// Only the digest tells a layer that was built wrong from one that was damaged on the way.
	if _, err := io.Copy(io.Discard, body); err != nil {
		return err
	}
	return unpackErr
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return "sha256:" + hex.EncodeToString(sum[:])
}

func formatDigest(sum hash.Hash) string { return "sha256:" + hex.EncodeToString(sum.Sum(nil)) }
