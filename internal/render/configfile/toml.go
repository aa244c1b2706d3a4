package configfile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

var tomlKinds = map[unstable.Kind]kind{
	unstable.String: kindString, unstable.Bool: kindBool, unstable.Integer: kindInt, unstable.Float: kindFloat,
	unstable.LocalDate: kindDate, unstable.LocalTime: kindDate, unstable.LocalDateTime: kindDate, unstable.DateTime: kindDate,
	unstable.Array: kindSequence, unstable.InlineTable: kindMapping,
}

func parseTOML(content string) ([]*node, error) {
	// The parser checks only the syntax, and the tree below relies on no key being defined twice.
	if err := toml.Unmarshal([]byte(content), new(map[string]any)); err != nil {
		message := strings.TrimPrefix(err.Error(), "toml: ")
		if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := decodeErr.Position()
			message = fmt.Sprintf("line %d: %s", line, message)
		}
		return nil, newSyntaxError("TOML", message, content)
	}
	root := &node{kind: kindMapping, insertion: &insertion{separator: "\n", suffix: "\n"}}
	table := root
	var parser unstable.Parser
	parser.Reset([]byte(content))
	for parser.NextExpression() {
		var end int
		if expression := parser.Expression(); expression.Kind == unstable.KeyValue {
			end = addTOMLEntry(content, table, expression)
		} else {
			table, end = openTOMLTable(root, expression)
		}
		table.insertion = &insertion{offset: getLineEnd(content, end), prefix: "\n", separator: "\n"}
	}
	return []*node{root}, parser.Error()
}

// ensureTOMLKey returns the node of an expression's dotted key, which is an empty table if it is new, and the offset of the key's end.
func ensureTOMLKey(table *node, expression *unstable.Node) (n *node, end int) {
	n = table
	for keys := expression.Key(); keys.Next(); {
		key := keys.Node()
		if n.kind == kindSequence { // A header below an array of tables refers to its latest item.
			n = n.entries[len(n.entries)-1].value
		}
		child := n.getOwnChild(string(key.Data))
		if child == nil {
			child = &node{kind: kindMapping}
			n.entries = append(n.entries, &entry{key: newString(string(key.Data)), value: child})
		}
		n, end = child, int(key.Raw.Offset+key.Raw.Length)
	}
	return n, end
}

func openTOMLTable(root *node, header *unstable.Node) (table *node, keyEnd int) {
	table, keyEnd = ensureTOMLKey(root, header)
	if header.Kind == unstable.ArrayTable {
		item := &node{kind: kindMapping}
		table.kind, table.entries = kindSequence, append(table.entries, &entry{value: item})
		return item, keyEnd
	}
	return table, keyEnd
}

// addTOMLEntry returns the offset of the value's end.
func addTOMLEntry(content string, table *node, keyValue *unstable.Node) int {
	n, keyEnd := ensureTOMLKey(table, keyValue)
	afterEquals := keyEnd + strings.IndexByte(content[keyEnd:], '=') + 1
	*n = *convertTOMLValue(content, keyValue.Value(), skipFiller(content, afterEquals))
	return n.span.end
}

// convertTOMLValue takes the offset of the value's start, which the parser does not record for an array.
func convertTOMLValue(content string, value *unstable.Node, start int) *node {
	n := &node{kind: tomlKinds[value.Kind], span: &span{start: start, end: start + int(value.Raw.Length)}}
	if !n.isCollection() {
		n.text = string(value.Data)
		return n
	}
	end := start + 1
	for children := value.Children(); children.Next(); {
		if n.kind == kindMapping {
			end = addTOMLEntry(content, n, children.Node())
			continue
		}
		item := convertTOMLValue(content, children.Node(), skipFiller(content, end))
		n.entries, end = append(n.entries, &entry{value: item}), item.span.end
	}
	if n.kind == kindMapping {
		n.insertion = newFlowInsertion(n, end)
	}
	n.span.end = skipFiller(content, end) + 1
	return n
}
