// Package shell substitutes values into commands so that no shell interprets them, and decides which commands need a shell.
package shell

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

var (
	safeWordPattern   = regexp.MustCompile(`^[\w.,:+/@%=-]+$`)
	assignmentPattern = regexp.MustCompile(`^[A-Za-z_]\w*=`)

	singleQuoteEscaper = strings.NewReplacer(`'`, `'\''`)
	dollarQuoteEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\047`) // In a sh that lacks $'...', \' would end the quotes.
	doubleQuoteEscaper = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`", `"`, `\"`)
	heredocEscaper     = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`")
)

// Quote returns text as one word of a POSIX shell.
func Quote(text string) string {
	if isSafeUnquoted(text) {
		return text
	}
	return singleQuote(text)
}

// QuoteArgument is like Quote for a word that follows the command's name, where NAME=VALUE needs no quotes.
func QuoteArgument(text string) string {
	if safeWordPattern.MatchString(text) {
		return text
	}
	return singleQuote(text)
}

func singleQuote(text string) string { return "'" + singleQuoteEscaper.Replace(text) + "'" }

// EscapeDollars protects a value from Kubernetes' own $(VAR) expansion, which comes before any shell's.
func EscapeDollars(value string) string { return strings.ReplaceAll(value, "$", "$$") }

// isSafeUnquoted reports whether text is a literal at any position in a script.
func isSafeUnquoted(text string) bool {
	return safeWordPattern.MatchString(text) && !assignmentPattern.MatchString(text)
}

// Values holds the values to substitute into a command or a script. Until then each is represented by a mark: one private-use
// character, which a shell parses as an ordinary letter. A value therefore cannot affect how its command is parsed.
type Values struct {
	entries []markedValue
	// Escape, if set, is applied to each value after any quoting, for a program that reads the result before a shell does.
	Escape func(string) string
}

type markedValue struct {
	text                 string
	isVerbatim, isAbsent bool
}

const firstMark = '\U00100000'

// Mark returns the mark that stands for a value.
func (v *Values) Mark(text string) string { return v.addValue(markedValue{text: text}) }

// MarkVerbatim returns a mark for text that is hidden from the parser, and is substituted without quoting or escaping.
func (v *Values) MarkVerbatim(text string) string {
	return v.addValue(markedValue{text: text, isVerbatim: true})
}

// MarkAbsent returns a mark for a missing value. An argument that consists of such marks is dropped, as an unquoted empty
// variable is in a script.
func (v *Values) MarkAbsent() string {
	return v.addValue(markedValue{isVerbatim: true, isAbsent: true})
}

// isAbsent reports whether an argument consists of marks from MarkAbsent.
func (v *Values) isAbsent(argument string) bool {
	return argument != "" && !strings.ContainsFunc(argument, func(r rune) bool { return !v.getValue(r).isAbsent })
}

func (v *Values) addValue(value markedValue) (mark string) {
	v.entries = append(v.entries, value)
	return string(firstMark + rune(len(v.entries)-1))
}

func (v *Values) isMark(r rune) bool { return r >= firstMark && int(r-firstMark) < len(v.entries) }

// getValue returns the zero value if r is not a mark.
func (v *Values) getValue(r rune) markedValue {
	if !v.isMark(r) {
		return markedValue{}
	}
	return v.entries[r-firstMark]
}

// SubstitutePlain replaces the marks in text that no shell will read.
func (v *Values) SubstitutePlain(text string) string {
	substituted, _ := v.substitute(text, func(value string, _ uint) (string, error) { return value, nil })
	return substituted
}

// SubstituteScript replaces the marks in a shell script, and quotes each value for its syntactic context.
func (v *Values) SubstituteScript(script string) (string, error) {
	parseOnce := sync.OnceValues(func() (*syntax.File, error) { return parseScript(script) })
	return v.substitute(script, func(value string, offset uint) (string, error) {
		if isSafeUnquoted(value) {
			return value, nil
		}
		file, err := parseOnce()
		if err != nil {
			return "", fmt.Errorf("the value %q cannot be quoted, because the script does not parse (%w); pass it in env instead", value, err)
		}
		quoted, isSafe := quoteAtOffset(file, offset, value)
		if !isSafe {
			return "", fmt.Errorf("the value %q cannot be quoted where the script uses it; pass it in env instead", value)
		}
		return quoted, nil
	})
}

// quoteMarked returns text as one shell word that still has its marks.
func (v *Values) quoteMarked(text string) string {
	hasVerbatim := strings.ContainsFunc(text, func(r rune) bool { return v.getValue(r).isVerbatim })
	if !hasVerbatim && isSafeUnquoted(v.SubstitutePlain(text)) {
		return text
	}
	return singleQuote(text)
}

// substitute replaces each mark with its value, which it passes through quote and v.Escape unless the value is verbatim.
func (v *Values) substitute(text string, quote func(value string, offset uint) (string, error)) (_ string, err error) {
	var out strings.Builder
	copiedLength := 0
	for offset, r := range text {
		if !v.isMark(r) {
			continue
		}
		value := v.getValue(r)
		if !value.isVerbatim {
			value.text, err = quote(value.text, uint(offset))
			if err != nil {
				return "", err
			}
			if v.Escape != nil {
				value.text = v.Escape(value.text)
			}
		}
		out.WriteString(text[copiedLength:offset] + value.text)
		copiedLength = offset + len(string(r))
	}
	return out.String() + text[copiedLength:], nil
}

// quoteAtOffset quotes value for an offset in a script, or returns false if no quoting is safe there.
func quoteAtOffset(file *syntax.File, offset uint, value string) (quoted string, isSafe bool) {
	containsOffset := func(n syntax.Node) bool { return n.Pos().Offset() <= offset && offset < n.End().Offset() }
	quoted, isSafe = Quote(value), true
	isMultiline := strings.Contains(value, "\n")
	followsBackslash, isInWord := false, false
	// The traversal visits outer nodes first, so the innermost context determines the quoting.
	for node := range syntax.Preorder(file) {
		if redirect, isRedirect := node.(*syntax.Redirect); isRedirect && redirect.Hdoc != nil && containsOffset(redirect.Hdoc) {
			quoted, isSafe = value, isSafe && !isMultiline // A line of the value could end the here-document.
			if delimiter := redirect.Word.Lit(); delimiter != "" && !strings.Contains(delimiter, `\`) {
				quoted = heredocEscaper.Replace(value)
			}
		}
		if !containsOffset(node) {
			continue
		}
		switch node := node.(type) {
		case *syntax.Lit:
			prefix := node.Value[:min(int(offset-node.Pos().Offset()), len(node.Value))]
			isInWord, followsBackslash = true, (len(prefix)-len(strings.TrimRight(prefix, `\`)))%2 == 1
		case *syntax.SglQuoted:
			quoted, isInWord = singleQuoteEscaper.Replace(value), true
			if node.Dollar {
				quoted = dollarQuoteEscaper.Replace(value)
			}
		case *syntax.DblQuoted:
			quoted = doubleQuoteEscaper.Replace(value)
		case *syntax.CmdSubst:
			breaksBackquotes := node.Backquotes && strings.ContainsAny(value, "`\\\"")
			quoted, isSafe = Quote(value), isSafe && !breaksBackquotes
		case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop, *syntax.ParamExp:
			isSafe = false
		}
	}
	if !isInWord { // The offset is in a comment.
		return quoted, !isMultiline
	}
	return quoted, isSafe && !followsBackslash
}

func parseScript(script string) (*syntax.File, error) {
	return syntax.NewParser().Parse(strings.NewReader(script), "")
}
