package configfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// nonFiniteOrStringPattern finds the numbers that Python reads and writes although JSON lacks them.
var nonFiniteOrStringPattern = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|Infinity|NaN`)

func parseJSON(content string) ([]*node, error) {
	standard := nonFiniteOrStringPattern.ReplaceAllStringFunc(content, func(match string) string {
		if match[0] == '"' {
			return match
		}
		return "0." + strings.Repeat("0", len(match)-2) // The offsets must not change.
	})
	if err := json.Unmarshal([]byte(standard), new(json.RawMessage)); err != nil {
		line := 1
		if syntaxErr, ok := errors.AsType[*json.SyntaxError](err); ok {
			line += strings.Count(content[:min(int(syntaxErr.Offset), len(content))], "\n")
		}
		return nil, newSyntaxError("JSON", fmt.Sprintf("line %d: %v", line, err), content)
	}
	root := gjson.Parse(standard)
	root.Index, root.Raw = len(standard)-len(strings.TrimLeft(standard, " \t\r\n")), strings.TrimSpace(standard)
	return []*node{convertJSON(content, root)}, nil
}

func convertJSON(content string, value gjson.Result) *node {
	n := &node{span: &span{start: value.Index, end: value.Index + len(value.Raw)}}
	switch {
	case value.Type == gjson.Null:
	case value.Type == gjson.String:
		n.kind, n.text = kindString, value.Str
	case value.IsBool():
		n.kind, n.text = kindBool, value.Raw
	case integerPattern.MatchString(value.Raw):
		n.kind, n.text = kindInt, value.Raw
	case value.Type == gjson.Number:
		n.kind, n.text = kindFloat, content[n.span.start:n.span.end]
	case value.IsArray():
		n.kind = kindSequence
		for _, item := range value.ForEach {
			n.entries = append(n.entries, &entry{value: convertJSON(content, item)})
		}
	default:
		n.kind = kindMapping
		end := n.span.start + 1
		for key, item := range value.ForEach {
			child := convertJSON(content, item)
			n.entries, end = append(n.entries, &entry{key: newString(key.Str), value: child}), child.span.end
		}
		n.insertion = newFlowInsertion(n, end)
	}
	return n
}
