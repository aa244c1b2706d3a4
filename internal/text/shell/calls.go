package shell

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// Word is one word of a simple command.
type Word struct {
	// Text is the word without its quotes if IsStatic is true, and otherwise its source.
	Text string
	// IsStatic is false if the word depends on a variable, a glob or a command's output.
	IsStatic bool
}

// ListCalls returns the simple commands that argv runs: those of the script that it gives to a shell, or else argv itself.
func ListCalls(argv []string) [][]Word {
	index := findScriptIndex(argv)
	if index < 0 {
		return [][]Word{toWords(argv)}
	}
	script := argv[index]
	file, err := parseScript(script)
	if err != nil {
		return nil
	}
	scriptArguments := argv[min(index+2, len(argv)):] // The first item after a script is its $0.
	var calls [][]Word
	for node := range syntax.Preorder(file) {
		call, isCall := node.(*syntax.CallExpr)
		if !isCall {
			continue
		}
		var words []Word
		for _, argument := range call.Args {
			source := script[argument.Pos().Offset():argument.End().Offset()]
			fields, isStatic := splitStaticFields(source, false)
			switch {
			case slices.Contains([]string{`"$@"`, `$@`, `"${@}"`}, source):
				words = append(words, toWords(scriptArguments)...)
			case isStatic:
				words = append(words, toWords(fields)...)
			default:
				words = append(words, Word{Text: source})
			}
		}
		calls = append(calls, words)
	}
	return calls
}

func toWords(arguments []string) []Word {
	words := make([]Word, len(arguments))
	for i, argument := range arguments {
		words[i] = Word{Text: argument, IsStatic: true}
	}
	return words
}
