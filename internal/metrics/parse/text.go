package parse

import (
	"bytes"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// at returns the byte at i, or 0 outside text.
func at(text []byte, i int) byte {
	if i < 0 || i >= len(text) {
		return 0
	}
	return text[i]
}

func skip(text []byte, i int, class func(byte) bool) int {
	for i < len(text) && class(text[i]) {
		i++
	}
	return i
}

// skipBack returns the start of the run of class that ends at offset i.
func skipBack(text []byte, i int, class func(byte) bool) int {
	for i > 0 && class(text[i-1]) {
		i--
	}
	return i
}

func isDigit(c byte) bool  { return c-'0' <= 9 }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isUpper(c byte) bool  { return 'A' <= c && c <= 'Z' }
func isBlank(c byte) bool  { return c == ' ' || c == '\t' }
func isQuote(c byte) bool  { return c == '"' || c == '\'' }
func isWord(c byte) bool   { return isDigit(c) || c == '_' || isLetter(c) }

// isNameByte reports whether c can be part of a name such as "valid_1's", "top-5" or "train/loss".
func isNameByte(c byte) bool {
	return isWord(c) || c == '-' || c == '.' || c == '/' || c == '@' || c == '\''
}

func isOneOf(c byte, set string) bool { return strings.IndexByte(set, c) >= 0 }

func hasPrefixAt(text []byte, i int, prefix string) bool {
	return i+len(prefix) <= len(text) && string(text[i:i+len(prefix)]) == prefix
}

func containsAny(text []byte, parts ...string) bool {
	for _, part := range parts {
		if bytes.Contains(text, []byte(part)) {
			return true
		}
	}
	return false
}

// getLowerWord returns the word that starts at offset i, in lower case.
func getLowerWord(text []byte, i int) string {
	text = text[:min(len(text), i+maxWordLength)]
	return strings.ToLower(string(text[i:skip(text, i, isWord)]))
}

// continuesName reports whether a name that follows text would be only the end of a longer one.
func continuesName(text []byte) bool {
	switch last, _ := utf8.DecodeLastRune(text); last {
	case '_', '-', '/', '@':
		return true
	case '.':
		return isWord(at(text, len(text)-2)) // eval.loss, but not "training...loss"
	default:
		return unicode.In(last, unicode.Latin, unicode.Greek, unicode.Cyrillic, unicode.Digit)
	}
}

// getBorderLength returns the length of the vertical border of a table cell at offset i, or 0 if there is none.
func getBorderLength(text []byte, i int) int {
	switch {
	case at(text, i) == '|':
		return 1
	case at(text, i) == 0xe2 && (hasPrefixAt(text, i, "│") || hasPrefixAt(text, i, "┃") || hasPrefixAt(text, i, "║")):
		return len("│")
	default:
		return 0
	}
}

const noBreakSpace = "\u00a0"

var escapes = regexp.MustCompile("\x1b(\\[[0-?]*[ -/]*[@-~]|\\][^\x07\x1b]*(\x07|\x1b\\\\)|[()][0-9A-B])")

// stripEscapes removes colour codes and the like, applies backspaces, and makes no-break spaces plain. It may overwrite text.
func stripEscapes(text []byte) []byte {
	if bytes.IndexByte(text, 0x1b) >= 0 {
		text = escapes.ReplaceAll(text, nil)
	}
	if bytes.IndexByte(text, noBreakSpace[0]) >= 0 {
		text = bytes.ReplaceAll(text, []byte(noBreakSpace), []byte(" "))
	}
	if bytes.IndexByte(text, '\b') < 0 {
		return text
	}
	visible := text[:0]
	for _, c := range bytes.TrimRight(text, "\b") { // trailing backspaces only move the cursor
		if c != '\b' {
			visible = append(visible, c)
			continue
		}
		_, size := utf8.DecodeLastRune(visible)
		visible = visible[:len(visible)-size]
	}
	return visible
}

// getExcerpt returns at most maxLineLength bytes of text that include offset and what precedes it.
func getExcerpt(text []byte, offset int) []byte {
	const trailing = 40 // room for the value that starts at offset
	start := max(min(offset+trailing, len(text))-maxLineLength, 0)
	return text[start:min(start+maxLineLength, len(text))]
}
