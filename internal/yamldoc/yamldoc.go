// Package yamldoc reads YAML and JSON documents that nobody has vouched for.
// It takes files as editors save them, keeps the spelling of unquoted values,
// and refuses what would take unbounded time or memory.
package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The limits on one file.
const (
	// MaxSize is in bytes.
	MaxSize = 16 << 20
	// MaxDepth is how deep lists and mappings may nest.
	MaxDepth = 200
	// MaxMarks bounds the characters that can begin a value (, : - ? [ {), and
	// with them the parser's memory, before it starts. It also holds for all the
	// files of one Budget together, with the values that their aliases add.
	MaxMarks = 1_000_000
	// MaxPathBytes bounds the keys on the way to each value, added up over all the
	// values of one Budget. Whoever names values by their paths copies that much.
	MaxPathBytes = 256 << 20
	// MaxEscapes bounds the &, < and > of one Budget. Each takes six bytes in every copy as JSON.
	MaxEscapes = 1_000_000
	// Aliases may add MinAliasBytes plus AliasFactor times the file's size, up to MaxAliasBytes.
	MinAliasBytes = 64 << 10
	AliasFactor   = 20
	MaxAliasBytes = 4 << 20
)

var errTooDeep = fmt.Errorf("lists and mappings nest deeper than the limit of %d levels", MaxDepth)

// ErrBudget says that files which share a Budget are too much together.
var ErrBudget = errors.New("the files together hold more than the limit")

// Budget bounds the memory of files that are kept together. Its zero value is
// unspent, and it is safe for concurrent use.
type Budget struct{ spent, pathBytes, escapes atomic.Int64 }

func (b *Budget) spend(marks int) error {
	if b.spent.Add(int64(marks)) > MaxMarks {
		return fmt.Errorf("%w of %d values and punctuation marks", ErrBudget, MaxMarks)
	}
	return nil
}

// Read reads one file with a Budget of its own.
func Read(r io.Reader) ([]any, error) { return new(Budget).Read(r) }

// Read returns the documents of a YAML or JSON stream, less the empty ones.
// A document is made of map[string]any, []any, string, bool, int64, nil and
// Scalar, and shares no list or mapping with another. Of a repeated key the
// last counts, as with kubectl.
func (b *Budget) Read(r io.Reader) ([]any, error) {
	data, err := io.ReadAll(io.LimitReader(Text(r), MaxSize+1))
	if err != nil {
		return nil, err
	}
	if err := b.check(data); err != nil {
		return nil, err
	}
	documents, err := b.parse(data)
	if err != nil {
		return nil, err
	}
	if b.pathBytes.Add(pathBytes(documents, 0)) > MaxPathBytes {
		return nil, fmt.Errorf("%w of %d MiB in the paths of their values: shorten the keys", ErrBudget, MaxPathBytes>>20)
	}
	return documents, nil
}

// pathBytes adds up the lengths of the paths to value and to all that it holds.
func pathBytes(value any, length int64) int64 {
	total := length
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			total += pathBytes(item, length+int64(len(key)))
		}
	case []any:
		for _, item := range v {
			total += pathBytes(item, length)
		}
	}
	return total
}

func (b *Budget) parse(data []byte) (_ []any, err error) {
	// YAML parsers reject some JSON: a stream of objects, \/ and surrogate pairs.
	if documents, ok := readJSON(data); ok {
		for i, document := range documents {
			if documents[i], err = fromJSON(document, 0); err != nil {
				return nil, err
			}
		}
		return documents, nil
	}
	return b.readYAML(data)
}

func (b *Budget) check(data []byte) error {
	if len(data) > MaxSize {
		return fmt.Errorf("larger than the limit of %d MiB for one file", MaxSize>>20)
	}
	if !utf8.Valid(data) {
		line := 0
		for text := range bytes.Lines(data) {
			line++
			if !utf8.Valid(text) {
				break
			}
		}
		return fmt.Errorf("line %d is not UTF-8: save the file in that encoding", line)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return errors.New("holds NUL bytes, so it is binary or UTF-16 with no byte-order mark: save the file as UTF-8")
	}
	marks := 0
	for _, mark := range []byte(",:-?[{") {
		marks += bytes.Count(data, []byte{mark})
	}
	if marks > MaxMarks {
		return fmt.Errorf("holds more than the limit of %d values and punctuation marks: split the file", MaxMarks)
	}
	escapes := 0
	for _, character := range []byte("&<>") {
		escapes += bytes.Count(data, []byte{character})
	}
	if b.escapes.Add(int64(escapes)) > MaxEscapes {
		return fmt.Errorf("%w of %d of the characters &, < and >", ErrBudget, MaxEscapes)
	}
	return b.spend(marks)
}

func readJSON(data []byte) (documents []any, ok bool) {
	if start := bytes.TrimSpace(data); len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for {
		var document any
		if err := decoder.Decode(&document); err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		documents = append(documents, document)
	}
}

func fromJSON(value any, depth int) (_ any, err error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			if v[key], err = fromJSON(item, depth+1); err != nil {
				return nil, err
			}
		}
	case []any:
		for i, item := range v {
			if v[i], err = fromJSON(item, depth+1); err != nil {
				return nil, err
			}
		}
	case json.Number:
		return number(v.String()), nil
	}
	return value, nil
}

func (b *Budget) readYAML(data []byte) ([]any, error) {
	var documents []any
	allowance := min(MinAliasBytes+AliasFactor*len(data), MaxAliasBytes)
	expand := expander{allowance: allowance}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var root yaml.Node
		switch err := decoder.Decode(&root); {
		case errors.Is(err, io.EOF):
			return documents, b.spend(expand.spent / nodeCost)
		case err != nil && strings.Contains(err.Error(), "exceeded max depth"):
			return nil, errTooDeep
		case err != nil:
			return nil, fmt.Errorf("not valid YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
		}
		for _, node := range root.Content {
			document, err := expand.value(node, 0, false)
			if err != nil {
				return nil, err
			}
			if document != nil {
				documents = append(documents, document)
			}
		}
	}
}
