package publish

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"testing/fstest"

	"github.com/operator-framework/operator-registry/alpha/declcfg"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/yamldoc"
)

// edits are changes to the files of a catalog. Every byte that they do not touch stays.
type edits struct {
	// Both are by file.
	replaced map[string][]replacement
	appended map[string][]byte
}

// replacement removes a document if blob is nil.
type replacement struct {
	start, end int
	blob       object
}

func newEdits() *edits {
	return &edits{replaced: map[string][]replacement{}, appended: map[string][]byte{}}
}

func (e *edits) empty() bool { return len(e.replaced)+len(e.appended) == 0 }

// packageFile is where a package's new blobs go.
func packageFile(pkg string) string { return pkg + "/catalog.json" }

func (e *edits) add(pkg string, config declcfg.DeclarativeConfig) error {
	var text bytes.Buffer
	if err := declcfg.WriteJSON(config, &text); err != nil {
		return fmt.Errorf("writing the catalog of package %s: %w", pkg, err)
	}
	e.appended[packageFile(pkg)] = text.Bytes()
	return nil
}

func (e *edits) replace(d catalog.Document, blob object) {
	e.replaced[d.File] = append(e.replaced[d.File], replacement{d.Start, d.End, blob})
}

func (e *edits) setField(d catalog.Document, field string, value json.RawMessage) error {
	var blob object
	if err := json.Unmarshal(d.JSON, &blob); err != nil {
		return err
	}
	blob[field] = value
	e.replace(d, blob)
	return nil
}

// apply returns a copy of files, in memory, with the edits made.
func (e *edits) apply(files fs.FS) (fs.FS, error) {
	edited := fstest.MapFS{}
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		if err == nil && (e.replaced[name] != nil || e.appended[name] != nil) {
			data, err = splice(data, e.replaced[name])
		}
		edited[name] = &fstest.MapFile{Data: data}
		return err
	})
	if err != nil {
		return nil, err
	}
	for name, blobs := range e.appended {
		edited[name] = &fstest.MapFile{Data: appendBlobs(edited[name], blobs)}
	}
	return edited, nil
}

func appendBlobs(file *fstest.MapFile, blobs []byte) []byte {
	switch {
	case file == nil:
		return blobs
	case isJSON(file.Data):
		return slices.Concat(bytes.TrimSpace(file.Data), []byte("\n"), blobs)
	}
	return slices.Concat(file.Data, []byte("\n---\n"), blobs)
}

func isJSON(text []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) }

// unsafeInYAML matches what JSON lets stand in a string, and a YAML parser refuses or folds.
var unsafeInYAML = regexp.MustCompile(`[\x7f-\x9f\x{fffe}\x{ffff}]`)

func toYAML(blob object) ([]byte, error) {
	return yaml.JSONToYAML(unsafeInYAML.ReplaceAllFunc(toJSON(blob), func(character []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, bytes.Runes(character)[0])
	}))
}

// splice writes each replacement as JSON or YAML, whichever was in its place.
func splice(data []byte, replacements []replacement) ([]byte, error) {
	text, err := io.ReadAll(yamldoc.Text(bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	slices.SortFunc(replacements, func(a, b replacement) int { return cmp.Compare(a.start, b.start) })
	var out bytes.Buffer
	done := 0
	for _, r := range slices.CompactFunc(replacements, func(a, b replacement) bool { return a.start == b.start }) {
		out.Write(text[done:r.start])
		done = r.end
		var blob []byte
		switch {
		case r.blob == nil:
		case isJSON(text[r.start:r.end]):
			blob, err = json.MarshalIndent(r.blob, "", "    ")
		default:
			blob, err = toYAML(r.blob)
		}
		if err != nil {
			return nil, err
		}
		out.Write(blob)
		if text[r.end-1] == '\n' && !bytes.HasSuffix(out.Bytes(), []byte("\n")) {
			out.WriteByte('\n') // A document marker may come next.
		}
	}
	out.Write(text[done:])
	return out.Bytes(), nil
}
