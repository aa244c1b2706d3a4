// Package configfile sets values in a YAML, JSON or TOML file. It replaces only the bytes of those values, because a file that is
// decoded and encoded again can mean something else to the program's own reader.
package configfile

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxSize is the limit, in bytes, for a file and its includes. It is half of what the annotations of a pod can hold.
const MaxSize = 128 << 10

type format int

const (
	formatYAML format = iota + 1
	formatJSON
	formatTOML
)

var formatsByExtension = map[string]format{".yaml": formatYAML, ".yml": formatYAML, ".json": formatJSON, ".toml": formatTOML}

func getFormat(name string) format { return formatsByExtension[strings.ToLower(path.Ext(name))] }

// HasKnownFormat reports whether the extension of a file's name is that of YAML, JSON or TOML.
func HasKnownFormat(name string) bool { return getFormat(name) != 0 }

// File is a parsed configuration file.
type File struct {
	name, content string
	format        format
	// roots has one node for each document.
	roots     []*node
	inherited []*File
	changes   []change
}

// change records a call of Set for one document.
type change struct {
	key       string
	rootIndex int
	path      []string
	value     *node
}

// Parse reads content in the format of name's extension.
func Parse(name, content string) (*File, error) {
	f := &File{name: name, content: strings.TrimPrefix(content, "\ufeff"), format: getFormat(name)}
	var err error
	switch {
	case f.format == 0:
		err = errors.New("the extension must be .yaml, .yml, .json or .toml")
	case len(content) > MaxSize:
		err = fmt.Errorf("it has %d bytes, and the limit is %d KiB; move data to a file of its own", len(content), MaxSize>>10)
	case !utf8.ValidString(content) || strings.ContainsRune(content, 0):
		err = errors.New("it is not UTF-8 text; save it as UTF-8")
	case f.format == formatYAML:
		f.roots, err = parseYAML(f.content)
	case f.format == formatJSON:
		f.roots, err = parseJSON(f.content)
	default:
		f.roots, err = parseTOML(f.content)
	}
	if err == nil && !slices.ContainsFunc(f.roots, (*node).isCollection) {
		err = errors.New("it has no keys; give a file of settings, such as the one that the program reads now")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return f, nil
}

// newSyntaxError adds the cause that a parser's message does not name, if the text shows a common one.
func newSyntaxError(formatName, message, content string) error {
	switch {
	case strings.HasPrefix(strings.TrimSpace(content), "```"):
		message += "; remove the lines of ``` around it"
	case formatName == "YAML" && strings.Contains(content, "\n\t"):
		message += "; indent with spaces, not tabs"
	case strings.Contains(content, "\u00a0"):
		message += "; the file has no-break spaces, so replace them with spaces"
	}
	return fmt.Errorf("not valid %s: %s", formatName, message)
}

// Inherit makes the keys of a file that f includes count as keys of f. Set overrides them in f.
func (f *File) Inherit(included *File) { f.inherited = append(f.inherited, included) }

// Set gives a key a value in each document that has the key. If none has, it adds the key to the first.
func (f *File) Set(key string, value Value) error {
	locations, err := f.locate(key)
	if err != nil {
		return err
	}
	for _, location := range locations {
		for _, earlier := range f.changes {
			length := min(len(earlier.path), len(location.path))
			if earlier.rootIndex == location.rootIndex && slices.Equal(earlier.path[:length], location.path[:length]) {
				return fmt.Errorf("%s and %s would set the same value in %s; remove one", earlier.key, key, f.name)
			}
		}
		n := f.roots[location.rootIndex]
		for _, name := range location.path {
			n = n.ensureOwnChild(name)
		}
		if f.format == formatTOML && n.span == nil && n.isCollection() {
			return fmt.Errorf("%s is a table in %s; name one of its keys", key, f.name)
		}
		n.replace(value.toNode(location.base))
		f.changes = append(f.changes, change{key, location.rootIndex, location.path, n})
	}
	return nil
}

// edit replaces a range of a file's bytes.
type edit struct {
	start, end int
	text       string
}

// Format returns the file's text with the values that have been set.
func (f *File) Format() (string, error) {
	w := &writer{format: f.format}
	for _, root := range f.roots {
		w.collectEdits(root, nil, "")
	}
	if w.err != nil {
		return "", fmt.Errorf("%s: %w", f.name, w.err)
	}
	slices.SortStableFunc(w.edits, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	var text strings.Builder
	offset := 0
	for _, e := range w.edits {
		text.WriteString(f.content[offset:max(e.start, offset)] + e.text)
		offset = max(e.end, offset)
	}
	text.WriteString(f.content[offset:])
	return text.String(), f.verify(text.String())
}

// verify reads the new text back, since a trial that silently ran with another value would be a wrong result.
func (f *File) verify(text string) error {
	written, err := Parse(f.name, text)
	if err != nil {
		return fmt.Errorf("the new values cannot be written to %w", err)
	}
	for _, c := range f.changes {
		var actual *node
		if c.rootIndex < len(written.roots) {
			actual = written.roots[c.rootIndex].getDescendant(c.path)
		}
		if actual == nil || formatCompact(actual) != formatCompact(c.value) {
			return fmt.Errorf("%s cannot be set in %s as it is written; give the key a line of its own", c.key, f.name)
		}
	}
	return nil
}

// GetValue returns the value of a key in a file as a parameter's text, such as 0.1, adam or [64,64].
func GetValue(name, content, key string) (text string, found bool) {
	f, err := Parse(name, content)
	if err != nil {
		return "", false
	}
	locations, err := f.locate(key)
	if err != nil || locations[0].base == nil {
		return "", false
	}
	base := locations[0].base
	switch base.kind {
	case kindString, kindDate, kindInt, kindFloat:
		return base.text, true
	default:
		return formatCompact(base), true
	}
}
