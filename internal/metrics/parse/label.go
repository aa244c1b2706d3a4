package parse

import (
	"slices"
	"strings"
	"unicode"
)

// label is a metric's name with the words that qualify it, such as "Val loss".
type label struct {
	Text string // as printed
	Key  string // equal for spellings of the same label, such as "Val loss" and "[validation] loss"
}

func newLabel(text string) label {
	words := splitLabel(text)
	for i, word := range words {
		words[i] = normalizeWord(word)
	}
	return label{Text: text, Key: strings.Join(words, " ")}
}

// splitLabel returns the words of a label. A section such as "train/" is a word, with its slash.
func splitLabel(text string) []string { return strings.Fields(strings.ReplaceAll(text, "/", "/ ")) }

// joinLabel returns the text of the label that has some qualifiers before name.
func joinLabel(qualifiers []string, name string) string {
	var text strings.Builder
	for _, word := range qualifiers {
		text.WriteString(word)
		if !strings.HasSuffix(word, "/") {
			text.WriteByte(' ')
		}
	}
	return text.String() + name
}

// normalizeWord returns the form in which the words of labels are compared.
func normalizeWord(word string) string {
	word = strings.ToLower(strings.Trim(word, "[]():."))
	if canonical, ok := splitWords[word]; ok {
		return canonical
	}
	return word
}

// The data splits, as normalizeWord spells them.
const (
	splitTrain      = "train"
	splitValidation = "val"
	splitEvaluation = "eval"
	splitTest       = "test"
)

// splitWords maps the words for a data split to one spelling.
var splitWords = map[string]string{
	"train": splitTrain, "training": splitTrain, "trn": splitTrain,
	"val": splitValidation, "valid": splitValidation, "validation": splitValidation, "validating": splitValidation,
	"validate": splitValidation, "dev": splitValidation, "holdout": splitValidation, "heldout": splitValidation,
	"eval": splitEvaluation, "evaluation": splitEvaluation, "evaluating": splitEvaluation, "evaluate": splitEvaluation,
	"test": splitTest, "testing": splitTest,
}

// summaryWords mark a label that restates another series, as "best val loss" does.
var summaryWords = newWordSet("best final last lowest highest min max minimum maximum initial previous prev old")

// splitLetters returns the runs of letters in text, in lower case.
func splitLetters(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) })
}

// findSplit returns the last data split that text names, as "valid_1's" does, or "".
func findSplit(text string) string {
	for _, word := range slices.Backward(splitLetters(text)) {
		if split, ok := splitWords[word]; ok {
			return split
		}
	}
	return ""
}

// trimName returns the words that label adds to name.
func trimName(name, label string) string {
	nameWords := splitLabel(newLabel(name).Key)
	added := slices.DeleteFunc(splitLabel(label), func(word string) bool { return slices.Contains(nameWords, normalizeWord(word)) })
	return strings.Join(added, " ")
}

// IsTrainingLabel reports whether the words that label adds to name indicate that it was measured on the training data.
func IsTrainingLabel(name, label string) bool { return findSplit(trimName(name, label)) == splitTrain }

// IsValidationLabel reports whether the words that label adds to name indicate that it was measured on held-out data:
// a validation, evaluation or test set.
func IsValidationLabel(name, label string) bool {
	split := findSplit(trimName(name, label))
	return split != "" && split != splitTrain
}

func isSummaryLabel(name, label string) bool {
	return slices.ContainsFunc(splitLetters(trimName(name, label)), func(word string) bool { return summaryWords[word] })
}

// SelectLabel returns the label that counts among those that matched name. The unqualified label wins, and so does the
// only label. Otherwise a single validation label wins over training labels and over summaries such as "best loss".
// ok is false if labels is empty or ambiguous.
func SelectLabel(name string, labels []string) (label string, ok bool) {
	labels = removeDuplicateLabels(labels)
	if index := findLabel(labels, name); index >= 0 {
		return labels[index], true
	}
	if len(labels) == 1 {
		return labels[0], true
	}
	var validation, summaries []string
	for _, candidate := range labels {
		isValidation, isSummary := IsValidationLabel(name, candidate), isSummaryLabel(name, candidate)
		switch {
		case isValidation && isSummary:
			summaries = append(summaries, candidate)
		case isValidation:
			validation = append(validation, candidate)
		case !isSummary && !IsTrainingLabel(name, candidate):
			return "", false
		}
	}
	if len(validation) == 0 {
		validation = summaries
	}
	if len(validation) != 1 {
		return "", false
	}
	return validation[0], true
}

// findLabel returns the index of any spelling of text in labels, or -1.
func findLabel(labels []string, text string) int {
	key := newLabel(text).Key
	return slices.IndexFunc(labels, func(other string) bool { return newLabel(other).Key == key })
}

func removeDuplicateLabels(labels []string) []string {
	var distinct []string
	seen := map[string]bool{}
	for _, text := range labels {
		if key := newLabel(text).Key; !seen[key] {
			seen[key] = true
			distinct = append(distinct, text)
		}
	}
	return distinct
}
