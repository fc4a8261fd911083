package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/operator-framework/operator-registry/alpha/declcfg"

	"github.com/waybill-dev/waybill/internal/yamldoc"
)

// readDocument hands one document to use, as operator-registry reads it. What
// that would misread or not survive goes through normalize first.
func readDocument(document []byte, use func(*declcfg.Meta) error) error {
	read := func(document []byte) error {
		return declcfg.WalkMetasReader(bytes.NewReader(document), func(meta *declcfg.Meta, err error) error {
			if err != nil {
				return err
			}
			return use(meta)
		})
	}
	if err := checkDocument(document); err != nil {
		return err
	}
	if !mayHaveAliases(document) && read(document) == nil {
		return nil
	}
	normal, err := normalize(document)
	if err != nil {
		return reword(err)
	}
	return reword(read(normal))
}

// normalize returns a document as JSON, with aliases expanded within limits, and
// with unquoted numbers as the text that they stand for: a channel called 4.10
// is neither an error nor 4.1.
func normalize(document []byte) ([]byte, error) {
	values, err := yamldoc.Read(bytes.NewReader(document))
	if err != nil || len(values) == 0 {
		return nil, err
	}
	if _, ok := values[0].(map[string]any); !ok || len(values) > 1 {
		return nil, errors.New("it is not an object with a schema; list other files in .indexignore")
	}
	return json.Marshal(spellOut(values[0], false))
}

// textKeys are the fields that hold text, whatever it looks like.
var textKeys = []string{
	"name", "package", "packageName", "defaultChannel", "replaces", "skips", "skipRange", "version", "versionRange",
	"release", "minKubeVersion", "group", "kind", "displayName", "description", "message", "failureMessage",
}

func spellOut(value any, isText bool) any {
	switch v := value.(type) {
	case map[string]any:
		for key, field := range v {
			v[key] = spellOut(field, slices.Contains(textKeys, key))
		}
	case []any:
		for i, item := range v {
			v[i] = spellOut(item, isText)
		}
	case yamldoc.Scalar:
		if isText {
			return v.Text
		}
	case bool, int64:
		if isText {
			return fmt.Sprint(v)
		}
	}
	return value
}

// On its way through JSON each of these characters, or the escape that it begins,
// grows to as many as six bytes, in each of several copies of the document.
const (
	escaped    = "&<>\\\"\t\n\r\u2028\u2029"
	maxEscapes = 1_000_000
)

// checkDocument bounds the parser's memory, which a document's size does not: two
// bytes make a value. The parsers themselves refuse nesting deeper than 10,000.
func checkDocument(document []byte) error {
	marks := 0
	for _, mark := range []string{",", ":", "-", "?", "[", "{"} {
		marks += bytes.Count(document, []byte(mark))
	}
	if marks > yamldoc.MaxMarks {
		return fmt.Errorf("it has more than %d values", yamldoc.MaxMarks)
	}
	escapes := 0
	for _, character := range escaped {
		escapes += bytes.Count(document, []byte(string(character)))
	}
	if escapes > maxEscapes {
		return fmt.Errorf("it has more than %d line breaks, tabs, quotes, backslashes, &, < and >", maxEscapes)
	}
	// The parser would keep the later of two keys, and so lose a whole blob.
	if n := bytes.Count(document, []byte("\nschema:")); n > 1 || (n == 1 && bytes.HasPrefix(document, []byte("schema:"))) {
		return errors.New("it has two schemas; put a line with --- between blobs")
	}
	return nil
}

// mayHaveAliases spares nearly all documents the detour. It looks for a word
// that follows both an & and a *.
func mayHaveAliases(document []byte) bool {
	anchors := map[string]bool{}
	_, afterFirst, _ := bytes.Cut(document, []byte("&"))
	for rest := range bytes.SplitSeq(afterFirst, []byte("&")) {
		anchors[string(anchorName(rest))] = true
	}
	delete(anchors, "")
	_, afterFirst, _ = bytes.Cut(afterFirst, []byte("*"))
	for rest := range bytes.SplitSeq(afterFirst, []byte("*")) {
		if anchors[string(anchorName(rest))] {
			return true
		}
	}
	return false
}

func anchorName(data []byte) []byte {
	rest := bytes.TrimLeft(data, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")
	return data[:len(data)-len(rest)]
}

// unmarshal matches names as encoding/json does, in a fraction of its time: most
// of a bundle's blob is text to be skipped.
func unmarshal(data []byte, into any, options ...jsonv2.Options) error {
	return reword(jsonv2.Unmarshal(data, into, append(options, jsonv2.MatchCaseInsensitiveNames(true))...))
}

var (
	wrappers   = regexp.MustCompile(`^(?:error (?:converting YAML to JSON|unmarshaling JSON): |while decoding JSON: |not valid YAML: |yaml: |jsontext: )+`)
	lineNumber = regexp.MustCompile(`^line (\d+):`)
)

// reword turns a parser's error into one for the author of a catalog.
func reword(err error) error {
	if err == nil {
		return nil
	}
	// This library varies the wording of its errors from process to process.
	if wrong, ok := errors.AsType[*jsonv2.SemanticError](err); ok {
		field := cmp.Or(strings.TrimPrefix(string(wrong.JSONPointer), "/"), "its value")
		if errors.Is(err, jsonv2.ErrUnknownName) {
			return fmt.Errorf("there is no field %s", field)
		}
		return fmt.Errorf("%s is of the wrong type or form", field)
	}
	message, _, _ := strings.Cut(err.Error(), "\n")
	return errors.New(lineNumber.ReplaceAllString(wrappers.ReplaceAllString(message, ""), "in its line $1:"))
}

var (
	yamlField = regexp.MustCompile(`(?m)^(schema|package|name):\p{Zs}*["']?([\w.+-]+)`)
	jsonField = regexp.MustCompile(`"(schema|package|name)"\s*:\s*"([\w.+-]+)"`)
)

// guessMeta finds out what it can about a document that cannot be parsed, so
// that the damage is laid at the right package's door.
func guessMeta(document []byte) *declcfg.Meta {
	field := yamlField
	if isJSON(document) {
		field = jsonField
	}
	found := map[string]string{}
	for _, match := range slices.Backward(field.FindAllSubmatch(document, 1000)) {
		found[string(match[1])] = string(match[2])
	}
	return &declcfg.Meta{Schema: found["schema"], Package: found["package"], Name: found["name"]}
}
