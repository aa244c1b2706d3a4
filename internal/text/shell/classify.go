package shell

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

var (
	operatorPattern         = regexp.MustCompile(`^\s*(&&|\|\|?|;|&|(\d?>>?|<)(&\d|\s*[^\s<>=]*))\s*$`)
	embeddedOperatorPattern = regexp.MustCompile(`(^|\s)(&&|\|\|?|\d?>>?|2>&1)(\s|$)`)
	flagPattern             = regexp.MustCompile(`^--?[A-Za-z]`)
	quotedValuePattern      = regexp.MustCompile(`(?s)^([-+\w.]+=)?(".*"|'.*')$`)
	globPattern             = regexp.MustCompile(`[*?]|/.*\[.+\]`)
	sourceCodePattern       = regexp.MustCompile(`[\s(;]`)
)

// dummyProgram is prepended to text so that the parser reads all of the text as arguments.
const dummyProgram = "x "

// isShellSyntax reports whether an item was clearly written for a shell to parse.
func isShellSyntax(item string, precedingItems []string, isCommandStart bool) bool {
	if isCommandStart {
		fields, isStatic := splitStaticFields(item, true)
		return !isStatic || !slices.Equal(fields, []string{item})
	}
	if operatorPattern.MatchString(item) {
		// The semicolon that ends the -exec of find is an argument.
		return item != ";" || !slices.Contains(precedingItems, "-exec")
	}
	text := strings.TrimSpace(item)
	words, isOnlyArguments := parseArguments(text)
	if len(words) == 1 && quotedValuePattern.MatchString(text) {
		return true
	}
	followsCodeFlag := len(precedingItems) > 0 && slices.Contains([]string{"-c", "-e"}, precedingItems[len(precedingItems)-1])
	switch {
	case followsCodeFlag && sourceCodePattern.MatchString(text): // The item is a program in another language.
		return false
	case !isOnlyArguments:
		_, err := parseScript(dummyProgram + strings.TrimRight(text, "&| ") + " y")
		return err == nil && embeddedOperatorPattern.MatchString(text) && !strings.Contains(text, "\n")
	case slices.ContainsFunc(words, hasExpansion):
		return true
	case len(words) < 2:
		return slices.ContainsFunc(words, hasGlobOrTilde)
	}
	line := dummyProgram + text
	isFlag := func(word *syntax.Word) bool { return flagPattern.MatchString(line[word.Pos().Offset():]) }
	startsWithBareFlag := isFlag(words[0]) && !strings.Contains(line[:words[0].End().Offset()], "=")
	return startsWithBareFlag || slices.ContainsFunc(words[1:], isFlag)
}

// parseArguments returns the words of text if it consists only of arguments. Their offsets include dummyProgram.
func parseArguments(text string) ([]*syntax.Word, bool) {
	line := dummyProgram + text
	call, hasRedirect := parseSimpleCommand(line)
	if call == nil || hasRedirect || int(call.End().Offset()) != len(line) {
		return nil, false
	}
	return call.Args[1:], true
}

// hasExpansion reports whether a word expands a named variable, a command or an arithmetic expression.
func hasExpansion(word *syntax.Word) bool {
	for node := range syntax.Preorder(word) {
		switch node := node.(type) {
		case *syntax.ParamExp:
			if node.Param != nil && syntax.ValidName(node.Param.Value) {
				return true
			}
		case *syntax.CmdSubst, *syntax.ArithmExp:
			return true
		}
	}
	return false
}

// hasGlobOrTilde reports whether a word has a glob or a leading tilde outside quotes.
func hasGlobOrTilde(word *syntax.Word) bool {
	if first, isLit := word.Parts[0].(*syntax.Lit); isLit && strings.HasPrefix(first.Value, "~") {
		return true
	}
	return slices.ContainsFunc(word.Parts, func(part syntax.WordPart) bool {
		literal, isLit := part.(*syntax.Lit)
		return isLit && globPattern.MatchString(literal.Value)
	})
}

// splitStaticFields returns the arguments that text stands for, if a shell would only split it and remove its quotes.
func splitStaticFields(text string, isCommandStart bool) (fields []string, isStatic bool) {
	text = strings.TrimSpace(text)
	words, isOnlyArguments := parseArguments(text)
	if !isOnlyArguments || strings.Contains(text, "\r") { // The parser treats a carriage return as a space, and sh does not.
		return nil, false
	}
	if isCommandStart {
		if call, _ := parseSimpleCommand(text); call == nil || len(call.Assigns) > 0 || isBuiltin(call.Args[0].Lit()) {
			return nil, false
		}
	}
	for _, word := range words {
		if hasGlobOrTilde(word) || !isLiteral(word) {
			return nil, false
		}
		expanded, err := expand.Fields(nil, word)
		if err != nil || len(expanded) != 1 { // Braces expand in bash, but not in every sh.
			return nil, false
		}
		fields = append(fields, expanded[0])
	}
	return fields, true
}

// isLiteral reports whether a word is the same text to every sh, which $'...' and $"..." are not.
func isLiteral(word *syntax.Word) bool {
	for node := range syntax.Preorder(word) {
		isPortable := false
		switch node := node.(type) {
		case *syntax.Word, *syntax.Lit:
			isPortable = true
		case *syntax.SglQuoted:
			isPortable = !node.Dollar
		case *syntax.DblQuoted:
			isPortable = !node.Dollar
		}
		if !isPortable {
			return false
		}
	}
	return true
}
