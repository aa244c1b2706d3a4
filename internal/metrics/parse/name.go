package parse

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// namePattern finds a metric's name in text. A name of several words also matches where only its last words are
// printed together and the others qualify them, so that every label works as a name.
type namePattern struct {
	name            []byte
	wordStarts      []int    // offsets in name
	lastWord        []byte   // what every occurrence contains
	wordShapes      [][]byte // the shapes of name from each of wordStarts
	unqualified     label
	parameterValues wordSet
}

func newNamePattern(spec MetricSpec) namePattern {
	p := namePattern{name: []byte(spec.Name), wordStarts: []int{0}, unqualified: newLabel(spec.Name), parameterValues: wordSet{}}
	for i := 1; i < len(p.name); i++ {
		if isOneOf(p.name[i-1], " /") && p.name[i] != ' ' {
			p.wordStarts = append(p.wordStarts, i)
		}
	}
	p.lastWord = p.name[p.wordStarts[len(p.wordStarts)-1]:]
	for _, start := range p.wordStarts {
		shape, _ := appendShape(nil, nil, p.name[start:])
		p.wordShapes = append(p.wordShapes, shape)
	}
	for _, value := range spec.ParameterValues {
		if lower := strings.ToLower(value); !isSplitWord(lower) {
			p.parameterValues[lower] = true
		}
	}
	return p
}

// occurrence is the text[start:end] that holds the last words of a metric's name, or a compound such as "val_loss".
type occurrence struct {
	metric     int
	start, end int
}

// matchEnd returns the start of the most words of the name that end at offset end and do not continue a longer word.
func (p *namePattern) matchEnd(text []byte, end int) (start int, ok bool) {
	for _, wordStart := range p.wordStarts {
		start := end - (len(p.name) - wordStart)
		if bytes.HasSuffix(text[:end], p.name[wordStart:]) && !continuesName(text[:start]) {
			return start, true
		}
	}
	return 0, false
}

// splitPrefix matches the start of a compound such as "val_loss", "eval/loss" or "validation_0-rmse".
var splitPrefix = regexp.MustCompile(`^([A-Za-z]+)(?:_\d+)?[_/.-]$`)

// matchCompound returns the start of a word that ends at offset end, and joins a held-out split to the name.
// A training split does not match: a user who asks for "loss" is better served by a list of names than by "train_loss".
func (p *namePattern) matchCompound(text []byte, end int) (start int, ok bool) {
	if !bytes.HasSuffix(text[:end], p.name) {
		return 0, false
	}
	nameStart := end - len(p.name)
	before := text[max(nameStart-maxWordLength, 0):nameStart]
	word, _ := getWordBefore(before, len(before))
	groups := splitPrefix.FindStringSubmatch(word)
	if groups == nil {
		return 0, false
	}
	split := splitWords[strings.ToLower(groups[1])]
	start = nameStart - len(word)
	return start, split != "" && split != splitTrain && findSplit(string(p.name)) == "" && !continuesName(text[:start])
}

// findMetric returns the index of the metric that has name, or -1.
func (f *Format) findMetric(name []byte) int {
	return slices.IndexFunc(f.names, func(p namePattern) bool { return bytes.Equal(p.name, name) })
}

// findOccurrences returns, in order, the occurrences whose last word starts in text[from:to].
func (f *Format) findOccurrences(text []byte, from, to int) []occurrence {
	var found []occurrence
	for metric := range f.names {
		p := &f.names[metric]
		for offset := from; offset < to && len(p.lastWord) > 0; offset++ {
			index := bytes.Index(text[offset:], p.lastWord)
			offset += index
			if index < 0 || offset >= to {
				break
			}
			end := offset + len(p.lastWord)
			if isWord(at(text, end)) {
				continue
			}
			if start, ok := p.matchEnd(text, end); ok {
				found = append(found, occurrence{metric: metric, start: start, end: end})
			} else if start, ok := p.matchCompound(text, end); ok && f.findMetric(text[start:end]) < 0 {
				found = append(found, occurrence{metric: metric, start: start, end: end})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b occurrence) int { return a.start - b.start })
	return found
}

// resolveLabel returns the label of an occurrence with the text printed. It is false if that is only the end of the name,
// and qualifiers lacks one of its other words.
func (p *namePattern) resolveLabel(printed []byte, qualifiers []string) (label, bool) {
	cut := max(len(p.name)-len(printed), 0)
	required := splitLabel(newLabel(string(p.name[:cut])).Key)
	var kept, keptKeys []string
	for _, word := range qualifiers {
		key := normalizeWord(word)
		isParameter := p.parameterValues[key] && isPlainWord(key) && !slices.Contains(required, key)
		if !isParameter && !slices.Contains(keptKeys, key) {
			kept, keptKeys = append(kept, word), append(keptKeys, key)
		}
	}
	if slices.ContainsFunc(required, func(key string) bool { return !slices.Contains(keptKeys, key) }) {
		return label{}, false
	}
	if len(kept) <= len(required) && len(printed) <= len(p.name) {
		return p.unqualified, true
	}
	return newLabel(joinLabel(kept, string(printed))), true
}

// addSection puts the qualifiers of the enclosing section before those of a name, unless both name a data split.
func addSection(section, qualifiers []string, name []byte) []string {
	if len(section) > 0 && findSplit(joinLabel(qualifiers, string(name))) != "" {
		// A section such as "train/" is a part of the name, and stays.
		isRedundant := func(word string) bool { return findSplit(word) != "" && !strings.HasSuffix(word, "/") }
		section = slices.DeleteFunc(slices.Clone(section), isRedundant)
	}
	return slices.Concat(section, qualifiers)
}
