package trialtemplate

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// loneValue matches an argument that passes one placeholder and nothing else, with or without a key.
var loneValue = regexp.MustCompile(`^([-+~\w./@]+=)?["']?(` + placeholder.String() + `)["']?$`)

// jobVersion is one of two versions of a job that are being aligned.
type jobVersion struct {
	experiment *v1beta1.Experiment
	// ownPlaceholders holds, by their text, the placeholders of the parameters that the other version lacks.
	ownPlaceholders map[string]v1beta1.TrialParameterSpec
}

// fixedValue is the value that one version of a job has for a parameter that only the other has.
type fixedValue struct {
	name, text string
	// isKnown is false if that version does not pass the value at all.
	isKnown bool
}

// jobAligner matches two versions of a job that differ only in the parameters that one of them lacks.
type jobAligner struct {
	stored, desired jobVersion
	values          []fixedValue
}

// alignValue returns two JSON values in which each part that could be matched is equal, and has the placeholders of both.
func (a *jobAligner) alignValue(key string, stored, desired any) (alignedStored, alignedDesired any) {
	if equality.Semantic.DeepEqual(stored, desired) {
		return stored, desired
	}
	storedFields, isStoredObject := stored.(map[string]any)
	desiredFields, isDesiredObject := desired.(map[string]any)
	storedItems, isStoredList := stored.([]any)
	desiredItems, isDesiredList := desired.([]any)
	switch {
	case isStoredObject && isDesiredObject:
		a.alignObjects(storedFields, desiredFields)
	case isArgumentsField(key) && (isStoredList || isDesiredList):
		if merged, isAligned := a.alignWords(toStrings(storedItems), toStrings(desiredItems), false); isAligned {
			return toItems(merged), toItems(merged)
		}
	case isStoredList || isDesiredList:
		return a.alignLists(key, storedItems, desiredItems)
	case stored != nil && desired != nil && !isStoredObject && !isDesiredObject:
		if merged, isAligned := a.alignText(fmt.Sprint(stored), fmt.Sprint(desired), false); isAligned {
			return merged, merged
		}
	}
	return stored, desired
}

func (a *jobAligner) alignObjects(stored, desired map[string]any) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(stored)), maps.Keys(desired))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		stored[key], desired[key] = a.alignValue(key, stored[key], desired[key])
	}
}

// alignLists aligns items by their index. In a list of variables, one that only passes a parameter may be missing from either.
func (a *jobAligner) alignLists(key string, stored, desired []any) (alignedStored, alignedDesired []any) {
	for i := 0; i < max(len(stored), len(desired)); i++ { //nolint:intrange // The lists grow within the loop.
		switch {
		case key == "env" && i < len(desired) && a.desired.isOwnVariable(desired[i], stored):
			stored = slices.Insert(stored, min(i, len(stored)), desired[i])
		case key == "env" && i < len(stored) && a.stored.isOwnVariable(stored[i], desired):
			desired = slices.Insert(desired, min(i, len(desired)), stored[i])
		case i < min(len(stored), len(desired)):
			stored[i], desired[i] = a.alignValue("", stored[i], desired[i])
		}
	}
	return stored, desired
}

func (v jobVersion) isOwnVariable(item any, otherVariables []any) bool {
	variable, _ := item.(map[string]any)
	value, _ := variable["value"].(string)
	_, isOwn := v.ownPlaceholders[value]
	return isOwn && !slices.ContainsFunc(otherVariables, func(other any) bool {
		fields, _ := other.(map[string]any)
		name, _ := fields["name"].(string)
		return name == variable["name"]
	})
}

// alignText aligns two strings. One with spaces is taken for shell text, of which isShellWord marks a part.
func (a *jobAligner) alignText(stored, desired string, isShellWord bool) (merged string, isAligned bool) {
	if stored == desired {
		return stored, true
	}
	if values, isMatch := a.desired.matchLiteral(desired, stored, isShellWord); isMatch {
		a.values = append(a.values, values...)
		return desired, true
	}
	if values, isMatch := a.stored.matchLiteral(stored, desired, isShellWord); isMatch {
		a.values = append(a.values, values...)
		return stored, true
	}
	storedWords, desiredWords := splitWords(stored), splitWords(desired)
	if isShellWord || max(len(storedWords), len(desiredWords)) < 2 {
		return "", false
	}
	words, isAligned := a.alignWords(storedWords, desiredWords, true)
	switch {
	case !isAligned || slices.Equal(storedWords, desiredWords): // Spaces alone may be significant.
		return "", false
	case slices.Equal(words, desiredWords):
		return desired, true
	case slices.Equal(words, storedWords):
		return stored, true
	}
	return strings.Join(words, " "), strings.Join(desiredWords, " ") == strings.TrimSpace(desired)
}

func splitWords(text string) []string {
	return strings.Fields(strings.ReplaceAll(text, "\\\n", " "))
}

// matchLiteral returns the values for v's own placeholders with which pattern becomes literal.
func (v jobVersion) matchLiteral(pattern, literal string, isShellWord bool) (values []fixedValue, isMatch bool) {
	var declarations []v1beta1.TrialParameterSpec
	expression, capture := regexp.QuoteMeta(pattern), "([^$`]*?)"
	if isShellWord || len(splitWords(pattern)) > 1 {
		capture = `["']?([^\s"'$;&|<>()*?~` + "`" + `]*?)["']?`
	}
	for _, text := range placeholder.FindAllString(pattern, -1) {
		if declared, isOwn := v.ownPlaceholders[text]; isOwn {
			declarations, expression = append(declarations, declared), strings.Replace(expression, regexp.QuoteMeta(text), capture, 1)
		}
	}
	compiled, err := regexp.Compile("^" + expression + "$")
	if err != nil || len(declarations) == 0 {
		return nil, false
	}
	groups := compiled.FindStringSubmatch(literal)
	if groups == nil {
		return nil, false
	}
	for i, declared := range declarations {
		value := v.getFixedValue(declared, groups[i+1])
		if !value.isKnown {
			return nil, false
		}
		values = append(values, value)
	}
	return values, true
}

// getFixedValue returns the value of a parameter for which its placeholder stands for text.
func (v jobVersion) getFixedValue(declared v1beta1.TrialParameterSpec, text string) fixedValue {
	if declared.Switch == "" {
		isOtherOption := commandLineFlag.MatchString(text) && !isFlagParameter(v.experiment, declared)
		return fixedValue{declared.Reference, text, !isOtherOption}
	}
	if parameter := findParameter(v.experiment.Spec.Parameters, declared.Reference); parameter != nil {
		for _, entry := range parameter.FeasibleSpace.List {
			if isTrue, _ := v1beta1.ParseBoolean(entry); isTrue && text == declared.Switch || !isTrue && text == "" {
				return fixedValue{declared.Reference, entry, true}
			}
		}
	}
	return fixedValue{name: declared.Reference}
}

// alignWords aligns two commands, either of which may lack the arguments that pass the other's own parameters.
func (a *jobAligner) alignWords(stored, desired []string, areShellWords bool) (merged []string, isAligned bool) {
	hasFailed := map[[2]int]bool{}
	var alignFrom func(i, j int) bool
	alignFrom = func(i, j int) bool {
		if i == len(stored) && j == len(desired) {
			return true
		}
		if hasFailed[[2]int{i, j}] {
			return false
		}
		valueCount, wordCount := len(a.values), len(merged)
		tryStep := func(words []string, values []fixedValue, nextI, nextJ int) bool {
			a.values, merged = append(a.values, values...), append(merged, words...)
			if len(words) > 0 && alignFrom(nextI, nextJ) {
				return true
			}
			a.values, merged = a.values[:valueCount], merged[:wordCount]
			return false
		}
		var matched []string
		if i < len(stored) && j < len(desired) {
			if word, isMatch := a.alignText(stored[i], desired[j], areShellWords); isMatch {
				matched = []string{word}
			}
		}
		added, addedValues := a.desired.findOwnArguments(desired, j)
		removed, removedValues := a.stored.findOwnArguments(stored, i)
		hasFailed[[2]int{i, j}] = true
		return tryStep(matched, nil, i+1, j+1) || tryStep(added, addedValues, i, j+len(added)) ||
			tryStep(removed, removedValues, i+len(removed), j)
	}
	isAligned = alignFrom(0, 0)
	return merged, isAligned
}

// findOwnArguments returns the words from start that only pass one of v's own parameters, with its value if they are left out.
func (v jobVersion) findOwnArguments(words []string, start int) ([]string, []fixedValue) {
	if start == len(words) {
		return nil, nil
	}
	first := words[start]
	if parts := splitWords(first); len(parts) > 1 { // Katib takes an option and its value in one item.
		if own, values := v.findOwnArguments(parts, 0); len(own) == len(parts) {
			return words[start : start+1], values
		}
		return nil, nil
	}
	if declared, key, isOwn := v.parseLoneValue(first); isOwn {
		if key == "" && isFlagParameter(v.experiment, declared) {
			return words[start : start+1], []fixedValue{v.getFixedValue(declared, "")}
		}
		return words[start : start+1], nil
	}
	if start+1 == len(words) {
		return nil, nil
	}
	declared, key, isOwn := v.parseLoneValue(words[start+1])
	isBareOption := commandLineFlag.MatchString(first) && !strings.Contains(first, "=") || configurationKey.MatchString(first)
	takesValue := isBareOption && key == "" && !isFlagParameter(v.experiment, declared)
	takesKey := key != "" && !commandLineFlag.MatchString(key) && (overrideOption.MatchString(first) || start == 0 && first == "env")
	if isOwn && (takesValue || takesKey) {
		return words[start : start+2], nil
	}
	return nil, nil
}

func (v jobVersion) parseLoneValue(word string) (declared v1beta1.TrialParameterSpec, key string, isOwn bool) {
	groups := loneValue.FindStringSubmatch(word)
	if groups == nil {
		return declared, "", false
	}
	declared, isOwn = v.ownPlaceholders[groups[2]]
	return declared, groups[1], isOwn
}

func toStrings(items []any) (texts []string) {
	for _, item := range items {
		texts = append(texts, fmt.Sprint(item))
	}
	return texts
}

func toItems(texts []string) (items []any) {
	for _, text := range texts {
		items = append(items, text)
	}
	return items
}
