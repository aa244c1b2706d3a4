package configfile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// location is where a dotted key is, or would be added.
type location struct {
	rootIndex int
	path      []string
	// base is the present value, or nil.
	base *node
}

// HasKey reports whether the file, or one from which it inherits, has a dotted key.
func (f *File) HasKey(key string) bool {
	hasKey := func(root *node) bool { return len(matchKey(root, key).paths) > 0 }
	return slices.ContainsFunc(f.roots, hasKey) || slices.ContainsFunc(f.inherited, func(other *File) bool { return other.HasKey(key) })
}

// locate returns at least one location, or an error.
func (f *File) locate(key string) (locations []location, err error) {
	for i, root := range f.roots {
		switch paths := matchKey(root, key).paths; {
		case len(paths) > 1:
			return nil, fmt.Errorf("%s could be %q or %q in %s; rename one of those keys", key, paths[0], paths[1], f.name)
		case len(paths) == 1:
			locations = append(locations, location{i, paths[0], root.getDescendant(paths[0])})
		}
	}
	if len(locations) > 0 {
		return locations, nil
	}
	added, err := f.locateNewKey(key)
	return []location{added}, err
}

// locateNewKey returns the location of a key that no document has.
func (f *File) locateNewKey(key string) (location, error) {
	added := location{rootIndex: slices.IndexFunc(f.roots, (*node).isCollection)}
	root := f.roots[added.rootIndex]
	match := matchKey(root, key)
	added.path = slices.Concat(match.longestPrefix, strings.Split(match.remainder, "."))
	for _, other := range f.inherited {
		inheritedRoot := other.roots[slices.IndexFunc(other.roots, (*node).isCollection)]
		paths := matchKey(inheritedRoot, key).paths
		if len(paths) == 0 {
			continue
		}
		added.path, added.base = paths[0], inheritedRoot.getDescendant(paths[0])
		for length := range added.path {
			if inheritedRoot.getDescendant(added.path[:length]).kind == kindSequence {
				return added, fmt.Errorf("%s is in a list of %s, which cannot be overridden in part; copy the list to %s", key, other.name, f.name)
			}
		}
		break
	}
	if slices.Contains(added.path, "") {
		return added, fmt.Errorf("%s has an empty part; separate the keys by single dots", key)
	}
	for length, name := range added.path {
		parent, parentKey := root.getDescendant(added.path[:length]), strings.Join(added.path[:length], ".")
		switch {
		case parent == nil || parent.getChild(name) != nil:
		case parent.kind == kindSequence:
			return added, fmt.Errorf("%s cannot be added to %s: %q is a list of %d items, whose indexes start at 0",
				key, f.name, parentKey, len(parent.entries))
		case parent.kind != kindMapping && parent.kind != kindNull:
			return added, fmt.Errorf("%s cannot be added to %s: %s has the value %s, and no keys", key, f.name, parentKey, formatCompact(parent))
		}
	}
	return added, nil
}

// keyMatch holds the ways in which a dotted key leads through a document. There can be several, since a name can contain dots.
type keyMatch struct {
	paths [][]string
	// longestPrefix is the existing path that matches the longest part of the key, and remainder is the rest of the key.
	longestPrefix []string
	remainder     string
}

func matchKey(root *node, key string) keyMatch {
	type state struct {
		parent    *node
		remainder string
	}
	match, isVisited := keyMatch{remainder: key}, map[state]bool{}
	var visit func(parent *node, path []string, remainder string)
	visit = func(parent *node, path []string, remainder string) {
		if isVisited[state{parent, remainder}] { // Aliases could otherwise make the search exponential.
			return
		}
		isVisited[state{parent, remainder}] = true
		if len(remainder) < len(match.remainder) {
			match.longestPrefix, match.remainder = path, remainder
		}
		if remainder != "" && parent.getChild(remainder) != nil {
			match.paths = append(match.paths, slices.Concat(path, []string{remainder}))
		}
		for i, character := range remainder {
			if character != '.' || i == 0 {
				continue
			}
			if child := parent.getChild(remainder[:i]); child != nil {
				visit(child.resolve(), slices.Concat(path, []string{remainder[:i]}), remainder[i+1:])
			}
		}
	}
	visit(root, nil, key)
	return match
}

// ListKeys returns the dotted keys of the file and of those from which it inherits, for suggestions. A large file gives only some.
func (f *File) ListKeys() (keys []string) {
	f.walk(func(key string, _ *node) { keys = append(keys, key) })
	for _, other := range f.inherited {
		keys = append(keys, other.ListKeys()...)
	}
	return keys
}

// walk visits the values breadth first. It stops at a limit, since aliases can form a cycle.
func (f *File) walk(visit func(key string, value *node)) {
	const maxValueCount, maxKeyLength = 20_000, 500
	type item struct {
		prefix string
		parent *node
	}
	var queue []item
	for _, root := range f.roots {
		queue = append(queue, item{"", root})
	}
	for i := 0; i < len(queue) && len(queue) < maxValueCount; i++ { // The queue grows in the loop.
		for _, source := range queue[i].parent.listMergeSources() {
			for index, e := range source.entries {
				key := queue[i].prefix + strconv.Itoa(index)
				if e.key != nil {
					key = queue[i].prefix + e.key.resolve().text
				}
				if !e.isMerge() && len(key) <= maxKeyLength {
					visit(key, e.value.resolve())
					queue = append(queue, item{key + ".", e.value})
				}
			}
		}
	}
}
