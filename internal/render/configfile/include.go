package configfile

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// includeKeyPattern matches the top-level keys, and the items of their lists, by which common libraries name a file to inherit from.
var includeKeyPattern = regexp.MustCompile(`(?i)^_*(base|base_?configs?|extends?|includes?|inherits?|inherit_from|imports?)_*(\.\d+)?$`)

// RelativePath is a value that may be a path relative to the file's directory.
type RelativePath struct {
	Key, Path string
	// IsInclude is set if the program is expected to read that file as a part of this one.
	IsInclude bool
}

// ListRelativePaths returns each string that could be a relative path. Only the file system shows which of them are.
func (f *File) ListRelativePaths() (paths []RelativePath) {
	f.walk(func(key string, value *node) {
		text := value.text
		if value.kind == kindNull && strings.HasPrefix(value.tag, "!include:") { // This is HyperPyYAML's form.
			text = strings.TrimPrefix(value.tag, "!include:")
		}
		if !strings.ContainsAny(text, "./") || path.IsAbs(text) || value.isNumber() {
			return
		}
		hasIncludeTag := strings.HasPrefix(value.tag, "!include") || value.tag == "!inc"
		hasConfigExtension := HasKnownFormat(text) || path.Ext(text) == ".py"
		isInclude := hasConfigExtension && (hasIncludeTag || IsInheritanceKey(key))
		if !slices.ContainsFunc(paths, func(other RelativePath) bool { return other.Path == text && other.IsInclude == isInclude }) {
			paths = append(paths, RelativePath{key, text, isInclude})
		}
	})
	return paths
}

// IsInheritanceKey reports whether a key, such as _base_, names a file whose values this one overrides.
func IsInheritanceKey(key string) bool { return includeKeyPattern.MatchString(key) }
