package catalog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/waybill-dev/waybill/internal/yamldoc"
)

var (
	errDocumentSize = fmt.Errorf("a document is larger than %d MiB; make it smaller, or list its file in %s", yamldoc.MaxSize>>20, ignoreFile)

	marker = []byte("---")
)

// documents cuts a file into its YAML documents or JSON objects without parsing
// them. That lets them be parsed in parallel, lets those that did not change be
// skipped, and keeps a syntax error from hiding what follows it.
type documents struct {
	scanner *bufio.Scanner
	// line is where the current document starts, and nextLine where it ends.
	line, nextLine int
	// end is the offset at which it ends.
	end int
}

func newDocuments(r io.Reader) *documents {
	d := &documents{scanner: bufio.NewScanner(fullReader{yamldoc.Text(r)}), nextLine: 1}
	d.scanner.Buffer(make([]byte, 16<<10), yamldoc.MaxSize)
	d.scanner.Split(d.split)
	return d
}

// next returns a document that is valid until the next call, or io.EOF.
func (d *documents) next() ([]byte, error) {
	if d.scanner.Scan() {
		return d.scanner.Bytes(), nil
	}
	switch err := d.scanner.Err(); {
	case err == nil:
		return nil, io.EOF
	case errors.Is(err, bufio.ErrTooLong):
		d.line = d.nextLine
		return nil, errDocumentSize
	default:
		return nil, err
	}
}

func (d *documents) split(data []byte, atEOF bool) (int, []byte, error) {
	start := skipFiller(data)
	length := yamlLength
	if isJSON(data[start:]) {
		length = jsonLength
	}
	end := start + length(data[start:])
	if start == len(data) || (end == len(data) && !atEOF) {
		return 0, nil, nil
	}
	d.line = d.nextLine + bytes.Count(data[:start], []byte("\n"))
	d.nextLine = d.line + bytes.Count(data[start:end], []byte("\n"))
	d.end += end
	return end, data[start:end], nil
}

// skipFiller returns where the content starts, with its indentation: after blank
// lines, comments, directives and document markers.
func skipFiller(data []byte) int {
	start := 0
	for {
		rest := bytes.TrimLeft(data[start:], " \t\ufeff")
		at := len(data) - len(rest)
		switch {
		case len(rest) == 0:
			return at
		case isMarker(rest, "---"), isMarker(rest, "..."):
			start = at + len(marker)
		case bytes.ContainsAny(rest[:1], "#%\r\n"):
			end := bytes.IndexAny(rest, "\r\n")
			if end < 0 {
				return len(data)
			}
			start = at + end + 1
		default:
			return start
		}
	}
}

func isMarker(data []byte, text string) bool {
	rest, found := bytes.CutPrefix(data, []byte(text))
	return found && (len(rest) == 0 || isSpace(rest[0]))
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || isLineEnd(c) }

func isLineEnd(c byte) bool { return c == '\n' || c == '\r' }

func isJSON(data []byte) bool {
	rest, found := bytes.CutPrefix(bytes.TrimLeft(data, " \t\ufeff"), []byte("{"))
	return found && bytes.HasPrefix(bytes.TrimLeft(rest, " \t\r\n"), []byte(`"`))
}

// startsDocument reports whether a line starts at i with a document marker. One
// that ends the data may be the start of something longer.
func startsDocument(data []byte, i int) bool {
	return i > 0 && isLineEnd(data[i-1]) && i+len(marker) < len(data) && isMarker(data[i:], "---")
}

// yamlLength returns the length of the document that data starts with, or of all
// the data if its end is not in sight.
func yamlLength(data []byte) int {
	for i := 0; ; i++ {
		found := bytes.Index(data[i:], marker)
		if found < 0 {
			return len(data)
		}
		i += found
		if startsDocument(data, i) {
			return i
		}
	}
}

// jsonLength is yamlLength for an object. One that is never closed ends where a
// line starts with a brace that cannot belong to it.
func jsonLength(data []byte) int {
	depth, inString, last := 0, false, byte('[')
	for i := 0; i < len(data); i++ {
		c := data[i]
		switch {
		case inString && c == '\\':
			i++
		case inString:
			inString = c != '"' && c != '\n'
		case c == '"':
			inString = true
		case c == '-' && startsDocument(data, i):
			return i
		case c == '{':
			if depth > 0 && data[i-1] == '\n' && last != '[' && last != ',' && last != ':' {
				return i
			}
			depth++
		case c == '}':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
		if !isSpace(c) {
			last = c
		}
	}
	return len(data)
}

// fullReader fills the buffer on each read. A Scanner looks at all of its buffer
// after each one, which with short reads takes quadratic time.
type fullReader struct{ io.Reader }

func (r fullReader) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = r.Reader.Read(p[n:])
		n += more
	}
	return n, err
}
