// Package printable makes text from catalogs, bundles and servers safe to show:
// it cannot move a terminal's cursor, or reorder the text around it.
package printable

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const ellipsis = "…"

var lineEnds = strings.NewReplacer("\r\n", "\n", "\u2028", "\n", "\u2029", "\n")

// Text replaces control characters, bidirectional overrides and invalid UTF-8
// with U+FFFD. Every line ending becomes \n, and a tab becomes a space.
func Text(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n':
			return r
		case r == '\t':
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, lineEnds.Replace(s))
}

// Line is Text on one line: each line break, with the spaces around it, becomes one space.
func Line(s string) string {
	s = Text(s)
	if !strings.Contains(s, "\n") {
		return s
	}
	var lines []string
	for line := range strings.SplitSeq(s, "\n") {
		line = strings.TrimSpace(line)
		if line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, " ")
}

// Truncate returns at most maxBytes bytes of s. It cuts between characters, and
// ends what it has cut with an ellipsis where there is room for one.
func Truncate(s string, maxBytes int) string {
	maxBytes = max(maxBytes, 0)
	if len(s) <= maxBytes {
		return s
	}
	end, mark := maxBytes-len(ellipsis), ellipsis
	if end < 0 {
		end, mark = maxBytes, ""
	}
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + mark
}
