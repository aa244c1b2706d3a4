package trialtemplate

import (
	"regexp"
	"slices"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
	"github.com/regatta-ml/regatta/internal/text/shell"
)

// overrideOption matches an option that takes KEY=VALUE arguments. Any other option before such an argument may take no value.
var overrideOption = regexp.MustCompile(`^--?(set|[\w.-]*(options|opts|overrides?|params?|parameters?|bindings))$`)

// omitInactiveArguments removes from the items of a command each argument whose whole value is an inactive parameter, with its option.
func (r renderer) omitInactiveArguments(items []string) []string {
	if len(r.isInactive) == 0 || !r.experiment.Spec.TrialTemplate.OmitInactive {
		return items
	}
	declared := r.experiment.Spec.TrialTemplate.TrialParameters
	for i, item := range items { // A shell's parser would reject a placeholder.
		items[i] = placeholder.ReplaceAllStringFunc(item, func(match string) string {
			name := getPlaceholderName(match)
			return formatToken(slices.IndexFunc(declared, func(p v1beta1.TrialParameterSpec) bool { return p.Name == name }))
		})
	}
	items = shell.RemoveWords(items, r.selectInactiveWords)
	for i, item := range items {
		items[i] = parameterToken.ReplaceAllStringFunc(item, func(token string) string {
			if name := r.getTokenParameter(token).Name; name != "" {
				return "${trialParameters." + name + "}"
			}
			return token
		})
	}
	return items
}

// selectInactiveWords marks the words to omit from one call. An inactive parameter that is only part of a value, or
// whose omission would shift a later positional argument, stays.
func (r renderer) selectInactiveWords(words []shell.Word) []bool {
	isRemoved := make([]bool, len(words))
	var inactivePositionals []int
	for start := 0; start < len(words); {
		end := r.findGroupEnd(words, start)
		first, values := words[start].Text, words[start+1:end]
		isPositional := end == start+1 && !r.isOption(first) && !keyValue.MatchString(first)
		switch {
		case isPositional && r.hasInactiveValue(first):
			inactivePositionals = append(inactivePositionals, start)
		case isPositional:
			inactivePositionals = nil
		case len(values) == 1 && keyValue.MatchString(values[0].Text):
			isRemoved[start+1] = r.hasInactiveValue(values[0].Text)
			isRemoved[start] = isRemoved[start+1] && overrideOption.MatchString(first) && !r.hasActiveOverride(words[end:])
		case slices.ContainsFunc(words[start:end], func(word shell.Word) bool { return r.hasInactiveValue(word.Text) }):
			for i := start; i < end; i++ {
				isRemoved[i] = true
			}
		}
		start = end
	}
	for _, i := range inactivePositionals {
		isRemoved[i] = true
	}
	return isRemoved
}

// hasInactiveValue reports whether a word, or the VALUE of KEY=VALUE, is exactly the token of an inactive parameter.
func (r renderer) hasInactiveValue(word string) bool {
	value := word[len(keyValue.FindString(word)):]
	return parameterToken.FindString(value) == value && r.isInactive[r.getTokenParameter(value).Name]
}

// hasActiveOverride reports whether any of the KEY=VALUE arguments at the start of words is kept.
func (r renderer) hasActiveOverride(words []shell.Word) bool {
	for _, word := range words {
		if !keyValue.MatchString(word.Text) || r.isOption(word.Text) {
			break
		}
		if !r.hasInactiveValue(word.Text) {
			return true
		}
	}
	return false
}
