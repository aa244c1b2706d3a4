// Package sanitize escapes text from trials and manifests, so that a terminal or a spreadsheet does not interpret it.
package sanitize

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

func replaceControl(r rune) rune {
	if unicode.IsControl(r) && r != '\n' && r != '\t' {
		return unicode.ReplacementChar
	}
	return r
}

// ReplaceControlCharacters replaces each character that a terminal could interpret.
func ReplaceControlCharacters(text string) string { return strings.Map(replaceControl, text) }

// csiPattern matches the escape sequences with which programs colour their output and redraw their progress bars.
var csiPattern = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

type logWriter struct{ *transform.Writer }

// NewLogWriter returns a writer that drops colour sequences and then applies ReplaceControlCharacters, except to the
// carriage returns that progress bars need. Closing it does not close out.
func NewLogWriter(out io.Writer) io.WriteCloser {
	return logWriter{transform.NewWriter(out, runes.Map(func(r rune) rune {
		if r == '\r' {
			return r
		}
		return replaceControl(r)
	}))}
}

func (w logWriter) Write(p []byte) (int, error) {
	_, err := w.Writer.Write(csiPattern.ReplaceAllLiteral(p, nil))
	return len(p), err
}

// unescapedControlPattern matches the control characters that a JSON encoder leaves as they are.
var unescapedControlPattern = regexp.MustCompile(`[\x7f-\x{9f}]`)

type jsonWriter struct{ io.Writer }

// NewJSONWriter returns a writer for a JSON encoder that escapes DEL and the C1 control characters.
func NewJSONWriter(out io.Writer) io.Writer { return jsonWriter{out} }

func (w jsonWriter) Write(p []byte) (int, error) {
	text := p
	if bytes.IndexByte(p, 0x7f) >= 0 || bytes.IndexByte(p, 0xc2) >= 0 { // The regular expression is slow on 50 MB.
		text = unescapedControlPattern.ReplaceAllFunc(p, func(char []byte) []byte { return fmt.Appendf(nil, `\u%04x`, char[len(char)-1]) })
	}
	_, err := w.Writer.Write(text)
	return len(p), err
}

var decimalPattern = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// EscapeCSVCell replaces control characters, and prepends an apostrophe if a spreadsheet would evaluate text as a formula.
func EscapeCSVCell(text string) string {
	if strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 && !decimalPattern.MatchString(text) {
		text = "'" + text
	}
	return ReplaceControlCharacters(text)
}

// QuoteIfNeeded quotes text unless it is one word of printable characters.
func QuoteIfNeeded(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// AbbreviateValue rounds a long fraction to 6 significant digits, and truncates other text to 60 columns.
func AbbreviateValue(text string) string {
	if number, err := strconv.ParseFloat(text, 64); err == nil && len(text) > 10 && strings.Contains(text, ".") {
		return strconv.FormatFloat(number, 'g', 6, 64)
	}
	return ansi.Truncate(text, 60, "…")
}
