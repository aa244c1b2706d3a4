package shell

import "strings"

var braceRemover = strings.NewReplacer("{", "", "}", "")

// QuoteUnlessBraces is like QuoteArgument, but leaves a word such as --lr={lr} as it is. A shell expands only braces
// that hold a comma or a range.
func QuoteUnlessBraces(word string) string {
	isLiteral := safeWordPattern.MatchString(braceRemover.Replace(word)) && !strings.Contains(word, ",") && !strings.Contains(word, "..")
	if isLiteral {
		return word
	}
	return QuoteArgument(word)
}
