package configfile

import (
	"slices"
	"strconv"
)

type kind int

const (
	kindNull kind = iota
	kindBool
	kindInt
	kindFloat
	kindString
	kindDate
	kindMapping
	kindSequence
	// kindReference is a YAML alias, or a child that a copy shares with its original.
	kindReference
)

// node is a value in a file of any format.
type node struct {
	kind kind
	// text is a scalar's value. isPlain is set if YAML must have it without quotes, since its type is for the reader to decide.
	text    string
	isPlain bool
	entries []*entry
	target  *node
	// tag and anchor are a YAML node's properties.
	tag, anchor string
	// isShadowed is set if a later node has the same anchor.
	isShadowed bool

	// span is nil for a new node, and for a TOML table that is not inline.
	span       *span
	isReplaced bool
	// insertion is nil for a new mapping, and for a TOML table that has neither a header nor braces.
	insertion *insertion
}

// entry is a child of a mapping or, with no key, of a sequence.
type entry struct {
	key, value *node
	isAdded    bool
}

// span is the range of a node's bytes in the file. Text that replaces them must start with prefix.
type span struct {
	start, end int
	prefix     string
}

// insertion describes the offset at which a mapping takes new entries, and the text around and between them.
type insertion struct {
	offset                    int
	prefix, separator, suffix string
}

// newFlowInsertion returns the insertion for a mapping in braces, whose last entry or opening brace ends at offset.
func newFlowInsertion(mapping *node, offset int) *insertion {
	if len(mapping.entries) == 0 {
		return &insertion{offset: offset, separator: ", "}
	}
	return &insertion{offset: offset, prefix: ", ", separator: ", "}
}

func newString(text string) *node { return &node{kind: kindString, text: text} }

func newReference(target *node) *node { return &node{kind: kindReference, target: target} }

func (n *node) isCollection() bool { return n.kind == kindMapping || n.kind == kindSequence }

func (n *node) isNumber() bool { return n.kind == kindInt || n.kind == kindFloat }

func (e *entry) isMerge() bool { return e.key != nil && e.key.isPlain && e.key.text == "<<" }

// resolve returns the node that n stands for.
func (n *node) resolve() *node {
	for n.kind == kindReference {
		n = n.target
	}
	return n
}

// getOwnChild returns the child of a key or an index, or nil. Of duplicate keys the last counts, as in Python's readers.
func (n *node) getOwnChild(name string) *node {
	if n.kind == kindSequence {
		if index, err := strconv.ParseUint(name, 10, 31); err == nil && int(index) < len(n.entries) {
			return n.entries[index].value
		}
		return nil
	}
	for _, e := range slices.Backward(n.entries) {
		if e.key.resolve().text == name && !e.isMerge() {
			return e.value
		}
	}
	return nil
}

// getChild is like getOwnChild, but follows references and merge keys.
func (n *node) getChild(name string) *node {
	for _, source := range n.listMergeSources() {
		if child := source.getOwnChild(name); child != nil {
			return child
		}
	}
	return nil
}

// listMergeSources returns the node that n stands for, and then the mappings that are merged into it, by precedence.
func (n *node) listMergeSources() (sources []*node) {
	isListed := map[*node]bool{}
	var visit func(*node)
	visit = func(source *node) {
		if isListed[source] {
			return
		}
		sources, isListed[source] = append(sources, source), true
		for _, e := range slices.Backward(source.entries) {
			if !e.isMerge() {
				continue
			}
			merged := []*entry{e}
			if value := e.value.resolve(); value.kind == kindSequence {
				merged = value.entries
			}
			for _, item := range merged {
				if mapping := item.value.resolve(); mapping.kind == kindMapping {
					visit(mapping)
				}
			}
		}
	}
	visit(n.resolve())
	return sources
}

// getDescendant returns the node that a path leads to, with references resolved, or nil.
func (n *node) getDescendant(path []string) *node {
	for _, name := range path {
		n = n.getChild(name)
		if n == nil {
			return nil
		}
	}
	return n.resolve()
}

// replace gives n the value of another node. It keeps its anchor, so its aliases follow, as they do after an edit by hand.
func (n *node) replace(value *node) {
	n.kind, n.text, n.isPlain, n.entries, n.target, n.tag = value.kind, value.text, value.isPlain, value.entries, value.target, value.tag
	n.isReplaced = true
}

// ensureOwnChild returns a child that can be replaced without changing any node that n only refers to. It adds a missing key.
func (n *node) ensureOwnChild(name string) *node {
	if original := n.resolve(); original.kind == kindNull {
		n.replace(&node{kind: kindMapping})
	} else if original != n {
		copied := &node{kind: original.kind, tag: original.tag}
		for _, e := range original.entries {
			copied.entries = append(copied.entries, &entry{key: e.key, value: newReference(e.value)})
		}
		n.replace(copied)
	}
	if child := n.getOwnChild(name); child != nil {
		return child
	}
	added := &entry{key: newString(name), value: &node{}, isAdded: true}
	for _, source := range n.listMergeSources() {
		if inherited := source.getOwnChild(name); inherited != nil {
			index := slices.IndexFunc(source.entries, func(e *entry) bool { return e.value == inherited })
			added.key, added.value = source.entries[index].key, newReference(inherited)
			break
		}
	}
	n.entries = append(n.entries, added)
	return added.value
}
