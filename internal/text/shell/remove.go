package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// RemoveWords returns argv without the words that selectWords marks. It calls that with the words of argv, and with those of
// each simple command, including its leading assignments, in a script that argv gives to a shell.
func RemoveWords(argv []string, selectWords func(words []Word) (isRemoved []bool)) (kept []string) {
	scriptIndex := findScriptIndex(argv)
	for i, isRemoved := range selectWords(toWords(argv)) {
		if i == scriptIndex {
			kept = append(kept, removeScriptWords(argv[i], selectWords))
		} else if !isRemoved {
			kept = append(kept, argv[i])
		}
	}
	return kept
}

// removeScriptWords leaves a script that does not parse as it is.
func removeScriptWords(script string, selectWords func([]Word) []bool) string {
	file, err := parseScript(script)
	if err != nil {
		return script
	}
	isByteRemoved := make([]bool, len(script))
	for node := range syntax.Preorder(file) {
		call, isCall := node.(*syntax.CallExpr)
		if !isCall || len(call.Args) == 0 { // Later commands may read a variable that is assigned by itself.
			continue
		}
		var nodes []syntax.Node
		for _, assignment := range call.Assigns {
			nodes = append(nodes, assignment)
		}
		for _, argument := range call.Args {
			nodes = append(nodes, argument)
		}
		words := make([]Word, len(nodes))
		for i, node := range nodes {
			words[i] = toWord(script[node.Pos().Offset():node.End().Offset()])
		}
		isRemoved := selectWords(words)
		if !slices.Contains(isRemoved[len(call.Assigns):], false) { // A statement needs a command.
			continue
		}
		for i, node := range nodes {
			start := len(strings.TrimSuffix(script[:node.Pos().Offset()], " "))
			for offset := start; isRemoved[i] && offset < int(node.End().Offset()); offset++ {
				isByteRemoved[offset] = true
			}
		}
	}
	var kept strings.Builder
	for offset, isRemoved := range isByteRemoved {
		if !isRemoved {
			kept.WriteByte(script[offset])
		}
	}
	return kept.String()
}

func toWord(source string) Word {
	if fields, isStatic := splitStaticFields(source, false); isStatic && len(fields) == 1 {
		return Word{Text: fields[0], IsStatic: true}
	}
	return Word{Text: source}
}
