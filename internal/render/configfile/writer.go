package configfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var (
	bareTOMLKeyPattern = regexp.MustCompile(`^[\w-]+$`)
	// safeWordPattern and reservedWordPattern select the strings that need no quotes in any version of YAML.
	safeWordPattern     = regexp.MustCompile(`^[A-Za-z][\w./-]*$`)
	reservedWordPattern = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null|none|inf|infinity|nan)$`)
	// flowSyntaxPattern matches a plain scalar that needs quotes inside brackets. Every reader takes such a scalar for a string.
	flowSyntaxPattern = regexp.MustCompile(`[,\[\]{}?\n\x{2028}\x{2029}]|^:|^-$`)

	nonFiniteSpellings = map[format]map[string]string{
		formatYAML: {"inf": ".inf", "-inf": "-.inf", "nan": ".nan"},
		formatJSON: {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"},
	}
)

// writer turns the changes in a tree into edits. It writes each value on one line.
type writer struct {
	format format
	// isCompact omits tags and the spaces in sequences, and expands aliases.
	isCompact bool
	edits     []edit
	nodeCount int
	err       error
}

// formatCompact returns a value as JSON, except that a number keeps its spelling.
func formatCompact(n *node) string {
	return (&writer{format: formatJSON, isCompact: true}).formatValue(n)
}

// collectEdits adds the edits of a node after those of its children, which is their order in the file if their offsets are equal.
// A TOML table with no insertion of its own takes new entries as dotted keys, which start with keyPrefix, at that of its owner.
func (w *writer) collectEdits(n *node, owner *insertion, keyPrefix string) {
	if n.isReplaced {
		text := n.span.prefix
		if n.anchor != "" {
			text += "&" + n.anchor + " "
		}
		w.edits = append(w.edits, edit{n.span.start, n.span.end, text + w.formatValue(n)})
		return
	}
	if n.insertion != nil {
		owner, keyPrefix = n.insertion, ""
	}
	var added []string
	for _, e := range n.entries {
		switch {
		case e.isAdded:
			added = append(added, keyPrefix+w.formatEntry(e))
		case w.format == formatTOML && e.key != nil:
			w.collectEdits(e.value, owner, keyPrefix+w.formatKey(e.key)+".")
		default:
			w.collectEdits(e.value, nil, "")
		}
	}
	if len(added) > 0 {
		w.edits = append(w.edits, edit{owner.offset, owner.offset, owner.prefix + strings.Join(added, owner.separator) + owner.suffix})
	}
}

func (w *writer) formatEntry(e *entry) string {
	switch {
	case e.key == nil:
		return w.formatChild(e.value)
	case w.format == formatTOML:
		return w.formatKey(e.key) + " = " + w.formatChild(e.value)
	}
	return w.formatKey(e.key) + ": " + w.formatChild(e.value)
}

func (w *writer) formatKey(key *node) string {
	key = key.resolve()
	switch {
	case w.format == formatYAML:
		return w.formatValue(key)
	case w.format == formatTOML && bareTOMLKeyPattern.MatchString(key.text):
		return key.text
	}
	return quote(key.text)
}

// formatChild writes a node that has an anchor as an alias, since PyYAML rejects an anchor that is defined twice.
func (w *writer) formatChild(n *node) string {
	n = n.resolve()
	if n.anchor != "" && !n.isShadowed && !w.isCompact {
		return "*" + n.anchor
	}
	return w.formatValue(n)
}

func (w *writer) formatValue(n *node) string {
	w.nodeCount++
	if w.nodeCount > MaxSize {
		w.err = errors.New("its aliases expand to too many values")
		return ""
	}
	tag := ""
	if n.tag != "" && !w.isCompact {
		tag = n.tag + " "
	}
	if !n.isCollection() {
		return tag + w.formatScalar(n)
	}
	items := make([]string, 0, len(n.entries))
	for _, e := range n.entries {
		if w.err == nil {
			items = append(items, w.formatEntry(e))
		}
	}
	switch {
	case w.err != nil: // Joining the levels of a cycle would take quadratic time.
		return ""
	case n.kind == kindMapping:
		return tag + "{" + strings.Join(items, ", ") + "}"
	case w.isCompact:
		return "[" + strings.Join(items, ",") + "]"
	}
	return tag + "[" + strings.Join(items, ", ") + "]"
}

func (w *writer) formatScalar(n *node) string {
	isYAML := w.format == formatYAML
	switch {
	case isYAML && n.isPlain && n.text != "" && !flowSyntaxPattern.MatchString(n.text):
		return n.text
	case isYAML && n.kind == kindNull && n.tag != "":
		return `""`
	case n.kind == kindNull && w.format == formatTOML:
		w.err = errors.New("TOML has no null; use another value, or a conditional parameter")
		return ""
	case n.kind == kindNull:
		return "null"
	case n.kind == kindBool:
		return fmt.Sprint(truePattern.MatchString(n.text))
	case n.kind == kindString && isYAML && safeWordPattern.MatchString(n.text) && !reservedWordPattern.MatchString(n.text):
		return n.text
	case n.kind == kindString:
		return quote(n.text)
	}
	if spelling, isNonFinite := nonFiniteSpellings[w.format][normalizeNonFinite(n.text)]; isNonFinite {
		return spelling
	}
	return n.text
}

// quote uses only the escapes that YAML, JSON and TOML have in common.
func quote(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			quoted.WriteString(`\` + string(r))
		case r == '\n':
			quoted.WriteString(`\n`)
		case r <= 0xffff && !unicode.IsPrint(r):
			fmt.Fprintf(&quoted, `\u%04x`, r)
		default:
			quoted.WriteRune(r)
		}
	}
	return `"` + quoted.String() + `"`
}
